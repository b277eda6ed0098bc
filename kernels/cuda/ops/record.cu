// From columns to records and back, and the ways in which records move.
#include "record.cuh"

namespace ops {

// The first word of a NULL, which changes no aggregate.
DEVICE u64 neutral(Role role) {
    return role == MIN ? ~0ull >> 1 : role == MAX ? 1ull << 63 : role == UNSIGNED_MIN ? ~0ull : 0;
}

// Writes one field of each record. Field 0 comes first, and starts the tag.
KERNEL(4) void record_pack(
    const void* values, const u8* validity, u32 bit_offset, u32 rows, u64 first_row,
    u64* records, Shape shape, Field field
) {
    for_each(rows, [&](u32 row) {
        const bool valid = Bitmap{validity, bit_offset}[row];
        Value value{neutral(field.role), 0};
        if (valid && field.role == COUNT) {
            value.low = 1;
        } else if (valid) {
            const Value bits = load(values, field.type.width, bit_offset, row);
            value = to_number(bits, field.type);
            if (field.role == FLOAT_SUM) value.low = __double_as_longlong(to_double(bits, field.type.width));
        }

        u64* record = shape.at(records, row);
        const u64 null = valid || field.role == COUNT ? 0 : null_bit(field.index);
        if (field.index == 0) {
            record[0] = (first_row + row) | null;
        } else if (null) {
            record[0] |= null;
        }
        record[field.word] = value.low;
        if (words_of(field.role) > 1) record[field.word + 1] = value.high;
        if (words_of(field.role) > 2) record[field.word + 2] = sign_of(value.high);
    });
}

// Makes a column of one field. With `by_row`, a record goes to its own row, counted from `first_row`.
KERNEL(4) void record_unpack(
    const u64* records, Shape shape, u32 rows, Field field, u32 by_row, u64 first_row,
    void* out, u32* out_validity, u32* overflowed
) {
    for_each(rows, [&](u32 index) {
        const u64* record = shape.at(records, index);
        const u64* words = record + field.word;
        Value value{words[0], words_of(field.role) > 1 ? words[1] : 0};
        if (field.role == SUM && words[2] != sign_of(words[1])) atomicOr(&overflowed[field.index], 1);
        if (field.role != FLOAT_SUM) value = from_number(value, field.type);
        const u32 row = by_row ? u32(row_of(record) - first_row) : index;
        Output{out, out_validity, field.type.width}.set(row, value, !(record[0] & null_bit(field.index)));
    });
}

KERNEL(4) void record_copy(const u64* from, u32 words, u64* to) {
    for_each(words, [&](u32 word) { to[word] = from[word]; });
}

// `Route` in src/ops/partition.rs: which bucket a record goes to.
struct Route {
    // A record with any of these bits in its tag goes to none.
    u64 drop;
    u32 buckets;
    // Runs of records take turns among this many copies of the counters, which spreads the atomics.
    u32 copies;
    u32 seed;
    // If set, the key is a row's number, and the bucket is the first of the ranges that ends after it.
    // The last two buckets take the rows that are past every end, and the NULLs.
    u32 by_range;

    DEVICE u32 bucket(const u64* record, Shape shape, const u64* ends) const {
        if (!by_range) return __umulhi(u32(shape.hash(record, seed) >> 32), buckets);
        if (shape.null_keys(record)) return buckets - 1;
        u32 low = 0, high = buckets - 2;
        while (low < high) {
            const u32 middle = (low + high) / 2;
            if (ends[middle] > record[1]) high = middle; else low = middle + 1;
        }
        return low;
    }
};

// Both passes of a counting sort. With no `out`, it counts the records of each copy and bucket.
// Otherwise the counters say where those start in `out`.
KERNEL(4) void record_partition(
    const u64* records, Shape shape, u32 rows, Route route, const u64* ends, u32* counters, u64* out
) {
    for_each_in_whole_warps(rows, [&](u32 index) {
        const u64* record = shape.at(records, index);
        const bool kept = index < rows && !(record[0] & route.drop);
        const u32 copy = index / 256 % route.copies;
        const u32 place = take_turn(counters, kept ? copy * route.buckets + route.bucket(record, shape, ends) : NONE);
        if (!kept || !out) return;
        for (u32 word = 0; word < shape.words; ++word) shape.at(out, place)[word] = record[word];
    });
}

// Replaces the key of each record that asks for one of these `rows`, which start at `first_row`, with
// that row's value, and marks the record as DONE.
KERNEL(4) void gather_fetch(
    u64* records, Shape shape, u32 first_record, u32 count,
    const void* values, const u8* validity, u32 bit_offset, u32 width, u64 first_row, u32 rows
) {
    for_each(count, [&](u32 index) {
        u64* record = shape.at(records, first_record + index);
        const u64 row = record[1] - first_row;
        if (record[0] & DONE || row >= rows) return;
        const Value value = load(values, width, bit_offset, u32(row));
        record[0] |= DONE | (Bitmap{validity, bit_offset}[u32(row)] ? 0 : null_bit(0));
        record[1] = value.low;
        if (width > 8) record[2] = value.high;
    });
}

}  // namespace ops
