"""The rules of what follows from a change by itself, and of signals, questions, checks and agents' guards."""

from .graph import STARTED, Task
from .rules import Rules, require

_MOST_STEPS = 1_000


class Consequences(Rules):
    def follow_through(self):
        """Each kind of step is taken only when there is none of an earlier kind."""
        steps = (self._take_back, self._skip_needless, self._answer, self._deliver)
        self.look()
        for _ in range(_MOST_STEPS):
            if not any(step() for step in steps):
                break
            self.look()
        else:
            raise AssertionError("The model's rules go round in circles")
        for task in self.tasks.values():
            state, is_held = self.graph.state(task), self.graph.is_held(task)
            require(not (state in STARTED and self.graph.is_blocked(task)), "work has started on what this reopens")
            if state == "pending" and not is_held:
                task.due = task.not_before
                self._revoke(task)
            if not (is_held and task.signal) or task.id in self.graph.asking:
                task.deadline = None
            elif task.deadline is None:
                task.deadline = task.signal_timeout and self.now + task.signal_timeout

    def _take_back(self):
        graph, has_reset = self.graph, False
        for top in self.tasks.values():
            for task in (
                graph.subtree(top)
                if ((top.run_when and not top.by_rule) or top.by_rule == "own") and graph.is_blocked(top)
                else ()
            ):
                was_ended_by_hand = not task.container and task.work in ("cancelled", "skipped")
                if task.by_rule or (
                    not was_ended_by_hand and (task.attempts or task.work or task.closed or task.verdict)
                ):
                    require(task.work != "running" and not task.expanded, "it is running, or has subtasks of its own")
                    self._reset(task)
                    has_reset = True
            if has_reset:
                return True
        return False

    def _is_needless(self, task):
        graph = self.graph
        if task.attempts or graph.is_blocked(task) or graph.has_begun(task):
            return False
        if graph.state(task) not in ("pending", "ready", "scheduled"):
            return False
        fates = {graph.fate(self.tasks[need]) for need in task.needs}
        return (
            not fates & {"failed", "excused"}
            if task.run_when == "failed"
            else not task.run_when and fates == {"needless"}
        )

    def _skip_needless(self):
        needless = [task for task in self.tasks.values() if self._is_needless(task)]
        if needless:
            self._skip(min(needless, key=lambda task: len(self.graph.lineage(task))), "own")
        return bool(needless)

    def _answer(self):
        for question in self.tasks.values():
            if question.asked_by and self.graph.state(question) in ("completed", "failed", "cancelled", "skipped"):
                self._resume(question.asked_by)
                question.asked_by = None
                return True
        return False

    def _resume(self, asker_id):
        if (asker := self.tasks.get(asker_id)) and asker.work == "running" and asker.token and not asker.session:
            asker.expires, asker.graced = self.now + asker.term, False

    def _erase(self, gone):
        for question in gone:
            self._resume(self.tasks[question].asked_by)
        super()._erase(gone)

    def _deliver(self):
        for task in self.tasks.values():
            sent = [payload for name, payload in self.graph.lineage(task)[-1].signals if name == task.signal]
            if sent and self.graph.is_held(task) and task.id not in self.graph.asking:
                self._receive(task, sent[0])
                return True
        return False

    def signal(self, group, name, payload):
        self.main_of(group).signals += ((name, payload),)

    def ask(self, task_id, token):
        asker = self.get(task_id)
        if token or not asker.handler:
            self._require_claim(asker, token)
        can_wait = asker.work in (None, "running") and not (asker.container or asker.signal or asker.is_being_checked)
        require(can_wait, "it has no work left")
        self.last_id += 1
        question = Task(
            f"t{self.last_id}", assignee="human", asked_by=asker.id, is_question=True, priority=asker.priority
        )
        self.tasks[question.id] = question
        if not asker.work:
            asker.due = asker.not_before
        return question.id

    def being_checked(self):
        return {task.id for task in self.tasks.values() if task.is_being_checked or self.graph.awaits_check(task)}

    def conclude_check(self, task_id, has_passed):
        task = self.tasks[task_id]
        task.is_being_checked, task.failed_checks = False, task.failed_checks + (not has_passed)
        if task.container:
            task.checked = "passed" if has_passed else "failed"
        elif has_passed:
            task.work = "verifying" if task.method else "completed"
        elif task.once or task.failed_checks >= task.rounds:
            task.work = "failed"
        else:
            self._start_round(task)

    def as_agent(self, operation, task_id, *args):
        """What a person may do, but for getting past a person or a signal."""
        task, state = self.get(task_id), args[0] if operation == "set_state" else "deleted"
        within = self._unfinished_within(task) if state in ("skipped", "deleted") else [task]
        if state in ("skipped", "deleted", "running", "completed", "failed"):
            for one in (one for one in within if self.graph.state(one) not in ("completed", "skipped")):
                require(not (one.signal or (one.assignee == "human" and not one.container)), "it is guarded")
        return getattr(self, operation)(task_id, *args)

    def _unfinished_within(self, task):
        children = self.graph.children[task.id] if self.graph.state(task) != "completed" else ()
        return [task, *(one for child in children for one in self._unfinished_within(child))]
