// What lies on the glass beside the slide: scale bar, navigator, legend and a tile's values.

import { byId, el, facts, fill, signed } from "./dom.js";

const LONGEST_BAR_PX = 130;
export const MPP_AT_1X = 10; // by convention: 40× is 0.25 µm a pixel

export function showScale(view, mpp) {
  const micronsAPixel = mpp / view.scale;
  const longest = LONGEST_BAR_PX * micronsAPixel;
  const decade = 10 ** Math.floor(Math.log10(longest));
  const microns = [5, 2, 1].find((step) => step * decade <= longest) * decade;
  const power = MPP_AT_1X / micronsAPixel;
  const [bar, label] = byId("scale").children;
  bar.style.width = `${microns / micronsAPixel}px`;
  const length = microns >= 1000 ? `${microns / 1000} mm` : `${microns} µm`;
  label.textContent = `${length} · ${power.toFixed(power < 9.95 ? 1 : 0)}×`;
}

export function showPlace(view, [width, height]) {
  const across = byId("viewer").clientWidth / view.scale / width;
  const down = byId("viewer").clientHeight / view.scale / height;
  Object.assign(byId("navigator").lastElementChild.style, {
    left: `${100 * (view.x / width - across / 2)}%`,
    top: `${100 * (view.y / height - down / 2)}%`,
    width: `${100 * across}%`,
    height: `${100 * down}%`,
  });
}

export function showLegend(slide, look) {
  const key = (kind, colour, text) =>
    el("span", {}, el("i", { class: kind, style: `color: ${colour}` }), text);
  const { heat } = look;
  const keys = [
    heat && key("hatched", slide.colours.unscored, "Not scored"),
    look.regions && key("line", slide.colours.tissue, "Tissue"),
    look.regions && key("hatched", slide.colours.marker, "Marker"),
  ];
  const keyRow = keys.some(Boolean) && el("div", { class: "keys" }, keys);
  fill(byId("legend"), heat && ramp(heat, slide[heat]), keyRow);
}

function ramp(name, { ramp: colours, high }) {
  const labels =
    name === "evidence"
      ? [`−${high} against`, "0", `+${high} for`]
      : [`1/${high}×`, "even share", `${high}×`];
  return el(
    "div",
    { class: "ramp" },
    el("strong", {}, name === "evidence" ? "Evidence of MSI-high" : "The model’s attention"),
    el("div", { style: `background: linear-gradient(to right, ${colours.join()})` }),
    labels.map((label) => el("span", {}, label)),
  );
}

/** Show the values of the tile under a point of the viewer, if there is one. */
export function showTileAt(slide, view, left, top) {
  const { clientWidth, clientHeight } = byId("viewer");
  const x = view.x + (left - clientWidth / 2) / view.scale;
  const y = view.y + (top - clientHeight / 2) / view.scale;
  const holds = (start, at) => start <= at && at < start + slide.tileSide;
  const index = slide.corners.findIndex((corner) => holds(corner[0], x) && holds(corner[1], y));
  const tooltip = byId("tooltip");
  tooltip.hidden = index < 0;
  if (index < 0) return;
  const evidence = slide.evidence.values[index];
  fill(
    tooltip,
    facts([
      ["Evidence", `${signed(evidence)} ${evidence < 0 ? "against" : "for"} MSI-high`],
      ["Attention", `${slide.attention.values[index].toFixed(2)}× an even share`],
      ["Tile at", slide.corners[index].join(", ")],
    ]),
    !slide.inBag[index] && el("small", {}, "For the heatmap only; not in the score"),
  );
  const beside = (at, size, room) => `${at + size + 20 > room ? at - size - 14 : at + 14}px`;
  tooltip.style.left = beside(left, tooltip.offsetWidth, clientWidth);
  tooltip.style.top = beside(top, tooltip.offsetHeight, clientHeight);
}
