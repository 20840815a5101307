"""Reads a plan from a JSON or YAML file."""

import json
import re
from pathlib import Path
from typing import Any, ClassVar

import yaml

from taskloom_core.model import json_slips, limits
from taskloom_core.model.errors import InvalidInputError
from taskloom_core.model.parsing import Model, parse
from taskloom_core.model.text_files import read_text, with_advice

MOST_ALIASED_VALUES = 2_000_000
MOST_ALIASED_CHARACTERS = limits.PLAN_BYTES
MOST_DEPTH = 110
_SLIPS = {"^ *\t": "If it is YAML, indent with spaces and not tabs"}


def _unique(pairs: list[tuple[Any, Any]]) -> dict[Any, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        seen = set[object]()
        repeated = next(key for key, _ in pairs if key in seen or seen.add(key))  # type: ignore[func-returns-value]
        raise ValueError(f'"{repeated}" is given twice in one object')
    return mapping


class _Loader(yaml.CSafeLoader):
    """Only JSON's spellings have types: `no`, `2030-01-31`, `12:30` and `007` stay the text that they are."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        try:
            _unique([(key.value, None) for key, _ in node.value if isinstance(key, yaml.ScalarNode)])
        except ValueError as error:
            raise yaml.MarkedYAMLError(problem=str(error), problem_mark=node.start_mark) from None
        return {str(key): value for key, value in super().construct_mapping(node, deep).items()}

    def construct_decimal(self, node: yaml.ScalarNode) -> float:
        if re.search(r"\.[0-9]+0$", node.value):
            problem = f'{node.value} would become {float(node.value)}. Write that, or "{node.value}" in quotes'
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
        return float(node.value)


_Loader.add_constructor("tag:yaml.org,2002:float", _Loader.construct_decimal)
for _tag, _pattern, _first in (
    ("null", r"~|null|Null|NULL|", ["~", "n", "N", ""]),
    ("bool", r"true|True|TRUE|false|False|FALSE", "tTfF"),
    ("int", r"-?(0|[1-9][0-9]*)", "-0123456789"),
    ("float", r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?", "-0123456789"),
    ("merge", r"<<", "<"),
):
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"(?:{_pattern})$"), list(_first))


def _check_size(text: str) -> None:
    """Refuse deep nesting and aliases that expand enormously, before anything is built."""
    anchors: dict[str | None, tuple[int, int]] = {}
    opened: list[tuple[str | None, int, int]] = []
    values = characters = aliased = 0
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.ScalarEvent):
            values, characters, anchors[event.anchor] = values + 1, characters + len(event.value), (1, len(event.value))
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values, characters))
            values, anchors[event.anchor] = values + 1, (MOST_ALIASED_VALUES + 1, 0)  # an alias within would never end
            if len(opened) > MOST_DEPTH:
                raise ValueError(f"it is nested more than {MOST_DEPTH} deep")
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, values_before, characters_before = opened.pop()
            anchors[anchor] = values - values_before, characters - characters_before
        elif isinstance(event, yaml.AliasEvent):
            more_values, more_characters = anchors.get(event.anchor, (0, 0))
            values, characters, aliased = values + more_values, characters + more_characters, aliased + more_values
            if aliased > MOST_ALIASED_VALUES or characters > MOST_ALIASED_CHARACTERS:
                raise ValueError(
                    f"its aliases expand past {MOST_ALIASED_VALUES:,} values or {MOST_ALIASED_CHARACTERS:,} characters"
                )


def _decode(text: str, path: Path) -> Any:
    is_json = path.suffix.lower() == ".json" or (str(path) == "-" and text.lstrip().startswith("{"))
    try:
        if is_json:
            return json.loads(text, object_pairs_hook=_unique)
        _check_size(text)
        return yaml.load(text, _Loader)
    except json.JSONDecodeError as error:
        cause = json_slips.cause(error)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        cause = f"{error.problem}" + (f": line {mark.line + 1} column {mark.column + 1}" if mark else "")
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        cause = str(error).partition("\n")[0]
    cause = with_advice(cause, text, _SLIPS)
    raise InvalidInputError(f"{path} is not valid {'JSON' if is_json else 'YAML'}: {cause}.")


def read(path: Path, plan: type[Model]) -> Model:
    """The plan in a file, or on standard input for `-`."""
    text = read_text(Path("/dev/stdin") if str(path) == "-" else path, limits.PLAN_BYTES)
    if not text.strip():
        raise InvalidInputError(f"{path} is empty. A plan has a mainTask and subtasks.")
    data = _decode(text, path)
    try:
        return parse(plan, data)
    except InvalidInputError as error:
        raise InvalidInputError(f"{path}: {error}") from None
