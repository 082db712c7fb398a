// One case: its bar, its slides, and whichever slide or set of pictures is on the stage.

import { apiUrl, fetchJson, slideUrl } from "./api.js";
import { choose, offerDecision } from "./decision.js";
import { badge, byId, count, el, fill } from "./dom.js";
import { showFindings } from "./findings.js";
import { showBanners } from "./notices.js";
import { caseHref, current, listHref, listQuery } from "./route.js";
import { closeSlide, showSlide, slideKeys } from "./slide.js";

let shown = null;

// For those who scroll by keyboard.
byId("findings").tabIndex = 0;
byId("pictures").tabIndex = 0;

addEventListener("click", ({ target }) => {
  if (!target.closest("#exports summary")) byId("exports").open = false;
});

export const caseKeys = [
  [["j", "k"], "Next, previous case", (back) => byId(back ? "previous" : "next")?.click()],
  [["]", "["], "Next, previous slide of the case", stepSlide],
  ...slideKeys,
  [["s", "d", "r"], "Send, decline, rescan; then Enter signs", choose],
  [["Escape"], "Leave a text box, or go to the worklist", () => byId("back").click()],
];

function stepSlide(back) {
  const links = [...byId("rail").querySelectorAll("a")];
  const at = links.findIndex((link) => link.getAttribute("aria-current") === "true");
  links.at(back ? at - 1 : (at + 1) % links.length)?.click();
}

export function leaveCase() {
  shown = null;
  closeSlide();
  byId("case").hidden = true;
}

export async function showCase({ run, navigated, isLatest }) {
  const route = current();
  // Never leave one case on screen, ready to be signed, under the URL of another.
  byId("decision").inert = shown?.id !== route.case;
  const { item, slide, layers, fault } = await load(route).catch((error) => {
    if (isLatest() && shown?.id !== route.case) leaveCase();
    throw error;
  });
  if (!isLatest()) return;
  const isNew = shown?.id !== item.id;
  shown = item;
  const view = route.view === "reads" || !slide ? "reads" : (route.view ?? "slide");
  document.title = `Case ${item.id} · msi-screen`;
  byId("case").hidden = false;
  showBanners(item.banners);
  showBar(item);
  fill(byId("rail"), rail(item, view === "reads" ? null : slide));
  showFindings(item, slide, isNew);
  offerDecision(item, run);
  fill(byId("slide-note"), view !== "reads" && slideNote(item, slide, layers, view));
  const onViewer = view === "slide" && layers;
  byId("slide-view").hidden = !onViewer;
  byId("pictures").hidden = Boolean(onViewer);
  if (onViewer) showSlide(item.id, slide, layers, navigated);
  else {
    closeSlide();
    const content = view === "reads" ? readPictures(item) : pictures(item, slide, layers, fault);
    fill(byId("pictures"), content);
  }
  if (isNew) byId("case-title").focus();
}

async function load(route) {
  const item = await fetchJson(apiUrl("case", { ...listQuery(), case: route.case }));
  const named = (id) => item.slides.find((slide) => slide.id === id);
  const slide = named(route.slide) ?? named(item.mainSlide?.id);
  if (!slide?.version) return { item, slide };
  try {
    return { item, slide, layers: await fetchJson(slideUrl("slide", item.id, slide)) };
  } catch (error) {
    return { item, slide, fault: error.message }; // the rest of the case can still be read
  }
}

function showBar(item) {
  const { position, total, previous, next } = item.place;
  const step = (id, to, text, key) =>
    to && el("a", { id, class: "button", href: caseHref(to) }, text, el("kbd", {}, key));
  byId("back").href = listHref();
  byId("case-title").textContent = item.id;
  fill(byId("case-badges"), [item.triage, item.call, item.decision].filter(Boolean).map(badge));
  fill(
    byId("steps"),
    el("span", {}, position ? `${count(position)} of ${count(total)}` : `${count(total)} left`),
    step("previous", previous, "Previous", "K"),
    step("next", next, "Next", "J"),
  );
  const link = (text, values) =>
    el("a", { href: apiUrl("export", { case: item.id, ...values }), download: "" }, text);
  fill(
    byId("export-links"),
    link("Report, to print or file", { form: "report" }),
    item.slides.map(
      (slide, index) => slide.forQupath && link(`QuPath: ${slide.id}`, { form: "qupath", index }),
    ),
    link("FHIR bundle", { form: "fhir" }),
  );
}

function rail(item, chosen) {
  const entry = (changes, isChosen, ...content) =>
    el("a", { href: caseHref(item.id, changes), "aria-current": isChosen }, content);
  const slides = item.slides.map((slide) =>
    entry(
      { slide: slide.id },
      slide === chosen,
      slide.version && el("img", { src: slideUrl("slide/thumbnail", item.id, slide), alt: "" }),
      el("strong", {}, slide.id),
      slide.scoreText
        ? el("small", {}, slide.inBag ? `Score ${slide.scoreText}` : "Not counted")
        : badge(slide.status),
    ),
  );
  const reads = item.call && [el("strong", {}, "Sequencing"), badge(item.call)];
  return [slides, reads && entry({ view: "reads" }, !chosen, ...reads)];
}

function slideNote(item, slide, layers, view) {
  if (!layers) return null;
  const link = (text, to) =>
    el("a", { href: caseHref(item.id, { slide: slide.id, view: to }) }, text);
  const notes = [
    layers.fault && `${layers.fault} This is the stored overview, at low resolution.`,
    layers.mosaic && "These are ready tiles laid side by side, not a scan.",
    slide.notes && (slide.scoreText ? slide.notes : `${slide.status.text}. ${slide.notes}`),
  ].filter(Boolean);
  const text = notes.map((each) => `${each} `);
  if (view !== "slide") return [text, link("Back to the viewer", null)];
  return [text, layers.fault && link("See the stored pictures", "pictures")];
}

const figure = (src, caption) =>
  el("figure", {}, el("figcaption", {}, caption), el("img", { src, alt: caption }));

const message = (title, text) =>
  el("div", { class: "empty" }, el("h2", {}, title), el("p", {}, text));

function pictures(item, slide, layers, fault) {
  if (fault) return message("This slide cannot be shown", fault);
  if (!layers) return message(`${slide.id}: ${slide.status.text.toLowerCase()}`, slide.notes);
  return layers.pictures.map(([name, caption]) =>
    figure(slideUrl("slide/picture", item.id, slide, { name }), caption),
  );
}

function readPictures({ id, reads }) {
  if (!reads?.pictures.length) return message("No pictures", reads?.reason ?? "There is no slide.");
  const url = (name) => apiUrl("reads", { case: id, name });
  return [
    reads.pictures.map(([name, caption]) => figure(url(name), caption)),
    reads.table && el("a", { href: url(reads.table), download: reads.table }, "Every locus (CSV)"),
  ];
}
