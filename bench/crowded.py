"""The towers while other processes want every core, as self-play clients on the same machine do."""

import contextlib
import os
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import in_process
import programs
from child import Child
from in_process import Case
from report import Report, table
from turns import Settings, in_turns, median_ratio


@contextlib.contextmanager
def every_core_busy() -> Iterator[None]:
    with contextlib.ExitStack() as children:
        busy = [
            children.enter_context(Child(sys.executable, "-c", "print(flush=True)\nwhile True: pass"))
            for _ in os.sched_getaffinity(0)
        ]
        for child in busy:
            child.read_line()
        yield


def crowded_rate(model: Path, case: Case, seconds: float) -> float:
    with every_core_busy():
        return programs.bench_rate(model, *case, seconds)


def cells(model: Path, case: Case, settings: Settings) -> list[str]:
    players = {
        "alone": partial(programs.bench_rate, model, *case, settings.seconds),
        "crowded": partial(crowded_rate, model, case, settings.seconds),
    }
    rates = in_turns(settings.rounds, players)
    with every_core_busy():
        outcome = in_process.compare(model, programs.inspect(model), case, settings)
    return [f"{median_ratio(rates['crowded'], rates['alone']):.0%}", str(outcome)]


def towers(settings: Settings) -> Report:
    """Two of the towers, since loading the peers is slow in a crowd."""
    cases = [Case(batch, max(settings.threads)) for batch in settings.batches]
    columns = [f"Batch {case.batch}, {title}" for case in cases for title in ("speed kept", "times the peer")]
    rows = [
        [model.stem, *(cell for case in cases for cell in cells(model, case, settings))]
        for model in settings.towers[:2]
    ]
    return Report(table(["Network", *columns], rows))
