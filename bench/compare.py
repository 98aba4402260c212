"""Measures boardeval and its peers in turns, and prints Markdown tables. docs/performance.md gives the method."""

import argparse
import os
import platform
import shutil
import signal
import sys
import tempfile
import textwrap
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import against_katago
import crowded
import in_process
import limits
import on_the_clock
import one_search
import over_http
import self_play
import sharing
from networks import write_standard_towers
from programs import ROOT
from report import Report, counted, replace_section
from turns import Settings

DOCUMENT = ROOT / "docs/performance.md"


class Section(NamedTuple):
    measure: Callable[[Settings], Report]
    turn_scale: float  # times --seconds
    summary: str


SECTIONS = {
    "towers": Section(in_process.towers, 2.5, "the five towers, against ONNX Runtime and OpenVINO"),
    "large": Section(in_process.large_tower, 1, "a 20x256 tower on 19x19, against the same"),
    "transformer": Section(in_process.transformer, 2.5, "a transformer of 8 layers of 256, against the same"),
    "networks": Section(in_process.given_networks, 0.3, "each named network, against the same"),
    "crowded": Section(crowded.towers, 1.5, "two towers beside a busy process for each core"),
    "peak": Section(limits.fma_peak, 0.6, "the five towers, against the machine's FMA peak"),
    "http": Section(over_http.against_peers, 4, "64 connections, against FastAPI, Triton and bare libmicrohttpd"),
    "serving": Section(over_http.serving_towers, 2, "the five towers over HTTP, with time to ready and peak memory"),
    "latency": Section(over_http.one_client, 2, "one client, against `bench` and bare libmicrohttpd"),
    "sharing": Section(sharing.beside_a_flood, 10, "single positions beside a flood on a 20x128 tower"),
    "worker": Section(sharing.worker_cost, 5, "the worker's own time for a chess position that goes to a GPU"),
    "search": Section(one_search.against_bench, 3, "one search with Maia, against `bench` and at ten times the visits"),
    "selfplay": Section(self_play.against_openspiel, 25, "`selfplay`, against `bench` and OpenSpiel's Python search"),
    "clock": Section(on_the_clock.against_stockfish, 4, "100 games of `uci` with Maia against a weakened Stockfish"),
    "katago": Section(against_katago.visits_a_second, 10, "visits a second on 19x19, against KataGo on the CPU"),
    "gtp": Section(against_katago.games, 0.125, "100 games of `gtp` on 9x9 against KataGo, at equal time"),
    "json": Section(limits.json_numbers, 0.5, "plain JSON numbers, against jansson alone"),
    "idle": Section(over_http.idle, 2, "an idle server's share of a core"),
}


def count(text: str) -> int:
    if not text.isdigit() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def counts(text: str) -> list[int]:
    return sorted(set(map(count, text.split(","))))


def duration(text: str) -> float:
    if not 0 < float(text) <= 600:
        raise argparse.ArgumentTypeError(f"{text} is not above 0 and at most 600")
    return float(text)


def section_names(text: str) -> list[str]:
    if unknown := [name for name in text.split(",") if name not in SECTIONS]:
        raise argparse.ArgumentTypeError(f"{unknown[0]!r} is not one of {', '.join(SECTIONS)}")
    return text.split(",")


def network_files(text: str) -> list[Path]:
    path = Path(text)
    if files := [path] if path.is_file() else sorted([*path.glob("*.onnx"), *path.glob("*.bin.gz")]):
        return files
    raise argparse.ArgumentTypeError(f"{text} is neither a file nor a folder with .onnx or .bin.gz files")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="bench/run",
        description=__doc__,
        epilog="sections:\n" + "\n".join(f"  {name:13}{section.summary}" for name, section in SECTIONS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    published = " and ".join(over_http.PUBLISHED)
    paths_help = f"networks, or folders of them; `http` and `latency` look for {published}, `katago` for .bin.gz"
    parser.add_argument("paths", nargs="*", type=network_files, metavar="PATH", help=paths_help)
    parser.add_argument("--only", type=section_names, default=list(SECTIONS), metavar="SECTION,...")
    parser.add_argument("--write", action="store_true", help="put the results into docs/performance.md and its chart")
    parser.add_argument("--batch", type=counts, default=[1, 64], help="default: 1,64")
    parser.add_argument("--threads", type=counts, default=[1, 2], help="servers get the most (default: 1,2)")
    parser.add_argument("--seconds", type=duration, default=0.4, help="of a turn; sections scale it (default: 0.4)")
    parser.add_argument("--rounds", type=count, default=3, help="default: 3")
    return parser.parse_args()


def machine() -> str:
    cpu = Path("/proc/cpuinfo").read_text()
    name = cpu.partition("model name")[2].partition("\n")[0].strip(": \t") or platform.machine()
    flags = {
        "amx_bf16": "AMX",
        "avx512_vnni": "AVX-512 and VNNI",
        "avx512f": "AVX-512",
        "avx2": "AVX2",
        "asimd": "NEON",
    }
    vectors = next((f" with {title}" for flag, title in flags.items() if flag in cpu.split()), "")
    held = f", our kernels held to {isa}" if (isa := os.environ.get("BOARDEVAL_ISA")) else ""
    return f"{counted(len(os.sched_getaffinity(0)), 'core')} of {name}{vectors}{held}"


def write(name: str, text: str, report: Report) -> None:
    DOCUMENT.write_text(replace_section(DOCUMENT.read_text(), name, text))
    if report.chart:
        import chart  # matplotlib is slow to import

        chart.draw(report.chart, DOCUMENT.with_suffix(".svg"))


def run(options: argparse.Namespace, scratch: Path) -> None:
    towers = write_standard_towers(scratch)
    paths = [path for files in options.paths for path in files]
    go_networks = [path for path in paths if path.name.endswith(".bin.gz")]
    networks = [path for path in paths if path not in go_networks]
    conditions = f"Measured on {machine()}, with `--rounds {options.rounds} --seconds {options.seconds:g}`."
    for name in options.only:
        section, start = SECTIONS[name], time.monotonic()
        print(f"\n## {name}: {section.summary}\n", flush=True)
        seconds = options.seconds * section.turn_scale
        report = section.measure(
            Settings(towers, networks, go_networks, scratch, options.batch, options.threads, options.rounds, seconds)
        )
        if not report.table:
            print(*report.notes)
            continue
        notes = textwrap.fill(" ".join([*report.notes, conditions]), 110, break_on_hyphens=False)
        text = f"{report.table}\n\n{notes}"
        print(text, flush=True)
        print(f"({time.monotonic() - start:.0f} s)", file=sys.stderr)
        if options.write:
            write(name, text, report)


def main() -> None:
    options = parse_options()
    if not shutil.which("wrk") and {"http", "serving", "latency", "idle"} & set(options.only):
        sys.exit("bench/run: the sections over HTTP need wrk; install it, or leave them out with --only")
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)  # so that the children are ended too
    try:
        with tempfile.TemporaryDirectory() as scratch:
            run(options, Path(scratch))
    except RuntimeError as problem:
        sys.exit(f"bench/run: {problem}")
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
