"""Our arithmetic against the machine's peak, and our JSON against jansson's."""

import statistics
from functools import partial

import programs
from report import Report, counted, table
from turns import Settings, in_turns, median_ratio


def peak_rate(threads: int, seconds: float) -> float:
    return float(programs.output_of("fma_peak", threads, seconds))


def fma_peak(settings: Settings) -> Report:
    """The peak is the best of all its turns, since a slow one would flatter us."""
    batch = max(settings.batches)
    costs = {model: programs.inspect(model)["flops"] / 2 for model in settings.towers}
    rows = [[model.stem, f"{cost / 1e6:,.0f} million"] for model, cost in costs.items()] + [["The peak", ""]]
    for threads in settings.threads:
        peak, ours = 0.0, []
        for model, cost in costs.items():
            players = {
                "ours": partial(programs.bench_rate, model, batch, threads, settings.seconds),
                "peak": partial(peak_rate, threads, settings.seconds / 2),
            }
            rates = in_turns(settings.rounds, players)
            peak = max(peak, *rates["peak"])
            ours.append(cost * statistics.median(rates["ours"]))
        cells = [*(f"{rate / peak:.2f}" for rate in ours), f"{2 * peak / 1e9:.0f} GFLOPS"]
        for row, cell in zip(rows, cells, strict=True):
            row.append(cell)
    cases = [f"Batch {batch}, {counted(threads, 'thread')}" for threads in settings.threads]
    return Report(table(["Network", "Multiply-adds a position", *cases], rows))


def json_seconds(codec: str, numbers: str, seconds: float) -> tuple[float, float, float]:
    reading, writing = map(float, programs.output_of("json_speed", codec, numbers, seconds).split())
    return reading, writing, reading + writing


def json_numbers(settings: Settings) -> Report:
    rows = []
    for numbers, title in {"planes": "Planes of 0 and 1", "floats": "Floats of 17 digits"}.items():
        players = {codec: partial(json_seconds, codec, numbers, settings.seconds) for codec in ("boardeval", "jansson")}
        ours, theirs = (zip(*turns, strict=True) for turns in in_turns(settings.rounds, players).values())
        parts = zip(ours, theirs, strict=True)
        rows.append([title, *(f"{median_ratio(b, a):.1f} ({statistics.median(a) * 1e6:,.0f} µs)" for a, b in parts)])
    return Report(table(["Input", "Reading 7,168", "Writing 1,858", "Both"], rows))
