"""How `@handler` marks a function or a method, and how the marked ones are found in a module."""

import functools
import inspect
import traceback
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any, NamedTuple

from taskloom_core import InvalidInputError

_MARK, _STAND_INS = "__taskloom_handler__", "__taskloom_stand_ins__"


class Options(NamedTuple):
    name: str
    timeout: float | None
    max_attempts: int | None
    process: bool


def _function_in(item: Any) -> Any:
    return item.__func__ if issubclass(type(item), staticmethod | classmethod) else item


def mark(function: Any, options: Options) -> Any:
    """Returns the function. A bound method can hold no mark, so it gets a stand-in, which its module keeps."""
    try:
        setattr(_function_in(function), _MARK, options)
    except AttributeError:
        stand_in = functools.wraps(function)(functools.partial(function))
        setattr(stand_in, _MARK, options)
        loading = (
            frame for frame, _ in traceback.walk_stack(inspect.currentframe()) if frame.f_code.co_name == "<module>"
        )
        if frame := next(loading, None):
            frame.f_globals.setdefault(_STAND_INS, []).append(stand_in)
        return stand_in
    return function


def options_of(item: object) -> Options | None:
    found = getattr(item, "__dict__", {}).get(_MARK)
    return found if isinstance(found, Options) else None


def _marked_members(holder: type) -> Iterator[tuple[type, str, Any]]:
    """Each with the class that defines it and its name there."""
    for base in holder.__mro__:
        for name, member in vars(base).items():
            # Statically, since a member of any library's class may run code when it is asked for an attribute.
            if inspect.getattr_static(_function_in(member), _MARK, None):
                yield base, name, member
            elif issubclass(type(member), type) and member.__qualname__ == f"{base.__qualname__}.{name}":
                yield from _marked_members(member)


def find(module: ModuleType) -> list[Callable[..., Any]]:
    """The handlers that a module holds, also as static or class methods of its classes."""
    items = [*vars(module).values(), *vars(module).get(_STAND_INS, ())]
    found = [item for item in items if options_of(item)]
    bound = [getattr(getattr(item, "__dict__", {}).get("__wrapped__"), "__func__", None) for item in found]
    bound += [item.__func__ for item in found if inspect.ismethod(item)]
    for holder in (item for item in items if issubclass(type(item), type)):
        for base, name, member in _marked_members(holder):
            if isinstance(member, staticmethod | classmethod) or not hasattr(member, "__get__"):
                found.append(getattr(base, name))
            elif member not in bound and member not in found:
                raise InvalidInputError(
                    f"{base.__name__}.{name} is marked with @handler, but needs an instance. Make it a static method, "
                    f"or remove the mark and write this after the class: handler({base.__name__}().{name})"
                )
    return [*dict.fromkeys(found)]
