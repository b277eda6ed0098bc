"""y += a * x, on arrays of four times the budget. With no GPU it runs on the simulator."""

from typing import Any

import numpy as np

import cuda_prefetch as pf

pf.configure(budget="8MiB")
x = pf.asarray(np.full(4 << 20, 3, "float32"))
y = pf.zeros(x.shape, "float32")


@pf.prefetch("x", "y")
def saxpy(a: float, x: Any, y: Any) -> None:
    y += a * x


for xs, ys in pf.in_step(x, y):
    saxpy(2.0, xs, ys)
assert (y.numpy() == 6).all()
print(pf.stats())
