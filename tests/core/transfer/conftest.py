import json
from pathlib import Path

import pytest

from taskloom import trackers
from taskloom_core.admin.transfer import importing


@pytest.fixture
def bring(tasks):
    """Imports a file's content, or a folder, having checked that a dry run says the same."""

    def run(content):
        path = content if isinstance(content, Path) else Path("file.json")
        if path is not content:
            path.write_text(json.dumps(content))
        dry = importing.run(tasks.engine, trackers.read(path), dry_run=True)
        report = importing.run(tasks.engine, trackers.read(path))
        assert dry.dump() == report.dump() | {"dryRun": True}
        return report

    return run


@pytest.fixture
def titled(tasks):
    """Gives every task by its title."""
    return lambda: {row.title: tasks.get(row.id) for row in tasks.list(limit=1_000).tasks}
