// Shows the view that the URL names, and shows it again when the run changes.

import { apiUrl, fetchJson } from "./api.js";
import { caseKeys, leaveCase, showCase } from "./case.js";
import { byId } from "./dom.js";
import { listenForKeys } from "./keys.js";
import { showError, showRun } from "./notices.js";
import { current } from "./route.js";
import { showWorklist, worklistKeys } from "./worklist.js";

const POLL_MS = 2000;
let run = null;
let turn = 0;
let failed = false;
let navigated = true; // until a view has been shown for this URL

function fail(error) {
  failed = true;
  showError(error.message);
}

async function show() {
  const mine = ++turn;
  const context = { run, navigated, isLatest: () => mine === turn };
  const inCase = Boolean(current().case);
  if (!inCase) leaveCase();
  byId("worklist").hidden ||= inCase;
  try {
    await (inCase ? showCase(context) : showWorklist(context));
    if (!context.isLatest()) return;
    failed = false;
    navigated = false;
    showError(run.trouble && `The worklist or cases.csv may be out of date: ${run.trouble}`);
  } catch (error) {
    if (context.isLatest()) fail(error);
  }
}

async function poll() {
  try {
    const before = run;
    run = await fetchJson(apiUrl("run"));
    showRun(run);
    const changed = JSON.stringify(run) !== JSON.stringify(before);
    if (changed || failed) await show();
  } catch (error) {
    fail(error);
  }
}

async function keepPolling() {
  if (run === null || !document.hidden) await poll();
  setTimeout(keepPolling, POLL_MS);
}

addEventListener("hashchange", () => {
  navigated = true;
  if (run) show();
});
addEventListener("stale", show);
listenForKeys(() => (current().case ? caseKeys : worklistKeys));
keepPolling();
