// OpenSeadragon, in the slide's own terms. A view is { x, y, scale }: the level-0 pixel at the
// middle of the screen, and screen pixels for each level-0 pixel.

const MOST_ENLARGEMENT = 4;
const still = matchMedia("(prefers-reduced-motion: reduce)");

export class Viewer {
  constructor(element, { onDraw, onRest, onTileLost }) {
    this.element = element;
    this.slide = null;
    this.osd = OpenSeadragon({
      element,
      drawer: "canvas", // hospitals' remote desktops often have no WebGL
      showNavigationControl: false,
      keyboardNavEnabled: false, // its keys would rotate and flip the slide under the layers
      tabIndex: -1,
      autoResize: false, // it would zoom with the window, and wildly after being hidden
      animationTime: 0.6,
      minZoomImageRatio: 0.6,
      visibilityRatio: 0.2,
      zoomPerScroll: 1.35,
      minPixelRatio: 0.7,
      maxImageCacheCount: 300,
      gestureSettingsMouse: { clickToZoom: false, dblClickToZoom: true },
    });
    // Raised in the frame that draws the slide, so the layers never lag behind it.
    this.osd.addHandler("update-viewport", () => this.isOpen && onDraw());
    this.osd.addHandler("animation-finish", () => this.isOpen && onRest());
    this.osd.addHandler("tile-load-failed", onTileLost);
    new ResizeObserver(() => this.measure()).observe(element);
  }

  /** Take the element's size, and keep the place and the magnification. */
  measure() {
    const size = new OpenSeadragon.Point(this.element.clientWidth, this.element.clientHeight);
    if (!size.x || !size.y || size.equals(this.osd.viewport.getContainerSize())) return;
    const view = this.isOpen && this.view(false);
    this.osd.viewport.resize(size, false);
    if (view) this.goTo(view, true);
    this.osd.forceRedraw();
  }

  get isOpen() {
    return this.slide !== null && this.osd.world.getItemCount() > 0;
  }

  open(slide, getTileUrl, onOpen) {
    this.slide = slide;
    const [width, height] = slide.size;
    const enlargement = MOST_ENLARGEMENT / slide.finestDownsample;
    this.osd.viewport.maxZoomPixelRatio = Math.max(enlargement, slide.fault ? 0 : slide.mpp * 4);
    this.osd.removeAllHandlers("open");
    this.osd.addOnceHandler("open", () => {
      this.measure();
      onOpen();
    });
    this.osd.open({ width, height, ...slide.deepZoom, getTileUrl });
  }

  close() {
    this.slide = null;
    this.osd.close();
  }

  /** Where the view is now, or else where its animation will end. */
  view(now = true) {
    const bounds = this.osd.viewport.getBounds(now);
    const [width] = this.slide.size; // OpenSeadragon counts both x and y in the slide's width
    const { x, y } = bounds.getCenter().times(width);
    const scale = this.osd.viewport.getContainerSize().x / (bounds.width * width);
    return { x, y, scale };
  }

  goTo(changes, immediately = false) {
    if (!this.isOpen) return;
    const { x, y, scale } = { ...this.view(false), ...changes };
    const { viewport } = this.osd;
    const [width] = this.slide.size;
    const zoom = (scale * width) / viewport.getContainerSize().x;
    const allowed = Math.min(Math.max(zoom, viewport.getMinZoom()), viewport.getMaxZoom());
    viewport.zoomTo(allowed, null, immediately || still.matches);
    viewport.panTo(new OpenSeadragon.Point(x / width, y / width), immediately || still.matches);
  }

  /** Show all of a box of level-0 pixels, with `room` times its size, above a clear foot. */
  frame([left, top, right, bottom], room, { immediately = false, footPx = 0 } = {}) {
    const [width, height] = [this.element.clientWidth, this.element.clientHeight - footPx];
    const scale = Math.min(width / (right - left), height / (bottom - top)) / room;
    const y = (top + bottom + footPx / scale) / 2;
    this.goTo({ x: (left + right) / 2, y, scale }, immediately);
  }

  /** Take the slide's colours towards grey, by a share from 0 to 1. */
  fade(share) {
    this.element.style.filter = share ? `grayscale(${share})` : "";
  }
}
