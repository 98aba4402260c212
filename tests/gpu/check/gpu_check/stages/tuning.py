"""Kernel-only times of whole networks: with each experiment alone, and with what the tuning at load chooses."""

from gpu_check.kit import Kit, Network
from gpu_check.report import Json
from gpu_check.runner import Reporter
from gpu_check.stages import experiments, speed

TUNED = "tuned"


def list_ways(kit: Kit, network: Network) -> list[tuple[str, str]]:
    if network.transformer:
        return [("cuda", "attention"), ("cuda", "norm"), ("cuda", TUNED)]
    after_cudnn = [("cudnn", "epilogue")] if kit.facts["has_cudnn"] else []
    return [("cuda", "tower"), *after_cudnn, ("cuda", TUNED)]


def time_network(kit: Kit, reporter: Reporter, network: Network, backend: str, way: str) -> None:
    """A batch that an experiment cannot take, as when a tower does not fit, gets no time."""
    by = TUNED if way == TUNED else f"{backend} with {way}"
    what = f"timing {network.name}, {by}"
    with reporter.attempt(what):
        seconds = kit.options.seconds * speed.NETWORK_SHARE
        for row in kit.measure(seconds, "experiment", way, kit.network_file(network.name), backend, *kit.batches):
            if way == TUNED or any(kernel.startswith(way) for kernel in row["kernels"]):
                reporter.measured(network=network.name, part="network", by=by, precision="fp16", **row)
        reporter.expect(True, what)


def run(kit: Kit, reporter: Reporter) -> None:
    if not experiments.can_run(kit, reporter, "tuning"):
        return
    for network in speed.timed_networks(kit):
        for backend, way in list_ways(kit, network):
            time_network(kit, reporter, network, backend, way)


def print_tables(kit: Kit, measurements: list[Json]) -> None:
    """Beside the speed stage's. Also adds its share of the peak to each measurement."""
    print("  Microseconds in FP16, as a multiple of the standard kernels', and the share of the peak.")
    rows = [row for row in kit.stages["speed"].get("measurements", []) + measurements if row["part"] == "network"]
    for network in speed.timed_networks(kit):
        own = [row for row in rows if row["network"] == network.name]
        standard = {row["batch"]: row["us"] for row in own if row["by"] == "cuda"}
        speed.print_table(kit, network.name, network.flops, own, standard)
