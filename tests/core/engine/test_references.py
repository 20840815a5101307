"""Params are data unless they say otherwise, and a reference stays bound to its task."""

import json
from dataclasses import dataclass
from pathlib import Path

import pytest
from pydantic import BaseModel, SecretStr

from support.store import plan
from taskloom import ConflictError, InvalidInputError, Plan, ResultOf
from taskloom_core.model import references
from taskloom_core.model.inputs import Changes, Todo
from taskloom_core.model.parsing import parse

UPLOAD = {"source": {"fromTask": "t1"}, "odd": [{"fromTask": 1, "more": 2}, {"literal": 3}, {"fromInput": "x"}]}


def using(params, **fields):
    return {"executionConfig": {"params": params}, **fields}


def document(model, data):
    return references.read_in(parse(model, data))


def claimed_params(tasks, task_id):
    [claim] = tasks.claim(todoId=task_id)
    assert claim.dump()["executionConfig"]["params"] == claim.execution_config.params
    return claim.execution_config.params


def test_plain_python_values_are_always_data(tasks):
    tasks.complete(tasks.add("another customer's").id, "private")
    plain = tasks.add("plain", **using(UPLOAD))
    mixed = tasks.add("mixed", **using({"upload": UPLOAD, "deep": ({7: ResultOf("t1")},)}))
    assert (plain.dependencies, plain.execution_config.params) == (None, UPLOAD)
    assert claimed_params(tasks, plain.id) == UPLOAD
    assert claimed_params(tasks, mixed.id) == {"upload": UPLOAD, "deep": [{"7": "private"}]}


def test_a_result_can_be_the_whole_of_the_params_and_is_not_searched(tasks):
    first, second = tasks.submit(plan({}, using(ResultOf(0, "inner")))).task_ids
    tasks.complete(first, {"inner": UPLOAD})
    assert claimed_params(tasks, second) == UPLOAD


@pytest.mark.parametrize("name", ["source", 2])
def test_params_saved_as_they_were_shown_mean_the_same(tasks, name):
    params = {"x": ResultOf(name, "a"), "upload": UPLOAD}
    *_, source, user = tasks.submit(plan({}, {}, {"key": "source"}, using(params))).task_ids
    shown = tasks.get(user).dump()["executionConfig"]
    assert shown["params"]["x"] == {"fromTask": source, "path": "a"}
    tasks.update(user, document(Changes, {"executionConfig": shown}))
    tasks.update(user, executionConfig=tasks.get(user).execution_config)
    assert tasks.get(user).dependencies == [source]
    tasks.complete(source, {"a": 1})
    assert claimed_params(tasks, user) == {"x": 1, "upload": UPLOAD}


def test_a_document_reaches_outside_its_plan_only_through_dependencies(tasks):
    tasks.complete(tasks.add("another customer's").id, "private")
    pasted = using({"source": {"fromTask": "t1"}})
    other = tasks.add("other").id
    for attempt in (
        lambda: tasks.submit(document(Plan, plan(pasted))),
        lambda: tasks.add(document(Todo, {"title": "x", **pasted})),
        lambda: tasks.update(other, document(Changes, pasted)),
    ):
        with pytest.raises(InvalidInputError, match='also list "t1" in dependencies'):
            attempt()
    Path("plan.json").write_text(json.dumps(plan(pasted | {"dependencies": ["t1"]}, using({"x": {"literal": UPLOAD}}))))
    listed, literal = tasks.submit(Plan.read("plan.json")).task_ids
    assert (claimed_params(tasks, listed), claimed_params(tasks, literal)) == ({"source": "private"}, {"x": UPLOAD})


@pytest.mark.parametrize("odd", [{"fromTask": 0, "pth": "a"}, {"fromTask": [0]}, {"fromInput": "version"}])
def test_a_malformed_reference_in_a_document_is_refused_with_its_place(odd):
    with pytest.raises(InvalidInputError, match=r"subtasks\[1\].executionConfig.params.x.0 .*literal"):
        document(Plan, plan({}, using({"x": [odd]})))


@pytest.mark.parametrize("edit", [{"dependencies": []}, {"clear": ["dependencies"]}, {"dependencies": ["t3"]}])
def test_a_reference_keeps_its_dependency_through_any_edit(tasks, states, edit):
    group = plan({"verificationMethod": "Read it"}, {}, using({"x": ResultOf(0)}))
    source, other, user = tasks.submit(group).task_ids
    tasks.complete(source, "unapproved")
    tasks.complete(other)
    assert source in tasks.update(user, edit).task.dependencies
    assert states(user) == ["pending"]
    assert tasks.update(user, clear=["executionConfig", "dependencies"]).task.state == "ready"


def test_a_result_that_is_still_needed_is_deleted_only_by_force(tasks):
    referred, given, part, _, silent, user = tasks.submit(
        plan({}, {}, {"parent": 3}, {}, {}, using({"x": ResultOf(0)}, dependencies=[1, 3, 4]))
    ).task_ids
    for task_id, result in ((referred, None), (given, 1), (part, 2), (silent, None)):
        tasks.complete(task_id, result)
    for task_id in (referred, given, part):
        with pytest.raises(ConflictError, match=f"{user} .* needs the result of {task_id}"):
            tasks.delete(task_id)
    tasks.delete(silent)
    tasks.delete(part, force=True)
    tasks.complete(user)
    assert tasks.delete(referred).ids == [referred]


def test_a_task_cannot_take_its_result_out_of_a_container_whose_result_is_still_needed(tasks):
    box, a, b, user, direct = tasks.submit(
        plan({}, {"parent": 0}, {"parent": 0}, using({"all": ResultOf(0)}), {"dependencies": [2]})
    ).task_ids
    other = tasks.submit(plan({})).group_id
    tasks.complete(a, "a"), tasks.complete(b, "b")
    for move in ({"clear": ["groupId"]}, {"groupId": other}):
        with pytest.raises(ConflictError, match=f"{user} .* needs the result of {b} .* remove its dependency"):
            tasks.update(b, **move)
    assert tasks.get(box).result == ["a", "b"]
    tasks.complete(user)
    assert tasks.update(b, groupId=other).task.group_id == other
    assert tasks.get(direct).state == "ready"


class Login(BaseModel):
    password: SecretStr


@dataclass
class Account:
    logins: list


@pytest.mark.parametrize(
    "secret", [SecretStr("hunter2"), {SecretStr("hunter2"): 1}, Account([Login(password="hunter2")])]
)
def test_a_secret_is_refused_rather_than_stored_as_asterisks(tasks, secret):
    with pytest.raises(InvalidInputError, match="stored in the clear"):
        tasks.add("x", **using({"key": secret}))
    assert tasks.add("x", **using({"rule": "**********"})).id == "t1"


@pytest.mark.parametrize("result", ["a private result", {"a private result": 1}])
def test_the_line_that_is_logged_for_a_bad_path_holds_nothing_of_the_result(tasks, result):
    source, user = tasks.submit(plan({}, using({"x": ResultOf(0, "missing")}))).task_ids
    tasks.complete(source, result)
    logged, rest = tasks.claim(todoId=user)[0].earlier_errors[0].split("\n")
    assert ("private" in logged, "private" in rest, '"missing"' in logged) == (False, True, True)


def test_a_reference_to_a_position_is_never_given_the_result_of_a_task_that_moved_up(tasks):
    _, alice, bob, carol, send = tasks.submit(plan({}, *[{"parent": 0}] * 3, using({"to": ResultOf(0, "1")}))).task_ids
    tasks.delete(carol)
    for leave in (lambda: tasks.delete(alice), lambda: tasks.update(bob, clear=["groupId"])):
        with pytest.raises(ConflictError, match=f"{send} .* refers to a position"):
            leave()
    [later] = tasks.add_subtasks("t2", [{"title": "later"}]).task_ids
    tasks.delete(alice, force=True)
    tasks.complete(bob, "bob"), tasks.complete(later, "later")
    assert f"refer to {alice}, which was deleted" in tasks.claim(todoId=send)[0].earlier_errors[0]
