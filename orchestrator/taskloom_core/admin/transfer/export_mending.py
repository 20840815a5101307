"""Makes an export's tasks a graph that can go on where it is restored.

The workers and agents that held its running tasks are not there, so those tasks are released. If the workspace
changed while it was exported, tasks were read at different times and may disagree. Work that a worker can do again is
then reopened, and `Repair` deals with what is left.
"""

from collections import defaultdict
from functools import cached_property

from taskloom_core.admin import derived_facts
from taskloom_core.admin.transfer import task_tree
from taskloom_core.admin.transfer.records import FINISHED, STARTED, Entry
from taskloom_core.model.parsing import loose_number

_CAUSE = "The workspace changed while it was exported, and"


class Mending:
    """`entries` are changed in place. `kept` are those to import, and `remarks` are by the task that they are about."""

    def __init__(self, entries: list[Entry], last_task: int) -> None:
        self._entries = {entry.id: entry for entry in entries}
        self._children = task_tree.by_parent(entries)
        self.remarks: dict[str, list[str]] = defaultdict(list)
        self.dropped: list[str] = []
        for entry in entries:
            if entry.id in self._entries and self._was_deleted(entry, last_task):
                self.dropped.append(f"{_CAUSE} {entry.label} was deleted, so it is left out with all that is in it.")
                for member in self._with_subtasks(entry):
                    self._entries.pop(member.id, None)
        self.kept = list(self._entries.values())
        self._blocked: set[str] = set()
        self._waiting: list[Entry] = []
        for entry in self.kept:
            self._follow_parent_and_children(entry)
        for entry in self.kept:
            self._release(entry)
        self._send_back_early_work()

    def _with_subtasks(self, entry: Entry) -> list[Entry]:
        # A damaged file can make a task its own ancestor. `Repair` refuses that later, so the walk must end.
        return task_tree.with_subtasks([entry], self._children, lambda child: child is not entry)

    def _was_deleted(self, entry: Entry, last_task: int) -> bool:
        """Parents were read after their children, so where they disagree the parent is the more recent."""
        if not entry.parent_id:
            return False
        if parent := self._entries.get(entry.parent_id):
            return parent.subtask_count is None and parent.has_handler  # a reset took its subtasks away
        return int(loose_number(entry.parent_id) or last_task + 1) <= last_task

    def _follow_parent_and_children(self, entry: Entry) -> None:
        children = [child for child in self._children.get(entry.id, ()) if child.id in self._entries]
        if entry.subtask_count and not children and (entry.has_handler or entry.state not in FINISHED):
            self.remarks[entry.id].append(f"{_CAUSE} the subtasks of {entry.label} are missing, so it arrives unsplit.")
            entry.subtask_count, entry.is_sent_back = None, True
            if entry.state != "cancelled":
                entry.state, entry.is_held = "running", True
        elif children and entry.state == "running":
            entry.state = "pending"  # only its subtasks can tell whether work in it has started
        if entry.state == "cancelled" and any(child.state not in (*FINISHED, "failed") for child in children):
            for member in self._with_subtasks(entry):
                if member.state not in (*FINISHED, "failed"):
                    member.state = "cancelled"

    def _release(self, entry: Entry) -> None:
        """A task that was being worked on is offered again, or fails if it must never run twice."""
        if entry.state == "running" and entry.is_held:
            entry.state, entry.was_interrupted = "failed" if entry.runs_once else "ready", True

    @cached_property
    def _dependents(self) -> dict[str, list[Entry]]:
        dependents = defaultdict(list)
        for entry in self.kept:
            for dependency in entry.dependencies:
                dependents[dependency].append(entry)
        return dependents

    def _send_back(self, entry: Entry, why: str) -> None:
        self.remarks[entry.id].append(f"{_CAUSE} {entry.label} is open again, since {why}.")
        if entry.fate != "open":
            self._waiting += self._dependents.get(entry.id, ())
        entry.state, entry.told_fate, entry.is_sent_back = "pending", None, True

    def _reopen_containers(self, entry: Entry) -> None:
        while (parent := self._entries.get(entry.parent_id or "")) and parent.state in ("completed", "verifying"):
            self._send_back(parent, "it has an open subtask")
            entry = parent

    def _send_back_early_work(self) -> None:
        for entry in self.kept:
            if not entry.is_finished:
                self._reopen_containers(entry)
            needs = (self._entries[other] for other in entry.dependencies if other in self._entries)
            if any(derived_facts.holds_back(need.fate, entry.run_when) for need in needs):
                self._waiting.append(entry)
        while self._waiting:
            entry = self._waiting.pop()
            if entry.id in self._blocked or entry.id not in self._entries:
                continue
            self._blocked.add(entry.id)
            self._waiting += self._children.get(entry.id, ())
            if entry.subtask_count and entry.state == "failed":
                entry.state = "pending"  # a container's state follows from its subtasks
            elif entry.state in STARTED and entry.has_handler and entry.subtask_count is None and not entry.runs_once:
                self._send_back(entry, "what it waits for is unfinished in the export")
                self._reopen_containers(entry)
