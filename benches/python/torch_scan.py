"""The PyTorch peer's scan by itself, for a profiler: three passes over 2 GiB."""

from pathlib import Path

import torch
from torch_peer import Column, run

ROWS = 256 << 20
KERNEL = {
    "ptx": (Path(__file__).parent.parent / "ptx" / "words.ptx").read_text(),
    "name": "scan",
    "params": [{"kind": "column", "value": 0}, {"kind": "rows"}, {"kind": "totals"}],
    "blocks_per_multiprocessor": 4,
    "totals_bytes": 8,
    "writes": False,
}


def main() -> None:
    """Run the passes, check their sums, and print their rates."""
    words = torch.arange(ROWS, out=torch.empty(ROWS, dtype=torch.int64, pin_memory=True))
    job = {"kernel": KERNEL, "threads": 256, "rows": ROWS, "passes": 3}
    for timed in run([Column(words.view(torch.uint8), 8)], job):
        if int.from_bytes(bytes(timed["totals"]), "little") != ROWS * (ROWS - 1) // 2:
            raise SystemExit("the sum is wrong")
        print(f"{words.nbytes / timed['seconds'] / 1e9:.1f} GB/s")


if __name__ == "__main__":
    main()
