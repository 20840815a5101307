"""Runs the machine, in rounds of a few histories."""

import os
from collections import Counter
from itertools import count

from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis.stateful import run_state_machine_as_test

from taskloom import Orchestrator

from .real_life import RealLifeMachine

FIRST_SEED = int(os.environ.get("SEED", "0"))
# Shrinking is off: a step's arguments depend on all before it, so a shorter history is another history.
ROUND = settings(
    max_examples=10,
    stateful_step_count=100,
    derandomize=True,
    deadline=None,
    phases=[Phase.generate],
    report_multiple_bugs=False,
    suppress_health_check=list(HealthCheck),
)


class Histories:
    def __init__(self):
        self.tally, self.token_cases = Counter(), Counter()

    def run(self, steps):
        with Orchestrator.connect() as tasks:
            for number in count(FIRST_SEED):
                machine = seed(number)(lambda salt=number: RealLifeMachine(tasks, self.tally, salt, self.token_cases))
                run_state_machine_as_test(machine, settings=ROUND)
                if self.tally["steps"] >= steps:
                    return
