// The kernels of the tests. Each covers its rows with one thread a row.

#define ROW (blockIdx.x * blockDim.x + threadIdx.x)

extern "C" __global__ void saxpy(float a, const float *x, float *y, unsigned n) {
    if (ROW < n) y[ROW] += a * x[ROW];
}

extern "C" __global__ void fill(unsigned *out, unsigned first, unsigned n) {
    if (ROW < n) out[ROW] = first + ROW;
}

#define EIGHT unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned
extern "C" __global__ void fill_from_last(unsigned *out, EIGHT, EIGHT, EIGHT, EIGHT, EIGHT, unsigned first) {
    out[ROW] = first + ROW;
}

extern "C" __global__ void add(unsigned *sums, const unsigned *terms, unsigned n) {
    if (ROW < n) sums[ROW] += terms[ROW];
}

// Writes what it was given to read: swaps two runs of rows, and then flips some bits of one row.
extern "C" __global__ void tamper(unsigned *rows, unsigned first, unsigned second, unsigned run,
                                  unsigned bits) {
    if (ROW > 0) return;
    for (unsigned i = 0; i < run; i++) {
        unsigned kept = rows[first + i];
        rows[first + i] = rows[second + i];
        rows[second + i] = kept;
    }
    rows[first] ^= bits;
}

// Keeps a real GPU's stream busy, so that the host gets ahead of it as it does on the simulator.
// It counts, and reads no clock: a preempted block can resume where the clock is far behind.
extern "C" __global__ void dawdle() {
#ifndef PREFETCH_SIM
    for (volatile int i = 0; i < 200000; i = i + 1) {
    }
#endif
}

struct Particle {
    double position;
    float speed;
};

extern "C" __global__ void advance(Particle *particles, unsigned n) {
    if (ROW < n) particles[ROW].position += particles[ROW].speed;
}

// The sum of each row's bytes, or -1 for a null. `validity` may be null.
extern "C" __global__ void sum_bytes(const unsigned char *bytes, const int *offsets,
                                     const unsigned char *validity, unsigned bit_offset, int *sums,
                                     unsigned n) {
    if (ROW >= n) return;
    unsigned bit = bit_offset + ROW;
    int sum = 0;
    for (int i = offsets[ROW]; i < offsets[ROW + 1]; i++) sum += bytes[i];
    sums[ROW] = !validity || (validity[bit / 8] >> bit % 8 & 1) ? sum : -1;
}

// Sets the bits `bit_offset..bit_offset + n`, in one thread since they share bytes.
extern "C" __global__ void set_bits(unsigned char *bits, unsigned bit_offset, unsigned n) {
    if (ROW > 0) return;
    for (unsigned bit = bit_offset; bit < bit_offset + n; bit++) bits[bit / 8] |= 1 << bit % 8;
}

// Each row becomes the sum of itself and the rows `halo` before and after it, where there are any.
extern "C" __global__ void sum_neighbours(const unsigned *before, unsigned before_rows, const unsigned *rows,
                                          const unsigned *after, unsigned after_rows, unsigned *out,
                                          unsigned halo, unsigned n) {
    if (ROW >= n) return;
    unsigned sum = rows[ROW];
    if (ROW >= halo) sum += rows[ROW - halo];
    else if (ROW + before_rows >= halo) sum += before[ROW + before_rows - halo];
    if (ROW + halo < n) sum += rows[ROW + halo];
    else if (ROW + halo - n < after_rows) sum += after[ROW + halo - n];
    out[ROW] = sum;
}

// Adds each of `count` columns to the column at the same place in `sums`.
extern "C" __global__ void add_batched(unsigned *const *sums, const unsigned *const *terms, unsigned count,
                                       unsigned n) {
    for (unsigned i = 0; i < count && ROW < n; i++) sums[i][ROW] += terms[i][ROW];
}

struct Scaled {
    unsigned char factor;
    const unsigned *rows;
    unsigned short addend;
};

extern "C" __global__ void add_scaled(unsigned *sums, Scaled first, const Scaled *rest, unsigned count,
                                      unsigned n) {
    for (unsigned i = 0; i <= count && ROW < n; i++) {
        Scaled term = i < count ? rest[i] : first;
        sums[ROW] += (term.rows ? term.rows[ROW] * term.factor : 0) + term.addend;
    }
}
