"""For a long run: STEPS=200000 pytest tests/model -n0 -s"""

import os
import time

import pytest

from .histories import Histories
from .tokens import CASES

STEPS = int(os.environ.get("STEPS", "4000"))
ENOUGH_FOR_EVERY_CASE = 20_000  # steps


@pytest.mark.timeout(180 + STEPS // 20)
def test_the_engine_does_what_the_model_does_in_any_history(server):
    histories, began = Histories(), time.monotonic()
    histories.run(STEPS)
    tally, cases = histories.tally, histories.token_cases
    print(f"\n{tally.pop('steps'):,} steps in {time.monotonic() - began:.0f} s: {dict(sorted(tally.items()))}")
    print(f"{cases.total():,} tokens in {len(cases)} of {len(CASES)} cases. The rarest: {cases.most_common()[-3:]}")
    if STEPS >= ENOUGH_FOR_EVERY_CASE:
        assert cases.keys() == CASES
