"""Users' values as JSON text, which the engine stores without reading."""

import dataclasses
from collections.abc import Callable, Collection, Mapping
from typing import Any

import pydantic
from pydantic_core import from_json, to_json

from taskloom_core.model import limits
from taskloom_core.model.errors import InvalidInputError

# A value must still parse when it is wrapped in replies and containers' results.
_OPEN, _CLOSE = b"[" * 100, b"]" * 100


def as_text(value: object) -> str:
    """JSON of a value that is known to be sound. A user's own goes through `encode`."""
    return to_json(value).decode()


def plain(value: Any) -> object:
    """What pydantic does not know: NumPy's numbers and arrays, and others that follow it in having `tolist`."""
    if not callable(getattr(type(value), "tolist", None)):
        raise ValueError(f"Unable to serialize unknown type: {type(value)}")
    return value.tolist()


def encode(value: object, what: str, fallback: Callable[[object], object] = plain) -> str:
    """Return `value` as JSON, or refuse it if it would not read back."""
    try:
        data = to_json(value, fallback=fallback)
        if len(data) > limits.JSON_BYTES:
            raise InvalidInputError(
                f"{what} is {len(data):,} bytes as JSON, and the limit is {limits.JSON_BYTES:,}. "
                "Put the data in a file and pass its path."
            )
        if len(data) > 150 or b"NaN" in data or b"Infinity" in data:
            from_json(_OPEN + data + _CLOSE, allow_inf_nan=False)
    except ValueError as error:
        cause = str(error).partition(" at line ")[0]
        if cause in ("expected value", "invalid number"):
            cause = "it holds NaN or an infinity"
        raise InvalidInputError(f"{what} is not JSON: {cause}.") from None
    return data.decode()


def _holds_secret(value: object) -> bool:
    if isinstance(value, pydantic.SecretStr | pydantic.SecretBytes | pydantic.Secret):
        return True
    if isinstance(value, pydantic.BaseModel):
        value = dict(value)
    elif dataclasses.is_dataclass(value):
        value = [getattr(value, field.name) for field in dataclasses.fields(value)]
    items = [*value, *value.values()] if isinstance(value, Mapping) else value
    return isinstance(items, Collection) and not isinstance(items, str | bytes) and any(map(_holds_secret, items))


def refuse_secrets(params: object, encoded: str) -> None:
    """Pydantic writes a secret as asterisks, which the handler would take for the secret."""
    if "**********" in encoded and _holds_secret(params):
        raise InvalidInputError(
            "params hold a secret, and params are stored in the clear. Have the handler read it from its environment, "
            "or pass its get_secret_value() if it may be stored."
        )


def storable(text: str) -> str:
    """Text with any lone surrogate spelt out."""
    return text.encode(errors="backslashreplace").decode()


def shorten(text: str, most: int) -> str:
    """Fit text that a program made, not a person, by dropping its middle."""
    text = storable(text)
    if len(text) <= most:
        return text
    half = most // 2 - 30
    return f"{text[:half]}\n[{len(text) - 2 * half:,} characters left out]\n{text[-half:]}"
