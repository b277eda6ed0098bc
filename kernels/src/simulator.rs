//! The kernels as the simulator runs them: the same sources, compiled for the host.

use prefetch_sim::{CompiledKernel, Simulator};

// SAFETY: cuda/simulator.cpp defines each as a constant descriptor, which has this layout.
unsafe extern "C" {
    safe static prefetch_sim_kernel_cholesky_factor: CompiledKernel;
    safe static prefetch_sim_kernel_cholesky_solve: CompiledKernel;
    safe static prefetch_sim_kernel_cholesky_update: CompiledKernel;
    safe static prefetch_sim_kernel_tpch_q1: CompiledKernel;
    safe static prefetch_sim_kernel_tpch_q6: CompiledKernel;
}

/// Teaches `simulator` every kernel of this crate.
pub fn register(simulator: &Simulator) {
    simulator.register_compiled(&prefetch_sim_kernel_cholesky_factor);
    simulator.register_compiled(&prefetch_sim_kernel_cholesky_solve);
    simulator.register_compiled(&prefetch_sim_kernel_cholesky_update);
    simulator.register_compiled(&prefetch_sim_kernel_tpch_q1);
    simulator.register_compiled(&prefetch_sim_kernel_tpch_q6);
}
