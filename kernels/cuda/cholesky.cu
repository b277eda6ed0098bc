// The steps of a tiled Cholesky factorisation, for where cuBLAS and cuSOLVER are missing. They are
// written to be plainly right, and are far slower than those.
//
// A tile is column-major with no gaps. Nothing above the diagonal of a diagonal tile is touched.
#include "block.cuh"

namespace cholesky {

// The side of the square of results that one thread keeps in registers.
constexpr u32 PATCH = 4;

DEVICE u64 first_item() { return u64(block_index()) * BLOCK_THREADS + thread_index(); }
DEVICE u64 item_stride() { return u64(block_count()) * BLOCK_THREADS; }

// Subtracts from N by N elements of `c` the products of their rows of `a` and of `b`. Each pointer is
// at the first of those rows or elements. `a` and `c` have `rows` rows in all, and `b` has `columns`.
template <u32 N>
DEVICE void subtract_products(const double* a, const double* b, double* c, u64 rows, u64 columns, u64 depth) {
    double sums[N][N] = {};
    for (u64 k = 0; k < depth; ++k, a += rows, b += columns) {
        UNROLL for (u32 j = 0; j < N; ++j) {
            UNROLL for (u32 i = 0; i < N; ++i) sums[j][i] += a[i] * b[j];
        }
    }
    UNROLL for (u32 j = 0; j < N; ++j) {
        UNROLL for (u32 i = 0; i < N; ++i) c[i + j * rows] -= sums[j][i];
    }
}

// Element (i, j) of `x`, less the product of row i of `x` and row j of `l` to the left of column j.
DEVICE double reduced(const double* x, const double* l, u64 i, u64 j, u64 rows, u64 columns) {
    double sum = 0;
    for (u64 k = 0; k < j; ++k) sum += x[i + k * rows] * l[j + k * columns];
    return x[i + j * rows] - sum;
}

}  // namespace cholesky

// Replaces the lower triangle of `a` with its Cholesky factor. The grid must be one block.
//
// A pivot that is not positive becomes NaN, and so does every later one.
KERNEL(1) void cholesky_factor(double* a, u64 size) {
    for (u64 j = 0; j < size; ++j) {
        double* column = a + j * size;
        for (u64 i = j + thread_index(); i < size; i += BLOCK_THREADS) {
            column[i] = cholesky::reduced(a, a, i, j, size, size);
        }
        __syncthreads();
        const double pivot = column[j];
        const double root = sqrt(pivot > 0 ? pivot : -1.0);
        __syncthreads();  // Every thread has the pivot before one replaces it.
        for (u64 i = j + thread_index(); i < size; i += BLOCK_THREADS) {
            column[i] = i == j ? root : column[i] / root;
        }
        __syncthreads();
    }
}

// Solves X L' = B in the place of `b`, where L is the lower triangle of `l`. A thread takes a row.
KERNEL(1) void cholesky_solve(const double* l, double* b, u64 rows, u64 columns) {
    for (u64 i = cholesky::first_item(); i < rows; i += cholesky::item_stride()) {
        for (u64 j = 0; j < columns; ++j) {
            b[i + j * rows] = cholesky::reduced(b, l, i, j, rows, columns) / l[j + j * columns];
        }
    }
}

// C -= A B', where A and B have `depth` columns. With `lower`, only in the lower triangle of C.
KERNEL(2) void cholesky_update(
    const double* a, const double* b, double* c, u64 rows, u64 columns, u64 depth, u32 lower
) {
    using namespace cholesky;
    const u64 down = (rows + PATCH - 1) / PATCH, across = (columns + PATCH - 1) / PATCH;
    for (u64 patch = first_item(); patch < down * across; patch += item_stride()) {
        const u64 top = patch % down * PATCH, left = patch / down * PATCH;
        if (top + PATCH <= rows && left + PATCH <= columns && (!lower || top > left)) {
            subtract_products<PATCH>(a + top, b + left, c + top + left * rows, rows, columns, depth);
            continue;
        }
        // The patch crosses an edge, or is not all below the diagonal.
        for (u64 j = left; j < left + PATCH && j < columns; ++j) {
            for (u64 i = lower && top < j ? j : top; i < top + PATCH && i < rows; ++i) {
                subtract_products<1>(a + i, b + j, c + i + j * rows, rows, columns, depth);
            }
        }
    }
}
