//! Q3 gives SQL's answer, also where the data breaks TPC-H's rules.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use fastrand::Rng;
use prefetch_core::{Boolean, ChunkedColumn, Date32, Decimal64, Element, Table};
use prefetch_kernels::tpch::Q3;
use prefetch_kernels::tpch::column::*;

use crate::device::TestDevice;

const DAY: i64 = 9204;
const BUILDING: i64 = 1;

/// `customer` is key and segment; `orders` key, customer, date and priority; and `lineitem` order,
/// date, price and discount.
type Rows<const N: usize> = Vec<[Option<i64>; N]>;
type Answer = Vec<(i64, Option<i128>, i64, Option<i64>)>;

fn expected(customer: &Rows<2>, orders: &Rows<4>, lineitem: &Rows<4>) -> Answer {
    let mut revenues = BTreeMap::<_, Option<i128>>::new();
    for &[key, buyer, date, priority] in orders {
        let (Some(key), Some(_), Some(date @ ..DAY)) = (key, buyer, date) else { continue };
        for _ in customer.iter().filter(|&&row| row == [buyer, Some(BUILDING)]) {
            let lines = lineitem.iter().filter(|line| line[0] == Some(key) && line[1] > Some(DAY));
            for &[.., price, discount] in lines {
                let total = revenues.entry((key, date, priority)).or_default();
                if let Some((price, discount)) = price.zip(discount) {
                    *total.get_or_insert(0) += i128::from(price) * (100 - i128::from(discount));
                }
            }
        }
    }
    let row = |((key, date, priority), revenue)| (key, revenue, date, priority);
    let mut answer: Answer = revenues.into_iter().map(row).collect();
    answer.sort_by_key(|&(key, revenue, date, priority)| {
        (Reverse(revenue), date, key, priority.is_none(), priority)
    });
    answer.truncate(10);
    answer
}

fn upload<const N: usize>(device: &TestDevice, names: [&str; N], rows: &Rows<N>) -> Table {
    fn column<T: Element>(
        device: &TestDevice,
        values: impl Iterator<Item = T>,
    ) -> ChunkedColumn<T> {
        ChunkedColumn::from_values(&device.manager, &device.stream, values).unwrap()
    }
    let mut table = Table::new();
    for (index, name) in names.into_iter().enumerate() {
        // Under a NULL lies a value that would count, were the query to use it.
        let hidden = if name == SHIP_DATE { DAY + 1 } else { 1 };
        let values = rows.iter().map(|row| row[index].unwrap_or(hidden));
        match name {
            SEGMENT => table.insert(name, column(device, values.map(|code| code as u8))),
            ORDER_DATE | SHIP_DATE => {
                table.insert(name, column(device, values.map(|day| Date32(day as i32))))
            }
            PRICE | DISCOUNT => table.insert(name, column(device, values.map(Decimal64::<2>))),
            _ => table.insert(name, column(device, values)),
        }
        .unwrap();
        let valid = rows.iter().map(|row| row[index].is_some());
        if valid.clone().any(|valid| !valid) {
            let valid =
                ChunkedColumn::<Boolean>::from_values(&device.manager, &device.stream, valid);
            table.insert(&validity(name), valid.unwrap()).unwrap();
        }
    }
    table
}

/// Returns how many rows the answer has.
#[track_caller]
fn check(budget: usize, customer: &Rows<2>, orders: &Rows<4>, lineitem: &Rows<4>) -> usize {
    let device = TestDevice::with_budget(budget);
    let answer = Q3::new(&device.manager).unwrap().run(
        &device.stream,
        &upload(&device, [CUSTOMER_KEY, SEGMENT], customer),
        &upload(&device, [ORDER_KEY, ORDER_CUSTOMER, ORDER_DATE, SHIP_PRIORITY], orders),
        &upload(&device, [LINE_ORDER, SHIP_DATE, PRICE, DISCOUNT], lineitem),
    );
    let rows = answer.unwrap().into_iter().map(|row| {
        (row.orderkey, row.revenue.map(|sum| sum.0), row.orderdate.0.into(), row.shippriority)
    });
    let expected = expected(customer, orders, lineitem);
    assert_eq!(rows.collect::<Answer>(), expected);
    expected.len()
}

fn random<const N: usize>(rng: &mut Rng, rows: usize, ranges: [(i64, i64); N]) -> Rows<N> {
    let row = |_| ranges.map(|(least, most)| (rng.u8(..10) > 0).then(|| rng.i64(least..=most)));
    (0..rows).map(row).collect()
}

#[test]
fn repeated_keys_nulls_ties_and_wide_values_give_sqls_answer() {
    let (days, wide) = ((DAY - 1, DAY + 1), (-1 << 58, 1 << 58));
    for (budget, money) in [(64 << 10, (0, 1)), (64 << 10, wide), (16 << 20, (-500, 500))] {
        let rng = &mut Rng::with_seed(money.1 as u64);
        let customer = random(rng, 300, [(1, 100), (0, 2)]);
        let orders = random(rng, 4_000, [(1, 1_500), (1, 120), days, (0, 1)]);
        let lineitem = random(rng, 5_000, [(1, 1_600), days, money, money]);
        assert_eq!(check(budget, &customer, &orders, &lineitem), 10);
    }
}

#[test]
fn a_null_revenue_comes_last_and_an_empty_table_gives_no_rows() {
    let customer = vec![[Some(1), Some(BUILDING)]];
    let orders = [1, 2].map(|key| [Some(key), Some(1), Some(0), None]).to_vec();
    let line = |key, price| [Some(key), Some(DAY + 1), price, Some(i64::MIN)];
    let lineitem = vec![line(1, None), line(2, Some(i64::MIN))];
    assert_eq!(check(1 << 20, &customer, &orders, &lineitem), 2);
    check(1 << 20, &Vec::new(), &orders, &lineitem);
    check(1 << 20, &customer, &Vec::new(), &lineitem);
    check(1 << 20, &customer, &orders, &Vec::new());
}
