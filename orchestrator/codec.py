"""Users' values as JSON text, which the engine stores without reading."""

from pydantic_core import from_json, to_json

from orchestrator import limits
from orchestrator.errors import InvalidInputError

# A value must still parse when it is wrapped in replies and containers' results.
_OPEN, _CLOSE = b"[" * 100, b"]" * 100


def encode(value: object, what: str) -> str:
    """Return `value` as JSON, or refuse it if it would not read back."""
    try:
        data = to_json(value)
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


def shorten(text: str, most: int) -> str:
    """Fit text that a program made, not a person, by dropping its middle."""
    text = text.encode(errors="backslashreplace").decode()
    if len(text) <= most:
        return text
    half = most // 2 - 30
    return f"{text[:half]}\n[{len(text) - 2 * half:,} characters left out]\n{text[-half:]}"
