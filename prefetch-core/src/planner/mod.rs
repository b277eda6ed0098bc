//! Decides what is on the device: uses in, moves out.
//!
//! The planner holds no CUDA type, no lock and no clock, so tests and `replay` run the real one.
//!
//! A *buffer* is one allocation. On the device it lives in *blocks*: usually one for all of it, but
//! a small view of a spilled buffer gets a block for just that *window*. Blocks may overlap, and
//! two maps per buffer keep them coherent: which one block holds each byte, and which bytes of the
//! *saved* copy, which may be compressed, are current. A byte in neither has no defined value.

mod compression;
mod eviction;
mod hints;
mod launches;
mod lookahead;
mod mirrors;
mod mover;
mod overlaps;
mod placement;
pub mod policy;
mod residency;
mod review;
mod room;
mod saved;
#[cfg(test)]
mod tests;
mod undeclared;
mod visits;
mod vocabulary;
mod write_back;
mod writers;

use std::collections::BTreeMap;

use rangemap::{RangeMap, RangeSet};
use slotmap::SlotMap;

use self::compression::Compressing;
pub use self::compression::Compression;
use self::hints::{Advice, Advised};
use self::lookahead::Staging;
pub use self::mover::*;
use self::policy::{Policy, Ranking};
use self::review::Review;
use self::room::Ceiling;
pub use self::saved::SavedCopies;
use self::visits::{Habits, Visits};
pub use self::vocabulary::*;
use self::write_back::Unsaved;
pub use self::write_back::WriteBack;
use self::writers::Writers;

pub struct Planner {
    budget: usize,
    aside_bytes: usize,
    ceiling: Option<Ceiling>,
    /// Blocks start at, and are padded to, a multiple of this.
    granule: usize,
    ranking: Box<dyn Ranking>,
    buffers: SlotMap<BufferId, Buffer>,
    blocks: SlotMap<BlockId, Block>,
    blocks_created: u32,
    advised: Advised,
    staging: Staging,
    habits: Habits,
    review: Review,
    unsaved: Unsaved,
    compressing: Compressing,
    launches: u64,
    /// The latest [version](Block::version) of any block.
    versions: u64,
    /// What the [live](Buffer::is_live) buffers would take if they were resident.
    live_bytes: usize,
    resident_bytes: usize,
    pinned_bytes: usize,
    traffic: Traffic,
}

struct Buffer {
    bytes: usize,
    /// Whether it has been given contents or been used, since it was made or discarded.
    is_live: bool,
    /// Whether its views get ever longer. Each window would have to be copied into the next.
    is_growing: bool,
    whole: BlockId,
    windows: BTreeMap<Span, BlockId>,
    on_device: RangeMap<usize, BlockId>,
    saved: RangeSet<usize>,
    writers: Writers,
    mirrors: Vec<Mirror>,
}

struct Block {
    buffer: BufferId,
    span: Span,
    /// What it takes of the budget while resident.
    bytes: usize,
    /// How many of the buffer's bytes it holds.
    held: usize,
    pins: u32,
    /// While it is pinned, a span that covers every pin's.
    pinned: Span,
    /// Changes whenever its bytes may.
    version: u64,
    /// Whether a kernel or a guard has been given it for reading, and so may have written it
    /// unannounced, since it was last known to equal the saved copy.
    is_lent: bool,
    /// Whether most of it failed to compress when it was last evicted.
    is_incompressible: bool,
    /// Whether the mover has snapshots for its [mirrors](Mirror).
    has_snapshots: bool,
    resident: bool,
    /// Hidden from the policy, which is to neither evict nor load it.
    parked: bool,
    /// Loaded ahead of its use, and counted in [`Staging`].
    staged: bool,
    advice: Option<Advice>,
    visits: Visits,
    /// Whether its write-back has begun, and has stalled or failed.
    is_half_saved: bool,
    /// Its key in [`Unsaved`].
    written: Option<u64>,
}

impl Block {
    /// Whether its memory has nothing that anyone needs.
    fn is_empty(&self) -> bool {
        self.held == 0 && self.pins == 0 && !self.has_snapshots
    }
}

impl Planner {
    pub fn new(budget: usize, granule: usize, policy: Policy) -> Self {
        Self::with_ranking(budget, granule, policy.ranking(budget))
    }

    pub fn with_ranking(budget: usize, granule: usize, ranking: Box<dyn Ranking>) -> Self {
        Self {
            budget,
            aside_bytes: 0,
            ceiling: None,
            granule,
            ranking,
            buffers: SlotMap::default(),
            blocks: SlotMap::default(),
            blocks_created: 0,
            advised: Advised::default(),
            staging: Staging::default(),
            habits: Habits::default(),
            review: Review::default(),
            unsaved: Unsaved::default(),
            compressing: Compressing::default(),
            launches: 0,
            versions: 0,
            live_bytes: 0,
            resident_bytes: 0,
            pinned_bytes: 0,
            traffic: Traffic::default(),
        }
    }

    pub fn traffic(&self) -> Traffic {
        self.traffic
    }

    /// What blocks, compressed pages and their inbox take of the budget.
    pub fn device_bytes(&self) -> usize {
        self.resident_bytes + self.compressing.pages.bytes() + self.compressing.inbox_bytes
    }

    /// Whether some buffer is not resident, so that moves are to be expected.
    pub fn is_oversubscribed(&self) -> bool {
        self.live_bytes > self.resident_bytes.min(self.budget)
    }

    /// Adds a buffer that has no contents yet, and takes no room.
    pub fn create(&mut self, bytes: usize) -> BufferId {
        let buffer = self.buffers.insert(Buffer {
            bytes,
            is_live: false,
            is_growing: false,
            whole: BlockId::default(),
            windows: BTreeMap::new(),
            on_device: RangeMap::new(),
            saved: RangeSet::new(),
            writers: Writers::default(),
            mirrors: Vec::new(),
        });
        self.buffers[buffer].whole = self.create_block(buffer, Span::from(0..bytes));
        buffer
    }

    /// Gives a new buffer its contents, in host memory.
    pub fn start_on_host(&mut self, id: BufferId) {
        let buffer = &mut self.buffers[id];
        let whole = buffer.whole;
        if buffer.bytes > 0 {
            buffer.saved.insert(0..buffer.bytes);
            self.set_parked(whole, false);
            self.set_live(id, true);
        }
    }

    pub fn set_growing(&mut self, id: BufferId) {
        self.buffers[id].is_growing = true;
    }

    /// Gives a new buffer, not empty, its place on the device, pinned for the use that fills it.
    pub fn start_on_device<E>(
        &mut self,
        buffer: BufferId,
        mover: &mut dyn Mover<E>,
    ) -> Result<(Use, BlockId), Refusal<E>> {
        let fill = self.whole_use(buffer, Access::Overwrite);
        let blocks = self.pin(&[fill], |ranking, blocks| ranking.allocate(blocks[0]))?;
        let restored = self.restore(&[fill], &blocks, mover);
        restored.inspect_err(|_| self.unpin_all(&[fill], &blocks, mover))?;
        Ok((fill, blocks[0]))
    }

    /// Counts bytes that went to the device from the user's memory.
    pub fn count_load(&mut self, bytes: usize) {
        self.traffic.count_load(bytes, bytes, 0);
    }

    /// Forgets a buffer, pinned or not, and writes nothing back.
    pub fn free<E>(&mut self, id: BufferId, mover: &mut dyn Mover<E>) -> Result<(), E> {
        let mut outcome = Ok(());
        self.set_live(id, false);
        for block in self.blocks_of(id) {
            if self.blocks[block].pins > 0 {
                self.pinned_bytes -= self.blocks[block].bytes;
            }
            outcome = outcome.and(self.vacate(block, Action::Release, mover));
            self.forget_block(block);
        }
        self.forget_saved(id, mover);
        self.review.forget(id);
        self.buffers.remove(id);
        if self.is_all_fitting() {
            self.close_inbox(mover);
        }
        outcome
    }

    pub fn whole_block(&self, buffer: BufferId) -> BlockId {
        self.buffers[buffer].whole
    }

    /// The bytes of its buffer that a block's memory reaches, with its padding, and the pins on all of
    /// that buffer's blocks.
    pub fn reach_and_pins(&self, block: BlockId) -> (Span, usize) {
        let Block { buffer, span, bytes, .. } = self.blocks[block];
        let buffer = &self.buffers[buffer];
        let blocks = buffer.windows.values().chain([&buffer.whole]);
        let pins = blocks.map(|&block| self.blocks[block].pins as usize).sum();
        ((span.start..buffer.bytes.min(span.start + bytes)).into(), pins)
    }

    /// The use of all of a buffer.
    pub fn whole_use(&self, buffer: BufferId, access: Access) -> Use {
        let span = Span::from(0..self.buffers[buffer].bytes);
        Use { buffer, span, access }
    }

    pub fn contains(&self, buffer: BufferId) -> bool {
        self.buffers.contains_key(buffer)
    }

    /// What `bytes` take of the budget.
    pub fn footprint(&self, bytes: usize) -> usize {
        bytes.checked_next_multiple_of(self.granule).unwrap_or(usize::MAX)
    }

    fn blocks_of(&self, id: BufferId) -> Vec<BlockId> {
        let buffer = &self.buffers[id];
        buffer.windows.values().copied().chain([buffer.whole]).collect()
    }

    fn create_block(&mut self, buffer: BufferId, span: Span) -> BlockId {
        /// 2^32 over the golden ratio. Its multiples leave no clusters, so the blocks below any
        /// rank are evenly spaced in the order of their creation.
        const GOLDEN: u32 = 0x9E37_79B9;
        self.blocks_created = self.blocks_created.wrapping_add(1);
        let rank = self.blocks_created.wrapping_mul(GOLDEN);
        let bytes = self.padded(span);
        let id = self.blocks.insert(Block {
            buffer,
            span,
            bytes,
            held: 0,
            pins: 0,
            pinned: Span::default(),
            version: 0,
            is_lent: false,
            is_incompressible: false,
            has_snapshots: false,
            resident: false,
            parked: false,
            staged: false,
            advice: None,
            visits: Visits::default(),
            is_half_saved: false,
            written: None,
        });
        self.ranking.insert(id, bytes, rank);
        // With nothing on the host there is nothing to load ahead.
        self.set_parked(id, self.buffers[buffer].saved.is_empty());
        id
    }

    /// Drops the record of a block that is not resident.
    fn forget_block(&mut self, id: BlockId) {
        let block = self.blocks.remove(id).expect("a block is forgotten once");
        self.buffers[block.buffer].windows.remove(&block.span);
        self.ranking.remove(id);
    }

    fn set_live(&mut self, id: BufferId, is_live: bool) {
        let buffer = &mut self.buffers[id];
        if std::mem::replace(&mut buffer.is_live, is_live) != is_live {
            let change = if is_live { usize::wrapping_add } else { usize::wrapping_sub };
            self.live_bytes = change(self.live_bytes, self.blocks[buffer.whole].bytes);
        }
    }

    fn note_peak(&mut self) {
        self.traffic.peak_device_bytes =
            self.traffic.peak_device_bytes.max(self.device_bytes() as u64);
    }

    fn padded(&self, span: Span) -> usize {
        self.footprint(span.len())
    }

    fn set_parked(&mut self, id: BlockId, parked: bool) {
        if std::mem::replace(&mut self.blocks[id].parked, parked) != parked {
            self.ranking.set_eligible(id, !parked);
        }
    }
}
