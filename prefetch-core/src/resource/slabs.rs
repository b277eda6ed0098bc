//! Cuts large allocations into blocks. These are only the books: the owner calls the driver.

use std::ops::Range;

use cudarc::driver::sys::CUdeviceptr;
use range_alloc::RangeAllocator;
use slotmap::{DefaultKey, SlotMap};

/// Each slab doubles the total, within these bounds, unless one block needs more.
const SLAB_BYTES: Range<usize> = 1 << 20..256 << 20;

/// One allocation, as it must be freed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slab {
    pub address: CUdeviceptr,
    pub bytes: usize,
}

impl Slab {
    pub fn contains(self, address: CUdeviceptr) -> bool {
        (self.address..self.address + self.bytes as CUdeviceptr).contains(&address)
    }
}

/// Slabs, each with the addresses in it that are free. No block has 0 bytes.
#[derive(Debug, Default)]
pub struct Slabs(SlotMap<DefaultKey, (Slab, RangeAllocator<CUdeviceptr>)>);

impl Slabs {
    pub fn reserved_bytes(&self) -> usize {
        self.0.values().map(|(slab, _)| slab.bytes).sum()
    }

    /// How large a new slab for a block of `bytes` should be.
    pub fn next_bytes(&self, bytes: usize) -> usize {
        let roomy = self.reserved_bytes().clamp(SLAB_BYTES.start, SLAB_BYTES.end).max(bytes);
        // A whole number of such blocks leaves no remnant.
        roomy - roomy % bytes
    }

    /// Adds a slab, whose blocks start at its first multiple of `alignment`.
    pub fn insert(&mut self, slab: Slab, alignment: usize) {
        let start = slab.address.next_multiple_of(alignment as CUdeviceptr);
        let end = slab.address + slab.bytes as CUdeviceptr;
        self.0.insert((slab, RangeAllocator::new(start..end)));
    }

    pub fn take(&mut self, bytes: usize) -> Option<CUdeviceptr> {
        let bytes = bytes as CUdeviceptr;
        self.0.values_mut().find_map(|(_, free)| Some(free.allocate_range(bytes).ok()?.start))
    }

    pub fn has_room(&mut self, bytes: usize) -> bool {
        self.take(bytes).map(|address| self.give_back(address, bytes)).is_some()
    }

    /// The bytes of the slabs that [`remove_empty`](Self::remove_empty) would remove.
    pub fn empty_bytes(&self, below: usize) -> usize {
        let empty = self.0.values().filter(|(slab, free)| free.is_empty() && slab.bytes < below);
        empty.map(|(slab, _)| slab.bytes).sum()
    }

    pub fn give_back(&mut self, address: CUdeviceptr, bytes: usize) {
        let owner = self.0.values_mut().find(|(_, free)| free.initial_range().contains(&address));
        let (_, free) = owner.expect("a block lies in a slab");
        free.free_range(address..address + bytes as CUdeviceptr);
    }

    /// Removes the slabs that have no block in use, and fewer bytes than `below`.
    pub fn remove_empty(&mut self, below: usize) -> Vec<Slab> {
        let mut removed = Vec::new();
        self.0.retain(|_, (slab, free)| {
            let goes = free.is_empty() && slab.bytes < below;
            removed.extend(goes.then_some(*slab));
            !goes
        });
        removed
    }
}
