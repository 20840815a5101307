// A column for each state. Moving a card, by dragging or by keyboard, asks the engine for that transition.
import { attempt, move } from "./actions.js";
import { read } from "./api.js";
import { h } from "./dom.js";
import { bar, groupChoice, number, priority, rate, toast } from "./parts.js";
import { go, href, me } from "./route.js";

const COLUMNS = {
  pending: "Waiting", ready: "Ready", running: "Running", verifying: "Needs a verdict",
  completed: "Completed", failed: "Failed", cancelled: "Cancelled", skipped: "Skipped",
};
const ORDER = Object.keys(COLUMNS);

let held = null; // {id, from, over}
let refocus = null; // a card that the keyboard has moved, and its old column

export async function load({ group }) {
  const [board, groups] = await Promise.all([read("kanban", { groupId: group }), read("groups")]);
  return { ...board, groups };
}

function hold(card) {
  held = card;
  for (const column of document.querySelectorAll(".column")) column.toggleAttribute("data-over", column.dataset.state === held?.over);
}

function drop() {
  const { id, from, over } = held;
  hold(null);
  if (over !== from) attempt(move(id, from, over));
}

function onKey(event, row, from) {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (held && step) {
    hold({ ...held, over: ORDER[ORDER.indexOf(held.over) + step] ?? held.over });
    toast(`Space moves ${row.id} to ${COLUMNS[held.over]}. Escape leaves it.`);
  } else if (held && (event.key === " " || event.key === "Enter")) {
    refocus = { ...held };
    drop();
  } else if (held && event.key === "Escape") {
    hold(null);
  } else if (event.key === " " && me.role !== "read") {
    hold({ id: row.id, from, over: from });
    toast(`Holding ${row.id}. The left and right arrows choose a column.`);
  } else if (event.key === "Enter") {
    go({ task: row.id });
  } else {
    return;
  }
  event.preventDefault();
  event.stopPropagation();
}

function card(row, column) {
  return h(
    "li.card",
    {
      "data-key": row.id, tabindex: 0, draggable: String(me.role !== "read"),
      onclick: () => go({ task: row.id }),
      onkeydown: (event) => onKey(event, row, column),
      onblur: () => held?.id === row.id && !held.dragged && hold(null),
      ondragstart: (event) => {
        event.dataTransfer.setData("text/plain", row.id);
        hold({ id: row.id, from: column, over: column, dragged: true });
      },
      ondragend: () => hold(null),
    },
    h(row.container ? "strong.title" : "span.title", row.title),
    row.state === "failed" && row.error && h(".error.clip", row.error),
    h(".line.quiet", h("span.grow.clip", [row.id, row.state === "scheduled" && row.state, row.claimedBy ?? row.handler].filter(Boolean).join(" · ")), priority(row.priority)),
  );
}

function column(state, { columns, counts }, group) {
  const states = state === "pending" ? ["scheduled", state] : [state];
  const rows = states.flatMap((one) => columns[one]);
  const count = states.reduce((sum, one) => sum + counts[one], 0);
  const ondragover = (event) => {
    if (!held) return;
    event.preventDefault();
    hold({ ...held, over: state });
  };
  const ondrop = (event) => {
    ondragover(event);
    if (held) drop();
  };
  return h(
    "section.column",
    { "data-key": state, "data-state": state, "data-over": held?.over === state, ondragenter: ondragover, ondragover, ondrop },
    h("h2", h("span.dot"), h("span.grow.clip", COLUMNS[state]), h("span.quiet", number(count))),
    h("ul", rows.map((row) => card(row, state))),
    count > rows.length && h("a.more", { href: href({ view: "list", state, group }) }, `${number(count - rows.length)} more`),
  );
}

export function draw(data, { group }) {
  return [
    h(".toolbar", groupChoice(data.groups, group), h("strong.rate", `${rate(data.counts)}% completed`), bar(data.counts),
      me.role !== "read" && h("span.quiet.wide", "Drag a card, or press Space on it and use the arrows.")),
    h(".kanban", ORDER.map((state) => column(state, data, group))),
  ];
}

export function drawn() {
  const moved = refocus && document.querySelector(`.column:not([data-state="${refocus.from}"]) [data-key="${refocus.id}"]`);
  if (moved && document.activeElement === document.body) moved.focus();
  if (moved) refocus = null;
}
