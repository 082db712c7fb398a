// What the page says outside any one view: banners, errors, confirmations and the run's state.

import { byId, count, el, fill } from "./dom.js";

const TOAST_MS = 6000;
let toastTimer;

export function showBanners(banners) {
  fill(
    byId("banners"),
    banners.map(({ heading, text }) => el("p", {}, el("strong", {}, heading), " ", text)),
  );
}

export function showError(message) {
  if (byId("alert").textContent !== message) byId("alert").textContent = message;
}

export function toast(...content) {
  fill(byId("toast"), content);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => fill(byId("toast")), TOAST_MS);
}

export function showRun(run) {
  byId("run-name").textContent = `Run: ${run.name} · Model: ${run.model}`;
  const done = `${count(run.done)} of ${count(run.expected)} results`;
  const bar = el("progress", { max: run.expected, value: run.done, "aria-label": "Results" });
  const stopped = run.done < run.expected && `The run stopped at ${done}; run it again to finish`;
  fill(byId("run-progress"), run.busy ? [bar, `Running: ${done}`] : stopped);
}
