//! What launches have done with a block, from which look-ahead tells what the next will do.
//!
//! Uses in quick succession are one *visit*, as when a stencil takes a chunk's first row, then all of
//! it, and then its last row.

use super::{Access, Use};

/// The most launches between two uses of one visit.
pub(super) const PAUSE: u64 = 4;

#[derive(Default)]
pub(super) struct Visits {
    /// The latest first.
    recent: [Option<Use>; 3],
    /// The launch of the latest use.
    at: u64,
}

/// Whether blocks have lately been read after their first overwrite, and overwritten after their first read.
#[derive(Clone, Copy, Default)]
pub(super) struct Habits([bool; 2]);

impl Visits {
    #[inline]
    pub fn note(&mut self, used: Use, launch: u64) {
        let is_same = launch - std::mem::replace(&mut self.at, launch) <= PAUSE;
        match &mut self.recent {
            [Some(latest), ..] if is_same && *latest == used => {}
            [Some(latest), ..] if is_same => *latest = latest.then(used),
            [latest, before, _] => self.recent = [Some(used), *latest, *before],
        }
    }

    /// A repeat of the latest, unless the block is read and overwritten in turn, as the two grids of a
    /// stencil are. Until its own visits tell, it is taken to do as `others` have done.
    pub fn next(&self, others: Habits) -> Option<Use> {
        let latest = self.recent[0]?;
        let (reads, Habits(alternates)) = (latest.access.reads(), others);
        match self.reads() {
            [Some(false), Some(true), _] | [Some(true), Some(false), Some(true)] => self.recent[1],
            _ if self.is_unclear() && alternates[usize::from(reads)] => {
                Some(Use { access: if reads { Access::Overwrite } else { Access::Read }, ..latest })
            }
            _ => Some(latest),
        }
    }

    /// Learns from a use by this launch, if it starts the visit that tells.
    pub fn teach(&self, used: Use, launch: u64, Habits(alternates): &mut Habits) {
        if let [Some(reads), ..] = self.reads()
            && launch - self.at > PAUSE
            && self.is_unclear()
        {
            alternates[usize::from(reads)] = used.access.reads() != reads;
        }
    }

    fn is_unclear(&self) -> bool {
        matches!(self.reads(), [_, None, _] | [Some(true), Some(false), None])
    }

    fn reads(&self) -> [Option<bool>; 3] {
        self.recent.map(|visit| visit.map(|visit| visit.access.reads()))
    }
}

impl Use {
    /// The one use that needs as much as this one followed by `next`.
    #[inline]
    pub(super) fn then(self, next: Self) -> Self {
        let reads = self.access.reads() || (next.access.reads() && !self.span.contains(next.span));
        let access = match (reads, self.access.writes() || next.access.writes()) {
            (false, _) => Access::Overwrite,
            (true, true) => Access::Write,
            (true, false) => Access::Read,
        };
        Self { span: self.span.hull(next.span), access, ..self }
    }
}
