//! The pages of saved data, sorted by how readily each gives up its frame.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Index;
use std::sync::Arc;

use super::checksums::Checksums;
use super::pool::Frame;
use crate::Error;
use crate::backend::Tier;
use crate::backend::spill::device_pool::DeviceMemory;
use crate::backend::spill::disk::Extent;
pub use crate::backend::stall::PageId;
use crate::order::Hazards;
use crate::planner::{BufferId, Original, PerUse, Span};

/// A part of a buffer's saved copy. The planner knows which of its bytes are current. If it has both
/// a frame and an extent, and is not being read, they hold the same.
#[derive(Default)]
pub struct Page {
    pub span: Span,
    /// Its stored length, if it is compressed.
    pub compressed_size: Option<usize>,
    /// With this it is compressed, and has neither a frame nor an extent.
    pub on_device: Option<DeviceMemory>,
    pub frame: Option<Arc<Frame>>,
    /// The queued work that uses the frame or the device memory.
    pub hazards: Hazards,
    pub extent: Option<Arc<Extent>>,
    /// With this it has no extent, and is compressed only on the device.
    pub original: Option<Original>,
    pub checksums: Checksums,
    pub busy: Option<Busy>,
    /// Why it could not be read, until someone needs it.
    pub failure: Option<Error>,
    /// When it was last loaded or written.
    pub used: u64,
    /// When its read from the disk began, unless it has been loaded since.
    pub requested: Option<u64>,
    /// Whether the user moved it to host memory, and it has not been loaded since.
    pub is_placed: bool,
    /// Whether to ask the planner if the device has all of it, before other pages are evicted.
    pub may_be_spare: bool,
    /// Whether it was once dropped because the device had it, which cost a write-back or a read.
    pub was_dropped: bool,
    /// The page that is expected from the disk after this one.
    pub next: Option<PageId>,
}

/// What another thread is doing with a page. No write-back to it may begin meanwhile.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Busy {
    Filling,
    Reading,
    Writing,
    Summing,
    Decompressing,
}

/// What it costs to take a page's frame, from the least to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum EvictionClass {
    /// The device has it too.
    OnDevice,
    /// Both the device and the disk have it. It may be streaming through.
    OnDeviceAndDisk,
    /// The disk has it too.
    OnDisk,
    /// It must be written first.
    OnlyCopy,
    /// The user has asked for it to be here.
    Placed,
    /// It was read ahead, and is about to be loaded.
    Requested,
}

impl Page {
    pub fn stored_len(&self) -> usize {
        self.compressed_size.unwrap_or(self.span.len())
    }

    /// Whether its bytes are in its frame.
    pub fn is_in_memory(&self) -> bool {
        self.frame.is_some() && self.busy != Some(Busy::Reading)
    }

    /// Where a load would take it from.
    pub fn tier(&self) -> Tier {
        match self {
            Self { on_device: Some(_), .. } => Tier::Device,
            Self { original: Some(Original::Zeros), .. } => Tier::Host,
            _ if self.is_in_memory() => Tier::Host,
            _ => Tier::Disk,
        }
    }

    /// Whether its bytes outlast its frame.
    pub fn can_be_read_again(&self) -> bool {
        self.extent.is_some() || self.original.is_some()
    }

    fn key(&self) -> Option<(EvictionClass, u64)> {
        use EvictionClass::*;
        let class = match self {
            Self { frame: None, .. } | Self { busy: Some(_), .. } => return None,
            Self { requested: Some(time), .. } => return Some((Requested, *time)),
            Self { is_placed: true, .. } => Placed,
            Self { may_be_spare: true, .. } if self.can_be_read_again() => OnDeviceAndDisk,
            Self { may_be_spare: true, was_dropped: false, .. } => OnDevice,
            _ if self.can_be_read_again() => OnDisk,
            _ => OnlyCopy,
        };
        Some((class, self.used))
    }
}

/// Sums over the pages.
#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub in_memory_bytes: usize,
    pub on_disk_bytes: usize,
    pub in_file_bytes: usize,
    /// Of the compressed pages in either tier: their raw length, and their stored one.
    pub compressed_bytes: usize,
    pub compressed_size_bytes: usize,
    pub requested_bytes: usize,
    pub writing_bytes: usize,
    /// The pages that the workers have.
    pub jobs: usize,
}

impl Totals {
    pub fn has_pages_to_read(self) -> bool {
        self.on_disk_bytes + self.in_file_bytes > 0
    }

    fn apply(&mut self, page: &Page, operation: fn(usize, usize) -> usize) {
        let in_memory = page.frame.as_ref().map_or(0, |frame| frame.bytes);
        let count = |sum: &mut usize, counts: bool, amount| {
            *sum = operation(*sum, if counts { amount } else { 0 });
        };
        count(&mut self.in_memory_bytes, true, in_memory);
        count(&mut self.on_disk_bytes, page.extent.is_some(), page.stored_len());
        count(&mut self.in_file_bytes, page.original == Some(Original::File), page.span.len());
        let is_compressed = page.compressed_size.is_some() && page.on_device.is_none();
        count(&mut self.compressed_bytes, is_compressed, page.span.len());
        count(&mut self.compressed_size_bytes, is_compressed, page.stored_len());
        count(&mut self.requested_bytes, page.requested.is_some(), in_memory);
        count(&mut self.writing_bytes, page.busy == Some(Busy::Writing), in_memory);
        count(&mut self.jobs, page.busy.is_some_and(|busy| busy != Busy::Filling), 1);
    }
}

/// What is known of the pages as a whole.
#[derive(Default)]
struct Summary {
    /// Kept only from when it is first asked for, since most jobs never run short of host memory.
    order: Option<BTreeSet<((EvictionClass, u64), PageId)>>,
    totals: Totals,
}

impl Summary {
    fn add(&mut self, id: PageId, page: &Page) {
        if let Some(order) = &mut self.order {
            order.extend(page.key().map(|key| (key, id)));
        }
        self.totals.apply(page, usize::strict_add);
    }

    fn remove(&mut self, id: PageId, page: &Page) {
        if let Some((order, key)) = self.order.as_mut().zip(page.key()) {
            order.remove(&(key, id));
        }
        self.totals.apply(page, usize::strict_sub);
    }
}

#[derive(Default)]
pub struct Pages {
    pages: BTreeMap<PageId, Page>,
    summary: Summary,
}

impl Pages {
    pub fn totals(&self) -> Totals {
        self.summary.totals
    }

    pub fn is_empty(&self) -> bool {
        self.pages.is_empty()
    }

    /// Sorts them, and keeps them so for [`of`](Self::of).
    pub fn sort(&mut self) {
        let keys = self.pages.iter().filter_map(|(&id, page)| Some((page.key()?, id)));
        self.summary.order.get_or_insert_with(|| keys.collect());
    }

    pub fn get(&self, id: PageId) -> Option<&Page> {
        self.pages.get(&id)
    }

    pub fn hazards(&mut self, id: PageId) -> &mut Hazards {
        &mut self.pages.get_mut(&id).expect("the page is known").hazards
    }

    /// The frame of a page that is in memory, and its hazards.
    pub fn frame(&mut self, id: PageId) -> (&Frame, &mut Hazards) {
        let page = self.pages.get_mut(&id).expect("the page is known");
        (page.frame.as_ref().expect("the page is in memory"), &mut page.hazards)
    }

    pub fn ids(&self) -> Vec<PageId> {
        self.pages.keys().copied().collect()
    }

    /// The pages of a buffer that start in `span`.
    pub fn starting_in(&self, buffer: BufferId, span: Span) -> PerUse<PageId> {
        self.pages.range((buffer, span.start)..(buffer, span.end)).map(|(&id, _)| id).collect()
    }

    /// The pages of a class, each with its time, oldest first.
    pub fn of(&self, class: EvictionClass) -> impl DoubleEndedIterator<Item = (u64, PageId)> {
        // Times start at 1.
        let bound = |time| ((class, time), (BufferId::default(), 0));
        let order = self.summary.order.as_ref().expect("the pages are sorted");
        order.range(bound(0)..bound(u64::MAX)).map(|&((_, time), id)| (time, id))
    }

    /// Changes a page, if it is still there.
    pub fn update<R>(&mut self, id: PageId, change: impl FnOnce(&mut Page) -> R) -> Option<R> {
        let page = self.pages.get_mut(&id)?;
        self.summary.remove(id, page);
        let outcome = change(page);
        self.summary.add(id, page);
        Some(outcome)
    }

    pub fn insert(&mut self, id: PageId, page: Page) {
        self.summary.add(id, &page);
        self.pages.insert(id, page);
    }

    pub fn remove(&mut self, id: PageId) -> Option<Page> {
        self.pages.remove(&id).inspect(|page| self.summary.remove(id, page))
    }
}

impl Index<PageId> for Pages {
    type Output = Page;

    fn index(&self, id: PageId) -> &Page {
        &self.pages[&id]
    }
}
