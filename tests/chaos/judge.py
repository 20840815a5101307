"""Compares the handlers' record and the submitters' receipts with what the store holds."""

from collections import Counter, defaultdict
from typing import NamedTuple


class Submission(NamedTuple):
    """Every title is used once. `ids`, in the order of `titles`, is None unless a reply came."""

    titles: list[str]
    parents: list[list[int]]
    ids: list[str] | None


class Stored(NamedTuple):
    id: str
    title: str
    state: str
    result: object
    completions: list[tuple[int, float]]  # the number and start time of each attempt that is recorded as completed
    container: bool = False


def stored(task):
    completions = [
        (one.attempt, one.started_at.timestamp()) for one in task.history or () if one.outcome == "completed"
    ]
    return Stored(task.id, task.title, task.state, task.result, completions, task.subtask_count is not None)


def judge(submissions, tasks, record):
    """Every breach of the promise, as a sentence."""
    by_title = {task.title: task for task in tasks}
    problems = [f"{title} is stored twice" for title, n in Counter(task.title for task in tasks).items() if n > 1]
    problems += [f"{task.id} is {task.state}, not finished" for task in tasks if task.state != "completed"]
    needs = {}
    for titles, parents, ids in submissions:
        found = [by_title.get(title) for title in titles]
        if not all(found):
            if ids or any(found):
                problems.append(f"{titles[found.index(None)]} is lost")
            continue
        if ids and ids != [task.id for task in found[: len(ids)]]:
            problems.append(f"{titles[0]} is stored under other ids than were acknowledged")
        needs |= {task.id: [found[i] for i in before] for task, before in zip(found, parents, strict=True)}
    events = defaultdict(list)
    for position, entry in enumerate(record):
        events[entry["task"]].append(entry | {"position": position})
    problems += [f"{task_id} ran, and is lost" for task_id in events.keys() - {task.id for task in tasks}]
    for task in tasks:
        problems += _order(task, needs.get(task.id, []), events)
        if task.state == "completed" and not task.container:
            problems += _outcome(task, events)
    return problems


def _recorded(task, event, events):
    """That event of the run whose result is stored."""
    return next((one for one in events[task.id] if (one["event"], one["run"]) == (event, task.result)), None)


def _order(task, parents, events):
    for parent in parents:
        end = _recorded(parent, "end", events)
        for entry in events[task.id]:
            if entry["event"] == "start" and (not end or entry["position"] < end["position"]):
                yield f"{task.id} started early, before the recorded run of {parent.id} ended"
            if entry["event"] == "saw" and entry["results"].get(parent.id) != parent.result:
                yield f"{parent.id} has two outcomes: {task.id} was given another than is stored"


def _outcome(task, events):
    if len(task.completions) != 1:
        yield f"{task.id} has {len(task.completions)} recorded outcomes"
        return
    [(attempt, began)], start = task.completions, _recorded(task, "start", events)
    if not start or not _recorded(task, "end", events):
        yield f"{task.id} has a result that no finished run gave"
    elif start["attempt"] != attempt or start["at"] < began:
        yield f"{task.id} has the result of another attempt than the recorded one"
    if any(entry["event"] == "accepted" and entry["run"] != task.result for entry in events[task.id]):
        yield f"{task.id} has two outcomes: another than is stored was acknowledged"
