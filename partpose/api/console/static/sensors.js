// The list of sensors, and one sensor's page.

import { find, get, isAdmin, list, path, sendForm, sendJson } from "./api.js";
import { card, h, hint, link, put, table, title } from "./dom.js";
import {
  adminForm,
  allOrNone,
  choice,
  deletion,
  dropZone,
  form,
  goOn,
  group,
  guarded,
  hasChanges,
  pose,
  text,
  vector,
} from "./forms.js";
import { handEyeCard } from "./hand-eye.js";
import { controls } from "./settings.js";

const MOUNTS = [
  ["T_base_camera", "Fixed"],
  ["T_flange_camera", "On the robot"],
];
const mountOf = (sensor) => MOUNTS.find(([name]) => sensor[name]);
const described = (calibration) =>
  calibration ? `${calibration.K1 ? "Stereo rig" : "Camera"}, ${calibration.width} × ${calibration.height}` : "none";

export async function sensorsPage() {
  const rows = (await list("sensors")).map((sensor) => [
    h("a", { href: link("sensors", sensor.name) }, sensor.name),
    described(sensor.calibration),
    sensor.units,
    sensor.depth_scale,
    mountOf(sensor)?.[1] ?? "none",
  ]);
  const listing = rows.length
    ? card("Sensors", table(["Sensor", "Calibration", "Units", "Depth scale", "Hand-eye"], rows))
    : card("No sensors yet", hint("A sensor holds what is needed to read its scans, and where it stands."));
  return isAdmin() ? h("div", { class: "columns" }, listing, card("Add a sensor", newSensor())) : listing;
}

export const NEEDS = "A depth image needs a calibration and its scale, a cloud its units, and a pair a calibration.";
const calibrationFile = (prompt) => dropZone("calibration", prompt, { multiple: true });

function newSensor() {
  const name = text("name", "Name", null, { required: true });
  const [file, fields] = [
    calibrationFile("Its calibration, if it has one"),
    group(controls(["units", "depth_scale", "rectified"])),
  ];
  async function add() {
    const address = path("sensors", name.read());
    if (await find(address)) throw new Error(`There is a sensor named ${name.read()}. Open it to change it.`);
    await sendForm("PUT", address, [...file.read(), ...Object.entries(fields.read())]);
    goOn(name.node, "sensors", name.read());
  }
  return form("Add", add, name, hint(NEEDS), file, fields);
}

export async function sensorPage(name) {
  const address = path("sensors", name);
  const [page, settings] = [h("div"), h("div")];
  async function refresh(message) {
    const sensor = await get(address);
    put(
      settings,
      card(
        "Sensor",
        sensorForm(address, sensor, refresh),
        message,
        deletion(`Delete ${name}, with its calibration and hand-eye?`, address, "sensors"),
      ),
    );
  }
  const [calibrating] = await Promise.all([isAdmin() && handEyeCard(address, refresh), refresh()]);
  return put(page, title("sensors", "Sensors", name), h("div", { class: "halves" }, settings, calibrating));
}

function sensorForm(address, sensor, refresh) {
  const file = calibrationFile(
    sensor.calibration ? `${described(sensor.calibration)}. Replace it?` : "Its calibration",
  );
  const lens = intrinsics(sensor.calibration);
  const mount = choice("mount", "Hand-eye", mountOf(sensor)?.[0], MOUNTS, "none: poses stay in the camera's frame");
  const place = pose("hand_eye", "The camera in the base frame, or on the flange", sensor[mount.read()]);
  const handEye = (field) => ({
    read() {
      if (mount.read() === field && !place.read()) throw new Error("Type the camera's pose, or calibrate hand-eye.");
      if (!mount.read() && place.read() && !mountOf(sensor))
        throw new Error("Say whether the camera is fixed or on the robot.");
      return mount.read() === field ? place.read() : null;
    },
  });
  const fields = group({
    ...controls(
      ["units", "depth_scale", "noise_mm", "working_distance_mm", "viewpoint", "pitch_mm", "rectified"],
      sensor,
    ),
    calibration: lens,
    ...Object.fromEntries(MOUNTS.map(([field]) => [field, handEye(field)])),
    ...controls(["hand_eye_for_cloud"], sensor),
  });
  async function save() {
    const changes = fields.changes();
    const [mounted] = mountOf(sensor) ?? [];
    const newFile = file.read().length > 0;
    // A rig's frame moves with its calibration.
    const outdated = newFile && sensor.calibration?.K1 && mounted && !MOUNTS.some(([field]) => field in changes);
    if (outdated) changes[mounted] = null;
    const dropsHandEye = outdated || (mounted && !mount.read());
    const dropped = [dropsHandEye && "hand-eye", changes.calibration === null && "calibration"].filter(Boolean);
    const why = outdated ? "The hand-eye was measured with the old calibration. " : "";
    if (dropped.length && !confirm(`${why}Remove the ${dropped.join(" and ")} of ${sensor.name}?`)) return;
    if (newFile) {
      // The old hand-eye goes only once the file has been taken.
      const kept = mounted ? [[mounted, sensor[mounted]]] : [];
      await sendForm("PATCH", address, [...file.read(), ["units", fields.read().units], ...kept]);
      delete changes.calibration;
    }
    if (Object.keys(changes).length) await sendJson("PATCH", address, changes);
    await refresh(hint("Saved."));
  }
  const node = adminForm("Save", save, hint(NEEDS), isAdmin() && file, fields, mount, place);
  return guarded(node, () => hasChanges(fields));
}

// A single camera's numbers. Its lens distortion, and all of a rig, come only from a file.
function intrinsics(stored) {
  if (stored?.K1) return { read: () => stored };
  const K = stored?.K;
  const size = vector("image_size", "Image size, pixels", stored && [stored.width, stored.height], ["width", "height"]);
  const lens = vector("lens", "Focal lengths and centre, pixels", K && [K[0][0], K[1][1], K[0][2], K[1][2]], [
    "fx",
    "fy",
    "cx",
    "cy",
  ]);
  function read() {
    const typed = allOrNone("The calibration", [size, lens]);
    if (!typed) return null;
    const [[width, height], [fx, fy, cx, cy]] = typed;
    return {
      ...stored,
      width,
      height,
      K: [
        [fx, K?.[0][1] ?? 0, cx],
        [0, fy, cy],
        [0, 0, 1],
      ],
    };
  }
  return { node: [size.node, h("div", { class: "wide" }, lens.node)], read };
}
