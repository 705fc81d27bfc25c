// One job: its overlay, and the evidence for and against each part.

import { call, ended, get, path, poll } from "./api.js";
import { badge, card, facts, h, hint, later, link, plain, problem, table, when, words } from "./dom.js";

const OUTCOMES = {
  found: "Move a robot only to parts that are accepted.",
  no_match: "Something is there, but it is none of the known parts.",
  empty: "The floor was measured, and nothing lies on it.",
  no_data: "The input holds too little to say anything.",
  no_pick: "Parts were found, but none can be gripped.",
  timed_out: "The deadline passed. This is what was verified by then.",
};

export async function jobPage(id) {
  const job = await get(path("jobs", id));
  if (ended(job)) return report(job);
  const waiting = h("div", {}, heading(job), h("progress"));
  (async () => {
    let current;
    do current = await poll(id);
    while (waiting.isConnected && !ended(current));
    if (waiting.isConnected) waiting.replaceWith(report(current));
  })().catch((error) => waiting.append(problem(error)));
  return waiting;
}

const heading = (job) =>
  h("h1", {}, h("a", { href: link("jobs") }, "Jobs"), " / ", job.kind, badge(job.outcome ?? job.status));
const named = (values, unit = "") =>
  Object.entries(values ?? {}).map(([name, value]) => [words(name), value == null ? null : plain(value) + unit]);

function report(job) {
  const { result } = job;
  const about = [
    ["Id", job.id],
    ["Started", when(job.created_at)],
    ["Database", job.database],
    ["Sensor", job.sensor],
  ];
  if (!job.outcome) {
    const failure = job.error && problem({ message: job.error.detail });
    return h("div", {}, heading(job), failure, card("Job", facts([...about, ["Part", job.model], ...named(result)])));
  }
  const work = [facts(named(result.stats)), facts(named({ ...job.timings_ms, ...result.timings_ms }, " ms"))];
  const nothingAccepted = !result.detections.some((found) => found.accepted);
  const listed = result.detections.map((found, number) => detection(job, found, number, number === 0));
  const rejected = result.rejected.map((found, rank) => detection(job, found, null, nothingAccepted && rank === 0));
  return h(
    "div",
    {},
    heading(job),
    hint(OUTCOMES[job.outcome]),
    h(
      "div",
      { class: "report" },
      later(overlay(job.id)),
      h(
        "div",
        {},
        listed.length > 0 && card("Detections", listed),
        rejected.length > 0 && card("Best rejected candidates", rejected),
        listed.length + rejected.length === 0 &&
          card("No candidates", hint("Nothing resembled a known part enough to be checked.")),
      ),
      h(
        "div",
        {},
        result.picks.length > 0 && card("Picks", picks(result)),
        card("Job", facts(about), h("h3", {}, "Counts and times"), h("div", { class: "side-by-side" }, work)),
      ),
    ),
  );
}

// Fetched, not linked, because an <img> cannot send the key.
async function overlay(id) {
  const src = URL.createObjectURL(await (await call(path("jobs", id, "overlay.png"))).blob());
  const onclick = ({ target }) => (document.fullscreenElement ? document.exitFullscreen() : target.requestFullscreen());
  function onload({ target }) {
    URL.revokeObjectURL(src);
    target.classList.toggle("pair", target.naturalWidth > 2 * target.naturalHeight);
  }
  return h("img", { class: "overlay", src, alt: "The result drawn over the input", onclick, onload });
}

const position = (T) =>
  T.slice(0, 3)
    .map((line) => line[3].toFixed(2))
    .join(", ") + " mm";
const flat = (pose) => pose.map((value) => value.toFixed(4)).join(", ");
const convention = ({ format, order, frame, length_unit }) =>
  `${format}: ${order.join(" ")} in ${frame}, ${length_unit}`;

function picks({ picks, pose_convention }) {
  const rows = picks.map((pick) => [
    `${pick.detection} ${pick.model}`,
    pick.grasp,
    pick.pose ? flat(pick.pose) : position(pick.T_base_tcp ?? pick.T_camera_tcp),
    `${pick.tilt_deg.toFixed(0)}°`,
    pick.collision_checked ? "checked" : "not checked",
  ]);
  const place = pose_convention ? convention(pose_convention) : picks[0].T_base_tcp ? "In base" : "In camera";
  return table(["Part", "Grasp", place, "Tilt", "Collisions"], rows);
}

// Single values side by side. A list of records, such as a pair's features, is a table that opens on demand.
function evidence(values) {
  const entries = Object.entries(values);
  const isList = ([, value]) => Array.isArray(value) && value[0]?.constructor === Object;
  const lists = entries.filter(isList).map(([name, records]) => {
    const columns = Object.keys(records[0]);
    const rows = records.map((record) => columns.map((column) => plain(record[column] ?? "")));
    return h("details", {}, h("summary", {}, `Show ${records.length} ${words(name)}`), table(columns.map(words), rows));
  });
  return h(
    "div",
    { class: "evidence" },
    facts(named(Object.fromEntries(entries.filter((entry) => !isList(entry))))),
    lists,
  );
}

function detection(job, found, number, open) {
  const verdict = found.accepted ? "accepted" : found.ambiguous && number !== null ? "ambiguous" : "rejected";
  const sigma = (first) =>
    Math.sqrt([0, 1, 2].reduce((sum, axis) => sum + found.covariance[first + axis][first + axis], 0));
  const why = found.reason ?? found.no_pick_reason;
  const matrix = found.T_camera_part.map((line) => line.map((value) => value.toFixed(4).padStart(10)).join(" ")).join(
    "\n",
  );
  return h(
    "details",
    { class: "detection", open },
    h(
      "summary",
      {},
      number !== null && h("span", { class: "number" }, number),
      h("strong", {}, found.model, found.id != null && ` (${found.id})`),
      h("progress", { value: found.score, class: "score" }),
      found.score.toFixed(2),
      badge(found.state ?? verdict),
      why && h("span", { class: "why" }, why),
    ),
    facts([
      ["Part", h("a", { href: link("parts", job.database, found.model) }, found.model)],
      ["In camera", position(found.T_camera_part)],
      ["In base", found.T_base_part && position(found.T_base_part)],
      ["Pose", found.pose && `${flat(found.pose)} (${convention(job.result.pose_convention)})`],
      ["Offset", found.offset_mm == null ? null : `${found.offset_mm.toFixed(2)} mm, ${found.offset_deg.toFixed(2)}°`],
      ["Uncertainty", `${plain(sigma(0))} mm, ${plain((sigma(3) * 180) / Math.PI)}°`],
      ["Visible", `${Math.round(100 * found.visible_fraction)}%`],
      ...found.rivals.map((rival) => [
        "Rival",
        `${rival.model} at ${position(rival.T_camera_part)}, score ${rival.score.toFixed(2)}`,
      ]),
    ]),
    h("h3", {}, "Evidence"),
    evidence(found.evidence),
    h("h3", {}, "T_camera_part"),
    h("pre", {}, matrix),
  );
}
