// The dependency view of one group.
import { read } from "./api.js";
import { h } from "./dom.js";
import { Drawing } from "./drawing.js";
import { STATES, bar, empty, groupChoice, number, pill, suspension, taskLink } from "./parts.js";
import { go } from "./route.js";

const REREAD_EVERY = 700; // ms, at most, while tasks are being added or edited

const drawing = new Drawing((task) => go({ task }));
let shown = null; // the group that is drawn
let stale = true, readAt = 0, fitted = null;
let heard = {}; // states that have come since the graph was last asked for

export function hear({ everything, tasks }) {
  stale ||= everything;
  Object.assign(heard, tasks);
  for (const [id, state] of Object.entries(tasks)) {
    const node = drawing.nodes.get(id);
    // An event that changes no state is an edit, which may have changed the graph.
    if (node && node.state !== state && state !== "deleted") drawing.setState(id, state);
    else stale = true;
  }
}

export async function load(place) {
  const groups = await read("groups");
  const group = place.group ?? groups.groups[0]?.mainTask.groupId;
  if (!group) return { groups };
  if (group === shown && stale) await new Promise((resolve) => setTimeout(resolve, readAt + REREAD_EVERY - Date.now()));
  if (group !== shown || stale) {
    [stale, heard, readAt] = [false, {}, Date.now()];
    const graph = await read("graph", { groupId: group }).catch((error) => {
      stale = true;
      throw error;
    });
    const shape = JSON.stringify([group, graph.edges, graph.tasks.map(({ id, title }) => [id, title])]);
    if (shape !== drawing.shape) drawing.build(graph);
    for (const { id, state } of graph.tasks) if (drawing.nodes.get(id).state !== (heard[id] ?? state)) drawing.setState(id, heard[id] ?? state);
    [drawing.shape, shown] = [shape, group];
  }
  return { groups, group, progress: await read("progress", { groupId: group }) };
}

const legend = (counts) => STATES.filter((state) => counts[state]).map((state) =>
  h("span.legend", { "data-state": state }, h("span.dot"), `${number(counts[state])} ${state}`));

export function draw({ groups, group, progress }, { task }) {
  if (!group) return h("section.panel", empty("No graph to draw", "Submit a plan, and its tasks and their dependencies appear here."));
  const causes = drawing.select(task);
  const tool = (text, label, onclick) => h("button", { "aria-label": label, onclick }, text);
  const failed = [...drawing.nodes.values()].filter(({ state }) => state === "failed").map(({ id }) => id);
  return [
    suspension(progress.reason),
    h(".toolbar", groupChoice(groups, group, null), pill(progress.outcome), bar(progress.counts),
      h(".buttons", failed.length > 0 && tool("Find failures", "Find failures", () => drawing.fit(failed)),
        tool("−", "Zoom out", () => drawing.camera.zoom(1 / 1.4)), tool("+", "Zoom in", () => drawing.camera.zoom(1.4)), tool("Fit", "Fit", () => drawing.fit()))),
    h("p.why.clip", causes.length
      ? [`${task} waits for `, causes.slice(0, 3).map((cause) => [taskLink(cause.id, `${cause.id} ${cause.title}`), " ", pill(cause.state), " "]), causes.length > 3 && `and ${causes.length - 3} more`]
      : [legend(progress.counts), h("span.quiet.wide", drawing.nodes.size ? "Choose a pending task to see what holds it up." : "This group has no subtasks yet.")]),
    drawing.svg,
  ];
}

// Opening the drawer narrows the drawing, so a small graph is fitted again. A large one stays where it was put.
export function drawn({ group }, { task }) {
  const view = `${group} ${drawing.nodes.size <= 60 && [drawing.nodes.size, !task]}`;
  if (group && view !== fitted) drawing.fit(undefined, drawing.nodes.size <= 60);
  fitted = view;
}
