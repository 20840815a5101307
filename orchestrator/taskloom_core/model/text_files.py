"""Reads a file that a user wrote."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from taskloom_core.model.errors import InvalidInputError

_SLIPS = {"^```": "Remove the Markdown fence", "\u00a0": "It has no-break spaces, which look like spaces and are not"}


def read_text(path: Path, most: int) -> str:
    """A file of up to `most` bytes."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            too_long = os.fstat(file.fileno()).st_size > most
            text = "" if too_long else file.read(most + 1)  # a pipe has no size
    except OSError as error:
        raise InvalidInputError(f"Can't read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InvalidInputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    if too_long or len(text) > most:
        raise InvalidInputError(f"{path} is longer than the limit of {most:,} bytes.")
    return text


def with_advice(cause: str, text: str, more_slips: Mapping[str, str] | None = None) -> str:
    """Why a text could not be parsed, and what to do about any of the usual slips that it has."""
    for sign, advice in {**_SLIPS, **(more_slips or {})}.items():
        cause += f". {advice}" * bool(advice not in cause and re.search(sign, text, re.MULTILINE))
    return cause
