// One task in full, for the list and the drawer.
import { buttons } from "./actions.js";
import { h } from "./dom.js";
import { number, pill, taskLink, when } from "./parts.js";
import { href } from "./route.js";

const SHOWN_LINKS = 30;

function links(ids, count = ids?.length) {
  return count > 0 && [ids.slice(0, SHOWN_LINKS).map((id) => [taskLink(id), " "]), count > SHOWN_LINKS && `and ${number(count - SHOWN_LINKS)} more`];
}

function facts(task) {
  const status = task.executionStatus;
  const rows = {
    Group: task.groupId && h("a", { href: href({ view: "graph", group: task.groupId, task: task.id }) }, task.groupId),
    "Part of": task.parentId && taskLink(task.parentId),
    Subtasks: task.subtaskCount && number(task.subtaskCount),
    Priority: task.priority,
    Tags: task.tags?.map((tag) => h("a.tag", { href: href({ view: "list", tag }) }, tag)),
    Due: task.dueDate,
    Handler: task.executionConfig?.handler,
    "Depends on": links(task.dependencies, task.dependencyCount),
    "Blocked by": links(task.blockedBy),
    "Root cause": task.rootCauses?.map((row) => h("div", taskLink(row.id, `${row.id} ${row.title}`), `: ${row.error ?? row.state}`)),
    "Held by": status.claimedBy && `${status.claimedBy}, since ${when(status.startedAt)}`,
    [status.state === "scheduled" ? "Runs at" : "Deadline"]: status.scheduledFor && when(status.scheduledFor),
    Held: status.held,
    Key: task.key,
    "Runs when": task.runWhen,
    "May fail": task.allowFailure && "yes",
    Assignee: task.assignee,
    Options: task.options?.join(" | "),
    "Asked by": task.askedBy && taskLink(task.askedBy),
    "Waits for": task.waitFor && `the signal ${task.waitFor.signal}`,
    Check: task.check?.handler,
    Verifier: task.verifier,
    "Verify by": task.verificationMethod && `${task.verificationMethod} (${task.verificationStatus})`,
    Memories: task.linkedMemories?.join(", "),
    Verdict: task.verificationNotes,
    "Given by": task.verdict && `${task.verdict.by}, through ${task.verdict.via}`,
    Created: when(task.createdAt),
  };
  return h("dl", Object.entries(rows).filter(([, value]) => value).map(([name, value]) => [h("dt", name), h("dd", value)]));
}

function attempt(one) {
  const seconds = (new Date(one.endedAt) - new Date(one.startedAt)) / 1000;
  return h(
    ".attempt",
    h("div", `#${one.attempt} `, pill(one.outcome), h("span.quiet", ` ${one.by} · ${seconds} s · ${when(one.endedAt)}`)),
    one.error && h("pre.error", one.error),
    one.traceback && h("pre", one.traceback),
  );
}

export function details(task) {
  if (task.error) return h(".details", h("p.problem", task.error));
  const section = (title, content) => content && h("section", { "data-key": title }, h("h4", title), content);
  const block = (text) => text != null && h("pre", text);
  return h(
    ".details",
    buttons(task, task.executionStatus.state),
    task.description && h("p.description", task.description),
    facts(task),
    section("Progress", block(task.executionStatus.progress)),
    section("Params", block(task.executionConfig?.params)),
    section("Result", block(task.result)),
    section("Attempts", task.history?.toReversed().map(attempt)),
    section("Notes", task.notes?.map((note) => h("p.description", h("span.quiet", `${note.by} · ${when(note.at)}\n`), note.text))),
  );
}
