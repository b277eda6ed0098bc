// Masks, and the filter that applies them.
#include "column.cuh"

namespace ops {

// `TILE_ROWS` in src/ops/filter.rs.
constexpr u32 TILE_ROWS = 1024;

// `Limit` in src/ops/mask.rs: one end of a range.
struct Limit {
    enum Kind : u64 { UNBOUNDED, INCLUDED, EXCLUDED };
    Value bits;
    Kind kind;

    // Whether `a` and `b`, one of which is this limit, are in the order that it asks for.
    DEVICE bool allows(Value a, Value b) const { return kind == UNBOUNDED || (kind == INCLUDED ? !(b < a) : a < b); }
};

// Sets each row's bit to `test(row)`, and those that fill the last word to zero.
template <class Test>
DEVICE void write_mask(u32* mask, u32 rows, Test test) {
    warp_for_each(divide_up(rows, 32), [&](u32 word) {
        u32 bits = 0;
        for (u32 bit = 0; bit < 32; bit += LANES) {
            const u32 row = 32 * word + bit + lane();
            bits |= ballot(row < rows && test(row)) << bit;
        }
        if (lane() == 0) mask[word] = bits;
    });
}

// Calls `keep(row, place)` for a tile's selected rows, with places from `start`. Returns the next place.
template <class Keep>
DEVICE u32 select_in_tile(Bitmap mask, u32 rows, u32 tile, u32 start, Keep keep) {
    for (u32 step = 0; step < TILE_ROWS; step += LANES) {
        const u32 row = tile * TILE_ROWS + step + lane();
        const bool selected = row < rows && mask[row];
        const u32 lanes = ballot(selected);
        if (selected) keep(row, start + rank_among(lanes));
        start += __popc(lanes);
    }
    return start;
}

KERNEL(4) void mask_between(
    const void* values, const u8* validity, u32 bit_offset, Type type, u32 rows, Limit low, Limit high, u32* mask
) {
    const Value least = to_number(low.bits, type), most = to_number(high.bits, type);
    write_mask(mask, rows, [&](u32 row) {
        const Value number = to_number(load(values, type.width, bit_offset, row), type);
        return Bitmap{validity, bit_offset}[row] && low.allows(least, number) && high.allows(number, most);
    });
}

KERNEL(4) void mask_and(const u8* a, u32 a_offset, const u8* b, u32 b_offset, u32 rows, u32* mask) {
    write_mask(mask, rows, [&](u32 row) { return Bitmap{a, a_offset}[row] && Bitmap{b, b_offset}[row]; });
}

// Counts the selected rows of each tile.
KERNEL(4) void filter_count(const u8* mask, u32 mask_offset, u32 rows, u32* counts) {
    warp_for_each(divide_up(rows, TILE_ROWS), [&](u32 tile) {
        const u32 count = select_in_tile({mask, mask_offset}, rows, tile, 0, [](u32, u32) {});
        if (lane() == 0) counts[tile] = count;
    });
}

// Copies the selected rows of each tile, in order, to the output's rows from that tile's start on.
KERNEL(4) void filter_copy(
    const u8* mask, u32 mask_offset, u32 rows, const u32* starts,
    const void* values, const u8* validity, u32 bit_offset, u32 width,
    void* out, u32* out_validity
) {
    warp_for_each(divide_up(rows, TILE_ROWS), [&](u32 tile) {
        select_in_tile({mask, mask_offset}, rows, tile, starts[tile], [&](u32 row, u32 place) {
            const Value value = load(values, width, bit_offset, row);
            Output{out, out_validity, width}.set(place, value, Bitmap{validity, bit_offset}[row]);
        });
    });
}

}  // namespace ops
