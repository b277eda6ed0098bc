//! The host's half of `Total` in `cuda/stats.cu`.

use std::fmt;

use bytemuck::{Pod, Zeroable};
use cudarc::driver::{DeviceRepr, ValidAsZeroBits};

use super::Number;

/// What one column's values come to.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Summary {
    /// The values that are not null.
    pub count: u64,
    /// The least of those that are not NaN, if there is one.
    pub min: Option<Figure>,
    /// The greatest of those that are not NaN, if there is one.
    pub max: Option<Figure>,
    /// Their sum, if there are any.
    pub sum: Option<Figure>,
}

/// A figure of a [`Summary`].
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Figure {
    /// For a column of integers or decimals.
    Integer(Integer),
    /// For a column of floats.
    Float(f64),
}

/// A signed integer of 320 bits, which displays in decimal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Integer([u64; 5]);

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Total {
    sum: Integer,
    least: Integer,
    greatest: Integer,
    float_sum: f64,
    float_lost: f64,
    count: u64,
    ranked: u64,
}

// SAFETY: it is `repr(C)`, and holds only numbers.
unsafe impl DeviceRepr for Total {}
// SAFETY: any bits are valid numbers.
unsafe impl ValidAsZeroBits for Total {}

impl Total {
    pub(super) fn summary(&self, number: Number) -> Summary {
        let [min, max, sum] = if matches!(number, Number::F16 | Number::F32 | Number::F64) {
            // Once a sum is infinite, what it has lost is NaN and means nothing.
            let lost = if self.float_lost.is_finite() { self.float_lost } else { 0.0 };
            [unranked(self.least), unranked(self.greatest), self.float_sum + lost]
                .map(Figure::Float)
        } else {
            [self.least, self.greatest, self.sum].map(Figure::Integer)
        };
        let [min, max] = [min, max].map(|extreme| (self.ranked > 0).then_some(extreme));
        Summary { count: self.count, min, max, sum: (self.count > 0).then_some(sum) }
    }
}

/// The float of a rank: its bits, with all but the sign flipped for a negative one.
fn unranked(Integer([rank, ..]): Integer) -> f64 {
    f64::from_bits(rank ^ (rank.cast_signed() >> 63).cast_unsigned() >> 1)
}

impl fmt::Display for Integer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mut words, negative) = (self.0, self.0[4].cast_signed() < 0);
        if negative {
            let mut carry = true;
            words.iter_mut().for_each(|word| (*word, carry) = (!*word).carrying_add(0, carry));
        }
        let mut digits = Vec::new();
        while digits.is_empty() || words != [0; 5] {
            let remainder = words.iter_mut().rfold(0, |remainder, word| {
                let dividend = remainder << 64 | u128::from(*word);
                *word = (dividend / 10) as u64;
                dividend % 10
            });
            digits.push(char::from(b'0' + remainder as u8));
        }
        f.pad_integral(!negative, "", &digits.iter().rev().collect::<String>())
    }
}
