"""Python functions as handlers."""

import inspect
import re
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Annotated, Any, NotRequired, TypeVar, get_args, get_type_hints, overload

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError, with_config
from typing_extensions import TypedDict

from taskloom_core import InvalidInputError
from taskloom_core.model import limits
from taskloom_core.model.inputs import HANDLER_PATTERN
from taskloom_core.model.parsing import explain
from taskloom_workers.handlers import decorator, module_loading
from taskloom_workers.handlers.outcomes import PermanentError
from taskloom_workers.handlers.runnable import Runnable
from taskloom_workers.runtime.context import TaskContext

Function = TypeVar("Function", bound=Callable[..., Any])


@overload
def handler(function: Function, /) -> Function: ...
@overload
def handler(
    *, name: str | None = None, timeout: float | None = None, max_attempts: int | None = None, process: bool = False
) -> Callable[[Function], Function]: ...
def handler(
    function: Any = None,
    /,
    *,
    name: str | None = None,
    timeout: float | None = None,
    max_attempts: int | None = None,
    process: bool = False,
) -> Any:
    """Let tasks name this function or method, sync or async. Their params are checked against its signature.

    The function itself is unchanged. `timeout`, in seconds, and `max_attempts` are for tasks that set none. With
    `process`, each attempt has a process to itself, and runs on its main thread.
    """
    if max_attempts is not None and max_attempts not in range(1, limits.ATTEMPTS + 1):
        raise ValueError(f"max_attempts is from 1 to {limits.ATTEMPTS}, not {max_attempts!r}")

    def mark(function: Function) -> Function:
        if not (callable(function) or isinstance(function, classmethod)):
            raise TypeError('@handler decorates a function or a method. To rename one, write @handler(name="...")')
        if not (chosen := name or getattr(function, "__name__", None)):
            raise TypeError(f'A {type(function).__name__} has no name of its own. Write handler(name="...")')
        if not re.match(HANDLER_PATTERN, chosen):
            raise ValueError(f"{chosen!r} can't name a handler: use ASCII letters, digits and _.-")
        marked: Function = decorator.mark(function, decorator.Options(chosen, timeout, max_attempts, process))
        return marked

    return mark if function is None else mark(function)


def _hint(function: Callable[..., Any], parameter: inspect.Parameter) -> Any:
    """One that was imported only for type checkers can't be checked, so it takes any value."""
    if parameter.annotation is parameter.empty:
        return Any
    names = getattr(inspect.unwrap(function), "__globals__", {})
    alone = SimpleNamespace(__annotations__={"hint": parameter.annotation})
    try:
        return get_type_hints(alone, names, {}, include_extras=True)["hint"]
    except NameError:
        return TaskContext if TaskContext.__name__ in str(parameter.annotation) else Any


def _signature(function: Callable[..., Any]) -> tuple[TypeAdapter[Any], str | None]:
    """A checker for the function's params, and the name under which it takes the context."""
    fields: dict[str, Any] = {}
    context_name, takes_any = None, False
    for name, parameter in inspect.signature(function).parameters.items():
        hint = _hint(function, parameter)
        if TaskContext in (hint, *get_args(hint)):
            context_name = name
        elif parameter.kind is parameter.VAR_KEYWORD:
            takes_any = True
        elif parameter.kind is parameter.POSITIONAL_ONLY:
            raise TypeError(f"params are passed by name, and {name} is positional-only")
        elif parameter.kind is not parameter.VAR_POSITIONAL:
            optional = parameter.default is not parameter.empty
            fields[name] = NotRequired[Annotated[hint, Field(default=parameter.default)]] if optional else hint
    params = TypedDict("Params", fields)  # type: ignore[misc]
    return TypeAdapter(with_config(ConfigDict(extra="allow" if takes_any else "forbid"))(params)), context_name


def _file_of(function: Callable[..., Any], found_in: ModuleType) -> str | None:
    """What a factory has made belongs to the file that asked for it, since another file may ask for something else."""
    plain = inspect.unwrap(function)
    is_top_level = inspect.isfunction(plain) and "<locals>" not in plain.__qualname__
    file = plain.__globals__.get("__file__") if is_top_level else getattr(found_in, "__file__", None)
    return str(Path(file).resolve()) if file else None


def _runnable(function: Callable[..., Any], found_in: ModuleType) -> Runnable:
    options = decorator.options_of(function)
    assert options
    name, timeout, max_attempts, process = options
    try:
        adapter, context_name = _signature(function)
        schema, validate = adapter.json_schema(), adapter.validator.validate_python
    except Exception as error:
        cause = str(error).partition("\n")[0]
        raise InvalidInputError(f'The handler "{name}" has parameters that JSON can\'t fill: {cause}') from None
    for described in (schema, *schema["properties"].values()):
        described.pop("title", None)

    def call(params: dict[str, Any], context: TaskContext) -> Any:
        try:
            arguments = validate(params)
        except ValidationError as error:
            # The details quote values, so they start a new line. Only an error's first line is logged.
            raise PermanentError(f'params don\'t fit the handler "{name}":\n{explain(error, schema)}') from None
        if context_name:
            arguments[context_name] = context
        return function(**arguments)

    return Runnable(
        name,
        "function",
        inspect.getdoc(function),
        schema,
        call,
        inspect.iscoroutinefunction(function),
        timeout,
        max_attempts,
        str(Path.cwd()),
        takes_context=bool(context_name),
        needs_process=process,
        file=_file_of(function, found_in),
    )


def load(sources: list[str], project: Path) -> Iterator[Runnable]:
    """The handlers in some files or modules, including those that they import by name."""
    seen: set[object] = set()
    for source in sources:
        try:
            found = decorator.find(module := module_loading.load(source, project))
            runnables = [_runnable(function, module) for function in found if function not in seen]
        except InvalidInputError:
            raise
        except (Exception, SystemExit) as error:
            frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == source]
            where = f", line {frames[-1].lineno}" if frames else ""
            is_old_import = isinstance(error, ImportError) and error.name in ("workers", "orchestrator")
            advice = ". Taskloom's names are imported from taskloom: `from taskloom import handler`." * is_old_import
            raise InvalidInputError(
                f"Can't load handlers from {source}{where}: {type(error).__name__}: {error}{advice}"
            ) from None
        if not found:
            raise InvalidInputError(f"{source} has no functions marked with @handler.")
        seen.update(found)
        yield from runnables
