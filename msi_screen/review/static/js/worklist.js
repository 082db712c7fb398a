// The worklist: its groups, filters and one page of cases. The server sorts and filters.

import { apiUrl, fetchJson, slideUrl } from "./api.js";
import { badge, byId, count, el, fill, when } from "./dom.js";
import { showBanners } from "./notices.js";
import { caseHref, listHref, listQuery, note } from "./route.js";

const GROUPS = [
  ["all", "All cases"],
  ["flagged", "Flagged"],
  ["problem", "Failed or not assessable"],
  ["unvalidated", "Unvalidated"],
  ["not_flagged", "Not flagged"],
  ["waiting", "Not scored yet"],
];
const COLUMNS = [
  ["Rank", "rank"],
  ["Slide"],
  ["Case", "case"],
  ["Slide score"],
  ["Triage", "triage"],
  ["Sequencing", "call"],
  ["Next step", "step"],
  ["Review", "review"],
];
const filters = byId("filters");

export const worklistKeys = [
  [["j"], "Open the first case that is not decided", () => byId("start").click()],
  [["/"], "Search", () => filters.elements.search.focus()],
];

filters.addEventListener("submit", (event) => event.preventDefault());
filters.addEventListener("input", ({ target }) => {
  note({ [target.name]: target.value, page: null });
  dispatchEvent(new Event("stale"));
});

export async function showWorklist({ run, navigated, isLatest }) {
  const query = listQuery();
  const page = await fetchJson(apiUrl("cases", query));
  if (!isLatest()) return;
  document.title = `Worklist · ${run.name} · msi-screen`;
  showBanners(run.banners);
  offerChoices(run.choices);
  if (navigated) for (const field of filters.elements) field.value = query[field.name] ?? "";
  fill(
    byId("groups"),
    GROUPS.map(([name, title]) => group(name, title, run.counts[name], query)),
  );
  fill(
    byId("columns"),
    COLUMNS.map(([title, sort]) => heading(title, sort, query)),
  );
  fill(byId("rows"), page.cases.map(row));
  fill(byId("pager"), pager(page, run.skipped));
  const first = page.cases.find((each) => !each.decision) ?? page.cases[0];
  byId("start").hidden = !first;
  byId("start").href = caseHref(first?.id);
  byId("worklist").hidden = false;
  if (navigated) byId("worklist").scrollTop = 0;
}

function offerChoices(choices) {
  for (const [name, words] of Object.entries(choices)) {
    const select = filters.elements[name];
    const offered = [...select.options].map((option) => option.value);
    const missing = Object.entries(words).filter(([value]) => !offered.includes(value));
    select.append(...missing.map(([value, text]) => el("option", { value }, text)));
  }
}

function group(name, title, { cases, decided }, query) {
  const chosen = (query.group ?? "all") === name;
  if (!cases && !chosen && !["all", "problem"].includes(name)) return null;
  return el(
    "a",
    { class: `is-${name}`, href: listHref({ group: name, page: null }), "aria-current": chosen },
    el("span", {}, title),
    el("strong", {}, count(cases)),
    el("small", {}, `${count(decided)} decided`),
  );
}

function heading(title, sort, query) {
  if (!sort) return el("th", { scope: "col" }, title);
  const chosen = (query.sort ?? "rank") === sort;
  const order = query.reverse ? "descending" : "ascending";
  const href = listHref({ sort, reverse: chosen && !query.reverse ? true : null, page: null });
  return el("th", { scope: "col", "aria-sort": chosen ? order : null }, el("a", { href }, title));
}

function row(item) {
  const { decision, mainSlide } = item;
  const link = el("a", { href: caseHref(item.id) }, item.id);
  const src = mainSlide?.version && slideUrl("slide/thumbnail", item.id, mainSlide);
  const slides = `${item.slideCount} ${item.slideCount === 1 ? "slide" : "slides"}`;
  const cells = [
    item.rank ? count(item.rank) : "–",
    src ? el("img", { src, alt: "", loading: "lazy" }) : el("span", { class: "blank" }, "No image"),
    [link, el("small", {}, item.patient === item.id ? slides : `${item.patient}, ${slides}`)],
    [item.scoreText, item.score !== null && scoreBar(item.score)],
    [
      badge(item.triage),
      item.waiting && el("small", {}, "Not finished yet"),
      item.faults.map((fault) => el("small", { class: "fault", title: fault }, fault)),
    ],
    [item.call ? badge(item.call) : !item.outside && "–", el("small", {}, item.outside)],
    el("span", { class: `step is-${item.step.code}` }, item.step.text),
    decision
      ? [
          badge(decision),
          el("small", {}, `${decision.reviewer}, ${when(decision.time)}`),
          decision.earlier && el("small", { class: "fault" }, "On an earlier result"),
        ]
      : el("small", {}, "Not decided"),
  ];
  const onclick = ({ target }) => target !== link && getSelection().isCollapsed && link.click();
  return el(
    "tr",
    { onclick },
    cells.map((cell) => el("td", {}, cell)),
  );
}

const scoreBar = (score) =>
  el("span", { class: "bar" }, el("span", { style: `width: ${100 * score}%` }));

function pager({ page, size, total }, skipped) {
  const step = (text, to) => el("a", { class: "button", href: listHref({ page: to }) }, text);
  const shown = `${count((page - 1) * size + 1)} to ${count(Math.min(page * size, total))}`;
  return [
    el("span", { role: "status" }, total ? `${shown} of ${count(total)}` : "No case matches."),
    page > 1 && step("← Previous", page - 1),
    page * size < total && step("Next →", page + 1),
    skipped > 0 && el("span", { class: "push" }, `Not slides: ${count(skipped)} (skipped.csv)`),
  ];
}
