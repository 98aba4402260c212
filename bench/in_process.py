"""Positions a second with no HTTP: `boardeval bench` against ONNX Runtime and OpenVINO."""

import contextlib
import statistics
import sys
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import errors
import networks
import programs
from child import Child, ChildError
from peer_model import write_for_peers
from report import Bars, Report, counted, table
from turns import Settings, in_turns, median_ratio

FP32_RUNTIMES = {"ORT": "ONNX Runtime", "OV": "OpenVINO"}
OPENVINO_DEFAULT = "OV-default"
RUNTIMES = FP32_RUNTIMES | {OPENVINO_DEFAULT: "OpenVINO with its defaults"}
LARGE_TOWER = networks.TowerShape((17, 19, 19), actions=362, depth=20, width=256)


class Case(NamedTuple):
    batch: int
    threads: int

    def __str__(self) -> str:
        return f"Batch {self.batch}, {counted(self.threads, 'thread')}"


class Way(NamedTuple):
    """One way to set up a runtime."""

    runtime: str
    child: Child
    positions: int  # in each run

    def rate(self, seconds: float) -> float:
        with self.child.turn():
            return self.positions * float(self.child.ask(seconds))


class FastOutcome(NamedTuple):
    """Our speed with `--precision fast`, and over that of others. One that could not run has None."""

    rate: float
    over_fp32_peer: float | None
    over_openvino_default: float | None
    over_our_fp32: float

    def __str__(self) -> str:
        return f"{ratios_text(self[1:])} ({self.rate:,.0f})"


def ratios_text(ratios: Iterable[float | None]) -> str:
    return " / ".join(f"{ratio:.2f}" if ratio else "none" for ratio in ratios)


@dataclass
class Outcome:
    our_rate: float
    ratios: dict[str, float]  # our speed over that of each runtime that ran, all in FP32
    failures: dict[str, str]
    has_fixed_batch: bool
    fast: FastOutcome | None = None

    @property
    def ratio(self) -> float:
        return min(self.ratios.values())

    def __str__(self) -> str:
        if not self.ratios:
            return f"no peer ({self.our_rate:,.0f})"
        peer = min(self.ratios, key=self.ratios.__getitem__)
        return f"{self.ratio:.2f} {peer}{'†' * self.has_fixed_batch} ({self.our_rate:,.0f})"


Outcomes = dict[str, dict[Case, Outcome]]  # by network


def quickest_ways(ways: list[Way], seconds: float) -> tuple[dict[str, Way], dict[str, str]]:
    """Gives each way a trial turn. Returns each runtime's quickest, and why the other runtimes have none."""
    failures, loaded, quickest = {}, [], {}
    for way in ways:
        try:
            way.child.read_line()
            way.child.pause()
            loaded.append(way)
        except ChildError as problem:
            failures[way.runtime] = str(problem)
    best = dict.fromkeys(RUNTIMES, 0.0)
    for way in loaded:
        try:
            if (rate := way.rate(seconds)) > best[way.runtime]:
                best[way.runtime], quickest[way.runtime] = rate, way
        except ChildError as problem:
            failures[way.runtime] = str(problem)
    return quickest, {runtime: why for runtime, why in failures.items() if runtime not in quickest}


def fast_outcome(rates: dict[str, list[float]]) -> FastOutcome:
    ratios = {name: median_ratio(rates["fast"], theirs) for name, theirs in rates.items()}
    over_fp32_peer = min((ratios[name] for name in FP32_RUNTIMES if name in ratios), default=None)
    return FastOutcome(statistics.median(rates["fast"]), over_fp32_peer, ratios.get(OPENVINO_DEFAULT), ratios["ours"])


def compare(model: Path, report: Any, case: Case, settings: Settings, *, with_fast: bool = False) -> Outcome:
    script = Path(__file__).with_name("peer_runtime.py")
    with contextlib.ExitStack() as children:
        ways, has_fixed_batch = [], False
        for streams in {1, case.threads} if case.batch % case.threads == 0 else {1}:
            path = settings.scratch / f"streams{streams}.onnx"
            positions = write_for_peers(model, report, case.batch // streams, path)
            has_fixed_batch |= positions * streams != case.batch
            for runtime in RUNTIMES if with_fast else FP32_RUNTIMES:
                child = children.enter_context(Child(sys.executable, script, runtime, path, case.threads, streams))
                ways.append(Way(runtime, child, positions))
        peers, failures = quickest_ways(ways, settings.seconds)
        players = {"ours": partial(programs.bench_rate, model, *case, settings.seconds, "fp32")}
        if with_fast:
            players["fast"] = partial(programs.bench_rate, model, *case, settings.seconds, "fast")
        players |= {name: partial(way.rate, settings.seconds) for name, way in peers.items()}
        rates = in_turns(settings.rounds, players)
    ratios = {name: median_ratio(rates["ours"], rates[name]) for name in peers if name in FP32_RUNTIMES}
    fast = fast_outcome(rates) if with_fast else None
    return Outcome(statistics.median(rates["ours"]), ratios, failures, has_fixed_batch, fast)


def compare_all(models: list[Path], settings: Settings) -> Outcomes:
    cases = [Case(batch, threads) for batch in settings.batches for threads in settings.threads]
    outcomes = {}
    for model in models:
        report = programs.inspect(model)
        outcomes[model.stem] = {case: compare(model, report, case, settings, with_fast=True) for case in cases}
        cells = [f"{outcome}, fast {outcome.fast}" for outcome in outcomes[model.stem].values()]
        print(model.stem, *cells, sep=" | ", file=sys.stderr)
    return outcomes


def mean_of(ratios: Iterable[float | None]) -> float | None:
    found = [ratio for ratio in ratios if ratio]
    return statistics.geometric_mean(found) if found else None


def fp32_rows(outcomes: Outcomes, cases: list[Case]) -> list[list[str]]:
    rows = [[name, *map(str, row.values())] for name, row in outcomes.items()]
    if len(rows) > 1:
        means = [mean_of(row[case].ratio for row in outcomes.values() if row[case].ratios) for case in cases]
        rows.append(["Geometric mean", *(f"**{mean:.2f}**" if mean else "" for mean in means)])
    return rows


def fast_rows(outcomes: Outcomes, cases: list[Case]) -> list[list[str]]:
    rows = [[name, *(str(outcome.fast) for outcome in row.values())] for name, row in outcomes.items()]
    if len(rows) > 1:
        means = []
        for case in cases:
            ratios = [fast[1:] for row in outcomes.values() if (fast := row[case].fast)]
            means.append(f"**{ratios_text(map(mean_of, zip(*ratios, strict=True)))}**")
        rows.append(["Geometric mean", *means])
    return rows


def with_columns(rows: list[list[str]], extra: list[list[float]]) -> list[list[str]]:
    """The last row may be a mean, which gets blanks."""
    cells = [[f"{number:.0e}" for number in numbers] for numbers in extra] + [[""] * len(extra[0])]
    return [row + more for row, more in zip(rows, cells, strict=False)]


def tabulate(outcomes: Outcomes, settings: Settings, found: list[errors.Errors] | None = None) -> Report:
    cases = list(next(iter(outcomes.values())))
    fp32_columns, fp32 = ["In FP32", *map(str, cases)], fp32_rows(outcomes, cases)
    fast_columns, fast = ["With `fast`", *map(str, cases)], fast_rows(outcomes, cases)
    if found:
        fp32_columns.append("Our error")
        fp32 = with_columns(fp32, [[each.fp32] for each in found])
        fast_columns += ["Our error", "OpenVINO's"]
        fast = with_columns(fast, [[each.fast, each.openvino_default] for each in found])

    notes = ["With `fast`, the multiples are of the better FP32 peer / OpenVINO with its defaults / our own FP32."]
    for name, row in outcomes.items():
        for runtime, why in {k: v for outcome in row.values() for k, v in outcome.failures.items()}.items():
            print(f"{RUNTIMES[runtime]} on {name}: {why}", file=sys.stderr)
            notes.append(f"{RUNTIMES[runtime]} cannot run `{name}`.")
    if any(outcome.has_fixed_batch for row in outcomes.values() for outcome in row.values()):
        notes.append("† The file fixes its batch, so the peers run that batch.")
    notes.append(f"ORT is ONNX Runtime {version('onnxruntime')}, and OV is OpenVINO {version('openvino')}.")
    notes.append(f"A turn lasts {settings.seconds:g} s.")
    return Report(f"{table(fp32_columns, fp32)}\n\n{table(fast_columns, fast)}", notes)


def tabulate_with_errors(models: list[Path], outcomes: Outcomes, settings: Settings) -> Report:
    return tabulate(outcomes, settings, [errors.measure(model, settings.scratch) for model in models])


def bars_of(outcomes: Outcomes, case: Case) -> Bars:
    """Speeds as multiples of the better FP32 peer's."""
    bars: Bars = {}
    for name, row in outcomes.items():
        if (outcome := row[case]).ratios:
            peers = {RUNTIMES[runtime]: outcome.ratio / ratio for runtime, ratio in outcome.ratios.items()}
            bars[name] = {"boardeval": outcome.ratio} | peers
            if (fast := outcome.fast) and fast.over_fp32_peer:
                bars[name]["boardeval, fast"] = fast.over_fp32_peer
                if fast.over_openvino_default:
                    bars[name][RUNTIMES[OPENVINO_DEFAULT]] = fast.over_fp32_peer / fast.over_openvino_default
    return bars


def towers(settings: Settings) -> Report:
    outcomes = compare_all(settings.towers, settings)
    report = tabulate_with_errors(settings.towers, outcomes, settings)
    cases = [Case(batch, max(settings.threads)) for batch in settings.batches]
    return replace(report, chart={str(case): bars_of(outcomes, case) for case in cases})


def large_tower(settings: Settings) -> Report:
    """Only with the most threads, since one batch takes a peer many seconds."""
    model = networks.tower(LARGE_TOWER).save(settings.scratch / "go19-20x256.onnx")
    return tabulate(compare_all([model], replace(settings, threads=[max(settings.threads)])), settings)


def transformer(settings: Settings) -> Report:
    model = networks.transformer().save(settings.scratch / "transformer-8x256.onnx")
    return tabulate_with_errors([model], compare_all([model], settings), settings)


def given_networks(settings: Settings) -> Report:
    if not settings.networks:
        return Report("", ["Skipped, since no network was named."])
    return tabulate(compare_all(settings.networks, settings), settings)
