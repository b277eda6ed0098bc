//! The pages of saved data, sorted by how readily each gives up its frame.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Index;
use std::sync::Arc;

use super::disk::Extent;
use super::pool::Frame;
use crate::Error;
use crate::label::Label;
use crate::order::Hazards;
use crate::planner::{BufferId, PerUse, Span};

/// A buffer, and the offset in it at which the page starts.
pub type PageId = (BufferId, usize);

/// A part of a buffer's saved copy. The planner knows which of its bytes are current. If it has both
/// a frame and an extent, and is not being read, they hold the same.
pub struct Page {
    pub label: Arc<Label>,
    pub span: Span,
    pub frame: Option<Arc<Frame>>,
    /// The queued copies that use the frame.
    pub hazards: Hazards,
    pub extent: Option<Arc<Extent>>,
    pub io: Option<Io>,
    /// Why it could not be read, until someone needs it.
    pub failure: Option<Error>,
    /// When it was last loaded or written.
    pub used: u64,
    /// When it was sent for from the disk, unless it has been loaded since.
    pub summoned: Option<u64>,
    /// Whether the user moved it to host memory, and it has not been loaded since.
    pub is_placed: bool,
    /// Whether the device seems to have it too. Only the planner is sure.
    pub is_resident: bool,
    /// Whether it was once given up because the device had it, which cost a write-back.
    pub was_given_up: bool,
    /// The page that is expected from the disk after this one.
    pub next: Option<PageId>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Io {
    Reading,
    Writing,
}

/// What it costs to take a page's frame, from the least to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    /// The device has it too.
    Resident,
    /// Both the device and the disk have it. It may be streaming through.
    Loaded,
    /// The disk has it too.
    Stored,
    /// It must be written first.
    Sole,
    /// The user has asked for it to be here.
    Placed,
    /// It is about to be loaded.
    Summoned,
}

impl Page {
    pub fn new(label: Arc<Label>, span: Span) -> Self {
        Self {
            label,
            span,
            frame: None,
            hazards: Hazards::default(),
            extent: None,
            io: None,
            failure: None,
            used: 0,
            summoned: None,
            is_placed: false,
            is_resident: false,
            was_given_up: false,
            next: None,
        }
    }

    /// Whether its bytes are in its frame.
    pub fn is_in_memory(&self) -> bool {
        self.frame.is_some() && self.io != Some(Io::Reading)
    }

    fn key(&self) -> Option<(Standing, u64)> {
        let standing = match self {
            Self { frame: None, .. } | Self { io: Some(_), .. } => return None,
            Self { summoned: Some(time), .. } => return Some((Standing::Summoned, *time)),
            Self { is_placed: true, .. } => Standing::Placed,
            Self { is_resident: true, extent: Some(_), .. } => Standing::Loaded,
            Self { is_resident: true, was_given_up: false, .. } => Standing::Resident,
            Self { extent: Some(_), .. } => Standing::Stored,
            Self { extent: None, .. } => Standing::Sole,
        };
        Some((standing, self.used))
    }
}

/// Sums over the pages.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub framed_bytes: usize,
    pub stored_bytes: usize,
    pub summoned_bytes: usize,
    pub writing_bytes: usize,
    pub transfers: usize,
}

impl Tally {
    fn apply(&mut self, page: &Page, operation: fn(usize, usize) -> usize) {
        let framed = page.frame.as_ref().map_or(0, |frame| frame.bytes);
        let count = |sum: &mut usize, counts: bool, amount| {
            *sum = operation(*sum, if counts { amount } else { 0 });
        };
        count(&mut self.framed_bytes, true, framed);
        count(&mut self.stored_bytes, page.extent.is_some(), page.span.len());
        count(&mut self.summoned_bytes, page.summoned.is_some(), framed);
        count(&mut self.writing_bytes, page.io == Some(Io::Writing), framed);
        count(&mut self.transfers, page.io.is_some(), 1);
    }
}

/// What is known of the pages as a whole.
#[derive(Default)]
struct Books {
    /// Kept only from when it is first asked for, since most jobs never run short of host memory.
    order: Option<BTreeSet<((Standing, u64), PageId)>>,
    tally: Tally,
}

impl Books {
    fn enter(&mut self, id: PageId, page: &Page) {
        if let Some(order) = &mut self.order {
            order.extend(page.key().map(|key| (key, id)));
        }
        self.tally.apply(page, usize::strict_add);
    }

    fn strike(&mut self, id: PageId, page: &Page) {
        if let Some((order, key)) = self.order.as_mut().zip(page.key()) {
            order.remove(&(key, id));
        }
        self.tally.apply(page, usize::strict_sub);
    }
}

#[derive(Default)]
pub struct Pages {
    pages: BTreeMap<PageId, Page>,
    books: Books,
}

impl Pages {
    pub fn tally(&self) -> Tally {
        self.books.tally
    }

    /// Sorts them, and keeps them so for [`of`](Self::of).
    pub fn sort(&mut self) {
        let keys = self.pages.iter().filter_map(|(&id, page)| Some((page.key()?, id)));
        self.books.order.get_or_insert_with(|| keys.collect());
    }

    pub fn get(&self, id: PageId) -> Option<&Page> {
        self.pages.get(&id)
    }

    pub fn hazards(&mut self, id: PageId) -> &mut Hazards {
        &mut self.pages.get_mut(&id).expect("the page is known").hazards
    }

    pub fn ids(&self) -> Vec<PageId> {
        self.pages.keys().copied().collect()
    }

    /// The pages of a buffer that start in `span`.
    pub fn starting_in(&self, buffer: BufferId, span: Span) -> PerUse<PageId> {
        self.pages.range((buffer, span.start)..(buffer, span.end)).map(|(&id, _)| id).collect()
    }

    /// The pages of a standing, each with its time, oldest first.
    pub fn of(&self, standing: Standing) -> impl DoubleEndedIterator<Item = (u64, PageId)> {
        // Times start at 1.
        let bound = |time| ((standing, time), (BufferId::default(), 0));
        let order = self.books.order.as_ref().expect("the pages are sorted");
        order.range(bound(0)..bound(u64::MAX)).map(|&((_, time), id)| (time, id))
    }

    /// Changes a page, if it is still there.
    pub fn update<R>(&mut self, id: PageId, change: impl FnOnce(&mut Page) -> R) -> Option<R> {
        let page = self.pages.get_mut(&id)?;
        self.books.strike(id, page);
        let outcome = change(page);
        self.books.enter(id, page);
        Some(outcome)
    }

    pub fn insert(&mut self, id: PageId, page: Page) {
        self.books.enter(id, &page);
        self.pages.insert(id, page);
    }

    pub fn remove(&mut self, id: PageId) -> Option<Page> {
        self.pages.remove(&id).inspect(|page| self.books.strike(id, page))
    }
}

impl Index<PageId> for Pages {
    type Output = Page;

    fn index(&self, id: PageId) -> &Page {
        &self.pages[&id]
    }
}
