//! The host's half of `cuda/sum.cuh`: from wide totals to SQL's SUM and AVG.

use bytemuck::{Pod, Zeroable};
use cudarc::driver::{DeviceRepr, ValidAsZeroBits};
use prefetch_core::Decimal128;

use crate::scan::COPIES;
use crate::{Error, Result};

/// `Sum` in `cuda/sum.cuh`.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Sum {
    /// 256 bits in two's complement, least significant word first.
    total: [u64; 4],
    /// Rows that added nothing, because their value was NULL.
    nulls: u64,
}

// SAFETY: it is `repr(C)`, and holds only integers.
unsafe impl DeviceRepr for Sum {}
// SAFETY: any bits are a valid integer.
unsafe impl ValidAsZeroBits for Sum {}

impl Sum {
    /// Adds up the [`COPIES`] equal parts of `totals`.
    pub(crate) fn merge_copies(totals: &[Self]) -> Vec<Self> {
        let len = totals.len() / COPIES as usize;
        let merge = |i| totals[i..].iter().step_by(len).fold(Self::default(), Self::plus);
        (0..len).map(merge).collect()
    }

    /// The total of a sum of ones.
    pub(crate) fn count(self) -> u64 {
        self.total[0]
    }

    /// SUM over `rows` rows: NULL unless one of them had a value.
    pub(crate) fn sum<const SCALE: u32>(
        self,
        rows: u64,
        aggregate: &'static str,
    ) -> Result<Option<Decimal128<SCALE>>> {
        let total = self.narrow().ok_or(Error::Overflow { aggregate })?;
        Ok((rows > self.nulls).then_some(Decimal128(total)))
    }

    /// AVG over `rows` rows of values at scale 2, rounded half away from zero.
    pub(crate) fn average(
        self,
        rows: u64,
        aggregate: &'static str,
    ) -> Result<Option<Decimal128<6>>> {
        // Counting in halves of the last place leaves one bit to round by.
        let halves = self.narrow().and_then(|total| total.checked_mul(2 * 10_000));
        let halves = halves.ok_or(Error::Overflow { aggregate })?;
        let mean = halves.checked_div((rows - self.nulls).into());
        Ok(mean.map(|halves| Decimal128((halves + halves.signum()) / 2)))
    }

    fn plus(mut self, other: &Self) -> Self {
        let mut carry = false;
        for (word, addend) in self.total.iter_mut().zip(other.total) {
            (*word, carry) = word.carrying_add(addend, carry);
        }
        self.nulls += other.nulls;
        self
    }

    fn narrow(self) -> Option<i128> {
        let [low, high, upper @ ..] = self.total;
        let value = i128::from(high.cast_signed()) << 64 | i128::from(low);
        let sign = if value < 0 { u64::MAX } else { 0 };
        (upper == [sign; 2]).then_some(value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn copies_merge_with_carries_and_signs() {
        let mut copies = [Sum { total: [u64::MAX, 0, 0, 0], nulls: 1 }; COPIES as usize];
        copies[0].total = [u64::MAX; 4];
        let [merged] = Sum::merge_copies(&copies)[..] else { panic!("one total went in") };
        assert_eq!(merged.narrow(), Some(i128::from(u64::MAX) * i128::from(COPIES - 1) - 1));
        assert_eq!(merged.nulls, u64::from(COPIES));
    }

    #[test]
    fn an_average_rounds_halves_away_from_zero() {
        let average =
            |total, rows| Sum { total, nulls: 0 }.average(rows, "avg").unwrap().unwrap().0;
        // 0.01 over 32 rows is 0.0003125.
        assert_eq!(average([1, 0, 0, 0], 32), 313);
        assert_eq!(average([u64::MAX; 4], 32), -313);
        assert_eq!(average([1, 0, 0, 0], 3), 3333);
    }
}
