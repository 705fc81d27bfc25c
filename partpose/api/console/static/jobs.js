// Past jobs, newest first.

import { get, path } from "./api.js";
import { badge, card, form, h, hint, later, link, row, select, table, when } from "./dom.js";

const KINDS = ["recognition", "localization", "verification", "upload", "training", "view", "calibration", "import"];
const PAGE_SIZE = 25;

const cells = (job) => [
  h("a", { href: link("jobs", job.id) }, when(job.created_at)),
  job.kind,
  [job.database, job.model].filter(Boolean).join(" / "),
  job.sensor,
  badge(job.outcome ?? job.status),
  job.timings_ms?.run != null && `${Math.round(job.timings_ms.run)} ms`,
];

async function listing(filter) {
  const fetchPage = (more) => get(`${path("jobs")}?${new URLSearchParams({ limit: PAGE_SIZE, ...filter, ...more })}`);
  let page = await fetchPage();
  if (!page.jobs.length) return hint("No jobs yet.");
  const list = table(["Started", "Kind", "Database", "Sensor", "Outcome", "Took"], page.jobs.map(cells));
  const older = form("Show older", async () => {
    page = await fetchPage({ before: page.next });
    list.querySelector("tbody").append(...page.jobs.map((job) => row(cells(job))));
    older.hidden = page.next === null;
  });
  older.hidden = page.next === null;
  return h("div", {}, list, older);
}

export async function jobsPage() {
  const shown = h("div", {}, await listing({}));
  const kind = select("kind", KINDS, "every kind");
  kind.ariaLabel = "Kind of job";
  kind.addEventListener("change", () => shown.replaceChildren(later(listing(kind.value ? { kind: kind.value } : {}))));
  return card("Jobs", h("div", { class: "block" }, kind), shown);
}
