//! The kinds of memory, and how each runs out.

use std::fmt;

use cudarc::driver::DriverError;

use crate::{Error, driver};

/// The kind of memory that a [`Resource`](super::Resource) allocates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Kind {
    /// The GPU's own memory, which the host cannot address.
    Device,
    /// Unified memory, whose pages move between the host and the GPU.
    Managed,
    /// Page-locked host memory.
    Pinned,
}

impl Kind {
    /// What to report when the driver refuses `bytes` of this kind.
    pub(super) fn refused(self, bytes: usize, error: DriverError) -> Error {
        if !driver::is_out_of_memory(error) {
            return error.into();
        }
        let advice = match self {
            Self::Device => "the GPU is full, so free some of its memory",
            Self::Managed => "it is bounded by the host's memory, so free some columns",
            Self::Pinned => "free some columns, or raise the limit on locked memory",
        };
        Error::out_of_memory(self, bytes, advice)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Device => "device",
            Self::Managed => "managed",
            Self::Pinned => "pinned host",
        })
    }
}

impl Error {
    /// The error of a [`Resource`](super::Resource) that has no room for `needed` bytes. `advice`
    /// says what was there, and what to change.
    pub fn out_of_memory(kind: Kind, needed: usize, advice: impl Into<String>) -> Self {
        Self::OutOfMemory { memory: kind, needed, advice: advice.into() }
    }
}
