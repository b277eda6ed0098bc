"""A histogram of the first jet's momentum, in the events that have two jets or more.

python histogram.py EVENTS, for Parquet files of any size that have a list of floats `jet_pt`.
"""

import sys
from typing import Any

import numpy as np

import cuda_prefetch as pf


@pf.prefetch("jet_pt", to="cupy")
def histogram(jet_pt: pf.Ragged) -> Any:
    offsets, values = jet_pt  # NumPy's functions hand CuPy's arrays on to CuPy.
    first = values[offsets[:-1][np.diff(offsets) >= 2]]
    return np.histogram(first, bins=25, range=(0, 200))[0]


counts: Any = 0
for batch in pf.scan(sys.argv[1], columns=["jet_pt"]):
    counts += histogram(batch["jet_pt"])
print(*counts.tolist())
print(pf.stats(), file=sys.stderr)
