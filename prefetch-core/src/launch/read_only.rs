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

/// The columns that a kernel is to leave alone, as they were before it.
pub(super) struct Watch {
    columns: Vec<(Pin, String)>,
    before: Vec<u64>,
}

impl Watch {
    /// The name of the first that has changed, once all that is on `stream` has run.
    pub fn changed(mut self, stream: &CudaStream) -> Result<Option<String>> {
        let after = fingerprints(&self.columns, stream)?;
        let first = self.before.iter().zip(after).position(|(&before, after)| before != after);
        Ok(first.map(|index| self.columns.swap_remove(index).1))
    }
}

impl Launch<'_> {
    /// Has the audit watch the coming kernel, or else the simulator, if either is there.
    #[inline]
    pub(super) fn watch(&self, pins: &[Pin], is_audited: bool) -> Result<Option<Watch>> {
        let stream = self.lane.stream();
        if is_audited && !driver::is_capturing(stream)? {
            let columns = self.read_only(pins);
            return Ok(Some(Watch { before: fingerprints(&columns, stream)?, columns }));
        }
        if let Some(check) = driver::write_check() {
            for (pin, name) in self.read_only(pins) {
                check(pin.start(), pin.used.span.len(), &name);
            }
        }
        Ok(None)
    }

    /// Each pin that is only for reading, with the name of its column.
    fn read_only(&self, pins: &[Pin]) -> Vec<(Pin, String)> {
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
fn fingerprints(pins: &[(Pin, String)], stream: &CudaStream) -> Result<Vec<u64>> {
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
            driver::finish(stream)?;
            hasher.write(&piece);
        }
        Ok(hasher.finish())
    };
    pins.iter().map(fingerprint).collect()
}
