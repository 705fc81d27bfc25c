// The list of parts with its upload form, and one part's page.

import { call, get, path, run } from "./api.js";
import { distributions } from "./distributions.js";
import { badge, card, dropZone, facts, field, form, h, hint, later, link, select, table, when } from "./dom.js";
import { wireframe } from "./wireframe.js";

export const UNITS = ["mm", "cm", "m", "inch"];

const size = (model) => model.extents_mm && model.extents_mm.map((length) => length.toFixed(1)).join(" × ") + " mm";

export async function partsPage() {
  const names = (await get(path("databases"))).databases.map((database) => database.name);
  const databases = await Promise.all(names.map((name) => get(path("databases", name))));
  const lists = databases.map(({ name, models }) => {
    const rows = models.map((model) => [
      h("a", { href: link("parts", name, model.name) }, model.name),
      size(model),
      model.symmetry?.summary,
      model.revision,
      badge(model.status),
    ]);
    return card(name, table(["Part", "Size", "Symmetry", "Revision", "Status"], rows));
  });
  const none = card(
    "No parts yet",
    hint("Add a CAD file. The server learns it, and can then find it in any scan or pair."),
  );
  return h(
    "div",
    { class: "columns" },
    h("div", {}, lists.length ? lists : none),
    card("Add a part", uploadForm(databases)),
  );
}

function uploadForm(databases) {
  const name = h("input", { name: "name", required: true });
  const value = databases[0]?.name ?? "parts";
  const database = h("input", { name: "database", required: true, value, list: "databases" });
  const drop = dropZone("file", "A mesh, STEP file or scanned cloud");
  drop.addEventListener("change", ({ target }) => (name.value = target.files[0]?.name.replace(/\.[^.]*$/, "") ?? ""));

  async function upload(fields, setProgress) {
    const names = [database.value, name.value];
    const taken = databases.some((known) => known.name === names[0] && known.models.some((m) => m.name === names[1]));
    if (taken && !confirm(`Replace ${names[1]}? Cells will use the new shape as soon as it is learned.`)) return;
    const sent = fields.filter(([key]) => key !== "database" && key !== "name");
    await run("PUT", path("databases", names[0], "models", names[1]), sent, setProgress);
    if (drop.isConnected) location.hash = link("parts", ...names);
  }
  return form(
    "Upload and learn",
    upload,
    drop,
    field("Name", name),
    field("Database", database),
    h(
      "datalist",
      { id: "databases" },
      databases.map((known) => h("option", { value: known.name })),
    ),
    field("Units of the file", select("units", UNITS, "stated in the file (STEP, 3MF)")),
  );
}

export async function partPage(database, name) {
  const address = path("databases", database, "models", name);
  const [model, { sensors }] = await Promise.all([get(address), get(path("databases", database))]);
  async function remove() {
    if (!confirm(`Delete ${name}, with its grasps and views?`)) return;
    await call(address, { method: "DELETE" });
    location.hash = link("parts");
  }
  const about = facts([
    ["Size", size(model)],
    ["Diameter", model.diameter_mm && `${model.diameter_mm.toFixed(1)} mm`],
    ["Symmetry", model.symmetry?.summary],
    ["Triangles", model.triangles],
    ["Repairs", model.repairs && (model.repairs.join(" ") || "none needed")],
    ["File", model.filename && `${model.filename}${model.units ? `, in ${model.units}` : ""}`],
    ["Revision", model.revision && `${model.revision}, of ${when(model.uploaded_at)}`],
  ]);
  const deletion = form("Delete", remove);
  deletion.classList.add("danger");
  const title = h("h1", {}, h("a", { href: link("parts") }, database), " / ", name, badge(model.status));
  if (!model.extents_mm) return h("div", {}, title, hint("It is still being learned."));

  const sensor = select("sensor", sensors, "a generic sensor");
  const learned = h("div");
  function showPriors() {
    const query = new URLSearchParams(sensor.value ? { sensor: sensor.value } : {});
    learned.replaceChildren(later(get(`${address}/priors?${query}`).then(distributions)));
  }
  sensor.addEventListener("change", showPriors);
  showPriors();
  const drawing = later(get(`${address}/wireframe`).then((frame) => wireframe(frame, model)));
  return h(
    "div",
    {},
    title,
    h("div", { class: "columns" }, card("Wireframe", drawing), card("Part", about, deletion)),
    card("Learned distributions", sensors.length > 0 && field("As seen by", sensor), learned),
  );
}
