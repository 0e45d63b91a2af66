"""Progress on stderr, so that stdout holds results alone."""

import os
import sys
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")

_SECONDS_BETWEEN_LOG_LINES = 15


def _is_main_process() -> bool:
    return os.environ.get("RANK", "0") == "0"


def note(message: str) -> None:
    if _is_main_process():
        print(message, file=sys.stderr, flush=True)


def result(message: str) -> None:
    """Print to stdout once, however many processes run."""
    if _is_main_process():
        print(message)


def track(items: Iterable[T], label: str, total: int | None = None) -> Iterator[T]:
    """Yield the items under a progress bar; in a log file, write an occasional line instead."""
    if sys.stderr.isatty() and _is_main_process():
        from rich.console import Console
        from rich.progress import MofNCompleteColumn, Progress

        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
            yield from bar.track(items, total=total, description=label)
        return
    last_line = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        if time.monotonic() - last_line > _SECONDS_BETWEEN_LOG_LINES:
            note(f"{label}: {done:,}" + (f" of {total:,}" if total else ""))
            last_line = time.monotonic()
