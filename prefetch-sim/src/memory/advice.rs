//! Read-mostly and preferred-location advice, which takes effect at the call and not in a stream.

use std::ops::Range;

use super::arena::page_size;
use super::residency::{Piece, pieces};
use super::{Memory, pages};

#[derive(Clone, Copy)]
pub(crate) enum Advice {
    ReadMostly(bool),
    /// Whether the preferred location is the device, if there is one.
    PrefersDevice(Option<bool>),
}

/// What a page has been advised.
#[derive(Default)]
pub(super) struct Advised {
    read_mostly: bool,
    /// Whether the host has a copy too, while the page is on the device.
    duplicated: bool,
    prefers_device: Option<bool>,
}

impl Memory {
    pub fn advise(&mut self, range: &Range<usize>, advice: Advice) {
        let Some(allocation) = self.allocation_at(range.start) else {
            return;
        };
        let pages = pieces(&allocation.range, range).flat_map(Piece::split);
        self.counters.advice_calls += 1;
        for page in pages {
            let advised = self.advised.entry(page.pages.start).or_default();
            match advice {
                Advice::PrefersDevice(preference) => advised.prefers_device = preference,
                Advice::ReadMostly(true) => advised.read_mostly = true,
                Advice::ReadMostly(false) => {
                    advised.read_mostly = false;
                    // With no preference either copy may stay, so neighbours get opposite ones.
                    let arbitrary = (page.pages.start / page_size()).is_multiple_of(2);
                    let stays = advised.prefers_device.unwrap_or(arbitrary);
                    if std::mem::take(&mut advised.duplicated) && !stays {
                        self.residency.send_back(&page);
                    }
                }
            }
        }
    }

    /// Prefetches a piece if all of it is read-mostly: pages are copied, and none leaves the device.
    pub(super) fn duplicate(&mut self, piece: &Piece, to_device: bool) -> bool {
        let advised = self.advised.range(piece.pages.clone());
        if advised.filter(|(_, page)| page.read_mostly).count() * page_size() < piece.pages.len() {
            return false;
        }
        for (&start, page) in self.advised.range_mut(piece.pages.clone()) {
            let is_resident = self.residency.run_around(&piece.block, start).is_some();
            if is_resident && !to_device && !page.duplicated {
                self.counters.prefetched_to_host_bytes += page_size() as u64;
            }
            page.duplicated |= is_resident != to_device;
        }
        if to_device {
            self.counters.prefetched_to_device_bytes += self.residency.bring(piece) as u64;
            self.evict_excess();
        }
        true
    }

    /// The pages of `run` around `offset` that are duplicated if that one is, and otherwise not. A
    /// write counts for all of its window, which must not take in a read-mostly neighbour.
    pub(super) fn duplicated_alike(&self, offset: usize, run: Range<usize>) -> Range<usize> {
        let is_duplicated = |page| self.advised.get(&page).is_some_and(|page| page.duplicated);
        let (size, own) = (page_size(), pages(&(offset..offset + 1)).start);
        let differs = |&page: &usize| is_duplicated(page) != is_duplicated(own);
        let before = (run.start..own).step_by(size).rfind(differs);
        let after = (own..run.end).step_by(size).find(differs);
        before.map_or(run.start, |page| page + size)..after.unwrap_or(run.end)
    }

    /// Drops the host's copies of the pages that a write meets, and returns their bytes.
    pub fn invalidate(&mut self, range: &Range<usize>) -> usize {
        let advised = self.advised.range_mut(pages(range));
        advised.map(|(_, page)| usize::from(std::mem::take(&mut page.duplicated))).sum::<usize>()
            * page_size()
    }
}
