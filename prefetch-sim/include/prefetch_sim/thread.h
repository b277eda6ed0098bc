// What a CUDA thread knows of itself, and how it meets the other threads.
//
// Threads run one after another, each to its end, so none can wait for another. A barrier or a
// shuffle that would have to stops the kernel with an error instead of giving a wrong answer.
#pragma once

#include <setjmp.h>

// `register_source` defines this first, to find the kernels.
#ifndef __global__
#define __global__
#endif
#define __device__
#define __host__
#define __constant__
#define __grid_constant__
#define __shared__ thread_local
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(n) __attribute__((aligned(n)))

struct uint3 {
    unsigned x, y, z;
};

struct dim3 {
    unsigned x, y, z;
    constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};

// Hidden, so that each compiled library keeps its own.
#pragma GCC visibility push(hidden)

inline thread_local uint3 threadIdx, blockIdx;
inline thread_local dim3 blockDim, gridDim;
constexpr int warpSize = 32;

namespace prefetch_sim {

inline thread_local sigjmp_buf stop_point;
inline thread_local const char* volatile stop_reason;
inline thread_local volatile bool atomic_underway;

[[noreturn]] inline void stop(const char* reason) {
    stop_reason = reason;
    siglongjmp(stop_point, 1);
}

inline bool in_atomic() { return atomic_underway; }

inline void require_one_thread() {
    if (blockDim.x * blockDim.y * blockDim.z != 1)
        stop("the simulator cannot run a barrier or a vote in a block of several threads; export a "
             "grid-stride kernel with PREFETCH_SIM_KERNEL_ONE_THREAD, or register a closure");
}

[[noreturn]] inline void refuse_shuffle() {
    stop("the simulator cannot run a warp shuffle; give it a host form under #ifdef PREFETCH_SIM, "
         "or register a closure");
}

}  // namespace prefetch_sim

inline void __syncthreads() { prefetch_sim::require_one_thread(); }
inline void __syncwarp(unsigned = ~0u) { prefetch_sim::require_one_thread(); }
inline unsigned __activemask() { return prefetch_sim::require_one_thread(), 1; }
inline unsigned __ballot_sync(unsigned, int vote) { return prefetch_sim::require_one_thread(), vote != 0; }
inline int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote); }
inline int __all_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote); }

template <class T> T __shfl_sync(unsigned, T, int, int = warpSize) { prefetch_sim::refuse_shuffle(); }
template <class T> T __shfl_up_sync(unsigned, T, unsigned, int = warpSize) { prefetch_sim::refuse_shuffle(); }
template <class T> T __shfl_down_sync(unsigned, T, unsigned, int = warpSize) { prefetch_sim::refuse_shuffle(); }
template <class T> T __shfl_xor_sync(unsigned, T, int, int = warpSize) { prefetch_sim::refuse_shuffle(); }

inline void __threadfence() {}
inline void __threadfence_block() {}
inline void __threadfence_system() {}
[[noreturn]] inline void __trap() { prefetch_sim::stop("it called __trap"); }

#pragma GCC visibility pop
