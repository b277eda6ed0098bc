//! Catches a kernel that writes what it was given for reading.

use std::hash::{DefaultHasher, Hasher};

use cudarc::driver::CudaStream;

use super::Launch;
use super::arg::Arg;
use crate::Result;
use crate::driver::{self, Toward};
use crate::manager::Pin;
use crate::planner::Access;

/// The most that is read back at once.
const PIECE_BYTES: usize = 16 << 20;

impl Launch<'_> {
    /// Each pin that is only for reading, with the name of its column.
    pub(super) fn read_only(&self, pins: &[Pin]) -> Vec<(Pin, String)> {
        let mut found = Vec::new();
        for (index, slot) in self.slots.iter().enumerate() {
            let Arg::Column(region, access) = slot.arg else { continue };
            let unnamed = || format!("argument {index} of {}", self.site);
            let mut pins = pins[slot.pin..].iter();
            region.visit(access, &mut |used| {
                if let Some(&pin) = pins.next().filter(|_| used.access == Access::Read) {
                    found.push((pin, region.name.as_deref().map_or_else(unnamed, String::from)));
                }
            });
        }
        found
    }
}

/// A hash of each pin's bytes, once all that is on `stream` has run.
pub(super) fn fingerprints(pins: &[(Pin, String)], stream: &CudaStream) -> Result<Vec<u64>> {
    let fingerprint = |&(pin, _): &(Pin, String)| {
        let (span, mut hasher) = (pin.used.span, DefaultHasher::new());
        for start in span.range().step_by(PIECE_BYTES) {
            let mut piece = vec![0; PIECE_BYTES.min(span.end - start)];
            // SAFETY: the bytes are pinned, and the copy has ended before `piece` is used.
            unsafe {
                driver::copy(
                    Toward::Host,
                    pin.address(start),
                    piece.as_mut_ptr(),
                    piece.len(),
                    stream,
                )
            }?;
            stream.synchronize()?;
            hasher.write(&piece);
        }
        Ok(hasher.finish())
    };
    pins.iter().map(fingerprint).collect()
}
