// The hash group-by of records that fit on the device.
//
// A record holds the aggregates of one row or of many, so the results of batches merge as rows do.
#include "table.cuh"

namespace ops {

// The role of each field, in four bits.
struct Roles {
    u64 packed;

    DEVICE Role operator[](u32 field) const { return Role(packed >> 4 * field & 15); }
};

// Whichever thread wraps a word carries into the next, so the total is right once all are done.
DEVICE void add_wide(u64* total, const u64* value) {
    bool carry = false;
    for (u32 word = 0; word < words_of(SUM); ++word) {
        const u64 addend = value[word] + carry;
        if (addend != 0) carry = atomicAdd(&total[word], addend) + addend < addend;
    }
}

DEVICE void merge(Role role, u64* total, const u64* value) {
    switch (role) {
        case SUM: add_wide(total, value); break;
        case FLOAT_SUM: atomicAdd(reinterpret_cast<double*>(total), __longlong_as_double(*value)); break;
        case MIN: atomicMin(reinterpret_cast<i64*>(total), i64(*value)); break;
        case MAX: atomicMax(reinterpret_cast<i64*>(total), i64(*value)); break;
        case UNSIGNED_MIN: atomicMin(total, *value); break;
        case UNSIGNED_MAX: atomicMax(total, *value); break;
        default: atomicAdd(total, *value);
    }
}

// Merges each record into its key's leader, and marks it as DONE.
//
// Only its own thread touches a follower. Of a leader, atomics change the aggregates and their NULL
// bits, while the table reads just the keys and theirs.
KERNEL(4) void group_merge(u64* records, Shape shape, u32 rows, Roles roles, u32* slots) {
    for_each(rows, [&](u32 index) {
        const u32 leader_index = Table{records, shape, rows}.insert(slots, index);
        if (leader_index == index) return;
        u64 *record = shape.at(records, index), *leader = shape.at(records, leader_index);
        u32 word = 1 + shape.keys;
        for (u32 field = shape.keys; word < shape.words; word += words_of(roles[field++])) {
            if (record[0] & null_bit(field)) continue;
            merge(roles[field], leader + word, record + word);
            // NULL bits are only ever cleared, so a stale read costs no more than this atomic.
            if (leader[0] & null_bit(field)) atomicAnd(leader, ~null_bit(field));
        }
        record[0] |= DONE;
    });
}

}  // namespace ops
