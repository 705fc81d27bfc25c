// The controls for a job's fields, which a cell stores and a replay changes.

import { h } from "./dom.js";
import { MAKES, UNITS, choice, number, pose, setMake, text, vector } from "./forms.js";
import { gripperControl } from "./gripper.js";
import { toMatrix } from "./poses.js";

const SORTS = [
  ["covered", "the least covered part"],
  ["height", "the highest part"],
  ["score", "the best score"],
];

const nameList = (name, label, value) => text(name, label, value?.join(","), { placeholder: "all, or: name,name" });

function either(name, label, value, [yes, no], blank) {
  const control = choice(
    name,
    label,
    value?.toString(),
    [
      ["true", yes],
      ["false", no],
    ],
    blank,
  );
  return { ...control, read: () => JSON.parse(control.read()) };
}

function poseFormat(name, label, value) {
  const control = choice(name, label, value, MAKES, "none: matrices only");
  control.input.addEventListener("change", () => control.read() && setMake(control.read()));
  return control;
}

// For each field its label, its control, and what else that takes.
export const SETTINGS = {
  models: ["Only these parts", nameList],
  grasps: ["Only these grasps", nameList],
  min_score: ["Lowest score listed", number, 0.5],
  tolerance_mm: ["Accepted poses are within, mm", number, "5% of the diameter"],
  max_results: ["Most parts and picks", number, "all"],
  deadline_ms: ["Deadline, ms", number, "none"],
  pose_format: ["Robot", poseFormat],
  frame: ["Frame of poses", choice, ["base", "camera"], "the base, with hand-eye"],
  sort: ["Pick first", choice, SORTS, "by default the least covered"],
  max_tilt_deg: ["Greatest tilt, degrees", number, 45],
  approach_mm: ["Free way in, mm", number, 100],
  approach: ["Direction of the way in", vector],
  max_shift_mm: ["Camera may shift by, mm", number, 2],
  units: ["Units of a cloud or float depth", choice, UNITS, "not given"],
  depth_scale: ["Depth scale, mm per count", number, "for integer depth"],
  noise_mm: ["Noise, mm", number, "measured in each scan"],
  working_distance_mm: ["Working distance, mm", number],
  viewpoint: ["Sensor in a cloud's frame, mm", vector],
  pitch_mm: ["A height grid's steps, mm", vector, ["x", "y"]],
  rectified: ["With ROS camera_info, images are", either, ["rectified", "raw"], "not given"],
  hand_eye_for_cloud: ["Hand-eye is for", either, ["the cloud's own frame", "the optical frame"], "not given"],
  gripper: ["Gripper", (_name, _label, value) => gripperControl(value, "none: picks are not checked")],
};

export function controls(names, values = {}) {
  const control = (name, [label, kind, ...rest]) => kind(name, label, values[name], ...rest);
  return Object.fromEntries(names.map((name) => [name, control(name, SETTINGS[name])]));
}

// One pose for every part, or with several parts one for each.
export function placeControl({ place, pose_format }, models) {
  const byModel = place && !Array.isArray(place);
  const listed = byModel || models.length > 1 ? [...new Set([...models, ...Object.keys(byModel ? place : {})])] : [];
  const every = pose("place", "Where the part is put down", byModel ? null : toMatrix(place, pose_format));
  const each = listed.map((model, i) =>
    pose(
      `place_${i}`,
      `Only for ${model}`,
      byModel && Object.hasOwn(place, model) ? toMatrix(place[model], pose_format) : null,
    ),
  );
  function read() {
    if (!each.some((control) => control.read())) return every.read();
    return Object.fromEntries(listed.map((model, i) => [model, each[i].read() ?? every.read()]).filter(([, T]) => T));
  }
  const others =
    each.length > 0 &&
    h(
      "details",
      { open: Boolean(byModel) },
      h("summary", {}, "For each part"),
      h(
        "div",
        { class: "stack" },
        each.map((control) => control.node),
      ),
    );
  return { node: h("div", { class: "stack wide" }, every.node, others), read };
}
