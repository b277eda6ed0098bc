// Records: rows as 64-bit words, which is the form in which they are hashed and partitioned.
//
// A record is a tag, a word for each key, and then the words of each other field. From its lowest bit,
// the tag has the row's number, the DONE flag, and a bit for each field that is NULL. The host's half
// is src/ops/record.rs.
#pragma once

#include "column.cuh"

namespace ops {

constexpr u32 MOST_FIELDS = 16;
constexpr u32 FIRST_NULL_BIT = 64 - MOST_FIELDS;
// A gather has filled the record, a join has matched it, or a group-by has merged it into another.
constexpr u64 DONE = 1ull << (FIRST_NULL_BIT - 1);

DEVICE u64 row_of(const u64* record) { return record[0] & (DONE - 1); }
DEVICE u64 null_bit(u32 field) { return 1ull << (FIRST_NULL_BIT + field); }

// What a field is for, which decides its form.
enum Role : u32 { KEY, WIDE, COUNT, SUM, FLOAT_SUM, MIN, MAX, UNSIGNED_MIN, UNSIGNED_MAX };

// A sum has a word above its 128 bits, so that only the final total can overflow.
DEVICE u32 words_of(Role role) { return role == SUM ? 3 : role == WIDE ? 2 : 1; }

// Where a field is in its record, and what it holds.
struct Field {
    u32 index, word;
    Role role;
    Type type;
};

// SplitMix64's finaliser.
DEVICE u64 mix(u64 x) {
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9ull;
    x = (x ^ x >> 27) * 0x94D049BB133111EBull;
    return x ^ x >> 31;
}

struct Shape {
    u32 words, keys;

    template <class Word>
    DEVICE Word* at(Word* records, u32 index) const { return records + u64(index) * words; }

    DEVICE u64 null_keys(const u64* record) const { return record[0] >> FIRST_NULL_BIT & ((1u << keys) - 1); }

    // Each seed gives another function, so that the keys of one partition still spread over a table.
    DEVICE u64 hash(const u64* record, u32 seed) const {
        u64 hash = (u64(seed) << MOST_FIELDS | null_keys(record)) * 0x9E3779B97F4A7C15ull;
        for (u32 word = 1; word <= keys; ++word) hash = mix(hash ^ record[word]);
        return hash;
    }

    // NULL equals NULL here, since a NULL key's word is zero.
    DEVICE bool same_key(const u64* a, const u64* b) const {
        for (u32 word = 1; word <= keys; ++word) {
            if (a[word] != b[word]) return false;
        }
        return null_keys(a) == null_keys(b);
    }
};

}  // namespace ops
