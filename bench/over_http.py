"""Real servers under load from wrk, which shares their cores. Our cache is off."""

import contextlib
import json
import statistics
import sys
import time
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import programs
import servers
from child import ChildError
from peer_model import benched_tensors, keep_only
from report import Report, table
from servers import CONNECTIONS, Server
from turns import Settings, in_turns, median_ratio

BENCH_SHARE = 0.5  # of the length of a turn over HTTP
MAIA, BALL = PUBLISHED = ("chess-lc0-maia1900", "3dball-mlagents-ppo")
MIDDLE_GAME = "r1bq1rk1/pp2bppp/2n1pn2/2pp4/2PP4/2N1PN2/PP2BPPP/R1BQ1RK1 w - - 0 8"
BALL_ACTIONS = "deterministic_continuous_actions"


@dataclass(frozen=True)
class Job:
    model: Path
    title: str
    body: dict[str, Any]  # what we are sent
    numbers: list[float]  # what the peers are sent
    tensors: list[str]  # what they compute


def job_of(model: Path) -> Job:
    report = programs.inspect(model)
    units = np.random.default_rng(0).random(np.prod(report["inputs"][0]["shape"]))
    if model.stem == BALL:
        numbers = (2 * units - 1).astype(np.float32).tolist()
        return Job(model, BALL, {"input": numbers, "outputs": [BALL_ACTIONS]}, numbers, [BALL_ACTIONS])
    planes = (units < 0.3).astype(int).tolist()
    if model.stem == MAIA:
        return Job(model, "Maia, by FEN", {"fen": MIDDLE_GAME, "sparse": True}, planes, benched_tensors(report))
    return Job(model, model.stem, {"input": planes}, planes, benched_tensors(report))


def standard_jobs(settings: Settings) -> tuple[list[Job], list[str]]:
    """Returns the jobs, and notes on those that were skipped."""
    given = {path.stem: path for path in settings.networks}
    models = [settings.towers[0], *(given[name] for name in PUBLISHED if name in given)]
    skipped = [
        f"Skipped `{name}.onnx`, which is not among the named networks." for name in PUBLISHED if name not in given
    ]
    return list(map(job_of, models)), skipped


def check_policy(peer: str, policy: list[float], ours: Server, job: Job) -> None:
    """A peer that answered something else would not have done the same work."""
    if job.model.stem == BALL:
        expected = json.loads(ours.reply)["outputs"][BALL_ACTIONS]
    else:
        expected = ours.ask({"input": job.numbers})["policy"]
    if len(policy) != len(expected) or not np.allclose(policy, expected, rtol=0, atol=1e-3):
        raise RuntimeError(f"{peer} and boardeval disagree on {job.model.stem}")


def start_peers(running: contextlib.ExitStack, ours: Server, job: Job, settings: Settings) -> dict[str, Server]:
    model, path, threads = onnx.load(job.model), settings.scratch / "served.onnx", max(settings.threads)
    keep_only(model, job.tensors)
    onnx.save(model, path)
    peers = {"FastAPI": running.enter_context(servers.fastapi(path, job.numbers, threads))}
    check_policy("FastAPI", json.loads(peers["FastAPI"].reply)["policy"], ours, job)
    try:
        outputs = ["policy", "value"][: len(job.tensors)]
        peers["Triton"] = running.enter_context(servers.triton(path, job.numbers, outputs, threads))
    except (ChildError, OSError) as problem:
        print(f"Triton did not start: {problem}", file=sys.stderr)
    else:
        check_policy("Triton", servers.triton_policy(peers["Triton"].reply), ours, job)
    return peers


def served_rate(server: Server, seconds: float) -> float:
    return server.load(CONNECTIONS, seconds).requests_per_second


def peers_row(job: Job, settings: Settings) -> list[str]:
    threads = max(settings.threads)
    with contextlib.ExitStack() as running:
        ours = running.enter_context(servers.boardeval(job.model, job.body, threads))
        others = {"bare": running.enter_context(servers.bare(ours))} | start_peers(running, ours, job, settings)
        players = {
            "bench": partial(programs.bench_rate, job.model, CONNECTIONS, threads, settings.seconds * BENCH_SHARE),
            **{
                name: partial(served_rate, server, settings.seconds)
                for name, server in {"ours": ours, **others}.items()
            },
        }
        for name in ("FastAPI", "Triton"):
            if name in others:
                served_rate(others[name], 1)  # ONNX Runtime plans its memory at the first batch of each size
        rates = in_turns(settings.rounds, players)

    def cell(name: str, form: str) -> str:
        if name not in rates:
            return "did not start"
        return f"{form.format(median_ratio(rates['ours'], rates[name]))} ({statistics.median(rates[name]):,.0f})"

    multiples = [cell(name, "{:.1f}x") for name in ("FastAPI", "Triton")]
    shares = [cell(name, "{:.0%}") for name in ("bench", "bare")]
    return [job.title, f"{statistics.median(rates['ours']):,.0f}", *multiples, *shares]


def against_peers(settings: Settings) -> Report:
    jobs, skipped = standard_jobs(settings)
    columns = ["Network", "Requests a second", "Times FastAPI", "Times Triton", "Of `bench`", "Of bare libmicrohttpd"]
    versions = (
        f"FastAPI {version('fastapi')}, and Triton from nvidia-pytriton {version('nvidia-pytriton')}, "
        f"both with ONNX Runtime {version('onnxruntime')}."
    )
    return Report(table(columns, [peers_row(job, settings) for job in jobs]), [*skipped, versions])


def serving_towers(settings: Settings) -> Report:
    rows, threads = [], max(settings.threads)
    for job in map(job_of, settings.towers):
        served, direct, ready, megabytes = [], [], [], []
        for _ in range(settings.rounds):
            with servers.boardeval(job.model, job.body, threads) as server:
                served.append(served_rate(server, settings.seconds))
                ready.append(server.seconds_to_ready)
                megabytes.append(server.peak_megabytes())
            direct.append(programs.bench_rate(job.model, CONNECTIONS, threads, settings.seconds * BENCH_SHARE))
        speed = [f"{statistics.median(served):,.0f}", f"{median_ratio(served, direct):.0%}"]
        rows.append([job.title, *speed, f"{max(ready):.2f} s", f"{max(megabytes):.0f} MB"])
    return Report(table(["Network", "Requests a second", "Of `bench`", "Ready after", "Peak memory"], rows))


def latency_row(job: Job, settings: Settings) -> list[str]:
    threads = max(settings.threads)
    with servers.boardeval(job.model, job.body, threads) as ours, servers.bare(ours) as bare:
        players = {
            "bench": lambda: programs.bench(job.model, 1, threads, settings.seconds * BENCH_SHARE).median_seconds,
            "ours": lambda: ours.load(1, settings.seconds).median_seconds,
            "bare": lambda: bare.load(1, settings.seconds).median_seconds,
        }
        times = in_turns(settings.rounds, players)
    allowed = [direct + 3 * trip for direct, trip in zip(times["bench"], times["bare"], strict=True)]
    medians = [f"{statistics.median(times[name]) * 1e6:,.0f} µs" for name in ("ours", "bench", "bare")]
    return [job.title, *medians, f"{median_ratio(times['ours'], allowed):.0%}"]


def one_client(settings: Settings) -> Report:
    jobs, skipped = standard_jobs(settings)
    columns = ["Network", "Median latency", "`bench` at batch 1", "Bare round trip", "Of `bench` plus three trips"]
    return Report(table(columns, [latency_row(job, settings) for job in jobs]), skipped)


def idle(settings: Settings) -> Report:
    """From the end of a load, so that threads which spin on are counted."""
    job, seconds = job_of(settings.towers[0]), settings.rounds * settings.seconds
    with servers.boardeval(job.model, job.body, max(settings.threads)) as server:
        served_rate(server, 1)
        with server.child.turn():
            before = server.cpu_seconds()
            time.sleep(seconds)
            share = (server.cpu_seconds() - before) / seconds
    return Report(
        table(["Network", f"Share of a core in the {seconds:g} s after a load"], [[job.title, f"{share:.2%}"]])
    )
