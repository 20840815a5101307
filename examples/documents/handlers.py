import os
import shutil
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from taskloom import PermanentError, RetryAfter, Subtasks, TaskContext, handler

API = os.environ.get("API_URL", "http://127.0.0.1:8642")


@handler
def split(customer: str) -> Subtasks:
    """Make a task for each line of the upload. Any of them may fail."""
    lines = Path("uploads", f"{Path(customer).name}.txt").read_text().splitlines()
    return Subtasks(
        {
            "title": f"Summarise line {number}",
            "allowFailure": True,
            "executionConfig": {"handler": "summarise", "params": {"customer": customer, "text": text}},
        }
        for number, text in enumerate(lines, 1)
    )


@handler(timeout=30, max_attempts=5)
def summarise(customer: str, text: str) -> str:
    try:
        with urlopen(Request(API, text.encode(), {"Customer": customer})) as reply:
            return str(reply.read().decode())
    except HTTPError as error:
        if error.code == 429:
            raise RetryAfter(float(error.headers["Retry-After"])) from None
        if error.code < 500:
            raise PermanentError(f"The API refused it: {error.reason}") from None
        raise


@handler
def merge(context: TaskContext, customer: str, summaries: list[str | None]) -> str:
    """Write a draft from the summaries that there are. Its result is the draft's path."""
    if not any(summaries):
        raise PermanentError(f"No chunk was summarised: {context.errors}")
    draft = Path("drafts", context.key, f"{Path(customer).name}.txt")
    draft.parent.mkdir(parents=True, exist_ok=True)
    draft.write_text("".join(f"{summary or '(left out)'}\n" for summary in summaries))
    return str(draft)


@handler
def publish(draft: Path) -> str:
    Path("published").mkdir(exist_ok=True)
    return str(shutil.copy(draft, "published"))


@handler
def clean_up(draft: Path | None) -> None:
    """There is no draft if merging failed, or never began."""
    if draft and draft.parent.parent == Path("drafts"):
        shutil.rmtree(draft.parent, ignore_errors=True)


@handler
def alert(context: TaskContext, event: dict[str, Any]) -> None:
    """A file for each event, so that an attempt which is repeated alerts only once."""
    Path("alerts").mkdir(exist_ok=True)
    Path("alerts", f"{context.key}.txt").write_text(
        f"{event.get('groupId')} {event['outcome']}: {event.get('error')}\n"
    )
