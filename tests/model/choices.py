"""Arguments for calls. Most suit the tasks as they stand, so that histories get somewhere; the rest are anything."""

from datetime import UTC, datetime
from random import Random

from .leases import PRIORITIES

TICK = 1000  # seconds. Every lease and delay ends between ticks, so the real clock decides nothing.
HANDLERS = ("work", "rest")


class Choices(Random):
    def __init__(self, seed, model):
        super().__init__(seed)
        self.model = model

    def odds(self, chance):
        return self.random() < chance

    def task(self, *states):
        suited = [task_id for task_id, state in self.model.graph.states.items() if state in states]
        if suited and self.odds(0.8):
            return self.choice(sorted(suited))
        if self.model.tasks and self.odds(0.98):
            return self.choice([*self.model.tasks])
        return f"t{self.randint(1, self.model.last_id + 1) if self.odds(0.5) else 9999}"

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
        )

    def _some(self, **fields):
        return {name: value for name, (chance, value) in fields.items() if self.odds(chance)}

    def todo(self):
        return {"title": "task"} | self._some(
            executionConfig=(0.6, self.config()),
            verificationMethod=(0.2, "look"),
            priority=(0.2, self.choice(PRIORITIES)),
            dependencies=(0.25, [self.task("completed", "ready")]),
        )

    def subtasks(self, least=1):
        made = [self.todo() for _ in range(self.choice([least, 1, 1, 2, 2, 3, 4, 5]))]
        for index, subtask in enumerate(made):
            if index and self.odds(0.4):
                subtask["parent"] = self.randrange(index)
                if self.odds(0.95):
                    made[subtask["parent"]].get("executionConfig", {}).pop("handler", None)
            needs = [other for other in range(len(made)) if self.odds(0.2 if other < index else 0.01)]
            needs = [other for other in needs if other != subtask.get("parent") or self.odds(0.1)]
            subtask["dependencies"] = subtask.get("dependencies", []) + needs
        return made

    def plan(self):
        return {
            "mainTask": {"title": "Main"} | self._some(verificationMethod=(0.3, "look")),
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
        return {"limit": self.randint(1, 3), "leaseSeconds": self.choice([0.5, 0.5, 1.5]) * TICK} | self._some(
            groupId=(0.2, self.group()), todoId=(0.3, self.task("ready")), tools=(0.3, ["axe"])
        )
