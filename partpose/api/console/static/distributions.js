// What simulated scans taught about each planar face, and each pair of faces.

import { h, hint, plain, svg, table, words } from "./dom.js";

const [WIDTH, HEIGHT] = [180, 40];
const FIRST_ROWS = 6;

export function distributions({ faces, pairs, views }) {
  if (!faces.length) return hint("This part has no planar faces. It is found by its curved surfaces and its edges.");
  const names = Object.keys(faces[0].attributes);
  const byDetection = faces.toSorted((a, b) => b.detected - a.detected);
  const byCompany = pairs.toSorted((a, b) => b.seen_together - a.seen_together);
  const faceRow = (face) => [face.face, share(face.detected), ...names.map((name) => histogram(face.attributes[name]))];
  const pairRow = (pair) => [
    pair.faces.join(" and "),
    share(pair.seen_together),
    histogram(pair.angle),
    histogram(pair.greatest_distance),
  ];
  return h(
    "div",
    {},
    hint(
      `How each planar face was measured in ${views} simulated scans, some of them partly covered. Sizes are on a log scale.`,
    ),
    longTable(["Face", "Found in", ...names.map(words)], byDetection, faceRow, "faces"),
    pairs.length > 0 &&
      longTable(["Faces", "Seen together", "Angle", "Greatest distance"], byCompany, pairRow, "pairs"),
  );
}

const share = (value) => `${Math.round(100 * value)}% of views`;

function longTable(titles, items, toRow, noun) {
  const onclick = () => shown.replaceChildren(table(titles, items.map(toRow)));
  const more =
    items.length > FIRST_ROWS && h("button", { class: "quiet", onclick }, `Show all ${items.length} ${noun}`);
  const shown = h("div", { class: "block" }, table(titles, items.slice(0, FIRST_ROWS).map(toRow)), more);
  return shown;
}

function histogram({ values, probabilities, unit }) {
  if (!values.length) return hint("never measured");
  const peak = Math.max(...probabilities);
  const width = WIDTH / values.length;
  const label = (value) => `${plain(value)} ${unit.replace("2", "²")}`;
  const bars = probabilities.map((probability, bin) => {
    const height = (HEIGHT * probability) / peak;
    return svg(
      "rect",
      { x: bin * width, y: HEIGHT - height, width: width * 0.88, height },
      svg("title", {}, label(values[bin])),
    );
  });
  const summary = `most often ${label(values[probabilities.indexOf(peak)])}`;
  return svg(
    "svg",
    { class: "histogram", viewBox: `0 0 ${WIDTH} ${HEIGHT + 14}`, role: "img", "aria-label": summary },
    bars,
    svg("text", { y: HEIGHT + 12 }, plain(values[0])),
    svg("text", { x: WIDTH, y: HEIGHT + 12, "text-anchor": "end" }, label(values.at(-1))),
  );
}
