import pytest

from chaos.judge import Stored, Submission, judge

SUBMISSION = Submission(["a", "b"], [[], [0]], ["t1", "t2"])
A, B = Stored("t1", "a", "completed", "second", [(2, 20.0)]), Stored("t2", "b", "completed", "only", [(1, 30.0)])
RECORD = [
    {"event": "start", "task": "t1", "run": "first", "attempt": 1, "at": 10},
    {"event": "start", "task": "t1", "run": "second", "attempt": 2, "at": 21},
    {"event": "end", "task": "t1", "run": "first"},
    {"event": "end", "task": "t1", "run": "second"},
    {"event": "start", "task": "t2", "run": "only", "attempt": 1, "at": 31},
    {"event": "saw", "task": "t2", "run": "only", "results": {"t1": "second"}},
    {"event": "end", "task": "t2", "run": "only"},
]


def test_a_rerun_and_an_unanswered_submission_that_left_nothing_are_no_breach():
    assert judge([SUBMISSION, Submission(["c"], [[]], None)], [A, B], RECORD) == []


@pytest.mark.parametrize(
    ("tasks", "record", "breach"),
    [
        ([], [], "a is lost"),
        ([A], RECORD, "t2 ran, and is lost"),
        ([A, B, B._replace(id="t3")], RECORD, "b is stored twice"),
        ([A, B._replace(id="t3")], RECORD, "other ids"),
        ([A, B._replace(state="ready")], RECORD, "not finished"),
        ([A, B], [*RECORD[:3], RECORD[4], RECORD[3], *RECORD[5:]], "t2 started early"),
        ([A._replace(completions=[(1, 9.0), (2, 20.0)]), B], RECORD, "2 recorded outcomes"),
        ([A._replace(result="first"), B], RECORD, "result of another attempt"),
        ([A, B], RECORD[:-1], "no finished run"),
        ([A, B], [*RECORD, RECORD[5] | {"results": {"t1": "first"}}], "t1 has two outcomes"),
        ([A, B], [*RECORD, {"event": "accepted", "task": "t1", "run": "first"}], "t1 has two outcomes"),
    ],
)
def test_a_doctored_record_or_store_is_caught(tasks, record, breach):
    assert any(breach in problem for problem in judge([SUBMISSION], tasks, record))


def test_half_of_an_unanswered_plan_is_caught():
    assert judge([SUBMISSION._replace(ids=None)], [A], RECORD[:4]) == ["b is lost"]
