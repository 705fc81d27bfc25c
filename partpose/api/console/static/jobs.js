// Past jobs, newest first. The filters stand in the address, so that a list can be bookmarked.

import { get, list, names, path } from "./api.js";
import { badge, card, h, hint, later, link, put, row, table, when } from "./dom.js";
import { choice, form, group, quiet, text, withoutBlanks } from "./forms.js";
import { OUTCOMES } from "./job.js";
import { KINDS, STATUSES } from "./job-lists.js"; // the server writes it

const PAGE_SIZE = 25;

// The list does not hold results, so it cannot tell whether anything that was found was also accepted.
const outcome = (job) => (job.outcome === "found" ? badge("found", "") : badge(job.outcome ?? job.status));

const cells = (job) => [
  h("a", { href: link("jobs", job.id) }, when(job.created_at)),
  job.kind,
  [job.database, job.model].filter(Boolean).join(" / "),
  job.cell,
  job.sensor,
  outcome(job),
  job.timings_ms?.run != null && `${Math.round(job.timings_ms.run)} ms`,
];

// The start of a day in the browser's time zone, or of the one after.
function midnight(day, days = 0) {
  const time = new Date(`${day}T00:00`);
  time.setDate(time.getDate() + days);
  return time.toISOString();
}

async function listing({ from, to, ...rest }) {
  const filter = withoutBlanks({ ...rest, since: from && midnight(from), until: to && midnight(to, 1) });
  const fetchPage = (more) => get(`${path("jobs")}?${new URLSearchParams({ limit: PAGE_SIZE, ...filter, ...more })}`);
  let page = await fetchPage();
  if (!page.jobs.length) return hint(Object.keys(filter).length ? "No job matches." : "No jobs yet.");
  const shown = table(["Started", "Kind", "Database", "Cell", "Sensor", "Outcome", "Took"], page.jobs.map(cells));
  const older = form("Show older", async () => {
    page = await fetchPage({ before: page.next });
    shown.querySelector("tbody").append(...page.jobs.map((job) => row(cells(job))));
    older.hidden = page.next === null;
  });
  older.hidden = page.next === null;
  return [shown, quiet(older)];
}

export async function jobsPage(query) {
  const [databases, storedCells] = await Promise.all(["databases", "cells"].map(list));
  const among = (name, label, options) => choice(name, label, query.get(name), options, "any");
  const day = (name, label) => text(name, label, query.get(name), { type: "date", max: "9999-12-30" });
  const filters = group({
    kind: among("kind", "Kind", KINDS),
    outcome: among("outcome", "Outcome", Object.keys(OUTCOMES)),
    status: among("status", "Status", STATUSES),
    database: among("database", "Database", names(databases)),
    cell: among("cell", "Cell", names(storedCells)),
    from: day("from", "From"),
    to: day("to", "To"),
  });
  const shown = h("div", {}, await listing(filters.read()));
  function refresh() {
    history.replaceState(history.state, "", `${link("jobs")}?${new URLSearchParams(withoutBlanks(filters.read()))}`);
    put(shown, later(listing(filters.read())));
  }
  filters.node.addEventListener("change", refresh);
  return h(
    "div",
    { class: "kept" },
    card("Jobs", h("div", { class: "filters" }, quiet(form("Refresh", refresh, filters))), shown),
  );
}
