// The keyboard. A binding is [keys, what it does, handler]; the help lists the same bindings.

import { byId, el, factRows, fill } from "./dom.js";

const NAMES = { ArrowLeft: "←", ArrowRight: "→", ArrowUp: "↑", ArrowDown: "↓", Escape: "Esc" };
const TYPED_IN = "textarea, select, input:not([type=radio], [type=range])";

export function listenForKeys(bindings) {
  const openHelp = () => {
    const caps = (keys) => keys.map((key) => el("kbd", {}, NAMES[key] ?? key.toUpperCase()));
    fill(byId("help-keys"), factRows(bindings().map(([keys, text]) => [text, caps(keys)])));
    byId("help").showModal();
  };
  byId("help-open").addEventListener("click", openHelp);
  addEventListener("keydown", (event) => {
    const { key, target } = event;
    if (event.ctrlKey || event.metaKey || event.altKey || byId("help").open) return;
    if (target.matches(TYPED_IN)) {
      if (key === "Escape") target.blur();
      return;
    }
    const arrowIsTaken = key.startsWith("Arrow") && target.closest("input, #side, #pictures");
    if (arrowIsTaken || !byId("keys-on").checked) return;
    const pressed = key.length === 1 ? key.toLowerCase() : key;
    const binding = bindings().find(([keys]) => keys.includes(pressed));
    if (key === "?") openHelp();
    else if (binding) binding[2](binding[0].indexOf(pressed));
    else return;
    event.preventDefault();
  });
}
