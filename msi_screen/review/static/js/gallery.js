// The strongest tiles for and against MSI-high.

import { byId, el, fill, signed } from "./dom.js";

export function showGallery(slide, urlOf, onPick) {
  const tile = (index) => {
    const [x, y] = slide.corners[index];
    const value = signed(slide.evidence.values[index]);
    return el(
      "button",
      { type: "button", "data-tile": index, onclick: () => onPick(index) },
      el("img", { src: urlOf({ x, y, side: slide.tileSide }), alt: "Tile", loading: "lazy" }),
      el("span", { style: `border-color: ${slide.evidence.colours[index]}` }, value),
    );
  };
  const strip = (title, tiles, key) =>
    el(
      "section",
      {},
      el("h2", {}, title, key && el("kbd", {}, key)),
      el("div", {}, tiles.length ? tiles.map(tile) : el("small", {}, "No tile points this way.")),
    );
  fill(
    byId("gallery"),
    slide.corners.length > 0 && [
      strip("Strongest for MSI-high", slide.supporting, "N"),
      strip("Strongest against", slide.opposing),
    ],
  );
}

export function markInGallery(chosen) {
  for (const button of byId("gallery").querySelectorAll("button")) {
    const isChosen = Number(button.dataset.tile) === chosen;
    button.setAttribute("aria-current", isChosen);
    if (isChosen) button.scrollIntoView({ block: "nearest", inline: "nearest" });
  }
}
