"""What each operation does to the facts, and when it is refused."""

from dataclasses import replace
from datetime import datetime

from .graph import DEAD_ENDS, FINISHED, RELEASING, STARTED, Graph, Task, has_deadlock


class RefusedError(Exception):
    pass


def require(condition, why):
    if not condition:
        raise RefusedError(why)


def configure(task, config):
    task.params = config.get("params")
    task.handler, task.tools = config.get("handler"), "toolsRequired" in config
    task.once, task.max_attempts = not config.get("retryOnFailure", True), config.get("maxAttempts")
    task.not_before = datetime.fromisoformat(config["notBefore"]).timestamp() if "notBefore" in config else 0


def set_options(task, given, cleared=()):
    """Those that the graph's rules go by."""
    given = given | dict.fromkeys(cleared)
    task.may_fail, task.assignee = given.get("allowFailure", task.may_fail), given.get("assignee", task.assignee)
    task.run_when = None if given.get("runWhen") == "succeeded" else given.get("runWhen", task.run_when)
    if "waitFor" in given:
        wait = given["waitFor"] or {}
        task.signal, task.signal_timeout = wait.get("signal"), wait.get("timeoutSeconds", 0)
    if "check" in given:
        task.rounds = given["check"]["rounds"] if given["check"] else 0


def require_options_fit(task):
    require(not (task.handler and (task.assignee or task.signal)), "a worker runs it")
    require(not (task.signal and (task.assignee or task.rounds or task.container)), "it only waits")


class Rules:
    """Every operation but claims. `graph` is as of the last `look`, which is where an operation starts from."""

    def __init__(self, now):
        self.tasks, self.last_id, self.now = {}, 0, now
        self.tracks_fates, self.hooks = False, set()  # the ids of hooks' tasks, which it otherwise knows nothing of
        self.look()

    def look(self):
        self.graph = Graph(self.tasks, self.now)
        # A container's verdict, and its completion by hand, are for the work that was in it then.
        for task in self.tasks.values():
            if task.container and (task.closed or task.verdict or task.checked):
                task.closed = task.closed and not task.cancelled and self.graph.is_done(task)
                if not self.graph.is_done(task):
                    task.verdict = task.checked = None

    def apply(self, operation, *args, **options):
        """Whole or not at all."""
        saved = {key: vars(task).copy() for key, task in self.tasks.items()}, self.last_id, self.tracks_fates
        try:
            outcome = operation(*args, **options)
            self.follow_through()
        except RefusedError:
            self.tasks = {key: Task(**facts) for key, facts in saved[0].items()}
            self.last_id, self.tracks_fates = saved[1:]
            self.look()
            raise
        return outcome

    def follow_through(self):
        """What an operation leads to by itself."""
        raise NotImplementedError

    def get(self, task_id):
        require(task_id in self.tasks, "no such task")
        return self.tasks[task_id]

    def main_of(self, group):
        found = [task for task in self.tasks.values() if task.group == group]
        require(found, "no such group")
        return found[0]

    # Adding

    def _create(self, specs, parent):
        made = [Task(f"t{self.last_id + number}") for number, _ in enumerate(specs, 1)]
        self.last_id += len(made)
        for task, spec in zip(made, specs, strict=True):
            above = made[spec["parent"]] if "parent" in spec else parent
            needs = spec.get("dependencies", ())
            task.needs = frozenset(made[need].id if isinstance(need, int) else self.get(need).id for need in needs)
            task.priority, task.method = spec.get("priority", "medium"), spec.get("verificationMethod")
            configure(task, spec.get("executionConfig", {}))
            set_options(task, spec)
            require_options_fit(task)
            require(task.needs or task.run_when != "failed", "nothing could fail")
            require(above or not task.signal, "it is in no group")
            self.tracks_fates |= bool(task.may_fail or task.run_when)
            if above:
                require(above is parent or not above.handler, "a parent's handler would never run")
                require(above is parent or not (above.assignee or above.signal), "those are for subtasks")
                task.parent, above.container = above.id, True
                task.not_before = max(task.not_before, above.not_before)
            task.due = task.not_before
        self.tasks |= {task.id: task for task in made}
        require(not has_deadlock(self.tasks), "a cycle")
        return [task.id for task in made]

    def submit(self, plan):
        main = self.tasks[self._create([plan["mainTask"]], None)[0]]
        main.container, main.group = True, f"g{main.id[1:]}"
        return [main.id, *self._create(plan["subtasks"], main)]

    def add(self, todo):
        if "groupId" in todo:
            return self.add_subtasks(self.main_of(todo["groupId"]).id, [todo])
        return self._create([todo], None)

    def add_subtasks(self, task_id, subtasks, token=None, before=()):
        parent, graph = self.get(task_id), self.graph
        require(not parent.is_being_checked, "it is being checked")
        self._open(parent, token)
        made = self._create(subtasks, parent)
        for task in map(self.get, before):
            require(task.id not in made and task is not parent, "no such task")
            if task.work == "failed":
                self._retry(task)
            else:
                require(not graph.holds_started_work(task), "it has started")
            task.needs |= {one for one in made if self.tasks[one].parent == parent.id}
        require(not has_deadlock(self.tasks), "a cycle")
        return made

    def _open(self, parent, token=None):
        state = self.graph.state(parent)
        self._require_claim(parent, token)
        require(token or state not in FINISHED, "it is finished")
        require(token or parent.container or state not in ("failed", "verifying"), "its own work has ended")
        require(not parent.signal and parent.id not in self.graph.asking, "it waits")
        if token:
            parent.numbered, parent.expanded = False, bool(parent.handler)
        parent.container, parent.work, parent.token, parent.is_being_checked = True, None, None, False
        parent.closed = parent.reopened = False
        if not parent.parent:
            parent.group = parent.group or f"g{parent.id[1:]}"

    # Editing

    def set_state(self, task_id, state, token, result, error, note):
        require(result is None or state in ("completed", "failed"), "only an outcome has a result")
        require(error is None or state == "failed", "only a failure has an error")
        self.update(task_id, {"note": note} if note else {}, state, token, result)

    def update(self, task_id, changes, state=None, token=None, result=None):
        task, cleared = self.get(task_id), changes.get("clear", ())
        require(not token or token == task.token, "a stale token")
        if "completed" in changes:
            state = "completed" if changes["completed"] else "reopened"
        method = None if "verificationMethod" in cleared else changes.get("verificationMethod", task.method)
        verdict, before = changes.get("verificationStatus"), self.graph.state(task)
        doubted = before == "completed" and (verdict in ("pending", "failed") or method not in (None, task.method))
        if doubted or state in ("pending", "ready", "retried") or (state, before) == ("reopened", "completed"):
            self._require_nothing_built_on([task])
        self._edit_options(task, changes, cleared)
        if "executionConfig" in changes or "executionConfig" in cleared:
            self._reconfigure(task, changes.get("executionConfig", {}))
        task.priority = changes.get("priority", task.priority)
        if "note" in changes:
            task.notes += (changes["note"],)
        self._rewire(task, changes, cleared)
        require_options_fit(task)
        require(task.parent or not task.signal, "it is in no group")
        if method != task.method:
            task.method, task.verdict = method, task.verdict if before == "failed" else None
            if before == "completed" and method:
                self._doubt(task)
            elif task.work == "verifying" and not method:
                task.work = "completed"
        self.look()
        if token and not task.handler:
            self._renew(task)
        if state:
            self._move(task, state, token, result)
            self.look()
        if verdict:
            self._judge(task, verdict)

    def _edit_options(self, task, changes, cleared):
        before, state = replace(task), self.graph.state(task)
        set_options(task, changes, cleared)
        self.tracks_fates |= bool(changes.get("allowFailure") or changes.get("runWhen") in ("finished", "failed"))
        require(task.run_when == before.run_when or not self.graph.holds_started_work(task), "it has started")
        require(task.assignee in (None, before.assignee) or not task.container, "it has subtasks")
        require(task.signal == before.signal or state not in ("running", "verifying"), "it has started")
        is_past_check = task.is_being_checked or self.graph.awaits_check(before) or state in ("verifying", "completed")
        require(task.rounds == before.rounds or not (is_past_check or (task.container and task.verdict)), "it is done")
        if (task.signal, task.signal_timeout, task.assignee) != (before.signal, before.signal_timeout, before.assignee):
            self._ask_holds_again(task)

    def _ask_holds_again(self, task):
        task.deadline = None
        if not task.work:
            task.due = task.not_before

    def _reconfigure(self, task, config):
        same_handler = config.get("handler") == task.handler
        require(same_handler or not (task.container or task.work == "running"), "its handler is fixed")
        is_on_a_worker = task.work == "running" and task.session and task.token
        require(not is_on_a_worker or config.get("params") == task.params, "its params are fixed")
        require(not (task.container and "notBefore" in config), "a container has no time")
        earlier = task.not_before
        configure(task, config)
        if task.not_before != earlier:
            self._ask_holds_again(task)
            task.due = task.not_before

    def _rewire(self, task, changes, cleared):
        graph = self.graph
        needs = frozenset(() if "dependencies" in cleared else changes.get("dependencies", task.needs))
        require(needs <= self.tasks.keys(), "no such task")
        require(needs <= task.needs or not graph.holds_started_work(task), "it has started")
        shape, task.needs = (task.needs, task.parent), needs
        main = self.main_of(changes["groupId"]) if "groupId" in changes else None
        if (main and main is not graph.lineage(task)[-1]) or ("groupId" in cleared and task.parent):
            require(not task.container and not task.group, "only a plain task moves")
            require(not (main and graph.is_blocked(main) and graph.holds_started_work(task)), "it has started")
            self._take_out(task)
            task.deadline = None
            if main:
                self._open(main)
                task.parent = main.id
        require(shape == (task.needs, task.parent) or not has_deadlock(self.tasks), "a cycle")

    def _take_out(self, task):
        """A finished container stays as it is. Any other that is left empty is work again, unless it is a group."""
        if not task.parent:
            return
        parent, task.parent = self.tasks[task.parent], None
        state, left = self.graph.state(parent), [one for one in self.graph.children[parent.id] if one is not task]
        if left or parent.group:
            parent.closed |= state == "completed" and all(self.graph.state(one) == "cancelled" for one in left)
            parent.cancelled |= state == "cancelled"
        else:
            self._make_leaf(parent, state if state in FINISHED else None)

    def _make_leaf(self, task, work):
        task.container = task.cancelled = task.closed = task.reopened = task.expanded = task.skipped = False
        task.checked = None
        task.work, task.due, task.verdict = work, task.not_before, task.verdict if work == "completed" else None

    # Moving

    def _require_claim(self, task, token):
        require(token == task.token if token else not (task.work == "running" and task.token), "not the holder")

    def _begin(self, task, token=None):
        self._revoke(task)
        task.attempts += not task.numbered
        task.work, task.numbered, task.token, task.session, task.expires = "running", False, token, None, 0

    def _renew(self, task):
        if self.graph.state(task) in ("ready", "running"):
            task.work, task.expires, task.graced = "running", self.now + task.term, False
            self.look()

    def _succeed(self, task):
        task.work, task.token, task.numbered = "verifying" if task.method else "completed", None, False
        if task.rounds:
            task.work, task.is_being_checked, task.session, task.expires = "running", True, None, 0

    def _start_round(self, task):
        task.work, task.result, task.verdict, task.numbered, task.due = None, None, None, True, 0

    def _receive(self, task, payload):
        self._begin(task)
        task.result = payload
        self._succeed(task)

    def _give_back(self, task):
        task.work, task.token, task.due, task.numbered = None, None, 0, True

    def _move(self, task, to, token, result):
        state = self.graph.state(task)
        if to == "reopened":
            to = "pending" if state == "completed" else None
        if to == "cancelled":
            has_ended = state == "skipped" or task.work == "failed" or self.graph.fate(task) in RELEASING
            require(not has_ended, "its work has ended")
            self._cancel(task, spares_cleanup=not task.cancelled)
        elif to == "skipped":
            require(state != "completed", "it has completed")
            if token and state == "running":  # its holder has stopped
                task.token = None
            if state == "cancelled" and task.parent:
                self._revive(self.tasks[task.parent])
            self._skip(task)
        elif (
            to in ("completed", "failed")
            and task.deadline is not None
            and self.graph.is_held(task)
            and task.id not in self.graph.asking
        ):
            if to == "completed":
                self._receive(task, result)
            else:
                task.work = "failed"
        elif task.is_being_checked and to:
            require(False, "it is being checked")
        elif (to, state) == ("failed", "verifying"):
            self._judge(task, "failed")
        elif (to, state) == ("completed", "completed"):
            require(result is None, "it has its outcome")
        elif to in ("pending", "ready", "retried"):
            self._send_back(task, state, to, token)
        elif to and task.container:
            require(to == "completed" and result is None, "its state follows its children")
            require(state in ("pending", "running") and not self.graph.is_blocked(task), "blocked or stopped")
            left = {self.graph.outcome(one) for one in self.graph.children[task.id]}
            require(left <= {*FINISHED} and ("cancelled" not in left or task.reopened), "open children")
            require(not self.graph.awaits_check(task), "it is being checked")
            task.closed, task.reopened = True, False
        elif to == "running":
            require(state == ("running" if token else "ready"), "it can't be taken")
            if state == "ready":
                self._begin(task)
        elif to:
            self._require_claim(task, token)
            require(to == "completed" or not task.asked_by, "a question can't fail")
            require(state in ("ready", "running") or (token and state != "pending"), "it is not under way")
            require(to != "completed" or task.id not in self.graph.asking or state == "failed", "a question is open")
            if state == "ready" and not token:
                self._begin(task)
            task.result = result or task.result
            if to == "completed":
                self._succeed(task)
            else:
                task.work, task.token, task.failures, task.numbered = "failed", None, task.failures + 1, False

    def _send_back(self, task, state, to, token):
        require(state != "verifying", "it awaits a verdict")
        require(not task.by_rule, "its rule skipped it")
        is_held = self.graph.is_blocked(task) or self.graph.is_held(task)
        require(to != "ready" or state != "pending" or not is_held, "it is blocked")
        if to == "retried":
            stopped = state in ("failed", "cancelled", "scheduled", "skipped")
            require(stopped or (task.container and state != "completed"), "nothing to retry")
        if task.container and state == "completed":
            task.reopened, task.closed = True, False
            self._revive(task)
        elif task.container or state in ("failed", *FINISHED):
            self._retry(task)
        elif state == "running":
            self._require_claim(task, token)
            self._give_back(task)
        elif state == "scheduled" and to != "pending":
            task.due = 0

    def _cancel(self, task, spares_cleanup):
        if self.graph.state(task) in FINISHED or (task.container and self.graph.fate(task) == "excused"):
            return
        spares_cleanup = spares_cleanup and self.graph.has_begun(task)
        self._revoke(task)
        if task.container:
            task.cancelled, task.closed = True, False
        elif task.work != "failed":
            task.work = "cancelled"
        for child in self.graph.children[task.id]:
            if not (spares_cleanup and child.run_when == "finished"):
                self._cancel(child, spares_cleanup)

    def _skip(self, task, by_rule=None):
        if self.graph.state(task) in ("completed", "skipped"):
            return
        self._revoke(task)
        task.verdict, task.checked, task.by_rule = None, None, by_rule
        if task.container:
            task.skipped, task.cancelled, task.reopened = True, False, False
        else:
            task.work, task.result = "skipped", None
        for child in self.graph.children[task.id]:
            self._skip(child, by_rule and "container")

    def _revoke(self, task):
        if task.work == "running" and task.session and task.token:
            task.stopping = task.token
            self.stopping = self.stopping | {task.token}
        if task.token:
            task.revoked |= {task.token}
        task.token, task.is_being_checked = None, False

    def _revive(self, task):
        """Work inside a cancelled or skipped container brings that back to life."""
        for above in self.graph.lineage(task):
            above.by_rule = None if above.skipped else above.by_rule
            above.cancelled = above.skipped = False

    def _retry(self, task):
        self._revive(task)
        if not task.container:
            task.attempts += task.attempts > 0 and not task.numbered
            task.numbered = task.attempts > 0
        if not task.container or "failed" in (task.verdict, task.checked):
            self._clear(task)
        for child in self.graph.children[task.id]:
            state = self.graph.state(child)
            if state == "skipped":
                if self.graph.state(task) == "skipped" and not child.by_rule:
                    self._retry(child)
            elif self.graph.fate(child) not in RELEASING and (child.container or state in ("failed", "cancelled")):
                self._retry(child)

    def _clear(self, task):
        task.work = task.token = task.verdict = task.result = task.progress = task.by_rule = task.checked = None
        task.failed_checks, task.deadline = 0, None
        task.failures, task.losses, task.due = 0, 0, task.not_before

    def _doubt(self, task):
        """Completed work needs a verdict again."""
        task.verdict, task.work = None, None if task.container else "verifying"
        self._revive(task)

    def send_back(self, task_id):
        """A rejection with a retry."""
        task = self.get(task_id)
        if self.graph.state(task) == "completed":
            self._require_nothing_built_on([task])
        require(not (task.container or task.signal), "it has no work of its own")
        task.verdict = None
        self._judge(task, "failed")
        self._start_round(task)

    def _judge(self, task, verdict):
        require(task.method, "no method")
        state = self.graph.state(task)
        if verdict == task.verdict:
            return
        require(state in ("verifying", "completed") or verdict == "pending", "the work is not finished")
        if state == "completed":
            self._doubt(task)
            self.look()
        if verdict != "pending":
            task.verdict = verdict
            task.work = None if task.container else {"verified": "completed", "failed": "failed"}[verdict]

    # Resetting and deleting

    def _built_on(self, task, fates):
        """What depends on the task, or on a container of it, having ended so."""
        graph = self.graph
        done = [above for above in graph.lineage(task) if graph.fate(above) in fates]
        return [dependent for above in done for dependent in graph.dependents(above)]

    def _require_nothing_built_on(self, tasks, exempt=()):
        """Even if the call would change nothing. `follow_through` refuses whatever else would be undone."""
        for dependent in (dependent for task in tasks for dependent in self._built_on(task, ["done"])):
            for below in self.graph.subtree(dependent):
                started = self.graph.state(below) in STARTED or below.expanded
                is_taken_back = any(above.run_when or above.by_rule for above in self.graph.lineage(below))
                require(below.id in exempt or is_taken_back or not started, "a dependent has started")

    def reset(self, task_id, dependents):
        graph, waiting, chosen, gone = self.graph, [self.get(task_id)], {}, set()
        ended = (*RELEASING, *DEAD_ENDS) if self.tracks_fates else RELEASING
        while waiting:
            task = waiting.pop()
            if task.id not in chosen:
                chosen[task.id] = task
                if task.expanded:
                    gone |= {below.id for below in graph.subtree(task)[1:]}
                else:
                    waiting += graph.children[task.id]
                waiting += graph.dependents(task) + self._built_on(task, ended) if dependents else []
        self._require_nothing_built_on(chosen.values(), chosen.keys() | gone)
        require(all(task.id in gone or not task.needs & gone for task in self.tasks.values()), "a subtask is needed")
        for task in chosen.values():
            self._reset(task)
            task.signals = ()
            if task.expanded:
                self._make_leaf(task, None)
        self._erase(gone)
        return chosen.keys() - gone

    def _reset(self, task):
        self._revive(task)
        self._revoke(task)
        self._clear(task)
        task.attempts, task.numbered, task.closed, task.reopened = 0, False, False, False

    def delete(self, task_id, force):
        graph, task = self.graph, self.get(task_id)
        needed = graph.fate(task) not in RELEASING and graph.dependents(task)
        readers = [dependent for above in graph.lineage(task) for dependent in graph.dependents(above)]
        if graph.fate(task) in RELEASING and task.result:
            needed = any(graph.state(reader) not in ("completed", "skipped") for reader in readers)
        require(force or not (graph.children[task_id] or needed), "it needs force")
        gone = {below.id for below in graph.subtree(task)}
        self.stopping = self.stopping | {
            one.token for one in graph.subtree(task) if one.work == "running" and one.session and one.token
        }
        containers = [(above, graph.dependents(above)) for above in graph.lineage(task)[1:]]
        for heir in self.tasks.values():
            for source in heir.needs & gone if heir.id not in gone else ():
                inherited = self._upstream(self.tasks[source], gone)
                inherited |= {
                    need
                    for above in graph.lineage(task)[1:]
                    if above not in graph.lineage(heir)
                    for need in above.needs
                }
                was_waiting = graph.holds_back(self.tasks[source], heir)
                heir.needs |= {
                    need for need in inherited if was_waiting or not graph.holds_back(self.tasks[need], heir)
                }
        upstream = [self.tasks[need] for need in self._upstream(task, gone)]
        for above, heirs in containers if graph.state(task) not in FINISHED else ():
            for heir in (heir for heir in heirs if graph.holds_back(task, heir) and graph.holds_back(above, heir)):
                heir.needs |= {
                    need.id for need in upstream if graph.holds_back(need, heir) and above not in graph.lineage(need)
                }
        self._take_out(task)
        self._erase(gone)
        return gone

    def _upstream(self, task, gone):
        """The survivors that a task waits for, directly or through tasks that go with it."""
        related = [one for one in (*self.graph.lineage(task), *self.graph.subtree(task)) if one.id in gone]
        needs = {need for one in related for need in one.needs}
        return needs - gone | {further for need in needs & gone for further in self._upstream(self.tasks[need], gone)}

    def _erase(self, gone):
        self.tasks = {task_id: task for task_id, task in self.tasks.items() if task_id not in gone}
        for task in self.tasks.values():
            task.needs -= gone
