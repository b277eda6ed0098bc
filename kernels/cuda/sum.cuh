// SQL's SUM, kept in an integer too wide to overflow.
#pragma once

#include "block.cuh"

// A 256-bit integer in two's complement, least significant word first. A product of three 65-bit
// numbers takes 193 bits, which leaves room to add up more rows than any memory holds.
struct Wide {
    static constexpr u32 WORDS = 4;
    u64 words[WORDS];
};

DEVICE Wide widen(i64 value) {
    const u64 sign = value < 0 ? ~0ull : 0;
    return {{u64(value), sign, sign, sign}};
}

// Returns a * b + c.
DEVICE Wide multiply_add(const Wide& a, const Wide& b, Wide c) {
    UNROLL for (u32 i = 0; i < Wide::WORDS; ++i) {
        u64 carry = 0;
        UNROLL for (u32 j = 0; i + j < Wide::WORDS; ++j) {
            const u64 low = a.words[i] * b.words[j] + carry;
            carry = multiply_high(a.words[i], b.words[j]) + (low < carry);
            c.words[i + j] += low;
            carry += c.words[i + j] < low;
        }
    }
    return c;
}

DEVICE Wide operator*(const Wide& a, const Wide& b) { return multiply_add(a, b, {}); }

// One aggregate in device memory, shared by many threads. `Sum` in src/sum.rs has its layout.
struct Sum {
    Wide total;
    // Rows that added nothing, because their value was NULL.
    u64 nulls;

    // Whichever thread wraps a word carries into the next, so the total is right once all are done.
    DEVICE void add(const Wide& value) {
        bool carry = false;
        UNROLL for (u32 i = 0; i < Wide::WORDS; ++i) {
            const u64 addend = value.words[i] + carry;
            if (addend != 0) carry = fetch_add(&total.words[i], addend) + addend < addend;
            // Otherwise the addend is either 0 or 2^64, and the carry passes through unchanged.
        }
    }

    DEVICE void add_unless_null(bool valid, const Wide& value) {
        if (valid) {
            add(value);
        } else {
            fetch_add(&nulls, 1);
        }
    }
};
