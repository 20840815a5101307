// The workspace's memories: the newest, or the best matches for a search.
import { area, ask, field, input, items } from "./actions.js";
import { read, tool } from "./api.js";
import { h } from "./dom.js";
import { empty, pager, search, when } from "./parts.js";
import { here, me } from "./route.js";

export const load = ({ q, tag, cursor }) => read("memories", { query: q?.trim(), tag, cursor });

function add() {
  const fields = [field("Content", area("content", "", { required: true, rows: 6 })), field("Summary", input("summary")), field("Tags", input("tags"))];
  ask("New memory", fields, "Save", (values) => tool("memory_tool", { operation: "create", ...values, tags: items(values.tags) }));
}

function memory({ id, summary, content, metadata }) {
  const forget = () => ask(`Delete ${id}?`, h("p", "This can't be undone."), "Delete", () => tool("memory_tool", { operation: "delete", id }));
  return h(
    "li.memory",
    { "data-key": id },
    summary && h("strong.description", summary),
    h("p.description", content),
    h(".line.quiet", h("span.grow", `${id} · ${when(metadata.updated_at)} `, metadata.tags.map((tag) => h("a.tag", { href: here({ tag, cursor: null }) }, tag))),
      me.role !== "read" && h("button", { onclick: forget }, "Delete")),
  );
}

export function draw({ memories, nextCursor }, { q, tag, cursor }) {
  return [
    h(".toolbar", search("Search memories", q), tag && h("a.tag", { href: here({ tag: null }), title: "Remove this filter" }, `${tag} ×`),
      me.role !== "read" && h("button", { onclick: add }, "New memory")),
    h("section.panel", memories.length
      ? [h("ul.rows", memories.map(memory)), pager(cursor, nextCursor)]
      : q || tag
        ? empty("No memory matches", "Try other words, or fewer.")
        : empty("No memories yet", "Agents keep them with ", h("code", "memory_tool"), ", in ", h("code", "--toolsets memory"), ".")),
  ];
}
