"""A command's {fields}: which there are, and filling them so that a value stays a value."""

import re
from typing import Any

from taskloom_core import InvalidInputError
from taskloom_core.model.parsing import nearest
from taskloom_core.projects.settings import Command
from taskloom_core.store.wire import encode_tasks
from taskloom_workers.handlers.outcomes import PermanentError

# {{name}} is the text {name}. Other braces, as in JSON or ${HOME}, are left alone.
_FIELD = re.compile(r"\{(\{[A-Za-z_]\w*\})\}|(?<!\$)\{([A-Za-z_]\w*)\}")
_SCALARS = ["string", "number", "boolean"]
_NO_DASH = "It can't start with a dash."


def _names(template: str) -> list[str]:
    return [name for _, name in _FIELD.findall(template) if name]


def _text(value: Any) -> str:
    return value if isinstance(value, str) else encode_tasks.as_text(value)


def _fill(template: str, values: dict[str, Any]) -> str:
    return _FIELD.sub(lambda found: found[1] or _text(values[found[2]]), template)


def _leading_field(argument: str) -> str | None:
    found = _FIELD.match(argument)
    return found[2] if found else None


class Template:
    def __init__(self, name: str, command: Command) -> None:
        self._command = command
        self._names = list(
            dict.fromkeys(field for text in (*command.argv, command.stdin or "") for field in _names(text))
        )
        if _names(command.argv[0]):
            raise InvalidInputError(f"[commands.{name}]: the program can't be a field, or a task could run anything.")
        for argument in command.argv:
            if argument.startswith("-") and _leading_field(argument.lstrip("-")):
                raise InvalidInputError(f'[commands.{name}]: "{argument}" would let a task choose an option.')
        if unknown := sorted(command.defaults.keys() - set(self._names)):
            raise InvalidInputError(f'[commands.{name}]: "{unknown[0]}" has a default and is not a field.')

    def _schema(self, name: str) -> dict[str, Any]:
        uses = [argument for argument in self._command.argv if name in _names(argument)]
        schema: dict[str, Any] = {"type": _SCALARS} if uses else {}
        if any(_leading_field(argument) == name for argument in uses):
            schema |= {"pattern": "^([^-]|$)", "minimum": 0}
            if all(argument == f"{{{name}}}" for argument in uses):
                schema |= {"type": [*_SCALARS, "array"], "items": dict(schema)}
            schema["description"] = _NO_DASH
        return schema | ({"default": self._command.defaults[name]} if name in self._command.defaults else {})

    def parameters(self) -> dict[str, Any]:
        return {
            "type": "object",
            "properties": {name: self._schema(name) for name in self._names},
            "required": [name for name in self._names if name not in self._command.defaults],
            "additionalProperties": False,
        }

    def fill(self, params: dict[str, Any]) -> tuple[list[str], str | None]:
        """The arguments and the standard input. A field that is a whole argument may be a list of them."""
        values: dict[str, Any] = self._command.defaults | params
        if unknown := [name for name in params if name not in self._names]:
            raise PermanentError(f'"{unknown[0][:60]}" is not a parameter. {nearest(unknown[0][:60], self._names)}')
        if missing := [name for name in self._names if values.get(name) is None]:
            raise PermanentError(f'The parameter "{missing[0]}" is required.')
        argv = []
        for argument in self._command.argv:
            names = _names(argument)
            spread = names and argument == f"{{{names[0]}}}" and isinstance(values[names[0]], list)
            for filled in map(_text, values[names[0]]) if spread else [_fill(argument, values)]:
                if filled.startswith("-") and not argument.startswith("-"):
                    raise PermanentError(f'"{names[0]}" would be read as an option. {_NO_DASH}\nIt is {filled[:60]!r}.')
                if "\0" in filled:
                    raise PermanentError("An argument can't hold a NUL character.")
                argv.append(filled)
        return argv, self._command.stdin and _fill(self._command.stdin, values)
