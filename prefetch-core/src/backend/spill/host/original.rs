//! Pages that still have their first contents: zeros, or the bytes of a user's file. Those can be
//! had again, so such a page gives up its frame with no write to the disk. The first write-back makes
//! it a page like any other.

use super::HostTier;
use super::saved::Place;
use crate::file_range::FileRange;
use crate::planner::{BufferId, Original, Span};

impl HostTier {
    /// Gives a new buffer its pages, none of which has a frame.
    pub fn start_as_original(&mut self, buffer: BufferId, file: Option<&FileRange>) {
        let original = file.map_or(Original::Zeros, |_| Original::File);
        self.files.extend(file.map(|file| (buffer, file.clone())));
        for span in Span::from(0..self.labels[buffer].bytes).pages(self.page_bytes) {
            let (id, used) = (self.create(buffer, span), self.tick());
            self.pages.update(id, |page| (page.original, page.used) = (Some(original), used));
        }
    }

    pub fn original(&self, buffer: BufferId, span: Span) -> Option<Original> {
        self.pages.get(self.page_at(buffer, span.start))?.original
    }

    pub fn forget_original(&mut self, buffer: BufferId, page: Span) {
        self.pages.update((buffer, page.start), |page| page.original = None);
    }

    pub(super) fn place_of(&self, buffer: BufferId, original: Original) -> Place {
        match original {
            Original::Zeros => Place::Zeros,
            Original::File => Place::File(self.files[buffer].clone()),
        }
    }
}
