"""Reads what `taskloom import` takes: our own export, or another tracker's data."""

import re
from pathlib import Path

from orchestrator import InvalidInputError, limits
from orchestrator.settings import read_text
from orchestrator.transfer import lines
from orchestrator.transfer.records import Cargo
from taskloom.trackers import aiya, memtask, taskmaster
from taskloom.trackers.values import decode

_OUR_HEADER = re.compile(rf'\s*\{{\s*"{lines.HEADER}"\s*:\s*\{{[^{{}}]*"format"')


def read(path: Path) -> Cargo:
    try:
        if path.is_dir():
            return memtask.read(path)
        text = read_text(path, limits.IMPORT_BYTES)
        if _OUR_HEADER.match(text):
            return lines.read(text.split("\n"))
        data = decode(text, path)
        if cargo := aiya.read(data) or taskmaster.read(data):
            return cargo
        raise InvalidInputError("It is not a Taskloom export, Aiya-todo's todos.json or Task Master's tasks.json.")
    except RecursionError:
        raise InvalidInputError(f"{path} is nested too deeply. Tasks can nest {limits.DEPTH} deep.") from None
    except InvalidInputError as error:
        raise type(error)(str(error) if str(path) in str(error) else f"{path}: {error}") from None
