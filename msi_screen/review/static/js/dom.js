// Builds elements. Text only ever becomes text nodes, so an ID or a comment cannot be markup.

export const byId = (id) => document.getElementById(id);

const present = (children) => children.flat(2).filter((child) => child || child === 0);

export function el(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== null && value !== undefined) element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
}

/** Replace what an element holds. If the focus was in it, it returns to the same control. */
export function fill(element, ...children) {
  const controls = () => [...element.querySelectorAll("a, button, summary")];
  const place = controls().indexOf(document.activeElement);
  const focused = document.activeElement?.textContent;
  element.replaceChildren(...present(children));
  if (place < 0) return;
  const same = controls().find((control) => control.textContent === focused);
  (same ?? controls()[place])?.focus({ preventScroll: true });
}

export const badge = ({ code, text }) => el("span", { class: `badge is-${code}` }, text);

export const factRows = (pairs) =>
  pairs.map(([name, value]) => el("div", {}, el("dt", {}, name), el("dd", {}, value)));

export const facts = (pairs) => pairs.length > 0 && el("dl", { class: "facts" }, factRows(pairs));

export const count = (number) => number.toLocaleString("en");

export const signed = (number) => `${number < 0 ? "−" : "+"}${Math.abs(number).toFixed(2)}`;

export const when = (time) =>
  new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
