"""Plot the GPU benchmark's results, and print them as Markdown tables."""

import argparse
import json
from pathlib import Path
from typing import Any

from matplotlib import pyplot

Json = dict[str, Any]

WORKLOADS = {
    "scan": "Scan",
    "q1": "TPC-H Q1",
    "update": "Update in place",
    "balanced": "Balanced kernel",
    "column": "One allocation",
}
CONTENDERS = {
    "planned": ("prefetch, planned", "#0b5394", "o"),
    "auto": ("prefetch, auto", "#3d9be9", "o"),
    "keep_most": ("hand-written, keeps most", "#6aa84f", "s"),
    "in_place": ("hand-written, reads in place", "#999999", "x"),
    "pytorch": ("PyTorch, streams all", "#e69138", "^"),
    "blocking_lru": ("blocking LRU (cuDF's policy, not cuDF)", "#cc4125", "v"),
}


def contender(size: Json, name: str) -> Json | None:
    """Find one contender's result at one size."""
    return next((entry for entry in size["contenders"] if entry["name"] == name), None)


def plot(reports: dict[str, Json], path: Path) -> None:
    """Draw each workload's later passes, as multiples of the floor."""
    figure, panels = pyplot.subplots(
        1, len(reports), figsize=(2.6 * len(reports) + 1, 3.8), sharey=True, squeeze=False
    )
    lines = {}
    for panel, (workload, report) in zip(panels[0], reports.items(), strict=True):
        for name, (label, colour, marker) in reversed(CONTENDERS.items()):
            points = [
                (position, entry["later_seconds"] / size["floor_seconds"])
                for position, size in enumerate(report["sizes"])
                if (entry := contender(size, name))
            ]
            if points:
                xs, ys = zip(*points, strict=True)
                (lines[label],) = panel.plot(xs, ys, color=colour, marker=marker, markersize=4)
        panel.axhline(1, color="black", linewidth=0.6)
        panel.set_xticks(range(len(report["sizes"])), [s["ratio"] for s in report["sizes"]])
        panel.set(title=WORKLOADS[workload], xlabel="data / budget", yscale="log")
        panel.set_yticks([1, 2, 5, 10, 20, 50, 100], ["1", "2", "5", "10", "20", "50", "100"])
    first = next(iter(reports.values()))
    panels[0][0].set_ylabel("time per pass / floor")
    figure.suptitle(f"{first['device']}, budget {first['budget_bytes'] / 2**30:g} GiB")
    labels = [label for label, _, _ in CONTENDERS.values() if label in lines]
    figure.legend([lines[label] for label in labels], labels, loc="lower center", ncols=3)
    figure.tight_layout(rect=(0, 0.13, 1, 1))
    figure.savefig(path, dpi=110, metadata={"Software": None})


def table(workload: str, report: Json) -> str:
    """Give later passes in milliseconds and floors, with the first pass in brackets."""
    names = [name for name in CONTENDERS if contender(report["sizes"][0], name)]
    rows = [["data / budget", "floor", *(CONTENDERS[name][0] for name in names)]]
    rows.append(["---"] * len(rows[0]))
    for size in report["sizes"]:
        floor = size["floor_seconds"]
        cells = [
            f"{entry['later_seconds'] * 1e3:.1f}, **{entry['later_seconds'] / floor:.2f}**"
            f" ({entry['pass_seconds'][0] * 1e3:.0f})"
            for name in names
            if (entry := contender(size, name))
        ]
        rows.append([str(size["ratio"]), f"{floor * 1e3:.1f}", *cells])
    return "\n".join([f"### {WORKLOADS[workload]}\n", *(f"| {' | '.join(r)} |" for r in rows)])


def main() -> None:
    """Run the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="has WORKLOAD.json, and gets plot.png")
    folder = parser.parse_args().folder
    paths = {workload: folder / f"{workload}.json" for workload in WORKLOADS}
    reports = {name: json.loads(path.read_text()) for name, path in paths.items() if path.exists()}
    if reports:
        plot(reports, folder / "plot.png")
    print("\n\n".join(table(workload, report) for workload, report in reports.items()))


if __name__ == "__main__":
    main()
