// The one step of TPC-H Q3 that is no column operation. Decimals are integers at scale 2.
#include "../ops/column.cuh"

// revenue = price * (1 - discount), at scale 4. Any two 64-bit values give a result within 128 bits.
KERNEL(4) void tpch_q3_revenue(const i64* prices, const i64* discounts, u32 rows, ops::Value* revenues) {
    ops::for_each(rows, [&](u32 row) {
        const i64 price = prices[row], discount = discounts[row];
        const u64 whole = u64(price) * 100, rebate = u64(price) * u64(discount);
        const u64 high = u64(__mul64hi(price, 100)) - u64(__mul64hi(price, discount)) - (whole < rebate);
        revenues[row] = {whole - rebate, high};
    });
}
