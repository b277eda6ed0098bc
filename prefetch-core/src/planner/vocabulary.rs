//! What goes into the planner, and what comes out.

use std::ops::Range;

use rangemap::RangeMap;
use smallvec::SmallVec;

slotmap::new_key_type! {
    /// One allocation of the user's.
    pub struct BufferId;
    /// A place on the device for a buffer, or for a window of one. It keeps its identity while it
    /// is not resident, so that a policy can remember it.
    pub struct BlockId;
    /// A declared list of coming uses.
    pub struct PlanId;
}

/// A list with an entry for each use of a launch. An ordinary launch keeps it off the heap.
pub type PerUse<T> = SmallVec<[T; 16]>;

/// A range of a buffer's bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span {
    pub start: usize,
    pub end: usize,
}

impl Span {
    pub fn len(self) -> usize {
        self.end - self.start
    }

    pub fn range(self) -> Range<usize> {
        self.start..self.end
    }

    pub fn contains(self, other: Self) -> bool {
        self.start <= other.start && other.end <= self.end
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.start < other.end && other.start < self.end
    }

    /// The part of this span that lies in `range`, which must overlap it.
    pub fn clip(self, range: &Range<usize>) -> Self {
        Self::from(self.start.max(range.start)..self.end.min(range.end))
    }

    /// Its pieces, when it is cut at each multiple of `page_bytes`.
    pub fn pages(self, page_bytes: usize) -> impl Iterator<Item = Self> {
        let starts = (self.start - self.start % page_bytes..self.end).step_by(page_bytes);
        starts.map(move |start| self.clip(&(start..start.saturating_add(page_bytes))))
    }

    /// What falls to `part` of `bytes` that are spread evenly over this span.
    pub fn share_of(self, bytes: usize, part: Self) -> usize {
        (bytes as u128 * part.len() as u128 / self.len() as u128) as usize
    }

    /// Removes from a map the parts of this span that have `value`.
    pub(super) fn remove_from<V: Clone + Eq>(self, map: &mut RangeMap<usize, V>, value: &V) {
        let found = map.overlapping(self.range()).filter(|&(_, it)| it == value);
        let parts: PerUse<_> = found.map(|(range, _)| self.clip(range)).collect();
        parts.into_iter().for_each(|part| map.remove(part.range()));
    }

    /// The smallest span that contains both.
    pub fn hull(self, other: Self) -> Self {
        Self::from(self.start.min(other.start)..self.end.max(other.end))
    }
}

impl From<Range<usize>> for Span {
    fn from(Range { start, end }: Range<usize>) -> Self {
        Self { start, end }
    }
}

/// What a kernel does with some bytes.
// A whole word, since padding would have every launch copy each `Use` in odd pieces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(usize)]
pub enum Access {
    Read,
    /// Reads and writes them.
    Write,
    /// Writes them without reading, so their old values need not be loaded.
    Overwrite,
}

impl Access {
    pub fn reads(self) -> bool {
        self != Self::Overwrite
    }

    pub fn writes(self) -> bool {
        self != Self::Read
    }
}

/// One access to a span, never empty, of one buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Use {
    pub buffer: BufferId,
    pub span: Span,
    pub access: Access,
}

/// One step for a back end to carry out: `action`, on the bytes `span` of `buffer`, in `block`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Move {
    pub action: Action,
    pub buffer: BufferId,
    pub block: BlockId,
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Take `bytes` of device memory, padding included, for the block. That leaves `free` bytes of
    /// the budget, which is the most that the back end may keep for reuse.
    Allocate { bytes: usize, free: usize },
    /// Bring saved bytes into the block, and decompress them if need be.
    Load,
    /// Copy from another block of the same buffer into the block.
    Gather { from: BlockId },
    /// Copy from the block to the host, as it is.
    WriteBack,
    /// Give up the block's memory; its contents live on in the saved copy.
    Evict,
    /// Give up the block's memory; its contents are dead, or in another block.
    Release,
}

/// Why some uses could not be made resident. None of them is left pinned.
#[derive(Debug, PartialEq, Eq)]
pub enum Refusal<E> {
    /// They need more than the whole budget.
    TooLarge { needed: usize },
    /// They would fit, but for what others have pinned.
    Pinned { needed: usize, pinned: usize },
    /// The mover failed.
    Mover(E),
}

impl<E> Refusal<E> {
    /// The error of a call that asked for no room.
    pub fn into_mover(self) -> E {
        let Self::Mover(error) = self else { unreachable!("no room was asked for") };
        error
    }
}

impl<E> From<E> for Refusal<E> {
    fn from(error: E) -> Self {
        Self::Mover(error)
    }
}

/// What the planner's moves add up to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traffic {
    /// What crossed the link, at its size there.
    pub to_device_bytes: u64,
    pub to_host_bytes: u64,
    /// What came into blocks, at its raw size: over the link, or from a compressed page.
    pub loaded_bytes: u64,
    /// The part of that which was decompressed.
    pub decompressed_bytes: u64,
    pub peak_device_bytes: u64,
}

impl Traffic {
    pub(super) fn count_load(&mut self, bytes: usize, link_bytes: usize, decompressed: usize) {
        self.loaded_bytes = self.loaded_bytes.saturating_add(bytes as u64);
        self.to_device_bytes = self.to_device_bytes.saturating_add(link_bytes as u64);
        self.decompressed_bytes = self.decompressed_bytes.saturating_add(decompressed as u64);
    }
}

/// How far an eviction sends a block's bytes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Destination {
    /// Compressed on the device, as far as they compress and there is room.
    Device,
    /// Compressed, off the device.
    Host,
    /// Nowhere new: the saved copy keeps its form.
    Unchanged,
}

/// Who wants room that no launch needs yet.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Claimant {
    /// The policy, for a use at this time.
    Policy(u64),
    /// A hint, for which compressed pages leave the device too.
    User,
}
