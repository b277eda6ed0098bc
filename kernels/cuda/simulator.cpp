// The host build of every kernel, which src/simulator.rs registers.
#include <prefetch_sim.h>

#include "tpch/q1.cu"
#include "tpch/q6.cu"

PREFETCH_SIM_KERNEL_ONE_THREAD(tpch_q1)
PREFETCH_SIM_KERNEL_ONE_THREAD(tpch_q6)
