// Compiles CUDA kernels with the host's C++17 compiler, for the simulator to run.
//
//     #include <prefetch_sim.h>
//     #include "kernels.cu"
//
//     PREFETCH_SIM_KERNEL(saxpy)          // runs every thread of the grid, one after another
//     PREFETCH_SIM_KERNEL_ONE_THREAD(sum) // a grid-stride kernel: runs as a grid of one thread
//
// Each line exports a descriptor named `prefetch_sim_kernel_<name>`. Rust declares and registers it:
//
//     unsafe extern "C" {
//         safe static prefetch_sim_kernel_saxpy: prefetch_sim::CompiledKernel;
//     }
//     sim.register_compiled(&prefetch_sim_kernel_saxpy);
//
// A build script finds this folder in `DEP_PREFETCH_SIM_INCLUDE`. A source can test for
// `PREFETCH_SIM` to give its warp and block primitives a host form.
#pragma once

#define PREFETCH_SIM 1

#include <type_traits>
#include <utility>

#include "prefetch_sim/intrinsics.h"
#include "prefetch_sim/thread.h"

namespace prefetch_sim {

// `CompiledKernel` in Rust has the same layout.
struct Descriptor {
    const char* name;
    const size_t* param_sizes;
    size_t param_count;
    // Returns null, or why the kernel stopped.
    const char* (*run)(const dim3* grid, const dim3* block, const void* const* args);
    void (*stop)(const char* reason);
    bool (*in_atomic)();
};

template <class Body>
void for_each_index(dim3 extent, uint3& index, Body body) {
    for (unsigned z = 0; z < extent.z; ++z)
        for (unsigned y = 0; y < extent.y; ++y)
            for (unsigned x = 0; x < extent.x; ++x) {
                index = {x, y, z};
                body();
            }
}

// An argument's bytes are not aligned for its type.
template <class T>
T load(const void* bytes) {
    alignas(T) unsigned char value[sizeof(T)];
    memcpy(value, bytes, sizeof(T));
    return *reinterpret_cast<T*>(value);
}

template <auto Kernel, bool OneThread>
struct Entry;

template <class... Params, void (*Kernel)(Params...), bool OneThread>
struct Entry<Kernel, OneThread> {
    // The last element keeps the array legal for a kernel with no parameters.
    static constexpr size_t sizes[] = {sizeof(Params)..., 0};

    static void run_grid(Params... args) {
        for_each_index(gridDim, blockIdx, [&] {
            for_each_index(blockDim, threadIdx, [&] { Kernel(args...); });
        });
    }

    // Out of line, because a function that calls `sigsetjmp` is optimised poorly.
    template <size_t... I>
    [[gnu::noinline]] static void unpack([[maybe_unused]] const void* const* args, std::index_sequence<I...>) {
        run_grid(load<Params>(args[I])...);
    }

    static const char* run(const dim3* grid, const dim3* block, const void* const* args) {
        gridDim = OneThread ? dim3() : *grid;
        blockDim = OneThread ? dim3() : *block;
        stop_reason = nullptr;
        atomic_underway = false;
        if (sigsetjmp(stop_point, 0) == 0) unpack(args, std::index_sequence_for<Params...>());
        return stop_reason;
    }

    static constexpr Descriptor describe(const char* name) {
        return {name, sizes, sizeof...(Params), run, stop, in_atomic};
    }
};

}  // namespace prefetch_sim

#define PREFETCH_SIM_EXPORT(name, one_thread)                          \
    extern "C" __attribute__((visibility("default")))                  \
    const ::prefetch_sim::Descriptor prefetch_sim_kernel_##name =      \
        ::prefetch_sim::Entry<name, one_thread>::describe(#name);

#define PREFETCH_SIM_KERNEL(name) PREFETCH_SIM_EXPORT(name, false)
#define PREFETCH_SIM_KERNEL_ONE_THREAD(name) PREFETCH_SIM_EXPORT(name, true)
