//! Compresses the pages of evicted blocks, and keeps them on the device while there is room.
//!
//! Compression is a form of the saved copy, so a kernel sees none of it, and a block that is only
//! read is compressed once. The policy still chooses the victims. Nothing divides the budget: each
//! eviction frees the difference in size, so just as much is compressed as has to be, until the raw
//! blocks are down to their [`working_room`]. What is evicted after that goes to the host, compressed.

mod choices;
mod inbox;
mod moves;
mod pages;
mod verdicts;
mod working_room;

use self::pages::DevicePages;
use self::verdicts::Verdicts;
use self::working_room::WorkingRoom;
use super::policy::Policy;
use super::{BufferId, Planner, Span};
use crate::choice::choice;

choice! {
    /// Whether `spill` memory compresses what it evicts.
    pub enum Compression {
        /// Where that pays, under the policies `auto` and `planned`.
        #[default]
        Auto = "auto",
        /// Never.
        Off = "off",
    }
}

impl Compression {
    /// What is left of it under a policy. `lru` stays the plain baseline.
    pub(crate) fn under(self, policy: Policy) -> Self {
        if policy == Policy::Lru { Self::Off } else { self }
    }
}

/// How many times as fast as the link decompression is taken to be.
const SPEEDUP: usize = 16;

/// A buffer, and the bytes of one of its pages.
type Page = (BufferId, Span);

#[derive(Default)]
pub(super) struct Compressing {
    is_on: bool,
    /// Whether any page has ever been compressed.
    is_used: bool,
    pub pages: DevicePages,
    verdicts: Verdicts,
    pub room: WorkingRoom,
    /// What all loads so far have cost, in bytes on the link. Compressed pages age by it.
    cost: u64,
    /// What was last used before this cost is taken to be of an earlier phase.
    cold_before: u64,
    /// What resident blocks take that did not compress when they were last evicted.
    pub incompressible_bytes: usize,
    may_have_inbox: bool,
    /// What the [`inbox`] takes, which is 0 while it is closed.
    pub inbox_bytes: usize,
}

impl Planner {
    pub fn with_compression(self, compression: Compression) -> Self {
        let is_on = compression == Compression::Auto;
        Self { compressing: Compressing { is_on, ..Compressing::default() }, ..self }
    }

    /// What the pages that are compressed on the device hold, and what they take of the budget.
    pub fn compressed_bytes(&self) -> (usize, usize) {
        (self.compressing.pages.raw_bytes(), self.compressing.pages.bytes())
    }

    /// The page that a buffer's byte `offset` is in.
    fn page_at(&self, buffer: BufferId, offset: usize, page_bytes: usize) -> Page {
        let start = offset - offset % page_bytes;
        (
            buffer,
            Span::from(start..self.buffers[buffer].bytes.min(start.saturating_add(page_bytes))),
        )
    }
}
