//! Hands out places in the arena.
//!
//! A slot is a power of two, with at least one unused page after its allocation to catch overruns.
//! A freed slot waits before it is reused, so that a stale pointer finds freed memory.

use std::collections::{HashMap, VecDeque};

use super::BLOCK;
use super::arena::{SPAN, page_size};

/// How many slots of one size are freed before the first is reused.
const QUARANTINE: usize = 1024;

#[derive(Default)]
pub(super) struct Slots {
    end: usize,
    freed: HashMap<usize, VecDeque<usize>>,
}

impl Slots {
    pub fn take(&mut self, bytes: usize) -> Option<usize> {
        let size = slot_size(bytes);
        let freed = self.freed.entry(size).or_default();
        let start = self.end.next_multiple_of(size.min(BLOCK));
        // Large slots wait less, or their quarantine alone would fill the arena.
        if freed.len() > QUARANTINE.min(SPAN / 64 / size) || start + size > SPAN {
            return freed.pop_front();
        }
        self.end = start + size;
        Some(start)
    }

    pub fn give_back(&mut self, start: usize, bytes: usize) {
        self.freed.entry(slot_size(bytes)).or_default().push_back(start);
    }
}

fn slot_size(bytes: usize) -> usize {
    (bytes.min(SPAN) + page_size()).next_power_of_two()
}
