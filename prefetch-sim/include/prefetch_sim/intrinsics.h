// Host forms of CUDA's atomics, loads, arithmetic intrinsics and vector types.
#pragma once

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <type_traits>

#include "thread.h"

namespace prefetch_sim {

// Keeps a parameter out of deduction, so `atomicAdd(counter, 1)` converts as CUDA's overloads do.
template <class T>
using Operand = std::common_type_t<T>;

// A device runs one kernel at a time, so a plain update is atomic. The flag tells the simulator
// that this access is no race with another stream's.
template <class T, class Update>
T atomically(T* address, Update update) {
    volatile T* cell = address;
    atomic_underway = true;
    T old = *cell;
    *cell = update(old);
    atomic_underway = false;
    return old;
}

template <class To, class From>
To bit_cast(From from) {
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

}  // namespace prefetch_sim

template <class A, class B>
constexpr std::common_type_t<A, B> min(A a, B b) {
    std::common_type_t<A, B> x = a, y = b;
    return y < x || x != x ? y : x;
}

template <class A, class B>
constexpr std::common_type_t<A, B> max(A a, B b) {
    std::common_type_t<A, B> x = a, y = b;
    return x < y || x != x ? y : x;
}

#define PREFETCH_SIM_ATOMIC(name, result)                                                         \
    template <class T>                                                                            \
    T name(T* address, prefetch_sim::Operand<T> value) {                                          \
        return prefetch_sim::atomically(address, [=]([[maybe_unused]] T old) { return result; }); \
    }
PREFETCH_SIM_ATOMIC(atomicAdd, old + value)
PREFETCH_SIM_ATOMIC(atomicSub, old - value)
PREFETCH_SIM_ATOMIC(atomicExch, value)
PREFETCH_SIM_ATOMIC(atomicMin, min(old, value))
PREFETCH_SIM_ATOMIC(atomicMax, max(old, value))
PREFETCH_SIM_ATOMIC(atomicAnd, old & value)
PREFETCH_SIM_ATOMIC(atomicOr, old | value)
PREFETCH_SIM_ATOMIC(atomicXor, old ^ value)
PREFETCH_SIM_ATOMIC(atomicInc, old >= value ? 0 : old + 1)
PREFETCH_SIM_ATOMIC(atomicDec, old == 0 || old > value ? value : old - 1)
#undef PREFETCH_SIM_ATOMIC

template <class T>
T atomicCAS(T* address, prefetch_sim::Operand<T> expected, prefetch_sim::Operand<T> value) {
    return prefetch_sim::atomically(address, [=](T old) { return old == expected ? value : old; });
}

template <class T> T __ldg(const T* address) { return *address; }
template <class T> T __ldcg(const T* address) { return *address; }
template <class T> T __ldcs(const T* address) { return *address; }

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline unsigned __umulhi(unsigned a, unsigned b) { return uint64_t(a) * b >> 32; }
inline long long __mul64hi(long long a, long long b) { return __int128_t(a) * b >> 64; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) { return __uint128_t(a) * b >> 64; }

inline int __float_as_int(float x) { return prefetch_sim::bit_cast<int>(x); }
inline float __int_as_float(int x) { return prefetch_sim::bit_cast<float>(x); }
inline unsigned __float_as_uint(float x) { return prefetch_sim::bit_cast<unsigned>(x); }
inline float __uint_as_float(unsigned x) { return prefetch_sim::bit_cast<float>(x); }
inline long long __double_as_longlong(double x) { return prefetch_sim::bit_cast<long long>(x); }
inline double __longlong_as_double(long long x) { return prefetch_sim::bit_cast<double>(x); }

#define PREFETCH_SIM_VECTORS(name, T)                                                \
    struct alignas(2 * sizeof(T)) name##2 { T x, y; };                               \
    struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; };    \
    inline name##2 make_##name##2(T x, T y) { return {x, y}; }                       \
    inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
PREFETCH_SIM_VECTORS(char, signed char)
PREFETCH_SIM_VECTORS(uchar, unsigned char)
PREFETCH_SIM_VECTORS(short, short)
PREFETCH_SIM_VECTORS(ushort, unsigned short)
PREFETCH_SIM_VECTORS(int, int)
PREFETCH_SIM_VECTORS(uint, unsigned)
PREFETCH_SIM_VECTORS(longlong, long long)
PREFETCH_SIM_VECTORS(ulonglong, unsigned long long)
PREFETCH_SIM_VECTORS(float, float)
PREFETCH_SIM_VECTORS(double, double)
#undef PREFETCH_SIM_VECTORS
