"""Turn the GPU benchmark's results into Markdown tables.

With no page it prints them. In a page, it replaces what lies between `<!-- results: NAME -->` and
`<!-- end -->`, where NAME is a workload or `headline`.
"""

import argparse
import re
import statistics
from collections.abc import Callable, Iterable
from pathlib import Path

import python_tables
from results import CONTENDERS, WORKLOADS, Json, contender, read, table

HEADLINE = ("launch", "scan", "q1", "counters", "parquet", "q3", "cholesky", "card")
EARLY_PASSES = 3


def span(values: Iterable[float], digits: int = 2) -> str:
    """Give the least and the greatest of some values, or one figure if they round alike."""
    ordered = sorted(values)
    ends = [f"{value:.{digits}f}" for value in ordered[:1] + ordered[-1:]]
    return " to ".join(dict.fromkeys(ends)) or "not run"


def over_floor(sizes: Iterable[Json], name: str) -> list[float]:
    """Give a contender's time over the floor, at each size that has it."""
    return [
        entry["later_seconds"] / size["floor_seconds"]
        for size in sizes
        if (entry := contender(size, name))
    ]


def milliseconds(size: Json, name: str) -> str:
    """Give a contender's later passes."""
    entry = contender(size, name)
    return f"{entry['later_seconds'] * 1e3:.1f}" if entry else "not run"


def cell(size: Json, name: str) -> str:
    """Give the later passes in milliseconds and in floors, and the early ones in brackets."""
    if not (entry := contender(size, name)):
        return ""
    later, early = entry["later_seconds"], entry["pass_seconds"][:EARLY_PASSES]
    text = f"{later * 1e3:.1f}, **{later / size['floor_seconds']:.2f}**"
    if name not in ("planned", "auto"):
        return text
    return f"{text} ({', '.join(f'{seconds * 1e3:.0f}' for seconds in early)})"


def link(report: Json) -> str:
    """Say which rate the floors come from."""
    rates = [rate for part in report.get("sizes", [report]) for rate in part.get("link_rates", [])]
    median, samples = statistics.median(rates) / 1e9, span((rate / 1e9 for rate in rates), 1)
    return f"The link sustained {median:.1f} GB/s to the device, in samples of {samples}."


def memory(report: Json) -> str:
    """Say what the driver's pool held, and how well the data compressed."""
    parts = [report] if "budget_bytes" in report else report["sizes"]
    used, reserved = (
        [part[f"pool_peak_{kind}_bytes"] / part["budget_bytes"] for part in parts]
        for kind in ("used", "reserved")
    )
    text = f"The pool used at most {max(used):.3f} of the budget, and reserved {span(reserved)}."
    ratios = [ratio for part in parts if (ratio := part.get("compression_ratio"))]
    return f"{text} The data compressed {span(ratios, 1)} times." if ratios else text


def passes(report: Json) -> str:
    """Tabulate a workload that runs at several sizes."""
    sizes = report["sizes"]
    names = [name for name in CONTENDERS if contender(sizes[0], name)]
    rows = (
        [str(size["ratio"]), f"{size['floor_seconds'] * 1e3:.1f}", *(cell(size, n) for n in names)]
        for size in sizes
    )
    header = ["data / budget", "floor", *(CONTENDERS[name][0] for name in names)]
    return f"{table(header, rows)}\n\n{link(report)} {memory(report)}"


def operation(report: Json) -> str:
    """Tabulate Q3 or the join."""
    sizes = (f"{report[f'{part}_bytes'] / 1e9:.2f}" for part in ("data", "scratch", "budget"))
    names = ["resident", "planned", "auto", "uncompressed"]
    row = [", ".join(sizes), f"{report['floor_seconds'] * 1e3:.1f}"]
    row += [cell(report, name) for name in names]
    return table(["data, scratch and budget, GB", "floor", *names], [row]) + f"\n\n{link(report)}"


def stencil(report: Json) -> str:
    """Tabulate the stencil, against the link's time for the bytes that its last turn moved."""

    def row(label: str, run: Json, name: str) -> list[str]:
        entry = next(entry for entry in run["contenders"] if entry["name"] == name)
        passes = len(entry["pass_seconds"]) / len(entry["moved_bytes"])
        moved = [total / passes for total in entry["moved_bytes"][-1]]
        link_seconds = statistics.mean(moved) / run["link_rate"]
        floor = max(link_seconds, run["contenders"][0]["later_seconds"])
        return [
            f"`{name}`{label}",
            *(f"{size / 1e9:.3f}" for size in moved),
            f"{floor * 1e3:.1f}",
            cell({**run, "floor_seconds": floor}, name),
        ]

    runs = (("", report["plain"]), (", last uses marked", report["last_use"]))
    rows = (row(label, run, name) for label, run in runs for name in ("auto", "planned"))
    return table(["", "GB loaded", "GB written back", "floor", "a step"], rows)


def launch(report: Json) -> str:
    """Tabulate the cost of a launch."""
    labels = {"cudarc": "cudarc, on slices, with event tracking off", "prefetch": "`#[prefetch]`"}
    rows = (
        [label, f"{report[key]['microseconds']:.2f}", f"{report[key]['heap_allocations']:.0f}"]
        for key, label in labels.items()
    )
    return table(["", "µs", "heap allocations"], rows)


def parquet(report: Json) -> str:
    """Tabulate the Parquet readers, in seconds with CPU seconds in brackets."""
    ways = ("cpu", "gpu", "auto", "nvcomp")

    def row(file: Json) -> list[str]:
        scans, torch = file["scans"], file["torch_seconds"]
        ceiling = max(file["ceiling"]["read_seconds"], file["ceiling"]["link_seconds"])
        time = "{seconds:.3f} ({cpu_seconds:.1f})"
        return [
            f"{file['name']}, {file['decoded_bytes'] / 1e9:.2f} GB decoded",
            *(time.format(**scans[way]) if way in scans else "not run" for way in ways),
            f"{torch:.3f}" if torch else "not run",
            f"{ceiling:.3f}",
            f"{scans['auto']['seconds'] / ceiling:.1f}",
        ]

    header = ["", "`cpu`", "`gpu`", "`auto`", "`gpu` with nvCOMP", "pyarrow and PyTorch"]
    return table([*header, "ceiling", "`auto` over that"], map(row, report["inputs"]))


def cholesky(report: Json) -> str:
    """Tabulate the factorisations."""
    labels = {
        "resident": f"all {report['data_bytes'] / 1e9:.1f} GB of tiles resident",
        "half_planned": "half fitting, `planned`",
        "half_auto": "half fitting, `auto`",
        "in_core": "one call of `cusolverDnXpotrf` on the whole matrix",
    }
    rows = (
        [label, f"{statistics.median(run['seconds']):.2f}", f"{run['tflops']:.1f}"]
        + [f"{run.get(f'to_{side}_bytes', 0) / 1e9:.1f}" for side in ("device", "host")]
        for key, label in labels.items()
        if (run := report[key])
    )
    return table(["", "seconds", "TFLOP/s", "GB to the device", "GB to the host"], rows)


def card(report: Json) -> str:
    """Describe the scan of more than the card holds."""
    seconds, size = report["floor"] * report["over_floor"], report["bytes"] / 1e9
    return (
        f"A pass over {size:.1f} GB takes {seconds:.2f} s, which is "
        f"**{report['over_floor']:.2f}** times the floor. {link(report)}"
    )


def spill(report: Json) -> str:
    """Describe the spill and the restore."""
    out, back = (report[move]["of_plain_copies"] for move in ("spill", "restore"))
    return f"A spill runs at {out:.0%} of the plain copies' rate, and a restore at {back:.0%}."


def disk(report: Json) -> str:
    """Describe the scan from the disk."""
    rate, share = report["scan"] / 1e9, report["of_disk"]
    return f"It reads {rate:.2f} GB/s, which is {share:.0%} of the disk's direct read rate."


def pread(report: Json) -> str:
    """Tabulate the reads of a cached file."""
    row = [f"{report[key] / 1e9:.1f}" for key in ("link", "to_host", "pread")]
    return table(["link, GB/s", "plain reads into host memory", "`pread`"], [row])


def headline(reports: dict[str, Json]) -> str:
    """Summarise the workloads of `headline`, for the README."""
    rows, fitting = [], []
    for workload, ratios in (("q1", (1.5, 2, 4, 10)), ("counters", (2,)), ("scan", (2,))):
        for size in reports[workload]["sizes"]:
            if size["ratio"] in ratios:
                names = ("auto", "uncompressed", "keep_most", "pytorch")
                times = [milliseconds(size, name) for name in names]
                floor = f"{size['floor_seconds'] * 1e3:.1f}"
                rows.append([WORKLOADS[workload], f"{size['ratio']:g}", floor, *times])
            elif size["ratio"] < 1:
                # Q1's chunks are longer with compression than the plain run's.
                fitting += over_floor([size], "uncompressed" if workload == "q1" else "auto")
    header = ["milliseconds a pass", "data / budget", "floor", "prefetch", "compression off"]
    header += ["hand-written cudarc loop", "PyTorch, streaming all"]

    q3 = [milliseconds(reports["q3"], name) for name in ("auto", "uncompressed", "resident")]
    scans = [file["scans"] for file in reports["parquet"]["inputs"] if file["decoded_bytes"] > 1e9]
    gains = span((scan["cpu"]["seconds"] / scan["auto"]["seconds"] for scan in scans), 1)
    tiled, floors = reports["cholesky"], reports["card"]["over_floor"]
    others = [
        ["data that fits", f"{span(fitting)} times as long as on plain cudarc slices"],
        ["an empty launch", f"{reports['launch']['ratio']:.2f} times as long as cudarc's"],
        ["a raw scan of 1.3 times the whole card", f"{floors:.2f} times the floor"],
        [
            "TPC-H Q3, on 1.5 times the budget",
            "{} ms; {} with compression off, and {} resident".format(*q3),
        ],
        [
            f"Cholesky of {tiled['size']:,} rows, with half of it fitting",
            f"{tiled['half_planned']['tflops']:.1f} TFLOP/s, which is "
            f"{tiled['share_of_resident']:.0%} of its rate when resident",
        ],
        [
            "gigabytes of Parquet to the GPU",
            f"{gains} times as fast as decoding on 16 cores",
        ],
    ]
    return table(header, rows) + "\n\n" + table(["workload", "result"], others)


ALONE = (launch, parquet, stencil, cholesky, card, spill, disk, pread)
SECTIONS: dict[str, Callable[[Json], str]] = {
    **python_tables.SECTIONS,
    **dict.fromkeys(WORKLOADS, passes),
    **dict.fromkeys(("q3", "join"), operation),
    **{part.__name__: part for part in ALONE},
}


def main() -> None:
    """Run the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="has WORKLOAD.json")
    parser.add_argument("pages", type=Path, nargs="*", help="Markdown files to update")
    arguments = parser.parse_args()
    reports = read(arguments.folder)
    texts = {name: SECTIONS[name](report) for name, report in reports.items() if name in SECTIONS}
    if all(name in reports for name in HEADLINE):
        texts["headline"] = headline(reports)
    if not arguments.pages:
        print("\n\n".join(f"## {name}\n\n{text}" for name, text in texts.items()))

    def replace(block: re.Match[str]) -> str:
        name = block[1]
        fresh = name in texts
        return f"<!-- results: {name} -->\n{texts[name]}\n\n<!-- end -->" if fresh else block[0]

    for page in arguments.pages:
        blocks = re.compile(r"<!-- results: (\w+) -->.*?<!-- end -->", re.DOTALL)
        page.write_text(blocks.sub(replace, page.read_text()))


if __name__ == "__main__":
    main()
