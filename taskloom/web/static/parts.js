// Small pieces that every view uses.
import { h } from "./dom.js";
import { go, here } from "./route.js";

export const STATES = ["pending", "scheduled", "ready", "running", "verifying", "completed", "failed", "cancelled", "skipped"];
const BAR_ORDER = ["completed", "skipped", "verifying", "running", "failed", "ready", "scheduled", "pending", "cancelled"];

export const number = (count) => count.toLocaleString();
export const total = (counts) => Object.values(counts).reduce((sum, count) => sum + count, 0);
export const when = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });
export const pill = (state) => h("span.pill", { "data-state": state }, state);
export const priority = (level) => level && level !== "medium" && h("span.priority", { "data-level": level }, level);
export const taskLink = (id, ...text) => h("a", { href: here({ task: id }) }, text.length ? text : id);
export const empty = (title, ...help) => h(".empty", h("h3", title), h("p", help));

/** The share that is completed. Skipped tasks don't count, and it is 100 only when all are. */
export const rate = (counts) => Math.floor((100 * counts.completed) / (total(counts) - counts.skipped || 1));

export function bar(counts) {
  const states = BAR_ORDER.filter((state) => counts[state]);
  const label = states.map((state) => `${number(counts[state])} ${state}`).join(", ");
  return h(
    ".bar",
    { role: "img", "aria-label": label, title: label },
    states.map((state) => h("span", { "data-key": state, "data-state": state, style: `flex-grow:${counts[state]}` })),
  );
}

export function choice(name, label, options, current) {
  return h(
    "select",
    { "aria-label": label, onchange: (event) => go({ [name]: event.target.value, cursor: null, task: null }) },
    options.map(([value, text]) => h("option", { value, selected: value === (current ?? "") }, text)),
  );
}

/** Chooses among the latest groups, and the current one. */
export function groupChoice({ groups }, current, none = "All groups") {
  const options = groups.map(({ mainTask }) => [mainTask.groupId, `${mainTask.groupId} · ${mainTask.title.slice(0, 50)}`]);
  if (current && !options.some(([id]) => id === current)) options.unshift([current, current]);
  return choice("group", "Group", none ? [["", none], ...options] : options, current);
}

export function search(label, current) {
  const oninput = ({ target }) => go({ q: target.value, cursor: null }, true);
  return h("input.search", { type: "search", placeholder: label, "aria-label": label, value: current ?? "", oninput });
}

export function pager(cursor, next) {
  return (cursor || next) && h(
    ".pager",
    cursor && h("a.button", { href: here({ cursor: null }) }, "First page"),
    next && h("a.button", { href: here({ cursor: next }) }, "Next page"),
  );
}

export function toast(message, refused = false) {
  const element = h(".toast", { role: refused && "alert", onclick: () => element.remove() }, message);
  document.getElementById("toasts").replaceChildren(element);
  setTimeout(() => element.remove(), refused ? 15000 : 4000);
}

export const suspension = (reason) => reason && h("section.panel", { "data-key": "suspension" }, h("p.padded", reason));
