// The slide on the stage. Ties the viewer to its layers, its controls and the URL.

import { slideUrl } from "./api.js";
import { byId } from "./dom.js";
import { markInGallery, showGallery } from "./gallery.js";
import { MPP_AT_1X, showLegend, showPlace, showScale, showTileAt } from "./instruments.js";
import { filling, Overlay } from "./overlay.js";
import { current, note } from "./route.js";
import { Viewer } from "./viewer.js";

const DEFAULT_OPACITY = 60;
const INSTRUMENTS_PX = 64; // the legend and the scale bar, which must not hide tissue
const LOST_TILE_PAUSE_MS = 3000;
const POWERS = [0, 2, 10, 20, 40];
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

let shown = null; // { name, caseId, id, layers }
let chosen = null; // the index of the tile that was flown to
let look = null;
let hidden = false;
let lastLost = 0;

const viewer = new Viewer(byId("viewer"), { onDraw: draw, onRest: notePlace, onTileLost });
const overlay = new Overlay(byId("glass"));

export const slideKeys = [
  [["n", "p"], "Next, previous strongest tile", stepTile],
  [["e"], "Evidence layer", () => toggle("evidence")],
  [["a"], "Attention layer", () => toggle("attention")],
  [["t"], "Tissue and marker layer", () => toggle("regions")],
  [["h"], "Hide or show all layers", toggleHidden],
  [["0", "1", "2", "3", "4"], "Fit, 2×, 10×, 20×, 40×", (index) => magnify(POWERS[index])],
  [["+", "=", "-"], "Zoom in, out", (index) => zoom(index === 2 ? 0.5 : 2)],
  [Object.keys(ARROWS), "Pan", (index) => pan(Object.values(ARROWS)[index])],
];

export function showSlide(caseId, slide, layers, navigated) {
  const full = !layers.fault;
  const url = (path, values) => slideUrl(path, caseId, slide, { full, ...values });
  const name = url("slide");
  const isSame = name === shown?.name;
  const sameTiles = isSame && shown.layers.corners.length === layers.corners.length;
  shown = { name, caseId, id: slide.id, layers };
  overlay.load(layers);
  if (!sameTiles) {
    chosen = null;
    showGallery(layers, (square) => url("slide/square", square), flyTo);
  }
  if (!isSame) {
    hidden = false;
    overlay.clear();
    byId("tooltip").hidden = true;
    byId("navigator").firstElementChild.src = slideUrl("slide/thumbnail", caseId, slide);
    const tileUrl = (level, column, row) => url("slide/tile", { level, column, row });
    viewer.open(layers, tileUrl, goToRoute);
  } else if (navigated) goToRoute();
  showLook();
}

export function closeSlide() {
  shown = null;
  viewer.close();
}

function draw() {
  if (!viewer.isOpen) return;
  const view = viewer.view();
  overlay.draw(view, look, hidden ? null : chosen);
  // Through a tile's colour, eosin would pass for evidence of MSI-high.
  viewer.fade(look.heat ? Math.min(1.5 * look.opacity, 1) * filling(shown.layers, view) : 0);
  showScale(view, shown.layers.mpp);
  showPlace(view, shown.layers.size);
}

function goToRoute() {
  const route = current();
  const place = { x: Number(route.x), y: Number(route.y), scale: Number(route.scale) };
  if (Object.values(place).every(Number.isFinite)) viewer.goTo(place, true);
  else fitTissue(true);
}

function notePlace() {
  // The URL may already name another case or slide, whose answer has not come yet.
  const route = current();
  if (route.case !== shown.caseId || (route.slide ?? shown.id) !== shown.id) return;
  const { x, y, scale } = viewer.view(false);
  note({ slide: shown.id, x: x.toFixed(1), y: y.toFixed(1), scale: scale.toPrecision(5) });
}

/** The file may have moved, or the slide been scored again: ask, and say so. */
function onTileLost() {
  if (Date.now() - lastLost < LOST_TILE_PAUSE_MS) return;
  lastLost = Date.now();
  dispatchEvent(new Event("stale"));
}

function showLook() {
  const route = current();
  const hasTiles = shown.layers.corners.length > 0;
  const heat = route.heat === "attention" ? "attention" : "evidence";
  const percent = Math.min(Math.max(Number(route.opacity) || DEFAULT_OPACITY, 10), 100);
  look = {
    heat: hasTiles && !hidden && route.heat !== "none" ? heat : null,
    regions: !hidden && route.regions === "on",
    opacity: percent / 100,
  };
  byId("opacity").value = percent;
  for (const button of byId("layers").children) {
    const { layer } = button.dataset;
    button.disabled = layer !== "regions" && !hasTiles;
    button.setAttribute("aria-pressed", layer === "regions" ? look.regions : look.heat === layer);
  }
  showLegend(shown.layers, look);
  draw();
}

function toggle(layer) {
  if (!shown) return;
  if (layer === "regions") note({ regions: look.regions ? null : "on" });
  else note({ heat: look.heat === layer ? "none" : layer });
  hidden = false;
  showLook();
}

function toggleHidden() {
  if (!shown) return;
  hidden = !hidden;
  showLook();
}

function flyTo(index) {
  const [x, y] = shown.layers.corners[index];
  const side = shown.layers.tileSide;
  chosen = index;
  markInGallery(index);
  viewer.frame([x, y, x + side, y + side], 1.5);
  draw();
}

function stepTile(back) {
  const tiles = shown ? [...shown.layers.supporting, ...shown.layers.opposing] : [];
  if (!tiles.length) return;
  const at = tiles.indexOf(chosen);
  flyTo(tiles.at(back ? Math.max(at, 0) - 1 : (at + 1) % tiles.length));
}

function fitTissue(immediately) {
  const { tissue, marker, size } = shown.layers;
  const points = [...tissue, ...marker].flat();
  const extreme = (pick, axis) => points.reduce((best, p) => pick(best, p[axis]), points[0][axis]);
  const box = points.length
    ? [extreme(Math.min, 0), extreme(Math.min, 1), extreme(Math.max, 0), extreme(Math.max, 1)]
    : [0, 0, ...size];
  viewer.frame(box, 1.06, { immediately, footPx: INSTRUMENTS_PX });
}

function magnify(power) {
  if (!viewer.isOpen) return;
  if (power) viewer.goTo({ scale: (power * shown.layers.mpp) / MPP_AT_1X });
  else fitTissue(false);
}

function zoom(factor) {
  if (viewer.isOpen) viewer.goTo({ scale: viewer.view(false).scale * factor });
}

function pan([across, down]) {
  if (!viewer.isOpen) return;
  const { x, y, scale } = viewer.view(false);
  const step = byId("viewer").clientHeight / 4 / scale;
  const within = (at, axis) => Math.min(Math.max(at, 0), shown.layers.size[axis]);
  viewer.goTo({ x: within(x + across * step, 0), y: within(y + down * step, 1) });
}

for (const button of byId("layers").children) {
  button.addEventListener("click", () => toggle(button.dataset.layer));
}
for (const button of byId("powers").children) {
  button.addEventListener("click", () => magnify(Number(button.dataset.power)));
}
byId("opacity").addEventListener("input", ({ target }) => {
  note({ opacity: target.value });
  showLook();
});
byId("viewer").addEventListener("pointermove", (event) => {
  const { left, top } = byId("viewer").getBoundingClientRect();
  if (event.buttons || hidden || !viewer.isOpen) byId("tooltip").hidden = true;
  else showTileAt(shown.layers, viewer.view(), event.clientX - left, event.clientY - top);
});
for (const kind of ["pointerleave", "wheel"]) {
  const hideTooltip = () => byId("tooltip").toggleAttribute("hidden", true);
  byId("viewer").addEventListener(kind, hideTooltip, { capture: true, passive: true });
}
for (const kind of ["pointerdown", "pointermove"]) {
  byId("navigator").addEventListener(kind, (event) => {
    if (event.buttons !== 1) return;
    const { left, top, width, height } = byId("navigator").getBoundingClientRect();
    const [across, down] = shown.layers.size;
    const x = ((event.clientX - left) / width) * across;
    viewer.goTo({ x, y: ((event.clientY - top) / height) * down });
  });
}
