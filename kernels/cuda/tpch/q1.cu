// TPC-H Q1, the pricing summary report. Decimals are integers at scale 2.
#include "../scan.cuh"
#include "../sum.cuh"

namespace q1 {

constexpr i32 LAST_SHIP_DATE = 10471;  // 1998-12-01 less 90 days
constexpr i64 ONE = 100;

// A group's totals, in the order in which src/tpch/q1.rs reads them.
enum Measure : u32 { QUANTITY, DISCOUNT, PRICE, ROWS, DISCOUNTED_PRICE, CHARGE, MEASURES };

// An ordinary row is in one of the first groups, has a discount and a tax between 0 and ONE, and a
// quantity and a price between 0 and these powers of two.
constexpr u32 REGISTER_GROUPS = 4;
constexpr u32 QUANTITY_BITS = 24;
constexpr u32 PRICE_BITS = 31;

// A group takes four words: the quantity with the discount above it, the price with the row count
// above it, the discounted price, and the charge.
constexpr u32 GROUP_WORDS = 4;
constexpr u32 DISCOUNT_SHIFT = QUANTITY_BITS + ROUND_BITS;
constexpr u32 ROWS_SHIFT = PRICE_BITS + ROUND_BITS;
static_assert(DISCOUNT_SHIFT + 7 + ROUND_BITS <= 64, "the discounts must fit");
static_assert(ROWS_SHIFT + 1 + ROUND_BITS <= 64, "the row count must fit");
static_assert(PRICE_BITS + 7 + 8 + ROUND_BITS <= 63, "the charges must fit");

struct Query {
    static constexpr u32 WORDS = REGISTER_GROUPS * GROUP_WORDS;

    Column<u16> code;
    Column<i32> ship_date;
    Column<i64> quantity, price, discount, tax;
    // This block's copy of the totals, for the codes from `first_code` on. A group is an index here.
    Sum* totals;
    u32 first_code, groups;

    struct Pairs {
        Pair<u16> code;
        Pair<i32> ship_date;
        Pair<i64> quantity, price, discount, tax;
    };

    DEVICE bool aligned() const {
        return code.aligned() & ship_date.aligned() & quantity.aligned() & price.aligned() &
               discount.aligned() & tax.aligned();
    }

    DEVICE bool nullable() const {
        return ship_date.validity || quantity.validity || price.validity || discount.validity || tax.validity;
    }

    DEVICE bool valid(u64 row) const {
        return ship_date.valid(row) & quantity.valid(row) & price.valid(row) & discount.valid(row) &
               tax.valid(row);
    }

    DEVICE Pairs load(u64 i) const {
        return {code.pair(i), ship_date.pair(i), quantity.pair(i), price.pair(i), discount.pair(i), tax.pair(i)};
    }

    // As unsigned numbers, negative values are too large.
    DEVICE bool ordinary(const Pairs& rows, u32 side) const {
        return (rows.code.values[side] - first_code < REGISTER_GROUPS) &
               (u64(rows.quantity.values[side]) < 1ull << QUANTITY_BITS) &
               (u64(rows.price.values[side]) < 1ull << PRICE_BITS) &
               (u64(rows.discount.values[side]) <= ONE) & (u64(rows.tax.values[side]) <= ONE);
    }

    DEVICE void add(u64 (&words)[WORDS], const Pairs& rows, u32 side, bool on) const {
        const u32 discount = u32(rows.discount.values[side]);
        const u64 quantity_and_discount = u32(rows.quantity.values[side]) | u64(discount) << DISCOUNT_SHIFT;
        const u32 discounted = u32(ONE) - discount;
        const u32 charged = discounted * (u32(ONE) + u32(rows.tax.values[side]));
        on &= rows.ship_date.values[side] <= LAST_SHIP_DATE;

        // Registers cannot be indexed, so every group adds either the row or zeros.
        UNROLL for (u32 group = 0; group < REGISTER_GROUPS; ++group) {
            const bool mine = on & (rows.code.values[side] - first_code == group);
            const u32 price = mine ? u32(rows.price.values[side]) : 0;
            words[group * GROUP_WORDS + 0] += mine ? quantity_and_discount : 0;
            words[group * GROUP_WORDS + 1] += price | u64(mine) << ROWS_SHIFT;
            words[group * GROUP_WORDS + 2] += u64(price) * discounted;
            words[group * GROUP_WORDS + 3] += u64(price) * charged;
        }
    }

    DEVICE void add_exactly(u64 row) const {
        const u32 group = code.values[row] - first_code;
        if (group >= groups || !ship_date.valid(row) || ship_date.values[row] > LAST_SHIP_DATE) return;
        Sum* sums = totals + group * MEASURES;
        sums[ROWS].add(widen(1));
        sums[QUANTITY].add_unless_null(quantity.valid(row), widen(quantity.values[row]));

        const Wide rate = widen(discount.values[row]);
        sums[DISCOUNT].add_unless_null(discount.valid(row), rate);

        Wide amount = widen(price.values[row]);
        bool valid = price.valid(row);
        sums[PRICE].add_unless_null(valid, amount);

        amount = amount * multiply_add(widen(-1), rate, widen(ONE));
        valid &= discount.valid(row);
        sums[DISCOUNTED_PRICE].add_unless_null(valid, amount);

        amount = multiply_add(amount, widen(tax.values[row]), amount * widen(ONE));
        valid &= tax.valid(row);
        sums[CHARGE].add_unless_null(valid, amount);
    }

    // One thread a total, so that the block waits for one round of atomics.
    DEVICE void flush(const BlockSums<WORDS>& sums) const {
        for (u32 i = thread_index(); i < REGISTER_GROUPS * MEASURES; i += BLOCK_THREADS) {
            const u32 group = i / MEASURES, measure = i % MEASURES;
            const u32 word = measure < DISCOUNTED_PRICE ? measure / 2 : measure - 2;
            u64 value = sums[group * GROUP_WORDS + word];
            if (measure < DISCOUNTED_PRICE) {
                const u32 shift = measure < PRICE ? DISCOUNT_SHIFT : ROWS_SHIFT;
                value = measure % 2 ? value >> shift : value & ((1ull << shift) - 1);
            }
            if (group < groups) totals[i].add({{value}});
        }
    }
};

}  // namespace q1

// Adds the rows with one of `groups` codes to `totals`, which is `copies` arrays of that many groups.
// Blocks take the copies in turn, so that their atomics do not queue on one address.
KERNEL(2) void tpch_q1(
    const u16* code,
    const i32* ship_date, const u8* ship_date_validity, u64 ship_date_offset,
    const i64* quantity, const u8* quantity_validity, u64 quantity_offset,
    const i64* price, const u8* price_validity, u64 price_offset,
    const i64* discount, const u8* discount_validity, u64 discount_offset,
    const i64* tax, const u8* tax_validity, u64 tax_offset,
    u64 rows, Sum* totals, u32 copies, u32 first_code, u32 groups
) {
    const q1::Query query{
        {code, nullptr, 0},
        {ship_date, ship_date_validity, ship_date_offset},
        {quantity, quantity_validity, quantity_offset},
        {price, price_validity, price_offset},
        {discount, discount_validity, discount_offset},
        {tax, tax_validity, tax_offset},
        totals + block_index() % copies * groups * q1::MEASURES,
        first_code,
        groups,
    };
    scan(query, rows);
}
