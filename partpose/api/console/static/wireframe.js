// A part's wireframe, turned by dragging. Edges that the nearest stored view does not show are faint.

import { h, hint } from "./dom.js";

const RADIANS_PER_PIXEL = 0.01;
const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];

export function wireframe({ features, views }, { centre_mm, diameter_mm }) {
  let [azimuth, elevation] = [0.7, 0.55];
  const lines = features.map(({ points }) => points.map((point) => point.map((value, axis) => value - centre_mm[axis])));
  const canvas = h("canvas", {
    class: "wireframe",
    onpointerdown: (event) => canvas.setPointerCapture(event.pointerId),
    onpointermove(event) {
      if (!event.buttons) return;
      azimuth -= event.movementX * RADIANS_PER_PIXEL;
      elevation += event.movementY * RADIANS_PER_PIXEL;
      draw();
    },
  });

  function draw() {
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = canvas.clientHeight * devicePixelRatio;
    const [sinA, cosA, sinE, cosE] = [Math.sin(azimuth), Math.cos(azimuth), Math.sin(elevation), Math.cos(elevation)];
    const [right, down, eye] = [[-sinA, cosA, 0], [cosA * sinE, sinA * sinE, -cosE], [cosA * cosE, sinA * cosE, sinE]];
    const nearest = views.reduce((best, view) => (dot(view.direction, eye) > dot(best.direction, eye) ? view : best));
    const visible = new Set(nearest.visible);
    const scale = (0.88 * Math.min(canvas.width, canvas.height)) / diameter_mm;
    const pen = canvas.getContext("2d");
    pen.translate(canvas.width / 2, canvas.height / 2);
    pen.lineWidth = 1.6 * devicePixelRatio;
    lines.forEach((line, index) => {
      pen.strokeStyle = visible.has(index) ? "#34e0a1" : "#99a3b338";
      pen.beginPath();
      for (const point of line) pen.lineTo(dot(point, right) * scale, dot(point, down) * scale);
      pen.stroke();
    });
  }
  new ResizeObserver(draw).observe(canvas);
  return h("div", {}, canvas, hint(`${features.length} features that stereo matching looks for. Drag to turn.`));
}
