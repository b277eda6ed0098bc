//! Amounts of memory, as people write and read them.

use std::fmt;
use std::str::FromStr;

use crate::ParseError;

/// An amount of memory: a number of bytes, or a share of a tier's total.
///
/// ```
/// # use prefetch_core::Size;
/// let bytes = |text: &str| text.parse::<Size>().unwrap().resolve(1000);
/// assert_eq!(bytes("512MiB"), 512 << 20);
/// assert_eq!(bytes("4g"), 4 << 30);
/// assert_eq!(bytes("1.5 GB"), 1_500_000_000);
/// assert_eq!(bytes("80%"), 800);
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Size {
    /// So many bytes.
    Bytes(usize),
    /// So many percent of the total.
    Percent(f64),
}

impl Size {
    /// The bytes that this comes to, in a tier of `total` bytes.
    pub fn resolve(self, total: usize) -> usize {
        match self {
            Self::Bytes(bytes) => bytes,
            Self::Percent(percent) => (total as f64 * percent / 100.0) as usize,
        }
    }

    /// The same for the host's memory, within the limit of each cgroup that this process is in.
    pub fn resolve_on_host(self) -> usize {
        self.resolve(crate::system::memory().total)
    }

    fn parse(text: &str) -> Option<Self> {
        let digits = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
        let (number, unit) = (&text[..digits], text[digits..].trim_start());
        if unit == "%" {
            return number.parse().ok().filter(|&percent| percent <= 100.0).map(Self::Percent);
        }
        let unit = unit_bytes(unit)?;
        // Whole numbers all the way, since a float cannot hold every byte count.
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if unit == 1 && !fraction.is_empty() {
            return None;
        }
        let scaled: u128 = format!("{whole}{fraction}").parse().ok()?;
        let scale = 10u128.checked_pow(fraction.len().try_into().ok()?)?;
        (scaled.checked_mul(unit)? / scale).try_into().ok().map(Self::Bytes)
    }
}

fn unit_bytes(unit: &str) -> Option<u128> {
    if matches!(unit, "" | "b") {
        return Some(1);
    }
    let (prefix, rest) = unit.split_at_checked(1)?;
    let base: u128 = match rest {
        "" | "i" | "ib" => 1024,
        "b" => 1000,
        _ => return None,
    };
    Some(base.pow("kmgt".find(prefix)? as u32 + 1))
}

impl FromStr for Size {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        const FORMS: &str = "a size: bytes, 512MiB or 4g (binary), 1.5 GB (decimal), or up to 100%";
        Self::parse(&text.trim().to_ascii_lowercase()).ok_or_else(|| ParseError::new(text, FORMS))
    }
}

impl From<usize> for Size {
    fn from(bytes: usize) -> Self {
        Self::Bytes(bytes)
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Bytes(bytes) => Bytes(bytes).fmt(f),
            Self::Percent(percent) => f.pad(&format!("{percent}%")),
        }
    }
}

/// Displays a number of bytes in binary units, as in `4.0 GiB`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Bytes(pub usize);

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const UNITS: [&str; 7] = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
        let power = self.0.max(1).ilog(1024);
        let (amount, unit) = (self.0 as f64 / 1024f64.powi(power as i32), UNITS[power as usize]);
        f.pad(&format!("{amount:.*} {unit}", usize::from(power > 0)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_ignore_case_and_spaces_and_stay_exact() {
        for (text, bytes) in [
            ("1048576", 1 << 20),
            (" 512 mib ", 512 << 20),
            ("4G", 4 << 30),
            ("2Ki", 2048),
            (".5k", 512),
            ("1.1 GB", 1_100_000_000),
            ("9007199254740993 B", (1 << 53) + 1),
            ("12.5 %", 125),
        ] {
            assert_eq!(text.parse::<Size>().unwrap().resolve(1000), bytes, "{text}");
        }
    }

    #[test]
    fn anything_else_is_refused_with_the_accepted_forms() {
        let huge = "99999999999999999999t";
        for text in ["", "g", "-1", "1e9", "1,5g", "1.2.3g", "1.5", "4 gigs", "101%", "4é", huge] {
            let message = text.parse::<Size>().unwrap_err().to_string();
            assert!(message.contains(text) && message.contains("512MiB"), "{message}");
        }
    }

    #[test]
    fn byte_counts_display_in_binary_units() {
        let shown = [0, 1023, 1536, 6 << 30].map(|bytes| Bytes(bytes).to_string());
        assert_eq!(shown, ["0 B", "1023 B", "1.5 KiB", "6.0 GiB"]);
    }
}
