"""The chart of docs/performance.md."""

from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from report import Bars

COLOURS = {
    "boardeval, fast": "#083d7a",
    "boardeval": "#0b62c4",
    "OpenVINO with its defaults": "#4a5058",
    "OpenVINO": "#8d949d",
    "ONNX Runtime": "#c0c6cd",
}
STYLE: Any = {
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "svg.fonttype": "none",  # text stays text
    "svg.hashsalt": "boardeval",  # ids stay the same from run to run
}
BAR_HEIGHT = 0.17


def draw(panels: dict[str, Bars], path: Path) -> None:
    longest = max(speed for bars in panels.values() for speeds in bars.values() for speed in speeds.values())
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(7.5, 4.6), layout="constrained")
        row = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
        for axes, (title, bars) in zip(row, panels.items(), strict=True):
            for place, (runtime, colour) in enumerate(COLOURS.items(), start=-2):
                heights = [line + place * BAR_HEIGHT for line in range(len(bars))]
                lengths = [speeds.get(runtime, 0) for speeds in bars.values()]
                drawn = axes.barh(heights, lengths, BAR_HEIGHT, color=colour, label=runtime)
                if runtime.startswith("boardeval"):
                    axes.bar_label(drawn, fmt="{:.1f}x", padding=3, color=colour, fontweight="bold")
            axes.set(title=title, xlim=(0, longest * 1.15), ylim=(len(bars) - 0.5, -0.5))
            axes.set_xlabel("Speed, as a multiple of the faster FP32 peer's")
            axes.set_xticks(range(int(longest * 1.15) + 1))
            axes.set_yticks(range(len(bars)), list(bars))
            axes.tick_params(left=False)
            axes.spines[["top", "right"]].set_visible(False)
        figure.legend(*row[0].get_legend_handles_labels(), loc="outside upper center", ncols=5, frameon=False)
        figure.savefig(path, metadata={"Date": None, "Creator": None})
