"""Reads what `taskloom import` takes: our own export, or another tracker's data."""

import os
import re
from io import StringIO
from itertools import chain
from pathlib import Path
from typing import TextIO

from taskloom.trackers import aiya, memtask, taskmaster
from taskloom.trackers.values import decode
from taskloom_core import InvalidInputError
from taskloom_core.admin.transfer import export_file
from taskloom_core.admin.transfer.records import Cargo
from taskloom_core.model import limits

_OUR_HEADER = re.compile(rf'\s*\{{\s*"{export_file.HEADER}"\s*:\s*\{{[^{{}}]*"format"')
_OPENING = 4_096  # characters that tell our export from the rest


def _read_file(file: TextIO, path: Path) -> Cargo:
    """It may be a pipe, so it is read once. Only another tracker's file is held whole, and so has a limit."""
    text, most = file.read(_OPENING), limits.IMPORT_BYTES
    if _OUR_HEADER.match(text):
        return export_file.read(chain(StringIO(text + file.readline()), file))
    if os.fstat(file.fileno()).st_size > most or len(text := text + file.read(most)) > most:
        raise InvalidInputError(f"{path} is longer than the limit of {most:,} bytes.")
    data = decode(text, path)
    if cargo := aiya.read(data) or taskmaster.read(data):
        return cargo
    raise InvalidInputError("It is not a Taskloom export, Aiya-todo's todos.json or Task Master's tasks.json.")


def read(path: Path) -> Cargo:
    try:
        if path.is_dir():
            return memtask.read(path)
        with path.open(encoding="utf-8-sig") as file:
            return _read_file(file, path)
    except OSError as error:
        raise InvalidInputError(f"Can't read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InvalidInputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except RecursionError:
        raise InvalidInputError(f"{path} is nested too deeply. Tasks can nest {limits.DEPTH} deep.") from None
    except InvalidInputError as error:
        raise type(error)(str(error) if str(path) in str(error) else f"{path}: {error}") from None
