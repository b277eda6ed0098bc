"""Read the GPU benchmark's JSON, and lay out tables."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

Json = dict[str, Any]

WORKLOADS = {
    "q1": "TPC-H Q1",
    "counters": "Update of 12-bit counters",
    "scan": "Scan of random words",
    "update": "Update of random words",
    "balanced": "Balanced kernel",
    "column": "One allocation",
}
PLOTTED = ("q1", "counters", "scan")
CONTENDERS = {
    "planned": ("prefetch, planned", "#0b5394", "o"),
    "auto": ("prefetch, auto", "#3d9be9", "o"),
    "uncompressed": ("prefetch, compression off", "#8e7cc3", "d"),
    "keep_most": ("hand-written, keeps most", "#6aa84f", "s"),
    "in_place": ("hand-written, reads in place", "#999999", "x"),
    "pytorch": ("PyTorch, streams all", "#e69138", "^"),
    "blocking_lru": ("blocking LRU (cuDF's policy, not cuDF)", "#cc4125", "v"),
}


def table(header: list[str], rows: Iterable[list[str]]) -> str:
    """Lay out a Markdown table."""
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def contender(size: Json, name: str) -> Json | None:
    """Find one contender's result at one size."""
    return next((entry for entry in size["contenders"] if entry["name"] == name), None)


def read(folder: Path) -> dict[str, Json]:
    """Read each WORKLOAD.json of a folder."""
    return {path.stem: json.loads(path.read_text()) for path in sorted(folder.glob("*.json"))}
