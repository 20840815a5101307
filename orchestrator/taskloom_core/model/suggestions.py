"""What an unknown name may have been meant as. A poor guess is worse than none."""

import re
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from typing import Any

Schema = dict[str, Any]

_LEAST_LIKENESS = 0.75
_SEPARATORS = re.compile(r"[-_\s]")
# Words from other tools, by the field that does their job here. A word may stand for several, the likeliest first.
_OTHER_WORDS = {
    "dependencies": "after needs requires depends dependsOn deps blockedBy upstream prerequisites predecessors",
    "depends_on": "after needs requires dependencies deps blockedBy",
    "maxAttempts": "retries retry maxRetries retryCount retryLimit attempts tries maxTries",
    "timeoutSeconds": "timeout timeoutMinutes timeoutMs timeLimit executionTimeout jobTimeout wait waitSeconds",
    "waitSeconds": "wait timeout timeoutSeconds",
    "allowFailure": "continueOnError ignoreErrors optional mayFail",
    "runWhen": "when if triggerRule condition",
    "assignee": "owner assignedTo",
    "notBefore": "runAt startAt scheduledAt scheduledFor eta",
    "handler": "run command cmd script uses function func",
    "params": "args arguments kwargs parameters with payload",
    "toolsRequired": "tools requiredTools",
    "executionConfig": "config execution",
    "title": "name summary subject",
    "description": "desc details body instructions prompt",
    "tags": "labels label",
    "dueDate": "due dueAt dueBy deadline",
    "verificationMethod": "verify verification acceptanceCriteria testStrategy",
    "subtasks": "tasks steps jobs children",
    "mainTask": "main goal",
    "key": "id taskId",
    "parent": "parentId parentKey",
    "groupId": "group",
    "todoId": "id taskId",
    "todoIds": "ids taskIds",
    "id": "todoId taskId",
    "state": "status",
    "status": "state verdict",
    "claimToken": "token",
    "result": "output",
    "note": "comment",
    "query": "search",
    "cursor": "nextCursor pageToken",
    "limit": "pageSize maxResults",
}


def _plain(name: str) -> str:
    return _SEPARATORS.sub("", name).lower()


def misspelling_of(name: str, valid: Sequence[str]) -> str | None:
    by_plain = {_plain(option): option for option in valid}
    return next((by_plain[close] for close in get_close_matches(_plain(name), by_plain, 1, _LEAST_LIKENESS)), None)


def nearest(name: str, valid: list[str]) -> str:
    """A sentence that suggests what a misspelt name may have been."""
    if close := misspelling_of(name, valid):
        return f'Did you mean "{close}"?'
    return f"Valid names: {', '.join(valid[:30])}." if valid else "None is expected here."


def _fields(schema: Schema) -> Iterator[tuple[str, str]]:
    """Each field at any depth, the shallowest first: the path of what holds it, and its name."""
    levels = [("", schema)]
    for path, level in levels:
        for name, field in level.get("properties", {}).items():
            yield path, name
            if isinstance(field, dict):
                is_list = isinstance(field.get("items"), dict)
                levels.append((f"{path}{name}{'[]' * is_list}.", field["items"] if is_list else field))


def for_field(name: str, schema: Schema, root: Schema) -> str:
    """Advice on a name that `schema`, which is some part of `root`, does not have."""
    plain, here = _plain(name), list(schema.get("properties", {}))
    if plain in ("subtasks", "children") and "parent" in here:
        return 'List them beside this task, each with its key as "parent".'
    meanings = [plain, *(_plain(field) for field, words in _OTHER_WORDS.items() if plain in words.lower().split())]
    for path, field in sorted(
        _fields(schema), key=lambda found: (bool(found[0]), "Config" not in found[0], _plain(found[1]) != plain)
    ):
        if _plain(field) in meanings:
            return f'Did you mean "{path}{field}"?'
    if not misspelling_of(name, here):
        for path, field in _fields(root):
            if _plain(field) in meanings:
                return f'"{field}" belongs {f"in {path[:-1]}" if path else "at the top level"}.'
    return nearest(name, here)
