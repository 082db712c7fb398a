// The form that signs a decision. It always names the result that is on screen.

import { apiUrl, postJson } from "./api.js";
import { byId, el } from "./dom.js";
import { toast } from "./notices.js";
import { caseHref, current, listHref } from "./route.js";

const form = byId("decision");
const { action, comment, reviewer } = form.elements;
const drafts = new Map(); // comments not yet signed, by case
let onScreen = null;
let sending = false;

reviewer.value = localStorage.getItem("reviewer") ?? "";

function unchoose(why) {
  for (const radio of action) radio.checked = false;
  byId("decision-note").textContent = why;
}

export function offerDecision(item, { reviewer: signedIn, whyNoSigning }) {
  const before = onScreen;
  onScreen = item;
  form.inert = false;
  reviewer.readOnly = signedIn !== null;
  reviewer.value = signedIn ?? reviewer.value;
  for (const control of form.elements) control.disabled = Boolean(whyNoSigning);
  if (whyNoSigning) unchoose(whyNoSigning);
  else if (before?.id !== item.id) {
    comment.value = drafts.get(item.id) ?? "";
    unchoose("");
  } else if (before.resultId !== item.resultId) {
    unchoose("This case’s result has just changed. Look again before you decide.");
  } else if (before.decisions.length < item.decisions.length) {
    unchoose(`${item.decisions.at(-1).reviewer} has just decided this case.`);
  }
}

export function choose(index) {
  if (form.inert || comment.disabled) return;
  action[index].checked = true;
  (reviewer.value.trim() ? comment : reviewer).focus();
}

comment.addEventListener("input", () => drafts.set(onScreen.id, comment.value));
comment.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  form.requestSubmit();
});

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (sending) return;
  const item = onScreen;
  sending = true;
  try {
    await postJson(apiUrl("decisions"), {
      case: item.id,
      action: action.value,
      reviewer: reviewer.value,
      comment: comment.value,
      result_id: item.resultId,
      decisions_seen: item.decisions.length,
    });
    goOn(item);
  } catch (error) {
    byId("decision-note").textContent = error.message;
    dispatchEvent(new Event("stale"));
  } finally {
    sending = false;
  }
});

function goOn(item) {
  localStorage.setItem("reviewer", reviewer.value);
  drafts.delete(item.id);
  const last = item.place.next ? "" : " That was the last case in this list.";
  toast("Signed ", el("a", { href: caseHref(item.id) }, item.id), `.${last}`);
  if (current().case !== item.id) return;
  onScreen = null;
  form.inert = true;
  location.hash = item.place.next ? caseHref(item.place.next) : listHref();
}
