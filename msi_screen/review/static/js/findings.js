// The panel beside the slide: the score, the sequencing call, earlier decisions and the details.

import { badge, byId, el, facts, fill, when } from "./dom.js";
import { caseHref } from "./route.js";

const opened = new Set(["Slide", "Case"]);

export function showFindings(item, slide, isNew) {
  const advice = [el("small", {}, "Next step"), el("strong", {}, item.step.text), item.reason];
  const link = (text, changes) => el("a", { href: caseHref(item.id, changes) }, text);
  const stored = slide?.version && link("Stored pictures", { slide: slide.id, view: "pictures" });
  fill(
    byId("findings"),
    el("p", { class: `advice is-${item.step.code}` }, advice),
    item.decisions.length > 0 && part("Decisions", null, item.decisions.toReversed().map(decision)),
    item.slides.length > 0 && screen(item),
    sequencing(item, link("See the loci", { view: "reads" })),
    slide?.facts.length > 0 && folded("Slide", facts(slide.facts), stored),
    item.caseFacts.length > 0 && folded("Case", facts(item.caseFacts)),
    folded("Model", facts(item.modelFacts)),
  );
  if (isNew) byId("findings").scrollTop = 0;
}

const part = (title, mark, ...content) =>
  el("section", {}, el("div", { class: "title" }, el("h2", {}, title), mark), content);

function folded(title, ...content) {
  const ontoggle = ({ target }) => (target.open ? opened.add(title) : opened.delete(title));
  const open = opened.has(title) ? "" : null;
  return el("details", { open, ontoggle }, el("summary", {}, title), content);
}

function screen(item) {
  const reason = el("small", {}, item.triageReason);
  return part(
    "Slide screen",
    badge(item.triage),
    el("p", { class: "score" }, item.chart && el("strong", {}, item.scoreText), reason),
    item.chart && el("img", { class: "chart", src: item.chart.uri, alt: item.chart.caption }),
    el("p", {}, item.meaning),
    item.triage.code === "flagged" && item.faults.map((text) => el("p", { class: "fault" }, text)),
    facts(item.scoreFacts),
  );
}

function sequencing({ reads, call, readsWaiting }, plots) {
  const absent = readsWaiting ? "The reads wait for the run." : "Not sequenced.";
  if (!reads) return part("Sequencing", el("small", {}, absent));
  return part(
    "Sequencing",
    badge(call),
    reads.low !== null && interval(reads),
    el("p", {}, reads.reason),
    facts(reads.facts),
    reads.pictures.length > 0 && plots,
  );
}

/** The facts below it give the same in words. */
function interval({ score, low, high }) {
  const span = el("i", { style: `left: ${100 * low}%; width: ${100 * (high - low)}%` });
  return el(
    "div",
    { class: "interval", "aria-hidden": true },
    el("div", {}, span, el("b", { style: `left: ${100 * score}%` })),
    ["0 stable", "0.5", "unstable 1"].map((text) => el("small", {}, text)),
  );
}

function decision(made) {
  return el(
    "div",
    { class: "made" },
    badge(made),
    el("small", {}, `${made.reviewer}, ${when(made.time)}`),
    made.earlier && el("p", { class: "fault" }, `On an earlier result (score ${made.scoreText}).`),
    made.comment && el("p", {}, made.comment),
  );
}
