// Every view is a URL: "#/?filters" is the worklist, and "#/?case=ID&..." is a case in it.

import { queryOf } from "./api.js";

const LIST = ["group", "search", "call", "review", "step", "sort", "reverse", "page"];
const LOOK = ["heat", "regions", "opacity"];

export const current = () => Object.fromEntries(new URLSearchParams(location.hash.slice(2)));

const pick = (names) => Object.fromEntries(names.map((name) => [name, current()[name]]));
const href = (values) => `#/?${queryOf(values)}`;

export const listQuery = () => pick(LIST);
export const listHref = (changes = {}) => href({ ...pick([...LIST, ...LOOK]), ...changes });

/** Filters and layers carry over from case to case; the slide and the place on it do not. */
export const caseHref = (caseId, changes = {}) => listHref({ case: caseId, ...changes });

/** Change the URL, with no new step in the history and no new drawing. */
export const note = (changes) => history.replaceState(null, "", href({ ...current(), ...changes }));
