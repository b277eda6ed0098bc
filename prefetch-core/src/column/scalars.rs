//! Dates and decimals, as Arrow stores them.

use std::fmt;

use bytemuck::{Pod, Zeroable};
use cudarc::driver::{DeviceRepr, ValidAsZeroBits};

/// Days since 1970-01-01. It displays as an ISO date.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Pod, Zeroable)]
#[repr(transparent)]
pub struct Date32(pub i32);

// SAFETY: it is an `i32`.
unsafe impl DeviceRepr for Date32 {}
// SAFETY: as above.
unsafe impl ValidAsZeroBits for Date32 {}

impl fmt::Display for Date32 {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // The calendar repeats every 400 years, and one such cycle starts at 2000-01-01.
        const CYCLE_DAYS: i64 = 146_097;
        let since_2000 = i64::from(self.0) - 10_957;
        let mut year = 2000 + since_2000.div_euclid(CYCLE_DAYS) * 400;
        let mut month = 1;
        let mut day = since_2000.rem_euclid(CYCLE_DAYS);
        while day >= days_in(year, month) {
            day -= days_in(year, month);
            (year, month) = (year + month / 12, month % 12 + 1);
        }
        f.pad(&format!("{year:04}-{month:02}-{:02}", day + 1))
    }
}

fn days_in(year: i64, month: i64) -> i64 {
    match month {
        2 => 28 + i64::from(year % 4 == 0 && (year % 100 != 0 || year % 400 == 0)),
        4 | 6 | 9 | 11 => 30,
        _ => 31,
    }
}

macro_rules! decimal {
    ($name:ident, $integer:ty) => {
        /// A number with `SCALE` decimal places, stored as that number times 10^`SCALE`.
        #[derive(
            Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Pod, Zeroable,
        )]
        #[repr(transparent)]
        pub struct $name<const SCALE: u32>(pub $integer);

        // SAFETY: it is an integer.
        unsafe impl<const SCALE: u32> DeviceRepr for $name<SCALE> {}
        // SAFETY: as above.
        unsafe impl<const SCALE: u32> ValidAsZeroBits for $name<SCALE> {}

        impl<const SCALE: u32> fmt::Display for $name<SCALE> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                let places = SCALE as usize;
                let mut digits = format!("{:01$}", self.0.unsigned_abs(), places + 1);
                if places > 0 {
                    digits.insert(digits.len() - places, '.');
                }
                f.pad_integral(self.0 >= 0, "", &digits)
            }
        }
    };
}
decimal!(Decimal64, i64);
decimal!(Decimal128, i128);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dates_display_in_iso_form() {
        let shown = [0, -1, 10_471, 11_016, 47_541].map(|days| Date32(days).to_string());
        assert_eq!(shown, ["1970-01-01", "1969-12-31", "1998-09-02", "2000-02-29", "2100-03-01"]);
    }

    #[test]
    fn decimals_display_at_their_full_scale() {
        assert_eq!(Decimal64::<2>(-5).to_string(), "-0.05");
        assert_eq!(Decimal64::<0>(70).to_string(), "70");
        assert_eq!(format!("{:>9}", Decimal128::<4>(123_400)), "  12.3400");
    }
}
