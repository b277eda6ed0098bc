// The loop of an aggregating scan that is both exact and as fast as memory.
//
// Exact decimal sums need wide arithmetic and atomics, which are far too slow for every row. So a
// row goes one of two ways. An *ordinary* row, whose values are small and not NULL, is added to
// 64-bit words in its thread's registers, and the block flushes those before they can overflow.
// Any other row is read again and added straight to the wide totals.
#pragma once

#include "block.cuh"

// A block flushes after at most 2^ROUND_BITS rows, so a word needs this many spare bits.
constexpr u32 ROUND_BITS = 16;

// Two neighbouring values: one load, of 16 bytes for a decimal, and coalesced across a warp.
template <class T>
struct alignas(2 * sizeof(T)) Pair {
    T values[2];
};

// A column as three kernel arguments. `validity` is null if the column has no NULLs.
template <class T>
struct Column {
    const T* values;
    const u8* validity;
    u64 bit_offset;

    DEVICE bool aligned() const { return u64(values) % sizeof(Pair<T>) == 0; }

    DEVICE Pair<T> pair(u64 index) const { return reinterpret_cast<const Pair<T>*>(values)[index]; }

    DEVICE bool valid(u64 row) const {
        const u64 bit = bit_offset + row;
        return !validity || (validity[bit / 8] >> bit % 8 & 1);
    }
};

// Aggregates rows `0..rows` with a Query, which has:
//
//   WORDS                       how many words a thread accumulates
//   aligned()                   whether every column can be read in pairs
//   nullable(), valid(row)      whether any column has NULLs; whether this row has none
//   Pairs load(index)           rows 2 * index and 2 * index + 1
//   ordinary(pairs, side)       whether one of those two rows is small enough for the words
//   add(words, pairs, side, on) adds it if `on`, without branching
//   add_exactly(row)            adds any row to the totals
//   flush(sums)                 adds the block's words to the totals; every thread calls it
template <class Query>
DEVICE void scan(const Query& query, u64 rows) {
    // With two blocks on a multiprocessor, this keeps enough bytes in flight to hide the latency.
    constexpr u32 LOADS = 2;
    constexpr u32 TILE_PAIRS = LOADS * BLOCK_THREADS;
    constexpr u32 ROUND_TILES = (1u << ROUND_BITS) / (2 * TILE_PAIRS);

    const u64 pairs = query.aligned() ? rows / 2 : 0;
    const bool nullable = query.nullable();

    // Both loops depend only on the block, so all of its threads reach each flush.
    for (u64 tile = u64(block_index()) * TILE_PAIRS; tile < pairs;) {
        u64 words[Query::WORDS] = {};
        for (u32 done = 0; done < ROUND_TILES && tile < pairs; ++done) {
            // A thread's `slot` is one of its 2 * LOADS rows in this tile.
            const u64 first = tile + thread_index();
            const auto pair_of = [=](u32 slot) { return first + slot / 2 * BLOCK_THREADS; };
            const auto row_of = [=](u32 slot) { return 2 * pair_of(slot) + slot % 2; };

            // Past the end a thread reads pair 0 and ignores it: a branch would serialise the loads.
            typename Query::Pairs loaded[LOADS];
            u32 pending = 0;
            UNROLL for (u32 i = 0; i < LOADS; ++i) {
                const bool inside = pair_of(2 * i) < pairs;
                loaded[i] = query.load(inside ? pair_of(2 * i) : 0);
                pending |= inside ? 3u << 2 * i : 0;
            }

            u32 valid = pending;
            if (nullable) {
                UNROLL for (u32 slot = 0; slot < 2 * LOADS; ++slot) {
                    if ((pending >> slot & 1) && !query.valid(row_of(slot))) valid ^= 1u << slot;
                }
            }

            UNROLL for (u32 slot = 0; slot < 2 * LOADS; ++slot) {
                const bool ordinary = (valid >> slot & 1) & query.ordinary(loaded[slot / 2], slot % 2);
                query.add(words, loaded[slot / 2], slot % 2, ordinary);
                pending ^= u32(ordinary) << slot;
            }
            for (u32 slot = 0; pending != 0; ++slot, pending >>= 1) {
                if (pending & 1) query.add_exactly(row_of(slot));
            }
            tile += u64(block_count()) * TILE_PAIRS;
        }
        query.flush(BlockSums<Query::WORDS>(words));
    }

    // An odd last row, or every row of a misaligned view. The last block has the fewest tiles.
    const u64 from_last = u64(block_count() - 1 - block_index()) * BLOCK_THREADS + thread_index();
    for (u64 row = 2 * pairs + from_last; row < rows; row += u64(block_count()) * BLOCK_THREADS) {
        query.add_exactly(row);
    }
}
