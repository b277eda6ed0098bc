"""Tabulate the results of the Python package's benchmarks."""

from collections.abc import Callable

from results import Json, table

TOKENS = ("1", "4096")
OFFLOADERS = {
    "prefetch": "`pf.torch.offload`",
    "uncompressed": "the same, compression off",
    "by_hand": "hand-written, keeps most",
    "accelerate": "Accelerate's `device_map`",
    "diffusers": "Diffusers' group offloading",
}


def python_model(report: Json) -> str:
    """Tabulate the model, in milliseconds with the peak of device memory in brackets."""
    size, fitting = report["bytes"], report["fitting"]
    resident = [fitting[tokens]["resident"] for tokens in TOKENS]
    rows = [
        ["fits", label, *(f"{fitting[tokens][name] * 1e3:.1f}" for tokens in TOKENS)]
        for name, label in {"resident": "resident", "prefetch": OFFLOADERS["prefetch"]}.items()
    ]
    for ratio, entries in sorted(report["ratios"].items()):
        budget = size / float(ratio)
        floors = (max((size - budget) / report["link_rate"], taken) for taken in resident)
        rows.append(
            [f"{ratio}, {budget / 1e9:.2f} GB", "floor", *(f"{it * 1e3:.1f}" for it in floors)]
        )
        for name, entry in entries.items():
            cells = (
                f"{entry[n]['seconds'] * 1e3:.1f} ({entry[n]['peak_bytes'] / 1e9:.2f})"
                for n in TOKENS
            )
            rows.append(["any" if name == "diffusers" else "", OFFLOADERS[name], *cells])
    text = table(["weights / budget", "", "1 token", "4,096 tokens"], rows)
    return f"{text}\n\nThe link sustained {report['link_rate'] / 1e9:.1f} GB/s."


def python_arrays(report: Json) -> str:
    """Tabulate the scans, the decorator and the histogram."""
    rows = []
    for name, label in {"random": "random words", "compressible": "words of 12 bits"}.items():
        taken, floor = report[name]["seconds"], report[name]["floor_seconds"]
        result = (
            f"{taken * 1e3:.1f} ms, **{taken / floor:.2f}** times the floor of {floor * 1e3:.1f}"
        )
        rows.append([f"a CuPy sum of 1.5 times the budget, of {label}", result])
    calls = (f"{it * 1e6:.1f} µs for `{to}`" for to, it in report["decorator_seconds"].items())
    rows.append(["what the decorator adds to a call with three resident arrays", ", ".join(calls)])
    for decode in ("gpu", "auto"):
        run = report["histogram"][decode]
        share = run["decoded_bytes"]["gpu"] / sum(run["decoded_bytes"].values())
        result = f"{run['pass_seconds'][-1]:.2f} s, with {share:.0%} decoded on the GPU"
        label = f"`histogram.py` on 4 GiB of events under 1 GiB, `PREFETCH_DECODE={decode}`"
        rows.append([label, f"{result} and a peak of {run['peak_bytes'] >> 20} MiB"])
    return table(["", "result"], rows)


def python_dask(report: Json) -> str:
    """Tabulate the reductions, in milliseconds."""
    cases = {
        "random": ("twice the budget, random words", "dask_cuda", "dask-cuda"),
        "compressible": ("twice the budget, words of 12 bits", "dask_cuda", "dask-cuda"),
        "fitting": ("3/4 of the budget", "plain", "plain Dask with CuPy"),
    }
    rows = []
    for case, (label, peer, peer_label) in cases.items():
        ours, theirs = (report[name][case]["seconds"] * 1e3 for name in ("prefetch", peer))
        rows.append([label, f"{ours:.0f}", f"{theirs:.0f}, {peer_label}", f"{ours / theirs:.2f}"])
    return table(["data", "prefetch, ms", "peer, ms", "ours over theirs"], rows)


SECTIONS: dict[str, Callable[[Json], str]] = {
    part.__name__: part for part in (python_model, python_arrays, python_dask)
}
