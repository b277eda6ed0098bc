//! A back end that really moves data, and objects to any move that a real one could not make.

use std::collections::HashMap;

use fastrand::Rng;

use crate::planner::{
    Action, BlockId, BufferId, Check, Compress, Findings, Mirror, Move, Mover, PerUse, Span, Target,
};

/// Stands for a byte. Every write has values of its own, so a stale one cannot pass by chance.
pub type Cell = u32;
const GARBAGE: Cell = Cell::MAX;
const PAGE_BYTES: usize = 32;
const INBOX_BYTES: usize = 4;

#[derive(Debug)]
pub struct Fault;

pub struct Memory {
    budget: usize,
    /// The host's copy of each buffer: `None` where it is known to be stale.
    pub host: HashMap<BufferId, Vec<Option<Cell>>>,
    pub device: HashMap<BlockId, Allocation>,
    /// The pages whose saved copy is compressed. Their values are in `host` all the same.
    pub compressed: HashMap<(BufferId, usize), Compressed>,
    pub has_inbox: bool,
    /// The share of the moves that fail.
    pub fault_rate: f32,
    rng: Rng,
}

pub struct Compressed {
    size: usize,
    device_bytes: Option<usize>,
}

pub struct Allocation {
    buffer: BufferId,
    start: usize,
    cells: Vec<Cell>,
    /// By their offset in the buffer.
    snapshots: HashMap<usize, Cell>,
    /// Its version and its cells at the latest check.
    checked: Option<(u64, Vec<Cell>)>,
}

impl Memory {
    pub fn new(budget: usize, fault_rate: f32, rng: Rng) -> Self {
        let (host, device, compressed) = Default::default();
        Self { budget, host, device, compressed, has_inbox: false, fault_rate, rng }
    }

    pub fn device_bytes(&self) -> usize {
        let blocks = self.device.values().map(|allocation| allocation.cells.len());
        let pages = self.compressed.values().filter_map(|page| page.device_bytes);
        blocks.chain(pages).chain(self.has_inbox.then_some(INBOX_BYTES)).sum()
    }

    pub fn cells(&mut self, buffer: BufferId, block: BlockId, span: Span) -> &mut [Cell] {
        let allocation = self.device.get_mut(&block).expect("the block is resident");
        assert_eq!(allocation.buffer, buffer);
        &mut allocation.cells[span.start - allocation.start..span.end - allocation.start]
    }

    pub fn saved(&mut self, buffer: BufferId, span: Span) -> &mut [Option<Cell>] {
        &mut self.host.get_mut(&buffer).expect("the buffer is live")[span.range()]
    }

    /// A real back end looks once at each version.
    fn look_at(&mut self, check: &Check) {
        let Allocation { cells, checked, .. } = self.device.get_mut(&check.block).unwrap();
        let earlier = checked.replace((check.version, cells.clone()));
        assert!(
            earlier.is_none_or(|it| it.0 != check.version || it.1 == *cells),
            "a stale version"
        );
    }

    fn attempt(&mut self) -> Result<(), Fault> {
        if self.rng.f32() < self.fault_rate { Err(Fault) } else { Ok(()) }
    }

    fn cell(&mut self, block: BlockId, at: usize) -> &mut Cell {
        let allocation = self.device.get_mut(&block).expect("the block is resident");
        &mut allocation.cells[at - allocation.start]
    }

    fn snapshots(&mut self, block: BlockId) -> &mut HashMap<usize, Cell> {
        &mut self.device.get_mut(&block).expect("the block is resident").snapshots
    }
}

impl Mover<Fault> for Memory {
    fn apply(&mut self, Move { action, buffer, block, span }: Move) -> Result<(), Fault> {
        let outcome = self.attempt();
        match action {
            Action::Evict | Action::Release => {
                self.device.remove(&block).expect("only a resident block is given up");
            }
            _ if outcome.is_err() => {}
            Action::Allocate { bytes, .. } => {
                let (cells, snapshots) = (vec![GARBAGE; bytes], HashMap::new());
                let new = Allocation { buffer, start: span.start, cells, snapshots, checked: None };
                assert!(self.device.insert(block, new).is_none(), "a block was allocated twice");
                assert!(self.device_bytes() <= self.budget, "the budget was exceeded");
            }
            Action::Load => {
                let saved: Option<Vec<_>> = self.saved(buffer, span).iter().copied().collect();
                self.cells(buffer, block, span).copy_from_slice(&saved.expect("a stale load"));
            }
            Action::Gather { from } => {
                let cells = self.cells(buffer, from, span).to_vec();
                self.cells(buffer, block, span).copy_from_slice(&cells);
            }
            Action::WriteBack => {
                let old = self.compressed.remove(&(buffer, span.start - span.start % PAGE_BYTES));
                assert!(
                    old.is_none_or(|old| old.device_bytes.is_none()),
                    "it is still on the device"
                );
                let cells = self.cells(buffer, block, span).to_vec();
                for (saved, cell) in self.saved(buffer, span).iter_mut().zip(cells) {
                    assert!(saved.replace(cell).is_none(), "a clean byte was written back");
                }
            }
        }
        outcome
    }

    fn page_bytes(&self) -> usize {
        PAGE_BYTES
    }

    fn start_checks(&mut self, checks: &[Check]) {
        checks.iter().for_each(|check| self.look_at(check));
    }

    fn compress(
        &mut self,
        Compress { buffer, block, page, size, target, .. }: Compress,
    ) -> Result<bool, Fault> {
        self.attempt()?;
        if self.rng.u8(..10) == 0 {
            return Ok(false);
        }
        let Allocation { cells, checked, .. } = &self.device[&block];
        assert!(
            checked.as_ref().is_some_and(|it| it.1 == *cells),
            "it has changed since its measure"
        );
        let cells = Vec::from_iter(self.cells(buffer, block, page).iter().copied().map(Some));
        self.saved(buffer, page).copy_from_slice(&cells);
        let device_bytes =
            if let Target::Device { bytes, .. } = target { Some(bytes) } else { None };
        let old = self.compressed.insert((buffer, page.start), Compressed { size, device_bytes });
        assert!(old.is_none_or(|old| old.device_bytes.is_none()), "its memory has leaked");
        assert!(self.device_bytes() <= self.budget, "the budget was exceeded");
        Ok(true)
    }

    fn compressed_size(&self, buffer: BufferId, page: Span) -> Option<usize> {
        Some(self.compressed.get(&(buffer, page.start))?.size)
    }

    fn decompress(&mut self, loads: &mut PerUse<Move>) -> Result<(), Fault> {
        self.attempt()?;
        loads.retain(|_| self.rng.bool());
        let fault_rate = std::mem::take(&mut self.fault_rate);
        loads.iter().try_for_each(|&load| self.apply(load))?;
        self.fault_rate = fault_rate;
        Ok(())
    }

    fn inbox_bytes(&self) -> Option<usize> {
        Some(INBOX_BYTES)
    }

    fn open_inbox(&mut self, free: usize) -> bool {
        assert!(!self.has_inbox, "it was opened twice");
        assert!(self.device_bytes() + INBOX_BYTES + free <= self.budget, "the budget was exceeded");
        self.has_inbox = self.attempt().is_ok();
        self.has_inbox
    }

    fn close_inbox(&mut self) {
        assert!(std::mem::take(&mut self.has_inbox), "it was not open");
    }

    fn spill_compressed(&mut self, buffer: BufferId, page: Span) -> Result<(), Fault> {
        self.attempt()?;
        self.compressed.get_mut(&(buffer, page.start)).unwrap().device_bytes.take().unwrap();
        Ok(())
    }

    fn drop_compressed(&mut self, buffer: BufferId, page: Span) {
        self.compressed.remove(&(buffer, page.start)).expect("it is compressed");
        if self.host.contains_key(&buffer) {
            self.saved(buffer, page).fill(None);
        }
    }

    fn check(&mut self, check: &Check) -> Result<Findings, Fault> {
        self.attempt()?;
        self.look_at(check);
        let mut changed = PerUse::new();
        for &span in &check.compared {
            let cells = self.cells(check.buffer, check.block, span).to_vec();
            let saved = self.saved(check.buffer, span);
            if !saved.iter().copied().eq(cells.into_iter().map(Some)) {
                saved.fill(None);
                changed.push(span);
            }
        }
        let sizes = check.measured.iter().map(|_| [2, 5, 9, 16, 33][self.rng.usize(..5)]).collect();
        Ok(Findings { changed, sizes })
    }

    fn snapshot(&mut self, mirror: Mirror, holder: BlockId) -> Result<(), Fault> {
        self.attempt()?;
        for at in mirror.span.range() {
            let cell = *self.cell(holder, at);
            self.snapshots(mirror.block).insert(at, cell);
        }
        Ok(())
    }

    fn merge(&mut self, mirror: Mirror, holder: BlockId) -> Result<(), Fault> {
        self.attempt()?;
        for at in mirror.span.range() {
            let (old, own) = (self.snapshots(mirror.block)[&at], *self.cell(mirror.block, at));
            let new = if own == old { *self.cell(holder, at) } else { own };
            self.snapshots(mirror.block).insert(at, new);
            *self.cell(mirror.block, at) = new;
            *self.cell(holder, at) = new;
        }
        Ok(())
    }

    fn drop_snapshots(&mut self, block: BlockId) {
        self.snapshots(block).clear();
    }
}
