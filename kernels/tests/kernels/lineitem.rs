//! Rows on the host: how to upload them, and what SQL makes of them.

use std::collections::BTreeMap;

use fastrand::Rng;
use prefetch_core::{Boolean, ChunkedColumn, Column, Date32, Decimal64, Element, Table};
use prefetch_kernels::tpch::Q1Row;
use prefetch_kernels::tpch::column::{self, DISCOUNT, GROUP, PRICE, QUANTITY, SHIP_DATE, TAX};

use crate::device::TestDevice;

/// Decimals are in hundredths.
#[derive(Clone, Copy)]
pub struct Row {
    pub group: u16,
    pub date: Option<i64>,
    pub quantity: Option<i64>,
    pub price: Option<i64>,
    pub discount: Option<i64>,
    pub tax: Option<i64>,
}

impl Row {
    /// A row that both queries select.
    pub const SELECTED: Self = Self {
        group: 0,
        date: Some(9000),
        quantity: Some(100),
        price: Some(12_345),
        discount: Some(6),
        tax: Some(8),
    };

    /// A row in the benchmark's own ranges.
    pub fn random(rng: &mut Rng) -> Self {
        Self {
            group: rng.u16(..4),
            date: Some(rng.i64(8036..10_562)),
            quantity: Some(rng.i64(1..=50) * 100),
            price: Some(rng.i64(90_000..10_500_000)),
            discount: Some(rng.i64(0..=10)),
            tax: Some(rng.i64(0..=8)),
        }
    }
}

/// Makes a table in which each column has the chunk length that `chunk_rows` gives for its name.
pub fn upload(device: &TestDevice, rows: &[Row], chunk_rows: impl Fn(&str) -> usize) -> Table {
    let mut table = Table::new();
    let groups: Vec<u16> = rows.iter().map(|row| row.group).collect();
    table.insert(GROUP, chunked(device, &groups, chunk_rows(GROUP))).unwrap();

    let mut insert = |name: &str, field: fn(&Row) -> Option<i64>| {
        // Under a NULL lies a value that would count, were the kernel to use it.
        let values = rows.iter().map(|row| field(row).or(field(&Row::SELECTED)).unwrap());
        if name == SHIP_DATE {
            let dates: Vec<_> = values.map(|days| Date32(days as i32)).collect();
            table.insert(name, chunked(device, &dates, chunk_rows(name))).unwrap();
        } else {
            let decimals: Vec<_> = values.map(Decimal64::<2>).collect();
            table.insert(name, chunked(device, &decimals, chunk_rows(name))).unwrap();
        }
        let valid: Vec<bool> = rows.iter().map(|row| field(row).is_some()).collect();
        if valid.contains(&false) {
            let mut validity = ChunkedColumn::new();
            for chunk in valid.chunks(chunk_rows(name)) {
                let chunk = Column::<Boolean>::from_values(&device.manager, &device.stream, chunk);
                validity.push(chunk.unwrap());
            }
            table.insert(&column::validity(name), validity).unwrap();
        }
    };
    insert(SHIP_DATE, |row| row.date);
    insert(QUANTITY, |row| row.quantity);
    insert(PRICE, |row| row.price);
    insert(DISCOUNT, |row| row.discount);
    insert(TAX, |row| row.tax);
    table
}

fn chunked<T: Element>(device: &TestDevice, values: &[T], len: usize) -> ChunkedColumn<T> {
    let mut column = ChunkedColumn::new();
    for chunk in values.chunks(len) {
        column.push(Column::from_slice(&device.manager, &device.stream, chunk).unwrap());
    }
    column
}

/// A group's code, its four sums and three averages, and its count.
pub type Group = (u16, [Option<i128>; 7], u64);

pub fn plain(row: &Q1Row) -> Group {
    let aggregates = [
        row.sum_qty.map(|sum| sum.0),
        row.sum_base_price.map(|sum| sum.0),
        row.sum_disc_price.map(|sum| sum.0),
        row.sum_charge.map(|sum| sum.0),
        row.avg_qty.map(|mean| mean.0),
        row.avg_price.map(|mean| mean.0),
        row.avg_disc.map(|mean| mean.0),
    ];
    (row.group, aggregates, row.count_order)
}

pub fn expected_q1(rows: &[Row]) -> Vec<Group> {
    let mut groups = BTreeMap::<u16, Vec<Row>>::new();
    for row in rows.iter().filter(|row| row.date.is_some_and(|date| date <= 10_471)) {
        groups.entry(row.group).or_default().push(*row);
    }
    let wide = |value: Option<i64>| value.map(i128::from);
    let discounted = |row: &Row| Some(wide(row.price)? * (100 - wide(row.discount)?));
    let aggregate = |(code, rows): (u16, Vec<Row>)| {
        let aggregates = [
            sum(&rows, |row| wide(row.quantity)),
            sum(&rows, |row| wide(row.price)),
            sum(&rows, discounted),
            sum(&rows, |row| Some(discounted(row)? * (100 + wide(row.tax)?))),
            average(&rows, |row| wide(row.quantity)),
            average(&rows, |row| wide(row.price)),
            average(&rows, |row| wide(row.discount)),
        ];
        (code, aggregates, rows.len() as u64)
    };
    groups.into_iter().map(aggregate).collect()
}

pub fn expected_q6(rows: &[Row]) -> Option<i128> {
    sum(rows, |row| {
        let selected = (8766..9131).contains(&row.date?)
            && (5..=7).contains(&row.discount?)
            && row.quantity? < 2400;
        selected.then_some(i128::from(row.price?) * i128::from(row.discount?))
    })
}

fn sum(rows: &[Row], value: impl Fn(&Row) -> Option<i128>) -> Option<i128> {
    rows.iter().filter_map(value).reduce(|a, b| a.checked_add(b).unwrap())
}

fn average(rows: &[Row], value: impl Fn(&Row) -> Option<i128>) -> Option<i128> {
    let count = rows.iter().filter_map(&value).count() as i128;
    let total = sum(rows, value)? * 10_000;
    let rounds_away = 2 * (total % count).abs() >= count;
    Some(total / count + if rounds_away { total.signum() } else { 0 })
}
