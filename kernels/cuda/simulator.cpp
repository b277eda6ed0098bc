// The host build of every kernel, which src/simulator.rs registers.
#include <prefetch_sim.h>

#include "cholesky.cu"
#include "tpch/q1.cu"
#include "tpch/q6.cu"

PREFETCH_SIM_KERNEL_ONE_THREAD(cholesky_factor)
PREFETCH_SIM_KERNEL_ONE_THREAD(cholesky_solve)
PREFETCH_SIM_KERNEL_ONE_THREAD(cholesky_update)
PREFETCH_SIM_KERNEL_ONE_THREAD(tpch_q1)
PREFETCH_SIM_KERNEL_ONE_THREAD(tpch_q6)
