"""Arguments for calls. Most suit the tasks as they stand, so that histories get somewhere; the rest are anything."""

from datetime import UTC, datetime
from random import Random

from .leases import PRIORITIES

TICK = 1000  # seconds. Every lease and delay ends between ticks, so the real clock decides nothing.
FEATURES = ("allowFailure", "runWhen", "assignee", "waitFor", "check", "questions", "limits", "hooks")
HANDLERS = ("work", "rest")


class Choices(Random):
    """`features` are the options that this history's tasks may have, beside the usual ones."""

    def __init__(self, seed, model, features=()):
        super().__init__(seed)
        self.model, self.features = model, features

    def options(self):
        chosen = self._some(
            allowFailure=(0.25, True),
            runWhen=(0.4, self.choice(["finished", "failed"])),
            assignee=(0.2, self.choice(["human", "ada", "grace"])),
            waitFor=(0.2, {"signal": self.choice("ab")} | self._some(timeoutSeconds=(0.5, 1.5 * TICK))),
            check=(0.3, {"handler": "judge", "rounds": 2}),
        )
        return {name: value for name, value in chosen.items() if name in self.features}

    def odds(self, chance):
        return self.random() < chance

    def task(self, *states):
        suited = [task_id for task_id, state in self.model.graph.states.items() if state in states]
        if suited and self.odds(0.8):
            return self.choice(sorted(suited))
        if self.model.tasks and self.odds(0.98):
            return self.choice([*self.model.tasks])
        any_id = f"t{self.randint(1, self.model.last_id + 1)}"
        return any_id if self.odds(0.5) and any_id not in self.model.hooks else "t9999"

    def group(self):
        groups = [task.group for task in self.model.tasks.values() if task.group]
        return self.choice(groups) if groups and self.odds(0.98) else "nowhere"

    def config(self, later_odds=0.15):
        later = datetime.fromtimestamp(self.model.now + 1.5 * TICK, UTC).isoformat()
        return self._some(
            handler=(0.7, self.choice([*HANDLERS, "work"])),
            retryOnFailure=(0.2, False),
            maxAttempts=(0.3, self.randint(1, 2)),
            notBefore=(later_odds, later),
            toolsRequired=(0.2, ["saw"]),
            params=("limits" in self.features, {"customer": self.choice("xy")}),
        )

    def _some(self, **fields):
        return {name: value for name, (chance, value) in fields.items() if self.odds(chance)}

    def todo(self):
        todo = (
            {"title": "task"}
            | self.options()
            | self._some(
                executionConfig=(0.6, self.config()),
                verificationMethod=(0.2, "look"),
                priority=(0.2, self.choice(PRIORITIES)),
                dependencies=(0.25, [self.task("completed", "ready", "failed")]),
            )
        )
        if todo.keys() & {"assignee", "waitFor"} and self.odds(0.97):
            todo.pop("executionConfig", None)
        if "waitFor" in todo and self.odds(0.97):
            todo.pop("assignee", None), todo.pop("check", None)
        return todo

    def subtasks(self, least=1):
        made = [self.todo() for _ in range(self.choice([least, 1, 1, 2, 2, 3, 4, 5]))]
        for index, subtask in enumerate(made):
            if index and self.odds(0.4):
                subtask["parent"] = self.randrange(index)
                if self.odds(0.95):
                    made[subtask["parent"]].get("executionConfig", {}).pop("handler", None)
                    made[subtask["parent"]].pop("assignee", None), made[subtask["parent"]].pop("waitFor", None)
            needs = [other for other in range(len(made)) if self.odds(0.2 if other < index else 0.01)]
            needs = [other for other in needs if other != subtask.get("parent") or self.odds(0.1)]
            if "runWhen" in subtask and index and self.odds(0.7):
                needs += {self.randrange(index)} - {subtask.get("parent")}
            subtask["dependencies"] = subtask.get("dependencies", []) + needs
            if not subtask["dependencies"] and self.odds(0.95):
                subtask.pop("runWhen", None)
        return made

    def plan(self):
        return {
            "mainTask": {"title": "Main"}
            | self._some(verificationMethod=(0.3, "look"))
            | {name: value for name, value in self.options().items() if name == "check"},
            "subtasks": self.subtasks(0),
        }

    def rewiring(self):
        needs = {"dependencies": [self.task() for _ in range(self.choice([0, 1, 1, 1, 2]))]}
        group = self.choice([{"groupId": self.group()}, {"groupId": self.group()}, {"clear": ["groupId"]}])
        return self.choice([needs, needs, needs, group, group, needs | group, {"clear": ["dependencies"]}])

    def edit(self):
        method = {"verificationMethod": self.choice(["look", "listen"])}
        verdict = {"verificationStatus": self.choice(["pending", "verified", "failed"])}
        done = {"completed": self.odds(0.6)}
        return self.choice(
            [
                *(method, verdict, done, method | verdict, method | done, done | verdict),
                {"clear": [self.choice(["verificationMethod", "executionConfig"])]},
                {"executionConfig": self.config()},
                {"priority": self.choice(PRIORITIES), "tags": [self.choice("ab")], "note": "Seen"},
                {"dependencies": [self.task("completed")] * self.odds(0.5)} | done,
            ]
        )

    def claim(self):
        return {
            "agent": self.choice(["ada", "grace"]),
            "limit": self.randint(1, 3),
            "leaseSeconds": self.choice([0.5, 0.5, 1.5]) * TICK,
        } | self._some(groupId=(0.2, self.group()), todoId=(0.3, self.task("ready")), tools=(0.3, ["axe"]))
