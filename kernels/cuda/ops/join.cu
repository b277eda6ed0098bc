// The hash join of records that fit on the device.
//
// A key's other records, its leader's *followers*, are listed side by side. So a probe costs the same
// however often its key repeats, and each pair of the output is written by a thread of its own.
#include "table.cuh"

namespace ops {

// A leader's followers are the `count` entries of the list before `end`.
struct Run {
    u32 count, end;
};

// A probing record that gives pairs. Its leader is NONE if it is kept without a match.
struct Hit {
    u64 first_pair;
    u32 record, leader;
};

// One word counts a probe's hits and, above them, its pairs. A single atomic thus gives a hit both of
// its places, which leaves the hits sorted by their first pairs. `HIT_BITS` in src/ops/table.rs.
constexpr u32 HIT_BITS = 24;

// Finds the leaders, and counts their followers. `runs` starts as zeros.
KERNEL(4) void join_insert(const u64* records, Shape shape, u32 rows, u32* slots, Run* runs) {
    for_each(rows, [&](u32 index) {
        if (shape.null_keys(shape.at(records, index))) return;
        const u32 leader = Table{records, shape, rows}.insert(slots, index);
        if (leader != index) atomicAdd(&runs[leader].count, 1);
    });
}

// Gives each run its part of the list, and leaves `end` at the start of that. Run `rows` counts them all.
KERNEL(4) void join_reserve(u32 rows, Run* runs) {
    for_each_in_whole_warps(rows, [&](u32 index) {
        const u32 count = index < rows ? runs[index].count : 0;
        const u32 start = reserve(&runs[rows].count, count);
        if (count) runs[index].end = start;
    });
}

KERNEL(4) void join_list(const u64* records, Shape shape, u32 rows, const u32* slots, Run* runs, u32* followers) {
    if (runs[rows].count == 0) return;
    for_each(rows, [&](u32 index) {
        const u32 leader = Table{records, shape, rows}.find(slots, shape.at(records, index));
        if (leader != NONE && leader != index) followers[atomicAdd(&runs[leader].end, 1)] = index;
    });
}

// Lists the hits among `probes`, and marks those that match as DONE. With `keep_unmatched`, one that
// has never matched is a hit too. `totals` starts as zeros: the counting word, and whether that wrapped.
KERNEL(4) void join_probe(
    const u64* records, Shape shape, u32 rows, const u32* slots, const Run* runs,
    u64* probes, u32 probe_count, u32 keep_unmatched, Hit* hits, u64* totals
) {
    for_each_in_whole_warps(probe_count, [&](u32 index) {
        u32 leader = NONE;
        u64 pairs = 0;
        if (index < probe_count) {
            u64* probe = shape.at(probes, index);
            if (!shape.null_keys(probe)) leader = Table{records, shape, rows}.find(slots, probe);
            if (leader != NONE) probe[0] |= DONE;
            pairs = leader != NONE ? 1 + runs[leader].count : keep_unmatched && !(probe[0] & DONE);
        }
        const u64 amount = pairs ? pairs << HIT_BITS | 1 : 0;
        const u64 place = reserve(&totals[0], amount);
        if (!pairs) return;
        hits[place % (1u << HIT_BITS)] = {place >> HIT_BITS, index, leader};
        if (place + amount < place) atomicOr(&totals[1], 1);
    });
}

// Writes `count` of a probe's pairs, from `first` on, as the numbers of their rows.
KERNEL(4) void join_expand(
    const u64* records, Shape shape, const Run* runs, const u32* followers,
    const u64* probes, const Hit* hits, u64 hit_count, u64 pair_count, u64 first, u32 count,
    u64* probe_rows, u64* build_rows, u32* build_validity
) {
    for_each(count, [&](u32 index) {
        // Each hit has a pair at least, which narrows the search to nothing if no key repeats.
        const u64 pair = first + index, repeats = pair_count - hit_count;
        u64 low = pair > repeats ? pair - repeats : 0, high = pair < hit_count ? pair : hit_count - 1;
        while (low < high) {
            const u64 middle = (low + high + 1) / 2;
            if (hits[middle].first_pair <= pair) low = middle; else high = middle - 1;
        }
        const Hit hit = hits[low];
        const u32 member = u32(pair - hit.first_pair);
        const u32 match = member == 0 ? hit.leader : followers[runs[hit.leader].end - member];
        const u64 row = match == NONE ? 0 : row_of(shape.at(records, match));
        probe_rows[index] = row_of(shape.at(probes, hit.record));
        Output{build_rows, build_validity, sizeof(u64)}.set(index, {row, 0}, match != NONE);
    });
}

}  // namespace ops
