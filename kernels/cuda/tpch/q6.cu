// TPC-H Q6, the forecasting revenue change query. Decimals are integers at scale 2.
#include "../scan.cuh"
#include "../sum.cuh"

namespace q6 {

constexpr i32 FIRST_SHIP_DATE = 8766;  // 1994-01-01
constexpr i32 END_SHIP_DATE = 9131;    // 1995-01-01
constexpr i64 LEAST_DISCOUNT = 5;
constexpr i64 MOST_DISCOUNT = 7;
constexpr i64 END_QUANTITY = 2400;

// The totals, in the order in which src/tpch/q6.rs reads them, and also a thread's words.
enum Measure : u32 { REVENUE, ROWS, MEASURES };

// An ordinary row has a price between 0 and this power of two.
constexpr u32 PRICE_BITS = 32;
static_assert(PRICE_BITS + 3 + ROUND_BITS <= 64, "the revenue must fit");

DEVICE bool selected(i32 ship_date, i64 quantity, i64 discount) {
    return (ship_date >= FIRST_SHIP_DATE) & (ship_date < END_SHIP_DATE) & (quantity < END_QUANTITY) &
           (discount >= LEAST_DISCOUNT) & (discount <= MOST_DISCOUNT);
}

struct Query {
    static constexpr u32 WORDS = MEASURES;

    Column<i32> ship_date;
    Column<i64> quantity, price, discount;
    // This block's copy of the totals.
    Sum* totals;

    struct Pairs {
        Pair<i32> ship_date;
        Pair<i64> quantity, price, discount;
    };

    DEVICE bool aligned() const {
        return ship_date.aligned() & quantity.aligned() & price.aligned() & discount.aligned();
    }

    DEVICE bool nullable() const {
        return ship_date.validity || quantity.validity || price.validity || discount.validity;
    }

    DEVICE bool valid(u64 row) const {
        return ship_date.valid(row) & quantity.valid(row) & price.valid(row) & discount.valid(row);
    }

    DEVICE Pairs load(u64 i) const {
        return {ship_date.pair(i), quantity.pair(i), price.pair(i), discount.pair(i)};
    }

    // As an unsigned number, a negative price is too large.
    static DEVICE bool ordinary(const Pairs& rows, u32 side) {
        return u64(rows.price.values[side]) < 1ull << PRICE_BITS;
    }

    static DEVICE void add(u64 (&words)[WORDS], const Pairs& rows, u32 side, bool on) {
        const i64 discount = rows.discount.values[side];
        on &= selected(rows.ship_date.values[side], rows.quantity.values[side], discount);
        words[REVENUE] += u64(u32(rows.price.values[side])) * (on ? u32(discount) : 0);
        words[ROWS] += on;
    }

    DEVICE void add_exactly(u64 row) const {
        if (!(ship_date.valid(row) && quantity.valid(row) && discount.valid(row))) return;
        if (!selected(ship_date.values[row], quantity.values[row], discount.values[row])) return;
        totals[ROWS].add(widen(1));
        totals[REVENUE].add_unless_null(price.valid(row), widen(price.values[row]) * widen(discount.values[row]));
    }

    DEVICE void flush(const BlockSums<WORDS>& sums) const {
        for (u32 i = thread_index(); i < MEASURES; i += BLOCK_THREADS) totals[i].add({{sums[i]}});
    }
};

}  // namespace q6

// Adds `rows` rows to `totals`, of which there are `copies`. Blocks take the copies in turn, so that
// their atomics do not queue on one address.
KERNEL(4) void tpch_q6(
    const i32* ship_date, const u8* ship_date_validity, u64 ship_date_offset,
    const i64* quantity, const u8* quantity_validity, u64 quantity_offset,
    const i64* price, const u8* price_validity, u64 price_offset,
    const i64* discount, const u8* discount_validity, u64 discount_offset,
    u64 rows, Sum* totals, u32 copies
) {
    const q6::Query query{
        {ship_date, ship_date_validity, ship_date_offset},
        {quantity, quantity_validity, quantity_offset},
        {price, price_validity, price_offset},
        {discount, discount_validity, discount_offset},
        totals + block_index() % copies * q6::MEASURES,
    };
    scan(query, rows);
}
