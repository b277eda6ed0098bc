// A hash table that finds, for any key, one record that has it: the key's *leader*.
//
// A slot holds only a record's index, so a key of any length is claimed with one 32-bit atomic, and is
// compared in records whose keys no longer change. The slot's spare bits hold some of the hash, which
// spares most misses that comparison. Probing is linear, and at most half of the slots are taken.
#pragma once

#include "record.cuh"

namespace ops {

struct Table {
    const u64* records;
    Shape shape;
    u32 rows;

    // `slots_for` in src/ops/table.rs. They start as zeros.
    DEVICE u32 slot_count() const { return 2 * rows + 1; }

    // Returns the leader of record `index`, which is itself if it is the first to come.
    DEVICE u32 insert(u32* slots, u32 index) const {
        return search(shape.at(records, index), index, [=](u32 slot, u32 stamp) {
            // A taken slot never changes, so the records of a common key need no atomic.
            const u32 entry = *static_cast<volatile u32*>(slots + slot);
            return entry ? entry : atomicCAS(slots + slot, 0, stamp | (index + 1));
        });
    }

    // Returns the leader that has the key of `record`, or NONE.
    DEVICE u32 find(const u32* slots, const u64* record) const {
        return search(record, NONE, [=](u32 slot, u32) { return slots[slot]; });
    }

    // `visit` returns what a slot held. The search ends at the key, or else with `vacant`.
    template <class Visit>
    DEVICE u32 search(const u64* record, u32 vacant, Visit visit) const {
        const u64 hash = shape.hash(record, 0);
        const u32 index_bits = ~0u >> __clz(rows | 1), stamp = u32(hash) & ~index_bits;
        for (u32 slot = __umulhi(u32(hash >> 32), slot_count());; slot = slot + 1 == slot_count() ? 0 : slot + 1) {
            const u32 entry = visit(slot, stamp), leader = (entry & index_bits) - 1;
            if (entry == 0) return vacant;
            if ((entry & ~index_bits) == stamp && shape.same_key(record, shape.at(records, leader))) return leader;
        }
    }
};

}  // namespace ops
