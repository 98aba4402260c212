"""`selfplay` against the bare network, and against OpenSpiel's Python search through our own client."""

import json
import shutil
import statistics
import sys
from pathlib import Path
from typing import NamedTuple

import programs
import servers
from child import Child
from report import Report, counted, table
from turns import Settings, median_ratio

NETWORK = "connect4-pytorch-skyzero"
VISITS = 50
GAMES = 512
BATCH = 64
ACTORS_PER_THREAD = 4
CACHE_MEGABYTES = {"No cache": 0, "Its usual cache": 64}


class Rates(NamedTuple):
    games: float
    evaluations: float


def selfplay(model: Path, threads: int, cache_megabytes: int, folder: Path) -> Rates:
    """A whole run, with its last few games and the writing of its shards."""
    flags = [
        f"--games={GAMES}",
        f"--visits={VISITS}",
        f"--threads={threads}",
        f"--max-batch={BATCH}",
        f"--out={folder}",
    ]
    flags += [f"--cache-mb={cache_megabytes}", "--backend=cpu", "--json"]
    report = json.loads(programs.output_of("boardeval", "selfplay", model, *flags))
    return Rates(report["games"] / report["seconds"], report["evaluations"] / report["seconds"])


def openspiel(model: Path, threads: int, seconds: float) -> float:
    """Games a second."""
    client = {"PYTHONPATH": str(programs.ROOT / "clients/python/src")}
    with servers.boardeval(model, {"moves": []}, threads) as server, server.child.turn():
        arguments = [server.request.url.removesuffix("/evaluate"), VISITS, ACTORS_PER_THREAD * threads]
        with Child(sys.executable, servers.HERE / "peer_openspiel.py", *arguments, environment=client) as actors:
            return float(actors.ask(seconds))


def measure_rows(model: Path, threads: int, settings: Settings) -> list[list[str]]:
    bench, theirs = [], []
    ours: dict[str, list[Rates]] = {title: [] for title in CACHE_MEGABYTES}
    for _ in range(settings.rounds):
        bench.append(programs.bench_rate(model, BATCH, threads, settings.seconds / 2, "fast"))
        for title, megabytes in CACHE_MEGABYTES.items():
            ours[title].append(selfplay(model, threads, megabytes, settings.scratch / "shards"))
        theirs.append(openspiel(model, threads, settings.seconds))

    rows = []
    for title, turns in ours.items():
        games, evaluations = zip(*turns, strict=True)
        rows.append(
            [
                title,
                f"{statistics.median(evaluations):,.0f}",
                f"{median_ratio(evaluations, bench):.0%}",
                f"{statistics.median(games):.1f}",
                f"{statistics.median(theirs):.1f}",
                f"{median_ratio(games, theirs):.1f}x",
            ]
        )
    return rows


def against_openspiel(settings: Settings) -> Report:
    source = next((path for path in settings.networks if path.stem == NETWORK), None)
    if not source:
        return Report("", [f"Skipped, since no PATH has {NETWORK}.onnx."])
    folder = settings.scratch / "selfplay"
    folder.mkdir(exist_ok=True)
    shutil.copy(programs.ROOT / f"examples/manifests/{NETWORK}.json", folder)
    model = shutil.copyfile(source, folder / source.name)

    columns = [
        "`selfplay` with",
        "Evaluations a second",
        "Of `bench`",
        "Games a second",
        "OpenSpiel's",
        "Times OpenSpiel",
    ]
    threads = max(settings.threads)
    note = f"{NETWORK}, with {VISITS} visits a move, on {counted(threads, 'thread')}. `selfplay` plays {GAMES} games."
    precisions = "It and `bench` use `fast`, its default, and the server that OpenSpiel asks uses its own, FP32."
    return Report(table(columns, measure_rows(model, threads, settings)), [note, precisions])
