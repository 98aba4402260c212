"""`boardeval gtp` against KataGo's own engine on the CPU: visits a second, and games at equal time."""

import random
import re
import shutil
import statistics
import subprocess
import time
from collections import Counter
from pathlib import Path

from gtp_engine import GtpEngine
from programs import BUILD
from report import ENGINE_PRECISION_NOTE, Report, counted, table
from turns import Settings, median_ratio

GAMES, SIDE, KOMI = 100, 9, 7
COLOURS = "bw"
CORNER_POINTS = [["D4", "C4", "D3"], ["Q16", "R16", "Q17"], ["Q4", "R4", "Q3"], ["D16", "C16", "D17"]]
KATAGO_SETTINGS = {
    "rules": "tromp-taylor",
    "logAllGTPCommunication": "false",
    "logSearchInfo": "false",
    "logToStderr": "false",
    "ponderingEnabled": "false",
    "allowResignation": "true",
    "resignThreshold": -0.96,  # our default, a chance of 0.02
    "resignConsecTurns": 3,
    "chosenMoveTemperature": 0,
    "chosenMoveTemperatureEarly": 0,
    "analysisWideRootNoise": 0,
    "nnRandomize": "false",  # like ours, so that its cache helps it as much
    "lagBuffer": 0,
}


def start_katago(network: Path, threads: int, scratch: Path, **more: object) -> GtpEngine:
    settings = KATAGO_SETTINGS | {"numSearchThreads": threads, "numEigenThreadsPerModel": threads} | more
    config = scratch / "katago.cfg"
    config.write_text("".join(f"{name} = {value}\n" for name, value in settings.items()))
    engine = GtpEngine("katago", "gtp", "-model", network, "-config", config)
    engine.ask("name")  # so that it has read the file, and loaded
    return engine


def start_ours(network: Path, threads: int) -> GtpEngine:
    engine = GtpEngine(BUILD / "boardeval", "gtp", network, "--backend=cpu", f"--threads={threads}")
    engine.ask("kata-set-rules tromp-taylor")
    return engine


def describe_katago() -> str:
    text = subprocess.run(["katago", "version"], capture_output=True, text=True, check=True).stdout
    instructions = "AVX2 and FMA" if "AVX2 and FMA" in text else "SSE"
    backend = re.findall(r"Using (\S+)", text)[0]
    return f"{text.splitlines()[0]} with its {backend} backend, compiled for {instructions}."


def why_skipped(settings: Settings) -> str | None:
    if not shutil.which("katago"):
        return "Skipped, since katago is not on the PATH."
    return None if settings.go_networks else "Skipped, since no PATH has a .bin.gz file."


def short_name(network: Path) -> str:
    match = re.search(r"b\d+c\d+[a-z]*", network.name)
    return match[0] if match else network.name


def search_rate(engine: GtpEngine, opening: list[str], seconds: float) -> float:
    """By the last report. Each engine is charged only for the time up to that."""
    engine.ask("clear_board")
    for number, point in enumerate(opening):
        engine.ask(f"play {COLOURS[number % 2]} {point}")
    start = time.monotonic()
    engine.send("kata-analyze interval 25 rootInfo true")
    while True:
        line = engine.read_line()
        elapsed = time.monotonic() - start
        if line.startswith("?"):
            raise RuntimeError(f"{engine.process.args!r} does not analyse: {line}")
        if elapsed >= seconds and (visits := re.search(r"rootInfo.*? visits (\d+)", line)):
            break
    engine.send("stop")
    engine.read_rest_of_reply()
    engine.read_reply()
    return int(visits[1]) / elapsed


def speed_row(network: Path, threads: int, settings: Settings) -> list[str]:
    ours, theirs = [], []
    with start_ours(network, threads) as engine, start_katago(network, threads, settings.scratch) as katago:
        for number in range(settings.rounds):
            chance = random.Random(number)
            opening = [chance.choice(points) for points in CORNER_POINTS]
            ours.append(search_rate(engine, opening, settings.seconds))
            theirs.append(search_rate(katago, opening, settings.seconds))
    rates = [f"{statistics.median(rates):,.1f}" for rates in (ours, theirs)]
    return [short_name(network), counted(threads, "thread"), *rates, f"{median_ratio(ours, theirs):.1f}x"]


def visits_a_second(settings: Settings) -> Report:
    if reason := why_skipped(settings):
        return Report("", [reason])
    rows = [speed_row(network, threads, settings) for network in settings.go_networks for threads in settings.threads]
    columns = ["Network", "With", "Our visits a second", "KataGo's", "Ratio"]
    return Report(table(columns, rows), [describe_katago(), ENGINE_PRECISION_NOTE])


def play(players: list[GtpEngine], opening: list[str], referee: GtpEngine, clocks: dict[GtpEngine, list[float]]) -> str:
    """Returns "b" or "w" for the winner, or "0". Each engine checks the other's moves."""
    for engine in players:
        engine.ask("clear_board")
    moves: list[str] = []
    while moves[-2:] != ["pass", "pass"]:
        side = len(moves) % 2
        mover = players[side]
        if len(moves) < len(opening):
            move = opening[len(moves)]
            mover.ask(f"play {COLOURS[side]} {move}")
        else:
            start = time.monotonic()
            move = mover.ask(f"genmove {COLOURS[side]}").lower()
            clocks[mover].append(time.monotonic() - start)
        if move == "resign":
            return COLOURS[1 - side]
        players[1 - side].ask(f"play {COLOURS[side]} {move}")
        moves.append(move)
    return referee.ask("final_score")[0].lower()


def games(settings: Settings) -> Report:
    if reason := why_skipped(settings):
        return Report("", [reason])
    network = min(settings.go_networks, key=lambda path: ("b6c96" not in path.name, path.stat().st_size))
    inner_points = [f"{column}{row}" for column in "CDEFG" for row in range(3, 8)]
    results: Counter[str] = Counter()
    with start_ours(network, 1) as ours, start_katago(network, 1, settings.scratch, maxTime=settings.seconds) as katago:
        clocks: dict[GtpEngine, list[float]] = {ours: [], katago: []}
        for engine in clocks:
            engine.ask(f"boardsize {SIDE}")
            engine.ask(f"komi {KOMI}")
        ours.ask(f"time_settings 0 {settings.seconds} 1")
        for number in range(GAMES):
            opening = random.Random(number // 2).sample(inner_points, 2)
            our_colour = COLOURS[number % 2]
            winner = play([ours, katago] if our_colour == "b" else [katago, ours], opening, katago, clocks)
            results[{our_colour: "Wins", "0": "Draws"}.get(winner, "Losses")] += 1

    endings = ["Wins", "Draws", "Losses"]
    times = [f"{statistics.mean(seconds) * 1000:.0f} ms" for seconds in clocks.values()]
    row = [short_name(network), *(str(results[ending]) for ending in endings), *times]
    note = f"Each was given {settings.seconds:g} s a move. {describe_katago()}"
    return Report(
        table(["Network", *endings, "Our mean time a move", "KataGo's"], [row]), [note, ENGINE_PRECISION_NOTE]
    )
