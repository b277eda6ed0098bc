// The host build of every kernel, which src/simulator.rs registers.
#include <prefetch_sim.h>

#include "cholesky.cu"
#include "ops/filter.cu"
#include "ops/group.cu"
#include "ops/join.cu"
#include "ops/record.cu"
#include "stats.cu"
#include "tpch/q1.cu"
#include "tpch/q3.cu"
#include "tpch/q6.cu"

PREFETCH_SIM_KERNEL_ONE_THREAD(cholesky_factor)
PREFETCH_SIM_KERNEL_ONE_THREAD(cholesky_solve)
PREFETCH_SIM_KERNEL_ONE_THREAD(cholesky_update)
PREFETCH_SIM_KERNEL_ONE_THREAD(stats_fold)
PREFETCH_SIM_KERNEL_ONE_THREAD(stats_scan)
PREFETCH_SIM_KERNEL_ONE_THREAD(tpch_q1)
PREFETCH_SIM_KERNEL_ONE_THREAD(tpch_q3_revenue)
PREFETCH_SIM_KERNEL_ONE_THREAD(tpch_q6)

namespace ops {
PREFETCH_SIM_KERNEL_ONE_THREAD(filter_copy)
PREFETCH_SIM_KERNEL_ONE_THREAD(filter_count)
PREFETCH_SIM_KERNEL_ONE_THREAD(gather_fetch)
PREFETCH_SIM_KERNEL_ONE_THREAD(group_merge)
PREFETCH_SIM_KERNEL_ONE_THREAD(join_expand)
PREFETCH_SIM_KERNEL_ONE_THREAD(join_insert)
PREFETCH_SIM_KERNEL_ONE_THREAD(join_list)
PREFETCH_SIM_KERNEL_ONE_THREAD(join_probe)
PREFETCH_SIM_KERNEL_ONE_THREAD(join_reserve)
PREFETCH_SIM_KERNEL_ONE_THREAD(mask_and)
PREFETCH_SIM_KERNEL_ONE_THREAD(mask_between)
PREFETCH_SIM_KERNEL_ONE_THREAD(record_copy)
PREFETCH_SIM_KERNEL_ONE_THREAD(record_pack)
PREFETCH_SIM_KERNEL_ONE_THREAD(record_partition)
PREFETCH_SIM_KERNEL_ONE_THREAD(record_unpack)
}  // namespace ops
