// The signed-in user's private list and focus stack. Nobody else's can be shown.
import { attempt } from "./actions.js";
import { read, tool } from "./api.js";
import { h } from "./dom.js";
import { empty, pill, priority } from "./parts.js";
import { me } from "./route.js";

export const load = () => read("mine");

const indent = ({ depth }) => `padding-left:${16 + 22 * Math.min(depth, 8)}px`;
const title = (item) => h(item.status === "completed" || item.status === "cancelled" ? "s.grow.quiet.description" : "span.grow.description", item.title);

function todo(item) {
  const done = item.status === "completed";
  const onclick = () => attempt(tool("TODO", { action: "update", id: item.id, status: done ? "pending" : "completed" }));
  return h("li", { "data-key": item.id, style: indent(item) },
    h("button.tick", { role: "checkbox", "aria-checked": String(done), "aria-label": item.title, disabled: me.role === "read", onclick }, done ? "✓" : ""),
    title(item), item.status === "in_progress" && pill("running"), item.status === "cancelled" && pill("cancelled"), priority(item.priority));
}

function add(event) {
  event.preventDefault();
  attempt(tool("TODO", { action: "create", content: event.target.elements.content.value }).then(() => event.target.reset()));
}

const frame = (item) => h("li", { "data-key": item.id, style: indent(item) }, title(item), item.current && h("span.pill", { "data-state": "running" }, "current"));

export function draw({ list, focus }) {
  return h(
    ".columns.even",
    h("section.panel", h("h2", `${me.user}'s list`),
      list.length ? h("ul.rows", list.map(todo)) : empty("Nothing to do", "The simple and checklist toolsets write here."),
      me.role !== "read" && h("form.pager", { onsubmit: add }, h("input.grow", { name: "content", required: true, placeholder: "Add a todo", "aria-label": "Add a todo" }), h("button", "Add"))),
    h("section.panel", h("h2", `${me.user}'s focus stack`),
      focus.length ? h("ul.rows", focus.map(frame)) : empty("Nothing in focus", "The focus toolset writes here.")),
  );
}
