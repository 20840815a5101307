"""A plan file with a slip in it is refused with the cause, and never with a wild guess."""

from pathlib import Path

import pytest

from taskloom import InvalidInputError, Plan


def refusal(name, text):
    Path(name).write_text(text)
    with pytest.raises(InvalidInputError) as refused:
        Plan.read(name)
    return str(refused.value)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"subtasks": [1,\n]}', "line 1 column 16: Remove the trailing comma"),
        ('{"subtasks": [],\r\n}', "trailing comma"),
        ('{\n  // why\n  "subtasks": []}', "line 2 column 3: JSON has no comments"),
        ('{"subtasks": [] /* why */}', "no comments"),
        ("# why\n{}", "no comments"),
        ("{'subtasks': []}", "double quotes"),
        ('{"subtasks": None}', "true, false and null"),
        ('{"a": "http://x, ]" "b": 1}', "Expecting ',' delimiter: line 1 column 21 (char 20)."),
    ],
)
def test_a_slip_in_json_is_named(text, cause):
    assert cause in refusal("plan.json", text)


@pytest.mark.parametrize(
    ("field", "advice"),
    [
        ("after: [a]", 'Did you mean "dependencies"?'),
        ("depends-on: [a]", 'Did you mean "dependencies"?'),
        ("retries: 2", 'Did you mean "executionConfig.maxAttempts"?'),
        ("timeout: 2", 'Did you mean "executionConfig.timeoutSeconds"?'),
        ("handler: a", 'Did you mean "executionConfig.handler"?'),
        ("id: a", 'Did you mean "key"?'),
        ("executionConfig: {retries: 2}", 'Did you mean "maxAttempts"?'),
        ("executionConfig: {dependencies: [a]}", '"dependencies" belongs in subtasks[].'),
        ("groupId: a", '"groupId" belongs at the top level.'),
        ("subtasks: []", 'its key as "parent"'),
        ("before: [a]", "Valid names: title,"),
        ("duration: 2", "Valid names: title,"),
        ("estimate: 2", "Valid names: title,"),
    ],
)
def test_a_word_from_elsewhere_leads_to_the_field_that_does_its_job(field, advice):
    assert advice in refusal("plan.yaml", f"mainTask: {{title: a}}\nsubtasks: [{{title: b, {field}}}]")
