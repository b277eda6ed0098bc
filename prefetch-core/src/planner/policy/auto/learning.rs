//! The notes that a launch takes: in about constant time for each block.

use super::entry::{Moment, Outlook};
use super::history::Gap;
use super::trail::Step;
use super::{Auto, BlockId, Use};
use crate::planner::Span;

/// The uses that follow a stencil's first of a chunk. They come with the very next launches, so they
/// need no forecast, and their gaps would hide those between passes.
const HALO_USES: u8 = 2;

impl Auto {
    pub(super) fn learn(&mut self, blocks: &[BlockId], uses: &[Use]) {
        let start = self.now;
        let sizes = blocks.iter().map(|&block| self.entries[block].bytes);
        self.now.volume = sizes.fold(start.volume, usize::wrapping_add);
        self.now.launch += 1;
        self.suggested = None;
        let from_afar = blocks.iter().any(|&id| !self.shadow.holds(id) && self.entries[id].used);
        self.rank_misleads &= !from_afar;

        let mut oldest = None;
        for (&block, used) in blocks.iter().zip(uses) {
            let in_lru = self.shadow.serve(*used, block);
            let is_repeat = self.entries[block].last.stamp > start.stamp;
            if !is_repeat {
                self.now.stamp += 1;
                oldest = self
                    .observe(block, used.span, start, from_afar)
                    .into_iter()
                    .chain(oldest)
                    .min();
                self.mark_changed(block);
            }
            self.entries[block].in_lru = in_lru;
            self.shadow.touch(in_lru, Some(used.buffer), used.span);
        }
        self.shadow.trim();
        if let Some(step) = oldest {
            self.trail.take(step);
        }
    }

    /// Notes one use, in a launch that began at `start`, and returns it if it marks the trail. A
    /// launch is `from_afar` if it has a used block that LRU would have dropped.
    fn observe(
        &mut self,
        block: BlockId,
        span: Span,
        start: Moment,
        from_afar: bool,
    ) -> Option<Step> {
        let entry = &mut self.entries[block];
        let last = std::mem::replace(&mut entry.last, self.now);
        let first = !std::mem::replace(&mut entry.used, true);
        let is_shift = last.launch == start.launch && entry.span != span;
        (entry.span, entry.shifts) =
            (span, if is_shift { entry.shifts.saturating_add(1) } else { 0 });
        (entry.outlook, entry.distant) = (Outlook::Unread, true);

        let step = Step { first, stamp: last.stamp, launch: self.now.launch };
        let is_recent = start.volume.wrapping_sub(last.volume) < self.burst_bytes;
        if first {
            return (!is_recent).then_some(step);
        }

        let launches = u32::try_from(self.now.launch - last.launch).unwrap_or(u32::MAX);
        if (1..=HALO_USES).contains(&entry.shifts) {
            return None;
        }
        let (dropped, is_second) = (!self.shadow.holds(block), entry.history.is_empty());
        if is_recent && !dropped {
            if is_second {
                self.burst_launches = launches.max(self.burst_launches - self.burst_launches / 8);
            }
            entry.history.push(Gap { launches, far: false });
            return None;
        }

        self.rank_misleads |= !entry.tried && !entry.resident && !from_afar;
        self.in_doubt = false;
        entry.tried = true;
        // Columns that were made one after another, and are now read in step, are all alike.
        let far = dropped || (from_afar && is_second);
        let foreseen = entry.history.push(Gap { launches, far });
        (!foreseen && (far || !entry.resident)).then_some(step)
    }
}
