"""Plot the GPU benchmark's results."""

import argparse
from pathlib import Path

from matplotlib import pyplot
from results import CONTENDERS, PLOTTED, WORKLOADS, Json, contender, read

SHOWN = ("auto", "keep_most", "pytorch")


def plot(reports: dict[str, Json], path: Path) -> None:
    """Draw the time of each workload's later passes against the size of its data."""
    figure, panels = pyplot.subplots(
        1, len(reports), figsize=(3.4 * len(reports) + 0.6, 3.8), squeeze=False
    )
    for panel, (workload, report) in zip(panels[0], reports.items(), strict=True):
        sizes = report["sizes"]
        for place, name in enumerate(SHOWN):
            label, colour, marker = CONTENDERS[name]
            found = [(size["ratio"], contender(size, name)) for size in sizes]
            if points := [(ratio, it["later_seconds"] * 1e3) for ratio, it in found if it]:
                xs, ys = zip(*points, strict=True)
                style = {"color": colour, "marker": marker, "markersize": 5 + 2 * min(place, 1)}
                panel.plot(xs, ys, label=label, zorder=5 - place, **style)
        ratios = [size["ratio"] for size in sizes]
        floors = [size["floor_seconds"] * 1e3 for size in sizes]
        panel.plot(ratios, floors, "k--", linewidth=0.8, label="the link's floor, uncompressed")

        shrinks = max(size["compression_ratio"] or 1 for size in sizes)
        kind = f"compresses {shrinks:.1f} times" if shrinks > 1 else "does not compress"
        panel.set(title=f"{WORKLOADS[workload]}\n{kind}", xlabel="data / budget", xscale="log")
        panel.set_xticks(ratios, [f"{ratio:g}" for ratio in ratios])
        panel.minorticks_off()
        panel.set_ylim(bottom=0)
    panels[0][0].set_ylabel("milliseconds a pass")
    figure.legend(*panels[0][0].get_legend_handles_labels(), loc="lower center", ncols=4)
    figure.tight_layout(rect=(0, 0.08, 1, 1))
    figure.savefig(path, dpi=110, metadata={"Software": None})


def main() -> None:
    """Run the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="has WORKLOAD.json, and gets plot.png")
    folder = parser.parse_args().folder
    found = read(folder)
    if reports := {name: found[name] for name in PLOTTED if name in found}:
        plot(reports, folder / "plot.png")


if __name__ == "__main__":
    main()
