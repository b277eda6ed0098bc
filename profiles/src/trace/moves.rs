//! Follows each buffer on and off the device, to say whom its moves served.

use std::collections::HashMap;

use prefetch_core::trace::format::Moved;

use crate::capture::{Launch, Total};

/// By the buffer's id, since its first moves may come before its `alloc`.
#[derive(Default)]
pub struct Moves {
    histories: HashMap<u64, History>,
    pub displaced: Total,
}

struct Waiting {
    load: Moved,
    /// For a load that came with the buffer's allocation, how many launches there had been.
    placed_at: Option<usize>,
    /// Whether it has been compressed on the device, and so outlasts an eviction.
    is_compressed: bool,
}

#[derive(Default)]
pub struct History {
    /// The loads that no launch has used yet.
    waiting: Vec<Waiting>,
    /// Bytes that were evicted and have not been loaded since.
    away: Total,
    last_writer: Option<usize>,
    last_user: Option<usize>,
    /// Whether some of it has been decompressed on the device since its last use.
    is_decompressed: bool,
    pub reloaded: Total,
    pub unused: Total,
}

impl Moves {
    /// A load counts for the launch that waited for it, or else for the first that uses it.
    pub fn load(
        &mut self,
        moved: Moved,
        placed_at: Option<usize>,
        waiting_launch: Option<&mut Launch>,
    ) {
        let history = self.histories.entry(moved.id).or_default();
        history.reloaded += history.away.0.min(moved.link_bytes());
        history.away -= moved.bytes;
        match waiting_launch {
            Some(launch) => {
                launch.moved.to_device += moved.link_bytes();
                launch.missed_bytes += moved.bytes;
            }
            None => history.waiting.push(Waiting { load: moved, placed_at, is_compressed: false }),
        }
    }

    pub fn compress(&mut self, page: Moved) {
        for waiting in &mut self.histories.entry(page.id).or_default().waiting {
            waiting.is_compressed |= overlap(&waiting.load, &page);
        }
    }

    /// Notes bytes that have come back with no use of the link. A trace does not say for which
    /// launch, so they count for the latest if that uses them, and otherwise for the next that does.
    pub fn decompress(&mut self, moved: Moved, launches: &mut [Launch]) {
        let history = self.histories.entry(moved.id).or_default();
        history.away -= moved.bytes;
        match history.last_user.filter(|&index| index + 1 == launches.len()) {
            Some(index) => {
                launches[index].decompresses = true;
                launches[index].missed_bytes += moved.bytes;
            }
            None => history.is_decompressed = true,
        }
    }

    /// Notes a use by `launch`, which is at `index`, and gives it what was loaded ahead for it.
    pub fn used(&mut self, id: u64, (index, launch): (usize, &mut Launch), writes: bool) {
        let history = self.histories.entry(id).or_default();
        history.last_user = Some(index);
        if writes {
            history.last_writer = Some(index);
        }
        launch.decompresses |= std::mem::take(&mut history.is_decompressed);
        for Waiting { load, placed_at, .. } in history.waiting.drain(..) {
            launch.moved.to_device += load.link_bytes();
            launch.placed_bytes += placed_at.map_or(0, |_| load.bytes);
        }
    }

    pub fn last_writer(&self, id: u64) -> Option<usize> {
        self.histories.get(&id)?.last_writer
    }

    /// A new buffer's first load only places it, so it does not count as an unused prefetch.
    pub fn evict(&mut self, moved: Moved, launches: usize) {
        let History { waiting, away, unused, .. } = self.histories.entry(moved.id).or_default();
        *away += moved.bytes;
        let is_lost = |it: &mut Waiting| !it.is_compressed && overlap(&it.load, &moved);
        for Waiting { load, placed_at, .. } in waiting.extract_if(.., is_lost) {
            match placed_at {
                None => *unused += load.link_bytes(),
                Some(at) if at == launches => {
                    self.displaced += load.bytes;
                    *away -= load.bytes;
                }
                Some(_) => {}
            }
        }
    }

    pub fn free(&mut self, id: u64) {
        let History { waiting, unused, .. } = self.histories.entry(id).or_default();
        std::mem::take(waiting).into_iter().for_each(|it| *unused += it.load.link_bytes());
    }

    pub fn histories(&self) -> impl Iterator<Item = (u64, &History)> {
        self.histories.iter().map(|(&id, history)| (id, history))
    }
}

fn overlap(a: &Moved, b: &Moved) -> bool {
    let end = |moved: &Moved| moved.offset.saturating_add(moved.bytes);
    a.offset < end(b) && b.offset < end(a)
}
