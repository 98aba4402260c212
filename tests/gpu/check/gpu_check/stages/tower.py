"""Kernel-only times of a layer in shared memory: on every tile, with every number of boards in a block."""

from gpu_check.kit import Kit
from gpu_check.report import Json
from gpu_check.runner import Reporter
from gpu_check.stages import experiments, speed


def list_towers(kit: Kit) -> dict[str, Json]:
    return {network.name: network.tower for network in kit.networks if network.tower}


def time_tiles(kit: Kit, reporter: Reporter, name: str, tower: Json) -> None:
    """A board that does not fit in shared memory twice gets no time."""
    what = f"timing every tile of the tower on {name}"
    with reporter.attempt(what):
        _, rows, columns = tower["position"]
        seconds = kit.options.seconds * speed.TILE_SHARE
        for row in kit.measure(seconds, "tower", rows, columns, tower["width"], *kit.batches):
            by = f"{row['tile']}, {row['boards']} a block"
            reporter.measured(network=name, part="layer", by=by, precision="fp16", **row)
        reporter.expect(True, what)


def run(kit: Kit, reporter: Reporter) -> None:
    if not experiments.can_run(kit, reporter, "tower"):
        return
    for name, tower in list_towers(kit).items():
        time_tiles(kit, reporter, name, tower)


def print_tables(kit: Kit, measurements: list[Json]) -> None:
    """Also adds its share of the peak to each measurement."""
    print("  Microseconds a layer, as a multiple of the one that we choose, *, and the share of the peak.")
    for name, tower in list_towers(kit).items():
        own = [row for row in measurements if row["network"] == name]
        chosen = {row["batch"]: row["us"] for row in own if row["chosen"]}
        speed.print_table(kit, name, speed.layer_flops(tower), own, chosen)
