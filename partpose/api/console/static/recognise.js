// The form that sends a scan or a pair.

import { get, path, run } from "./api.js";
import { card, dropZone, field, form, h, hint, link, select } from "./dom.js";
import { UNITS } from "./parts.js";

const POSE_FORMATS = ["kuka", "fanuc", "yaskawa", "abb", "ur", "ros"];
let remembered = []; // the last settings, so that the next scan needs only its file

export async function recognisePage() {
  const names = async (kind) => (await get(path(kind)))[kind].map((record) => record.name);
  const [databases, sensors, cells] = await Promise.all(["databases", "sensors", "cells"].map(names));
  if (!databases.length) return card("No parts yet", hint(h("a", { href: link("parts") }, "Add a part"), " first."));

  const inputs = h("div", { class: "side-by-side" });
  const kinds = {
    "Range scan": () => [dropZone("scan", "A depth image or point cloud")],
    "Stereo pair": () => [dropZone("left", "The left image"), dropZone("right", "The right image")],
  };
  const choice = Object.entries(kinds).map(([label, zones], index) => {
    const onchange = () => inputs.replaceChildren(...zones());
    return h(
      "label",
      {},
      h("input", { type: "radio", name: "kind", value: label, checked: index === 0, onchange }),
      label,
    );
  });
  const number = (name, placeholder) => h("input", { name, type: "number", step: "any", min: 0, placeholder });
  const database = select("database", databases, cells.length > 0 && "the cell's");
  const cell = select("cell", cells, "none");
  database.value = databases[0];
  cell.addEventListener("change", () => (database.value = cell.value ? "" : databases[0]));

  async function send(fields, setProgress) {
    remembered = fields.filter(([, value]) => typeof value === "string");
    const job = await run(
      "POST",
      path("recognitions"),
      fields.filter(([name]) => name !== "kind"),
      setProgress,
    );
    if (inputs.isConnected) location.hash = link("jobs", job.id);
  }
  const sender = form(
    "Recognise",
    send,
    h("div", { class: "choice" }, choice),
    inputs,
    h(
      "div",
      { class: "side-by-side" },
      field("Database", database),
      field("Stored sensor", select("sensor", sensors, "none")),
      cells.length > 0 && field("Stored cell", cell),
    ),
    hint(
      "Without a stored sensor: a depth image needs a calibration and its scale, a cloud its units, a pair a calibration.",
    ),
    h(
      "div",
      { class: "side-by-side" },
      field("Calibration", h("input", { type: "file", name: "calibration", multiple: true })),
      field("Units", select("units", UNITS, "not given")),
      field("Depth scale, mm per count", number("depth_scale", "for integer depth")),
    ),
    h(
      "details",
      {},
      h("summary", {}, "More settings"),
      h(
        "div",
        { class: "side-by-side" },
        field("Only these parts", h("input", { name: "models", placeholder: "bracket,flange" })),
        field("Lowest score listed", number("min_score", "0.5")),
        field("Pose format", select("pose_format", POSE_FORMATS, "not given")),
        field("Robot pose", h("input", { name: "robot_pose", placeholder: "[x, y, z, a, b, c]" })),
      ),
    ),
  );
  if (remembered.length) database.value = "";
  for (const [name, value] of remembered) if (sender.elements[name]) sender.elements[name].value = value;
  inputs.replaceChildren(...kinds[sender.elements.kind.value]());
  return h("div", { class: "narrow" }, card("Find parts", sender));
}
