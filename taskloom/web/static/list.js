// Tasks as rows, with search and filters. One row at a time opens to its details.
import { read } from "./api.js";
import { details } from "./details.js";
import { h } from "./dom.js";
import { STATES, choice, empty, groupChoice, pager, pill, priority, search } from "./parts.js";
import { here } from "./route.js";

export async function load({ q, state, group, tag, cursor }) {
  const filters = state === "open" ? { completed: "false" } : { state };
  const [page, groups] = await Promise.all([read("list", { query: q?.trim(), groupId: group, tag, cursor, ...filters }), read("groups")]);
  return { page, groups };
}

/** A task that is in the list opens in place, not in the drawer. */
export const holds = ({ page }, id) => page.tasks.some((row) => row.id === id);

function line(row, opened) {
  const open = row.id === opened?.id;
  return h(
    "li.task",
    { "data-key": row.id },
    h(
      "a.line",
      { href: here({ task: open ? null : row.id }), role: "button", "aria-expanded": String(open) },
      h("span.id", row.id),
      pill(row.state),
      h("span.grow.clip", h(row.container ? "strong" : "span", row.title), row.state === "failed" && h("span.error", ` ${row.error ?? ""}`)),
      priority(row.priority),
      h("span.quiet.wide", [row.claimedBy ?? row.handler, row.groupId].filter(Boolean).join(" · ")),
    ),
    open && details(opened),
  );
}

export function draw({ page, groups }, place, opened) {
  const filtered = place.q || place.state || place.group || place.tag;
  const states = [["", "Any state"], ["open", "not completed"], ...STATES.map((state) => [state, state])];
  return [
    h(
      ".toolbar",
      search("Search titles and descriptions", place.q),
      choice("state", "State", states, place.state),
      groupChoice(groups, place.group),
      place.tag && h("a.tag", { href: here({ tag: null, cursor: null }), title: "Remove this filter" }, `${place.tag} ×`),
    ),
    h("section.panel", page.tasks.length
      ? [h("ul.rows.flush", page.tasks.map((row) => line(row, opened))), pager(place.cursor, page.nextCursor)]
      : filtered
        ? empty("No task matches", h("a", { href: "#/list" }, "Clear the filters"), " to see them all.")
        : empty("No tasks yet", "They appear here as soon as an agent, a plan or you add one.")),
  ];
}
