// Kernels over 64-bit words. Each adds the words that it ends up with to `total`, modulo 2^64.

using u64 = unsigned long long;

// Adds up a block's sums.
__device__ void add_to_total(u64 sum, u64* total) {
    __shared__ u64 warps[32];
    for (int step = 16; step > 0; step /= 2) sum += __shfl_down_sync(~0u, sum, step);
    if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = sum;
    __syncthreads();
    if (threadIdx.x > 0) return;
    for (unsigned warp = 1; warp < blockDim.x / 32; ++warp) sum += warps[warp];
    atomicAdd(total, sum);
}

// `rows` is even, so that every load is of 16 bytes.
#define FOR_EACH_PAIR(i) \
    _Pragma("unroll 4") for (u64 i = blockIdx.x * blockDim.x + threadIdx.x; i < rows / 2; i += gridDim.x * blockDim.x)

extern "C" __global__ void scan(const ulonglong2* __restrict__ words, u64 rows, u64* total) {
    u64 sum = 0;
    FOR_EACH_PAIR(i) {
        const ulonglong2 pair = words[i];
        sum += pair.x + pair.y;
    }
    add_to_total(sum, total);
}

extern "C" __global__ void update(ulonglong2* __restrict__ words, u64 rows, u64* total) {
    u64 sum = 0;
    FOR_EACH_PAIR(i) {
        ulonglong2 pair = words[i];
        sum += ++pair.x + ++pair.y;
        words[i] = pair;
    }
    add_to_total(sum, total);
}

// Takes each word through `rounds` steps of x -> x * multiplier + 1.
extern "C" __global__ void churn(const ulonglong2* __restrict__ words, u64 rows, u64* total, u64 rounds,
                                 u64 multiplier) {
    u64 sum = 0;
    FOR_EACH_PAIR(i) {
        ulonglong2 pair = words[i];
        for (unsigned round = 0; round < unsigned(rounds); ++round) {
            pair.x = pair.x * multiplier + 1;
            pair.y = pair.y * multiplier + 1;
        }
        sum += pair.x + pair.y;
    }
    add_to_total(sum, total);
}

// A five-point stencil, which adds to no total. `above` and `below` are null at the grid's edge.
extern "C" __global__ void stencil(const u64* __restrict__ above, const u64* __restrict__ rows,
                                   const u64* __restrict__ below, u64* __restrict__ out, unsigned width,
                                   unsigned n) {
    for (unsigned i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
        const unsigned x = i % width;
        const u64 north = i >= width ? rows[i - width] : above ? above[x] : 0;
        const u64 south = i + width < n ? rows[i + width] : below ? below[x] : 0;
        out[i] = north + south + rows[i] + (x > 0 ? rows[i - 1] : 0) + (x + 1 < width ? rows[i + 1] : 0);
    }
}

extern "C" __global__ void empty(const u64*, const u64*, u64*) {}
