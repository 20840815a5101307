// Draws the view that the URL names, and again whenever the event stream says that something has changed.
import { create } from "./actions.js";
import { follow, read } from "./api.js";
import { details } from "./details.js";
import { h, render } from "./dom.js";
import * as graph from "./graph.js";
import * as kanban from "./kanban.js";
import * as list from "./list.js";
import * as memories from "./memories.js";
import * as mine from "./mine.js";
import * as overview from "./overview.js";
import { empty, pill } from "./parts.js";
import { go, here, href, me, route } from "./route.js";

const VIEWS = new Map([["overview", overview], ["list", list], ["kanban", kanban], ["graph", graph], ["memories", memories], ["mine", mine]]);
const REST = 200; // ms between reads while changes keep coming

const [header, main, drawer] = ["header", "view", "drawer"].map((id) => document.getElementById(id));
let live = null, wanted = false, busy = false;

function switchTheme() {
  const dark = getComputedStyle(document.documentElement).colorScheme === "dark";
  localStorage.theme = document.documentElement.dataset.theme = dark ? "light" : "dark";
}

function drawHeader() {
  const { view, group } = route();
  const tab = (name) => h("a", { href: href({ view: name, group: ["list", "kanban", "graph"].includes(name) && group }), "aria-current": name === view && "page" }, name);
  render(header, [
    h("a.brand", { href: "#/" }, h("img", { src: "/static/icon.svg", alt: "" }), "Taskloom", h("span.quiet.wide", me.workspace)),
    h("nav", [...VIEWS.keys()].map(tab), me.role === "admin" && h("a.wide", { href: "/rq/" }, "Queues")),
    h(
      ".session",
      h("span.live", { "data-state": live ? "completed" : "scheduled" }, h("span.dot"), live ? "Live" : live === null ? "Connecting" : "Reconnecting"),
      me.role !== "read" && h("button.primary", { onclick: create }, "New task"),
      h("button", { onclick: switchTheme, "aria-label": "Switch between light and dark" }, "◐"),
      me.signedIn && h("form.wide", { method: "post", action: "/signout" }, h("button", { title: `Signed in as ${me.user} (${me.role})` }, "Sign out")),
    ),
  ]);
}

function drawDrawer(task) {
  drawer.hidden = !task;
  render(drawer, task && [
    h(".line", { "data-key": task.id }, h("span.id", task.id), task.executionStatus && pill(task.executionStatus.state), h("span.grow"),
      h("a.button", { href: here({ task: null }), "aria-label": "Close" }, "×")),
    h("h2", task.title),
    details(task),
  ]);
}

async function drawView() {
  const [address, place] = [location.hash, route()];
  const view = VIEWS.get(place.view) ?? overview;
  const [data, task] = await Promise.all([
    view.load(place).catch((error) => ({ error })),
    place.task && read("task", { id: place.task }).catch((error) => ({ id: place.task, error: error.message })),
  ]);
  if (address !== location.hash) return;
  if (main.dataset.view !== place.view) main.replaceChildren();
  main.dataset.view = place.view;
  document.title = `${place.view[0].toUpperCase()}${place.view.slice(1)} · ${me.workspace} · Taskloom`;
  drawDrawer(!data.error && view.holds?.(data, place.task) ? null : task);
  if (data.error) return render(main, h("section.panel", empty("This can't be shown", data.error.message)));
  render(main, view.draw(data, place, task));
  view.drawn?.(data, place);
}

let wake = () => {};

async function refresh(soon = false) {
  wanted = true;
  if (soon) wake();
  if (busy) return;
  busy = true;
  while (wanted) {
    wanted = false;
    const address = location.hash;
    await drawView().catch(reportError);
    if (address === location.hash) await new Promise((resolve) => setTimeout((wake = resolve), REST));
  }
  busy = false;
}

if (localStorage.theme) document.documentElement.dataset.theme = localStorage.theme;
Object.assign(me, await read("me"));
addEventListener("hashchange", () => {
  drawHeader();
  refresh(true);
});
addEventListener("keydown", (event) => {
  if (event.key === "Escape" && route().task && !document.querySelector("dialog[open]")) go({ task: null });
});
drawHeader();
follow(
  (changes) => {
    graph.hear(changes);
    refresh();
  },
  (now) => {
    const changed = live !== now;
    live = now;
    if (changed) drawHeader();
  },
);
