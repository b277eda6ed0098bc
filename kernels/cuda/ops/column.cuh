// Columns whose type is known only at run time, so that one kernel serves them all.
//
// Every thread takes the same branches here, and the kernels wait for memory in any case.
#pragma once

#include "warp.cuh"

namespace ops {

// `Kind` and `Type` in src/ops/scalar.rs. A Boolean is unsigned, and has a width of 0 bytes.
enum Kind : u32 { SIGNED, UNSIGNED, FLOAT };
struct Type {
    u32 width;
    Kind kind;
};

// A value of up to 16 bytes.
struct Value {
    u64 low, high;
};

DEVICE u64 sign_of(u64 word) { return u64(i64(word) >> 63); }

DEVICE double to_double(Value bits, u32 width) {
    return width == 4 ? __uint_as_float(u32(bits.low)) : __longlong_as_double(bits.low);
}

// Flips the magnitude of a negative double, so that doubles sort as integers do. It is its own inverse.
DEVICE u64 flip_negative(u64 word) { return word ^ (sign_of(word) >> 1); }

// A signed 128-bit integer that sorts as the value does. Both zeros are one number, and so are all
// NaNs, which come last.
DEVICE Value to_number(Value bits, Type type) {
    if (type.kind == UNSIGNED || type.width == 16) return bits;
    const u32 spare = 64 - 8 * type.width;
    u64 word = u64(i64(bits.low << spare) >> spare);
    if (type.kind == FLOAT) {
        const double x = to_double(bits, type.width);
        word = x != x ? 0x7FF8ull << 48 : x == 0 ? 0 : flip_negative(__double_as_longlong(x));
    }
    return {word, sign_of(word)};
}

DEVICE Value from_number(Value number, Type type) {
    if (type.kind != FLOAT) return number;
    const u64 word = flip_negative(number.low);
    return {type.width == 4 ? __float_as_uint(float(__longlong_as_double(word))) : word, 0};
}

DEVICE bool operator<(Value a, Value b) { return a.high == b.high ? a.low < b.low : i64(a.high) < i64(b.high); }

// A view of a bitmap, as two kernel arguments. A null pointer has every bit set.
struct Bitmap {
    const u8* bytes;
    u32 offset;

    DEVICE bool operator[](u32 row) const {
        const u32 bit = offset + row;
        return !bytes || (bytes[bit / 8] >> bit % 8 & 1);
    }
};

// The bits of a value, with zeros above them. Booleans have the bit offset of their validity.
DEVICE Value load(const void* values, u32 width, u32 bit_offset, u32 row) {
    switch (width) {
        case 0: return {Bitmap{static_cast<const u8*>(values), bit_offset}[row], 0};
        case 1: return {static_cast<const u8*>(values)[row], 0};
        case 2: return {static_cast<const u16*>(values)[row], 0};
        case 4: return {static_cast<const u32*>(values)[row], 0};
        case 8: return {static_cast<const u64*>(values)[row], 0};
        default: return static_cast<const Value*>(values)[row];
    }
}

// A new column, as two kernel arguments. Its validity starts as zeros, or is null if it has none.
struct Output {
    void* values;
    u32* validity;
    u32 width;

    DEVICE void set(u32 row, Value bits, bool valid) const {
        switch (width) {
            case 0:  // A byte for each Boolean, which a later kernel packs.
            case 1: static_cast<u8*>(values)[row] = u8(bits.low); break;
            case 2: static_cast<u16*>(values)[row] = u16(bits.low); break;
            case 4: static_cast<u32*>(values)[row] = u32(bits.low); break;
            case 8: static_cast<u64*>(values)[row] = bits.low; break;
            default: static_cast<Value*>(values)[row] = bits;
        }
        if (validity && valid) atomicOr(&validity[row / 32], 1u << row % 32);
    }
};

}  // namespace ops
