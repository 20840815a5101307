"""For a long run: STEPS=200000 pytest tests/model -n0 -s"""

import os
import time
from collections import Counter
from itertools import count

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis.stateful import run_state_machine_as_test

from taskloom import Orchestrator

from .machine import Machine

STEPS = int(os.environ.get("STEPS", "4000"))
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


@pytest.mark.timeout(180 + STEPS // 20)
def test_the_engine_does_what_the_model_does_in_any_history(server):
    tally, began = Counter(), time.monotonic()
    with Orchestrator.connect() as tasks:
        for number in count(int(os.environ.get("SEED", "0"))):
            run_state_machine_as_test(seed(number)(lambda salt=number: Machine(tasks, tally, salt)), settings=ROUND)
            if tally["steps"] >= STEPS:
                break
    print(f"\n{tally.pop('steps'):,} steps in {time.monotonic() - began:.0f} s: {dict(sorted(tally.items()))}")
