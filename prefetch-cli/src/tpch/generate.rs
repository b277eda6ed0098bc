//! Generates `lineitem`, a part at a time.

use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow_array::{
    ArrayRef, Date32Array, Decimal64Array, DictionaryArray, Int32Array, RecordBatch, StringArray,
};
use prefetch_kernels::tpch::column::{DISCOUNT, PRICE, QUANTITY, SHIP_DATE, TAX};
use tpchgen::dates::GenerateUtils;
use tpchgen::distribution::Distributions;
use tpchgen::generators::{LineItem, LineItemGenerator, OrderGenerator};
use tpchgen::text::TextPool;

use super::query::{LINE_STATUS, RETURN_FLAG};
use crate::parallel::for_each_unordered;
use crate::{Error, Result};

/// An order has four rows on average.
const ORDERS_PER_PART: i64 = 4096;

/// Only the comments, which no query here reads, come from the pool of text. The standard one
/// takes seconds and 300 MiB to make.
const TEXT_POOL_BYTES: i32 = 4096;

/// Makes the standard rows of `lineitem`, with the columns that Q1 and Q6 read.
#[derive(Debug)]
pub struct Generator {
    scale: f64,
    parts: i32,
    text: TextPool,
}

impl Generator {
    /// The scale factors that can be generated. Below them, there would be no supplier.
    pub const SCALES: RangeInclusive<f64> = 0.0001..=10_000.0;

    /// A generator for this scale factor, at which 1 is about six million rows.
    ///
    /// # Errors
    ///
    /// If `scale` is not among [`SCALES`](Self::SCALES).
    pub fn new(scale: f64) -> Result<Self> {
        if !Self::SCALES.contains(&scale) {
            let (least, most) = Self::SCALES.into_inner();
            let message = format!("cannot generate scale factor {scale}; choose {least} to {most}");
            return Err(Error::Input(message));
        }
        let orders = OrderGenerator::calculate_row_count(scale, 1, 1);
        Ok(Self {
            scale,
            parts: (orders / ORDERS_PER_PART + 1) as i32,
            text: TextPool::new(TEXT_POOL_BYTES, Distributions::static_default()),
        })
    }

    /// The number of parts, each of some thousands of rows.
    pub fn parts(&self) -> usize {
        self.parts as usize
    }

    /// Makes one part. The parts are independent, and in order they are the whole table.
    ///
    /// # Panics
    ///
    /// If `index` is not below [`parts`](Self::parts).
    pub fn part(&self, index: usize) -> RecordBatch {
        let rows: Vec<LineItem<'_>> = LineItemGenerator::new_with_distributions_and_text_pool(
            self.scale,
            self.part_number(index),
            self.parts,
            Distributions::static_default(),
            &self.text,
        )
        .into_iter()
        .collect();

        let dates = rows.iter().map(|row| row.l_shipdate.to_unix_epoch());
        RecordBatch::try_from_iter([
            (QUANTITY, decimals(rows.iter().map(|row| row.l_quantity * 100))),
            (PRICE, decimals(rows.iter().map(|row| row.l_extendedprice.0))),
            (DISCOUNT, decimals(rows.iter().map(|row| row.l_discount.0))),
            (TAX, decimals(rows.iter().map(|row| row.l_tax.0))),
            (RETURN_FLAG, flags(rows.iter().map(|row| row.l_returnflag))),
            (LINE_STATUS, flags(rows.iter().map(|row| row.l_linestatus))),
            (SHIP_DATE, Arc::new(Date32Array::from_iter_values(dates))),
        ])
        .expect("every column has a value for each row")
    }

    /// Counts the rows without making them, by drawing only each order's number of lines.
    pub(super) fn count_rows(&self) -> Result<u64> {
        let (base, scale, parts) = (OrderGenerator::SCALE_BASE, self.scale, self.parts);
        let count_part = |index| {
            let part = self.part_number(index);
            let mut lines = OrderGenerator::create_line_count_random();
            lines.advance_rows(GenerateUtils::calculate_start_index(base, scale, part, parts));
            let orders = 0..GenerateUtils::calculate_row_count(base, scale, part, parts);
            // An order draws once from this stream, so there is nothing to skip between orders.
            std::iter::once(Ok(orders.map(|_| lines.next_value() as u64).sum::<u64>()))
        };
        let mut total = 0;
        for_each_unordered(self.parts(), count_part, |rows| {
            total += rows;
            Ok(())
        })?;
        Ok(total)
    }

    /// `tpchgen` counts its parts from 1.
    fn part_number(&self, index: usize) -> i32 {
        assert!(index < self.parts(), "there is no part {index} among {}", self.parts);
        index as i32 + 1
    }
}

fn decimals(hundredths: impl Iterator<Item = i64>) -> ArrayRef {
    let array = Decimal64Array::from_iter_values(hundredths).with_precision_and_scale(15, 2);
    Arc::new(array.expect("DECIMAL(15, 2) fits in 64 bits"))
}

/// A flag has at most three values, so searching them is faster than hashing.
fn flags<'a>(flags: impl Iterator<Item = &'a str>) -> ArrayRef {
    let mut values = Vec::new();
    let keys = Int32Array::from_iter_values(flags.map(|flag| {
        let key = values.iter().position(|&value| value == flag).unwrap_or_else(|| {
            values.push(flag);
            values.len() - 1
        });
        key as i32
    }));
    Arc::new(DictionaryArray::new(keys, Arc::new(StringArray::from(values))))
}
