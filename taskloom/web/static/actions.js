// What a person can do to a task. Each is a call to a tool, and a refusal shows the engine's own reason.
import { tool } from "./api.js";
import { h } from "./dom.js";
import { toast } from "./parts.js";
import { go, me, route } from "./route.js";

const dialog = document.getElementById("dialog");

export const attempt = (work) => work.catch((error) => toast(error.message, true));
export const field = (label, control) => h("label", h("span", label), control);
export const input = (name, value, more = {}) => h("input", { name, value: value ?? "", ...more });
export const area = (name, value, more = {}) => h("textarea", { name, rows: 3, ...more }, value ?? "");
export const items = (text) => text.split(",").map((item) => item.trim()).filter(Boolean);

/** Opens a form. It stays open, with the reason, if `submit` is refused. */
export function ask(title, fields, verb, submit) {
  const problem = h("p.problem", { role: "alert" });
  const confirm = h("button.primary", verb);
  async function onsubmit(event) {
    event.preventDefault();
    confirm.disabled = true;
    try {
      await submit(Object.fromEntries(new FormData(event.target)));
      dialog.close();
    } catch (error) {
      problem.textContent = error.message;
    }
    confirm.disabled = false;
  }
  const back = h("button", { type: "button", onclick: () => dialog.close() }, "Back");
  dialog.replaceChildren(h("form", { onsubmit }, h("h2", title), fields, problem, h(".buttons", back, confirm)));
  dialog.showModal();
}

function taskFields(task) {
  const config = task.executionConfig ?? {};
  const levels = ["high", "medium", "low"].map((level) => h("option", { selected: level === (task.priority ?? "medium") }, level));
  return [
    field("Title", input("title", task.title, { required: true, autofocus: true })),
    field("Description", area("description", task.description)),
    h(
      ".pairs",
      field("Priority", h("select", { name: "priority" }, levels)),
      field("Due", input("dueDate", task.dueDate, { placeholder: "2030-01-31" })),
      field("Tags", input("tags", task.tags?.join(", "), { placeholder: "docs, release" })),
      field("Depends on", input("dependencies", task.dependencies?.join(", "), { placeholder: "t3, t4" })),
      field("Group", input("groupId", task.groupId)),
      field("Handler", input("handler", config.handler, { placeholder: "none: for an agent or a person" })),
    ),
    field("Params, as JSON", area("params", config.params, { rows: 2, spellcheck: "false" })),
    field("How to verify it", input("verificationMethod", task.verificationMethod)),
  ];
}

function toArguments({ handler, params, ...values }, config) {
  for (const name of ["tags", "dependencies"]) if (values[name]) values[name] = items(values[name]);
  if (handler != null || params != null) values.executionConfig = { ...config, handler: handler ?? config?.handler, params: params ?? config?.params };
  return values;
}

export function create() {
  ask("New task", taskFields({ groupId: route().group }), "Create", async (values) => {
    const { task, warnings } = await tool("createTodo", toArguments(values));
    toast(warnings?.[0] ?? `Created ${task.id}.`);
  });
}

// Only what was changed is sent, so an edit never undoes what an agent wrote while the form was open.
function edit(task) {
  ask(`Edit ${task.id}`, taskFields(task), "Save", (values) => {
    const changed = Object.entries(values).filter(([name, value]) => value !== before[name]);
    if (changed.some(([name]) => name === "dependencies") && task.dependencyCount > task.dependencies.length) {
      throw new Error("This task has too many dependencies to edit here.");
    }
    const clear = changed.filter(([name, value]) => !value && name !== "handler" && name !== "params").map(([name]) => name);
    return tool("updateTodo", { id: task.id, clear, ...toArguments(Object.fromEntries(changed), task.executionConfig) });
  });
  const before = Object.fromEntries(new FormData(dialog.firstChild));
}

const setState = (id, state, more) => tool("updateExecutionStatus", { todoId: id, state, ...more });
const judge = (id, status, notes, retry) => tool("updateVerificationStatus", { todoId: id, status, notes, retry });

/** What dropping a card on a column means. */
export async function move(id, from, to) {
  let reply;
  if (from === "verifying" && (to === "completed" || to === "failed")) {
    reply = await judge(id, to === "completed" ? "verified" : "failed");
  } else if (to === "verifying") {
    reply = await judge(id, "pending");
    if (from !== "completed") reply = await setState(id, "completed");
  } else {
    reply = await setState(id, to, to === "failed" ? { error: `Marked as failed by ${me.user}.` } : {});
  }
  const { state } = reply.task.executionStatus;
  toast(`${id} is ${state}.${to === "pending" && state === "ready" ? " It has nothing to wait for." : ""}`);
}

function reject(id) {
  const notes = field("What is wrong?", area("notes", "", { autofocus: true }));
  const retry = h("label.check", h("input", { type: "checkbox", name: "retry" }), "Have the work done again, with these notes");
  ask(`Reject ${id}`, [notes, retry], "Reject", (values) => judge(id, "failed", values.notes, !!values.retry));
}

function answer({ id, title, options }) {
  const fields = [h("p", title), options && h("p.quiet", `Options: ${options.join(" | ")}`), field("Your answer", area("text", "", { autofocus: true }))];
  // A result that is empty would be left out.
  ask(`Answer ${id}`, fields, "Answer", ({ text }) => setState(id, "completed", { result: text || undefined }));
}

function confirmAll(title, text, verb, extra, work) {
  ask(title, [h("p", text), h("label.check", h("input", { type: "checkbox", name: "all" }), extra)], verb, ({ all }) => work(!!all));
}

const ACTIONS = [
  ["Approve", ["verifying"], ({ id }) => attempt(judge(id, "verified")), true],
  ["Reject", ["verifying"], ({ id }) => reject(id), true],
  ["Answer", ["ready"], answer, true, (task) => task.assignee === "human"],
  ["Retry", ["failed", "cancelled", "skipped"], ({ id }) => attempt(setState(id, "pending")), true],
  ["Skip", ["pending", "scheduled", "ready", "running", "verifying", "failed", "cancelled"], ({ id }) =>
    ask(`Skip ${id}?`, h("p", "It ends with no result, and what follows it goes on."), "Skip it", () => setState(id, "skipped"))],
  ["Start", ["ready"], ({ id }) => attempt(setState(id, "running"))],
  ["Complete", ["ready", "running"], ({ id }) => attempt(setState(id, "completed"))],
  ["Edit", null, edit],
  ["Cancel", ["pending", "scheduled", "ready", "running", "verifying"], ({ id }) =>
    ask(`Cancel ${id}?`, h("p", "Any work on it, or in it, is stopped. It can be retried later."), "Cancel it", () => setState(id, "cancelled"))],
  ["Reset", ["running", "completed", "failed"], ({ id }) =>
    confirmAll(`Reset ${id}?`, "It starts again from its first attempt, and its result is dropped.", "Reset", "Also reset all that follow it",
      (resetDependents) => tool("resetTaskExecution", { todoId: id, resetDependents }))],
  ["Delete", null, ({ id }) =>
    confirmAll(`Delete ${id}?`, "This can't be undone.", "Delete", "Even if it has subtasks or dependents",
      (force) => tool("deleteTodo", { id, force }).then(() => go({ task: null })))],
];

/** With `urgent`, only those that a task is waiting for. */
export function buttons(task, state, urgent = false) {
  const offered = ACTIONS.filter(([, states, , asked, suits]) => (states?.includes(state) ?? true) && (asked || !urgent) && (suits?.(task) ?? true));
  return me.role !== "read" && h(".buttons", offered.map(([name, , act, asked]) =>
    h(asked && name !== "Reject" ? "button.primary" : "button", { "data-key": name, onclick: () => act(task) }, name)));
}
