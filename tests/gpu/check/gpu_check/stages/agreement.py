"""Whole networks against ONNX Runtime's answers: on each backend, in each precision, at every bucket."""

import math
import random
import time
from typing import NamedTuple

from gpu_check.answers import TOLERANCES, Case
from gpu_check.kit import CheckError, Kit
from gpu_check.report import Json
from gpu_check.runner import Reporter
from gpu_check.server import Server, serve

TRIES_FOR_A_WHOLE_BATCH = 5
# The server keeps a batch to a tenth of a second, by a prediction that may be twice too high.
LONGEST_BATCH_SECONDS = 0.05
MAX_REPLY_BYTES = 12e6


def batch_sizes(max_batch: int) -> list[int]:
    """Every bucket is a power of two, or half as much again, or the limit itself. Each is followed by one more."""
    powers = [2**exponent for exponent in range(max_batch.bit_length())]
    buckets = {max_batch, *powers, *(power * 3 // 2 for power in powers)}
    return sorted({bucket + past for bucket in buckets if bucket <= max_batch for past in (0, 1)})


class Outcome(NamedTuple):
    error: float
    was_split: bool  # by the server's limit on a batch's time


def check_request(server: Server, case: Case, request: Json, picks: list[int], backend: str, max_batch: int) -> Outcome:
    """The server predicts a batch's time from the one before, so a slow one may split a quick request by chance."""
    errors = []
    for _ in range(TRIES_FOR_A_WHOLE_BATCH):
        batches_before = server.ask("/health")["counts"]["batches"]
        start = time.monotonic()
        reply = server.ask("/evaluate", request)
        seconds = time.monotonic() - start
        if reply["backend"] != backend:
            raise CheckError(f"a batch of {len(picks)} was answered by {reply['backend']}")
        errors.append(case.error_of(reply, picks))

        batches = server.ask("/health")["counts"]["batches"] - batches_before
        was_split = batches > math.ceil(len(picks) / max_batch)
        if not was_split or seconds >= LONGEST_BATCH_SECONDS:
            return Outcome(max(errors), was_split)
    raise CheckError(f"{len(picks)} positions were split up, so their bucket went unchecked")


def check_batch(server: Server, case: Case, size: int, backend: str, max_batch: int) -> Outcome:
    """Positions come in a shuffled order, so that a mix-up at any distance shows."""
    picks = random.Random(size).choices(case.every_position, k=size)
    requests = [case.request_with_outputs(picks)]
    if case.has_heads and case.body["outputs"]:
        requests.append(case.plain_request(picks))
    outcomes = [check_request(server, case, request, picks, backend, max_batch) for request in requests]
    return Outcome(max(outcome.error for outcome in outcomes), any(outcome.was_split for outcome in outcomes))


def check_every_bucket(kit: Kit, reporter: Reporter, server: Server, name: str, what: str) -> None:
    case = Case(kit, name)
    health = server.model_health(name)
    max_batch = health["max_batch"]
    sizes = [size for size in batch_sizes(max_batch) if size * case.result_bytes <= MAX_REPLY_BYTES] or [1]
    outcomes = {size: check_batch(server, case, size, health["backend"], max_batch) for size in sizes}

    tolerance = TOLERANCES[health["precision"]]
    wrong_sizes = [size for size, outcome in outcomes.items() if outcome.error > tolerance]
    cause = f"{tolerance} is allowed, and batches of {wrong_sizes} are further off"
    worst = max(outcome.error for outcome in outcomes.values())
    summary = f"{what}: {worst:.1e}, in batches of 1 to {sizes[-1]}"
    split_sizes = [size for size, outcome in outcomes.items() if outcome.was_split]
    if split_sizes:
        summary += f", of which {split_sizes} take too long for the server to keep whole"
    reporter.expect(not wrong_sizes, summary, cause)


def check_network(kit: Kit, reporter: Reporter, name: str, backend: str, precision: str) -> None:
    """It gets a server of its own, since one with other models cuts batches short to be fair to them.
    Its backend and its precision are named, so it has those or does not start."""
    what = f"{name} on {backend} in {precision}"
    flags = [f"--backend={backend}", f"--precision={precision}"]
    with reporter.attempt(what), serve(kit, kit.network_file(name), *flags) as server:
        check_every_bucket(kit, reporter, server, name, what)


def run(kit: Kit, reporter: Reporter) -> None:
    networks = kit.networks
    for network in networks:
        kit.network_file(network.name)

    # Our own kernels go first, in case time runs out.
    tasks = []
    for backend in ("cuda", "cudnn"):
        suited = [network.name for network in networks if backend in kit.backends_for(network)]
        tasks += [(kit, reporter, name, backend, precision) for name in suited for precision in TOLERANCES]
    kit.run_side_by_side(check_network, tasks)
