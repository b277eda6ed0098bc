//! Rows on the host: how to write them as Parquet, and what SQL makes of them.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::Path;
use std::sync::Arc;

use arrow_array::{ArrayRef, Date32Array, Decimal128Array, RecordBatch, StringArray};
use fastrand::Rng;
use parquet::arrow::ArrowWriter;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use serde_json::{Value, json};

/// Decimals are in hundredths.
#[derive(Clone)]
pub struct Row {
    pub flag: Option<String>,
    pub status: Option<String>,
    pub date: Option<i32>,
    pub quantity: Option<i128>,
    pub price: Option<i128>,
    pub discount: Option<i128>,
    pub tax: Option<i128>,
}

pub type Columns = Vec<(String, ArrayRef)>;

pub fn random_rows(count: usize) -> Vec<Row> {
    let mut rng = Rng::with_seed(count as u64);
    let row = |_| Row {
        flag: rng.choice(["R", "N", "A"]).map(str::to_owned),
        status: rng.choice(["O", "F"]).map(str::to_owned),
        date: Some(rng.i32(8500..10_600)),
        quantity: Some(rng.i128(1..=50) * 100),
        price: Some(rng.i128(-1_000..10_000_000)),
        discount: Some(rng.i128(0..=10)),
        tax: Some(rng.i128(0..=8)),
    };
    (0..count).map(row).collect()
}

pub fn columns(rows: &[Row]) -> Columns {
    let text = |field: fn(&Row) -> Option<&str>| -> ArrayRef {
        Arc::new(rows.iter().map(field).collect::<StringArray>())
    };
    let money = |field: fn(&Row) -> Option<i128>| -> ArrayRef {
        let array: Decimal128Array = rows.iter().map(field).collect();
        Arc::new(array.with_precision_and_scale(15, 2).unwrap())
    };
    let columns = [
        ("l_quantity", money(|row| row.quantity)),
        ("l_extendedprice", money(|row| row.price)),
        ("l_discount", money(|row| row.discount)),
        ("l_tax", money(|row| row.tax)),
        ("l_returnflag", text(|row| row.flag.as_deref())),
        ("l_linestatus", text(|row| row.status.as_deref())),
        ("l_shipdate", Arc::new(rows.iter().map(|row| row.date).collect::<Date32Array>())),
    ];
    columns.map(|(name, array)| (name.to_owned(), array)).into()
}

pub fn write(path: &Path, columns: Columns) {
    write_with(path, columns, EnabledStatistics::Chunk);
}

pub fn write_with(path: &Path, columns: Columns, statistics: EnabledStatistics) {
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let properties = WriterProperties::builder()
        .set_max_row_group_row_count(Some(7_001))
        .set_statistics_enabled(statistics);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    let file = File::create(path).unwrap();
    let mut writer = ArrowWriter::try_new(file, batch.schema(), Some(properties.build())).unwrap();
    writer.write(&batch).unwrap();
    writer.close().unwrap();
}

pub fn expected_q1(rows: &[Row]) -> Value {
    let mut groups = BTreeMap::<_, Vec<Row>>::new();
    for row in rows.iter().filter(|row| row.date.is_some_and(|date| date <= 10_471)) {
        let nulls_last = (row.flag.is_none(), &row.flag, row.status.is_none(), &row.status);
        groups.entry(nulls_last).or_default().push(row.clone());
    }
    let discounted = |row: &Row| Some(row.price? * (100 - row.discount?));
    let aggregate = |rows: &Vec<Row>| {
        json!({
            "l_returnflag": rows[0].flag,
            "l_linestatus": rows[0].status,
            "sum_qty": sum(rows, 2, |row| row.quantity),
            "sum_base_price": sum(rows, 2, |row| row.price),
            "sum_disc_price": sum(rows, 4, discounted),
            "sum_charge": sum(rows, 6, |row| Some(discounted(row)? * (100 + row.tax?))),
            "avg_qty": average(rows, |row| row.quantity),
            "avg_price": average(rows, |row| row.price),
            "avg_disc": average(rows, |row| row.discount),
            "count_order": rows.len(),
        })
    };
    groups.values().map(aggregate).collect()
}

pub fn expected_q6(rows: &[Row]) -> Value {
    let revenue = sum(rows, 4, |row| {
        let selected = (8766..9131).contains(&row.date?)
            && (5..=7).contains(&row.discount?)
            && row.quantity? < 2400;
        selected.then_some(row.price? * row.discount?)
    });
    json!([{ "revenue": revenue }])
}

fn sum(rows: &[Row], scale: usize, value: impl Fn(&Row) -> Option<i128>) -> Option<String> {
    rows.iter().filter_map(value).reduce(|a, b| a + b).map(|total| decimal(total, scale))
}

fn average(rows: &[Row], value: impl Fn(&Row) -> Option<i128>) -> Option<String> {
    let values: Vec<i128> = rows.iter().filter_map(value).collect();
    let (total, count) = (values.iter().sum::<i128>() * 10_000, values.len() as i128);
    (count > 0).then(|| decimal((total + total.signum() * (count / 2)) / count, 6))
}

fn decimal(units: i128, scale: usize) -> String {
    let mut digits = format!("{:0width$}", units.abs(), width = scale + 1);
    digits.insert(digits.len() - scale, '.');
    if units < 0 { format!("-{digits}") } else { digits }
}
