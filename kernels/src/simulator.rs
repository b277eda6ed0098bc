//! The kernels as the simulator runs them: the same sources, compiled for the host.

use prefetch_sim::{CompiledKernel, Simulator};

macro_rules! kernels {
    ($($kernel:ident,)+) => {
        // SAFETY: cuda/simulator.cpp defines each as a constant descriptor, which has this layout.
        unsafe extern "C" {
            $(safe static $kernel: CompiledKernel;)+
        }

        /// Teaches `simulator` every kernel of this crate.
        pub fn register(simulator: &Simulator) {
            $(simulator.register_compiled(&$kernel);)+
        }
    };
}

kernels! {
    prefetch_sim_kernel_cholesky_factor,
    prefetch_sim_kernel_cholesky_solve,
    prefetch_sim_kernel_cholesky_update,
    prefetch_sim_kernel_filter_copy,
    prefetch_sim_kernel_filter_count,
    prefetch_sim_kernel_gather_fetch,
    prefetch_sim_kernel_group_merge,
    prefetch_sim_kernel_join_expand,
    prefetch_sim_kernel_join_insert,
    prefetch_sim_kernel_join_list,
    prefetch_sim_kernel_join_probe,
    prefetch_sim_kernel_join_reserve,
    prefetch_sim_kernel_mask_and,
    prefetch_sim_kernel_mask_between,
    prefetch_sim_kernel_record_copy,
    prefetch_sim_kernel_record_pack,
    prefetch_sim_kernel_record_partition,
    prefetch_sim_kernel_record_unpack,
    prefetch_sim_kernel_stats_fold,
    prefetch_sim_kernel_stats_scan,
    prefetch_sim_kernel_tpch_q1,
    prefetch_sim_kernel_tpch_q3_revenue,
    prefetch_sim_kernel_tpch_q6,
}
