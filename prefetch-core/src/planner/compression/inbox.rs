//! When to spend room on the mover's inbox, through which compressed pages cross the link while the
//! GPU goes on with its kernels.

use crate::planner::{Claimant, Mover, Planner, Use};

/// The inbox takes at most the budget over this.
const SHARE: usize = 32;

impl Planner {
    pub fn allow_inbox(&mut self) {
        self.compressing.may_have_inbox = true;
    }

    /// Opens it, if a use that is to be loaded ahead has compressed pages in host memory.
    pub(in crate::planner) fn open_inbox<E>(
        &mut self,
        used: Use,
        claimant: Claimant,
        mover: &mut dyn Mover<E>,
    ) -> Result<(), E> {
        let is_wanted = self.compressing.may_have_inbox
            && self.compressing.is_used
            && self.compressing.inbox_bytes == 0;
        let is_affordable = |&bytes: &usize| is_wanted && bytes <= self.target() / SHARE;
        let Some(bytes) = mover.inbox_bytes().filter(is_affordable) else { return Ok(()) };
        let page_bytes = mover.page_bytes();
        let mut spans = self.missing(used).into_iter().flat_map(|span| span.pages(page_bytes));
        let has_any = spans.any(|span| {
            !self.compressing.pages.contains((used.buffer, span))
                && self.page_at(used.buffer, span.start, page_bytes).1 == span
                && mover.compressed_size(used.buffer, span).is_some()
        });
        if has_any
            && !self.is_all_fitting()
            && self.make_spare_room(bytes, claimant, mover)?
            && mover.open_inbox(self.free_bytes() - bytes)
        {
            self.compressing.inbox_bytes = bytes;
            self.note_peak();
            self.resize_policy();
        }
        Ok(())
    }

    /// Frees its room. Returns whether it was open.
    pub(in crate::planner) fn close_inbox<E>(&mut self, mover: &mut dyn Mover<E>) -> bool {
        let was_open = std::mem::take(&mut self.compressing.inbox_bytes) > 0;
        if was_open {
            mover.close_inbox();
            self.resize_policy();
        }
        was_open
    }
}
