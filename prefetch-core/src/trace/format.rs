//! The lines of a trace, as they are written and read. `docs/traces.md` has the format.
//!
//! Times are nanoseconds from the trace's start. Launches and managers are numbered from 1.
#![allow(missing_docs, reason = "each field is the format's field of the same name")]

use std::ops::Not;

use serde::{Deserialize, Serialize};

/// The version of the format that is written, and the newest that can be read.
pub const VERSION: u64 = 1;

/// One line, by its `op`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "op", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Line {
    /// The first line.
    Trace { version: u64 },
    /// A manager was built.
    Manager(Setup),
    /// A buffer was made. It starts on the device unless `on` says otherwise.
    Alloc {
        id: u64,
        bytes: u64,
        #[serde(skip_serializing_if = "Option::is_none")]
        on: Option<Side>,
        #[serde(skip_serializing_if = "Option::is_none")]
        unwritten: Option<Unwritten>,
    },
    /// A launch or a guard used buffers.
    Launch(Launch),
    /// A buffer was dropped.
    Free { id: u64 },
    /// Bytes were given up, by `discard` or after their last use.
    Discard(Moved),
    /// A buffer was named.
    Name { id: u64, name: String },
    /// A buffer was pinned for good, at that source line.
    Expose { id: u64, location: String },
    /// The budget was changed.
    Budget { bytes: u64 },
    /// Bytes came to the device.
    Load(Moved),
    /// Bytes that were changed, or newly compressed, went to the host.
    WriteBack(Moved),
    /// A page was found to compress to `size`.
    Measure(Moved),
    /// A page was compressed to `size`, and stayed on the device.
    Compress(Moved),
    /// Bytes were restored from such a page.
    Decompress(Moved),
    /// Bytes gave up their device memory.
    Evict(Moved),
    /// A launch's stream was free at `ready`, and waited for its data until `start`.
    Kernel { launch: u64, ready: i64, start: i64, end: i64 },
    /// A transfer ran.
    Copy(Transfer),
    /// The contents of a manager's tiers changed.
    Held(Held),
    /// An `op` that this version does not know.
    #[serde(other)]
    Other,
}

/// An end of the link.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Side {
    Host,
    Device,
}

/// What a new buffer holds that has nothing to load or to write back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Unwritten {
    Zeros,
    Unspecified,
}

/// A manager's settings. It pads buffers to a multiple of `granule`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Setup {
    pub device: String,
    pub modelled: bool,
    pub memory: String,
    pub policy: String,
    pub budget: usize,
    pub granule: usize,
}

/// What a launch reads, reads and writes, and only writes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Launch {
    pub site: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub read: Vec<Entry>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub write: Vec<Entry>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub overwrite: Vec<Entry>,
    /// Whether `CUDF_PREFETCH` had its hints off.
    #[serde(skip_serializing_if = "Not::not")]
    pub unhinted: bool,
}

/// A buffer by its id, or a range of one, which by default runs from its start and to its end.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(untagged, expecting = "an id or a range")]
pub enum Entry {
    Whole(u64),
    Part { id: u64, offset: Option<usize>, bytes: Option<usize> },
}

impl Entry {
    /// The buffer.
    pub fn id(self) -> u64 {
        let (Self::Whole(id) | Self::Part { id, .. }) = self;
        id
    }
}

/// Some bytes of a buffer.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Moved {
    pub id: u64,
    pub offset: u64,
    pub bytes: u64,
    /// What they take compressed, if they are.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size: Option<u64>,
    /// For a load, the launch that found these bytes missing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub launch: Option<u64>,
}

impl Moved {
    /// What a load or a write-back put on the link.
    pub fn link_bytes(&self) -> u64 {
        self.size.unwrap_or(self.bytes)
    }
}

/// A copy, or for `managed` memory a batch of prefetches.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Transfer {
    pub to: Side,
    pub bytes: u64,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub pageable: bool,
    pub start: i64,
    pub end: i64,
}

/// The bytes in a manager's tiers, as `[device, host, disk]`, and its disk traffic so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Held {
    pub at: i64,
    pub manager: u64,
    pub now: [u64; 3],
    pub peak: [u64; 3],
    /// What is compressed on the device, as `[raw, compressed]`.
    #[serde(default)]
    pub compressed: [u64; 2],
    /// The same for host memory and the disk.
    #[serde(default)]
    pub spilled_compressed: [u64; 2],
    pub to_disk: u64,
    pub from_disk: u64,
}
