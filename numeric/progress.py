"""A progress bar that appears only on a terminal, and only after DISPLAY_DELAY_SECONDS."""

import sys
import time
from collections.abc import Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")
DISPLAY_DELAY_SECONDS = 2.0


def track_progress(items: Sequence[T], description: str) -> Iterator[T]:
    if sys.stderr is None or not sys.stderr.isatty():
        return iter(items)
    return _track_when_slow(items, description)


def _track_when_slow(items: Sequence[T], description: str) -> Iterator[T]:
    next_draw_time = time.monotonic() + DISPLAY_DELAY_SECONDS
    completed = 0
    while completed < len(items) and time.monotonic() < next_draw_time:
        yield items[completed]
        completed += 1
    if completed == len(items):
        return
    from rich.console import Console
    from rich.progress import Progress

    # Drawn without a refresh thread, so a solver that raises leaves the terminal as it was.
    console = Console(stderr=True)
    bar = Progress(console=console)
    task = bar.add_task(description, total=len(items), completed=completed)
    try:
        for position in range(completed, len(items)):
            if time.monotonic() >= next_draw_time:
                bar.update(task, completed=position)
                with console.capture() as line:
                    console.print(bar.get_renderable())
                print(line.get().rstrip("\n"), end="\r", file=sys.stderr, flush=True)
                next_draw_time = time.monotonic() + 0.1
            yield items[position]
    finally:
        print(" " * (console.width - 1), end="\r", file=sys.stderr, flush=True)
