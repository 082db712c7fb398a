// Draws the stored tiles and regions as shapes in level-0 pixels, so they are exact at any zoom.

// A tile's colour draws back to its edge as it grows on screen, to leave the nuclei clear.
const FILLED_UNDER_PX = 110;
const CLEAR_OVER_PX = 190;

/** From 1, for a tile that is filled with its colour, to 0 for one that is only framed. */
export function filling(slide, view) {
  const grown = (slide.tileSide * view.scale - FILLED_UNDER_PX) / (CLEAR_OVER_PX - FILLED_UNDER_PX);
  return 1 - Math.min(Math.max(grown, 0), 1);
}

function pathOf(rings) {
  const path = new Path2D();
  for (const ring of rings) {
    path.moveTo(...ring[0]);
    for (const point of ring) path.lineTo(...point);
  }
  return path;
}

function hatching(context, colour) {
  const cell = new OffscreenCanvas(8, 8);
  const pen = cell.getContext("2d");
  pen.fillStyle = colour;
  for (let row = 0; row < 8; row += 1) {
    for (let step = 0; step < 3; step += 1) pen.fillRect((8 - row + step) % 8, row, 1, 1);
  }
  return context.createPattern(cell, "repeat");
}

export class Overlay {
  constructor(parent) {
    this.canvas = parent.appendChild(document.createElement("canvas"));
    this.canvas.id = "overlay";
    this.context = this.canvas.getContext("2d");
  }

  load(slide) {
    this.slide = slide;
    this.tissue = pathOf(slide.tissue);
    this.marker = pathOf(slide.marker);
  }

  clear() {
    this.context.reset();
  }

  /** `look` is { heat, regions, opacity }, and `chosen` is the index of a tile to point out. */
  draw(view, look, chosen) {
    const { canvas, context, slide } = this;
    const width = Math.round(canvas.clientWidth * devicePixelRatio);
    const height = Math.round(canvas.clientHeight * devicePixelRatio);
    if (canvas.width !== width || canvas.height !== height)
      Object.assign(canvas, { width, height });
    this.clear();
    const scale = view.scale * devicePixelRatio;
    const [left, top] = [width / 2 - view.x * scale, height / 2 - view.y * scale];
    const onScreen = (path) => {
      const placed = new Path2D();
      placed.addPath(path, new DOMMatrix([scale, 0, 0, scale, left, top]));
      return placed;
    };
    // Whole pixels, so that neighbours meet with no seam.
    const boxOf = ([x, y]) => {
      const [x0, y0] = [Math.round(left + x * scale), Math.round(top + y * scale)];
      const x1 = Math.round(left + (x + slide.tileSide) * scale);
      const y1 = Math.round(top + (y + slide.tileSide) * scale);
      return x1 < 0 || y1 < 0 || x0 > width || y0 > height ? null : [x0, y0, x1 - x0, y1 - y0];
    };
    if (look.heat) {
      const filled = filling(slide, view);
      context.globalAlpha = look.opacity * filled;
      context.fillStyle = hatching(context, slide.colours.unscored);
      context.fill(onScreen(this.tissue), "evenodd");
      this.drawTiles(slide.corners.map(boxOf), slide[look.heat].colours, look.opacity, filled);
    }
    if (look.regions) this.drawRegions(onScreen(this.tissue), onScreen(this.marker), look.opacity);
    const box = chosen !== null && boxOf(slide.corners[chosen]);
    if (box) this.pointOut(box);
  }

  drawTiles(boxes, colours, opacity, filled) {
    const { context } = this;
    const edge = 3 * devicePixelRatio;
    context.lineWidth = edge;
    boxes.forEach((box, index) => {
      if (!box) return;
      const [x, y, width, height] = box;
      context.clearRect(...box);
      context.fillStyle = context.strokeStyle = colours[index];
      context.globalAlpha = opacity * filled;
      context.fillRect(...box);
      if (filled === 1) return;
      context.globalAlpha = Math.min(1.5 * opacity, 1) * (1 - filled);
      context.strokeRect(x + edge / 2, y + edge / 2, width - edge, height - edge);
    });
  }

  drawRegions(tissue, marker, opacity) {
    const { context, slide } = this;
    context.globalAlpha = opacity;
    context.fillStyle = hatching(context, slide.colours.marker);
    context.fill(marker, "evenodd");
    context.globalAlpha = Math.min(1.5 * opacity, 1);
    context.lineWidth = 2 * devicePixelRatio;
    context.lineJoin = "round";
    context.strokeStyle = slide.colours.marker;
    context.stroke(marker);
    context.strokeStyle = slide.colours.tissue;
    context.stroke(tissue);
  }

  pointOut([x, y, width, height]) {
    const { context } = this;
    const gap = 2 * devicePixelRatio;
    context.globalAlpha = 1;
    for (const [colour, thickness] of [
      ["#fff", 2 * gap],
      ["#10202e", gap],
    ]) {
      context.strokeStyle = colour;
      context.lineWidth = thickness;
      context.strokeRect(x - gap, y - gap, width + 2 * gap, height + 2 * gap);
    }
  }
}
