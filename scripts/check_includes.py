#!/usr/bin/env python3
"""Checks that includes point one way: down the list of layers, and never round in a circle.

Usage: check_includes.py [ROOT]
"""

import graphlib
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

# A folder may include itself and those before it. docs/architecture.md says what each is for.
LAYERS = [
    "base",
    "kernels",
    "games",
    "model/graph",
    "model/plan",
    "model/backends",
    "model/encoders",
    "model/manifest",
    "model/import",
    "model/roles",
    "model",
    "model/check",
    "model/load",
    "evaluator",
    "search",
    "server",
]
SUFFIXES = {".c", ".h", ".cu", ".cuh"}

Include = tuple[Path, Path]


def find_includes(root: Path) -> Iterator[Include]:
    for folder in {layer.split("/")[0] for layer in LAYERS}:
        for path in sorted((root / folder).rglob("*")):
            if path.suffix not in SUFFIXES:
                continue
            source = path.relative_to(root)
            for target in re.findall(r'^#include "([^"]+)"', path.read_text(), re.MULTILINE):
                yield source, Path(target)


def layer_of(path: Path) -> int | None:
    """That of the nearest folder that is listed."""
    return next((LAYERS.index(str(folder)) for folder in path.parents if str(folder) in LAYERS), None)


def is_compiled_base(root: Path, header: Path) -> bool:
    return header.is_relative_to("base") and (root / header).with_suffix(".c").exists()


def check_layers(root: Path, includes: list[Include]) -> Iterator[str]:
    for source, target in includes:
        source_layer, target_layer = layer_of(source), layer_of(target)
        if source_layer is None or target_layer is None:
            yield f"{source} includes {target}, and one of them is in no layer"
        elif target_layer > source_layer:
            yield f"{source} includes {target}, which is in a later layer"
        elif source.is_relative_to("kernels") and is_compiled_base(root, target):
            yield f"{source} includes {target}, but the kernels must build with only the headers of base"


def check_cycles(kind: str, edges: list[Include]) -> Iterator[str]:
    needs: dict[Path, set[Path]] = defaultdict(set)
    for source, target in edges:
        if source != target:
            needs[source].add(target)
    try:
        graphlib.TopologicalSorter(needs).prepare()
    except graphlib.CycleError as cycle:
        yield f"these {kind} include each other: {' <- '.join(map(str, cycle.args[1]))}"


def find_problems(root: Path) -> list[str]:
    includes = list(find_includes(root))
    folders = [(source.parent, target.parent) for source, target in includes]
    # A source file and the header of the same name count as one.
    modules = [(source.with_suffix(""), target.with_suffix("")) for source, target in includes]
    return [*check_layers(root, includes), *check_cycles("folders", folders), *check_cycles("files", modules)]


if __name__ == "__main__":
    problems = find_problems(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).resolve().parents[1])
    sys.exit("\n".join(problems) or None)
