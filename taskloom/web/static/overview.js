// What needs a person, how each group stands, and who is working.
import { buttons } from "./actions.js";
import { read } from "./api.js";
import { h } from "./dom.js";
import { STATES, bar, empty, number, pager, pill, suspension, taskLink, total } from "./parts.js";
import { href, me } from "./route.js";

export const load = ({ cursor }) => read("overview", { cursor });

function need(key, state, title, detail, actions) {
  return h("li", { "data-key": key }, pill(state), h(".grow", h(".clip", title), h(".quiet.clip", detail)), actions);
}

function needs({ failed, verifying, people, groups, handlers }) {
  const tasks = (page, state) => [
    page.tasks.map((row) => need(row.id, state, taskLink(row.id, row.title), `${row.id} · ${row.error ?? "awaits a verdict"}`, buttons(row, state, true))),
    page.nextCursor && h("li", { "data-key": state }, h("a", { href: href({ view: "list", state }) }, `All ${state} tasks`)),
  ];
  return [
    tasks(failed, "failed"),
    tasks(verifying, "verifying"),
    people.map((task) => need(task.id, "ready", taskLink(task.id, task.title), `${task.id} · is for a person`, buttons(task, "ready", true))),
    groups.filter(({ outcome }) => outcome === "stalled").map(({ mainTask: { groupId, title } }) =>
      need(`group ${groupId}`, "stalled", h("a", { href: href({ view: "graph", group: groupId }) }, title), "It waits for something that was cancelled, or that failed in another group.")),
    handlers.filter((one) => !one.liveWorkers && one.waiting).map(({ name, waiting }) =>
      need(`handler ${name}`, "no worker", h("code", name), `No live worker offers this handler. Tasks waiting: ${number(waiting)}.`)),
  ].flat(2).filter(Boolean);
}

function group({ mainTask: { groupId, title }, outcome, counts }) {
  const link = (view, text) => h("a", { href: href({ view, group: groupId }) }, text);
  return h(
    "li.group",
    { "data-key": groupId },
    h(".line", h("strong.grow.clip", link("graph", title)), pill(outcome)),
    bar(counts),
    h(".line.quiet", h("span.grow.clip", `${groupId} · ${number(counts.completed)} of ${number(total(counts))} completed`), link("list", "List"), link("kanban", "Kanban")),
  );
}

const panel = (title, content) => h("section.panel", { "data-key": title }, h("h2", title), content);

export function draw(data, { cursor }) {
  const waiting = needs(data);
  const tile = (state) => h("a.tile", { href: href({ view: "list", state }), "data-state": state }, h("b", number(data.counts[state])), state);
  const worker = (one) => h("li", { "data-key": one.name }, h("span.dot"), h("span.grow.clip", one.name), h("span.quiet", one.state === "suspended" ? one.state : one.host));
  const handler = (one) => h("li", { "data-key": one.name, title: one.description }, h("code.grow.clip", one.name), h("span.quiet", one.running + one.waiting ? `${number(one.running)} running · ${number(one.waiting)} waiting` : "idle"));
  return [
    data.notice && h("section.panel", { "data-key": "notice" }, h("p.padded", data.notice)),
    suspension(data.groups.find(({ reason }) => reason)?.reason),
    h(".tiles", STATES.map(tile)),
    h(
      ".columns",
      h(
        "div",
        panel("Needs a person", waiting.length ? h("ul.rows.needs", waiting) : h("p.quiet.padded", "Nothing has failed, stalled or awaits a verdict.")),
        panel(`Groups in ${me.workspace}`, data.groups.length
          ? [h("ul.rows", data.groups.map(group)), pager(cursor, data.nextCursor)]
          : empty("No plans yet", "Ask an agent to plan something with ", h("code", "createTaskGroup"), ", or run ", h("code", "taskloom submit plan.yaml"), ".")),
      ),
      h(
        "div",
        panel("Live workers", data.workers.length
          ? h("ul.rows", data.workers.map(worker))
          : empty("No workers", "Tasks that name a handler wait until you run ", h("code", "taskloom worker"), ".")),
        data.handlers.length > 0 && panel("Handlers", h("ul.rows.compact", data.handlers.map(handler))),
      ),
    ),
  ];
}
