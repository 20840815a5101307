"""Imports the modules that hold handlers, as `python` would from their project."""

import importlib
import importlib.util
import sys
import sysconfig
from pathlib import Path
from types import ModuleType

from taskloom_core import InvalidInputError


def _put_on_path(*directories: Path) -> None:
    """Before installed packages, where another checkout may be. After the standard library, which the worker needs."""
    standard = (sysconfig.get_path("stdlib"), sysconfig.get_config_var("DESTSHARED"))
    place = max((index + 1 for index, entry in enumerate(sys.path) if entry in standard), default=0)
    new = [*dict.fromkeys(map(str, directories))]
    sys.path[place:] = [*new, *(entry for entry in sys.path[place:] if entry not in new)]


def _is_found_at(name: str, path: Path) -> bool:
    try:
        spec = importlib.util.find_spec(name)
    except (ModuleNotFoundError, ValueError):
        return False
    return bool(spec and spec.origin and Path(spec.origin).resolve() == path)


def load(source: str, project: Path) -> ModuleType:
    """`source` is a module's name, or a file's path."""
    if not source.endswith(".py"):
        _put_on_path(project, Path.cwd())
        return importlib.import_module(source)
    path = Path(source).resolve()
    if not path.is_file():
        raise InvalidInputError(f"There is no file of handlers at {source}.")
    root = path.parent
    while (root / "__init__.py").is_file() and root != root.parent:
        root = root.parent
    _put_on_path(root, project, Path.cwd(), path.parent)
    name = ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__")
    if _is_found_at(name, path):
        return importlib.import_module(name)
    # Another module has its name.
    spec = importlib.util.spec_from_file_location(f"{path.stem}_{len(sys.modules)}", path)
    assert spec
    assert spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
