//! Finds values that were overwritten with no read since some launch, and so were dead after it.

use std::collections::HashMap;
use std::ops::Range;

use prefetch_core::trace::format::{Entry, Launch, Line, Moved};
use rangemap::{RangeMap, RangeSet};

use crate::capture::Total;

#[derive(Default)]
pub struct DeadValues {
    buffers: HashMap<u64, Buffer>,
    launches: usize,
    /// The bytes that are dead after each launch, by the number of its line.
    pub after_line: HashMap<u64, Vec<Moved>>,
    pub found: Vec<Dead>,
    /// How much went to the host after its last use.
    pub written_back: Total,
}

/// Dead values of a buffer.
pub struct Dead {
    pub id: u64,
    /// The index of the launch that used them last.
    pub launch: usize,
    pub bytes: u64,
}

#[derive(Default)]
struct Buffer {
    bytes: u64,
    last_uses: RangeMap<u64, LastUse>,
    /// What has gone to the host since its last use.
    saved: RangeSet<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct LastUse {
    launch: usize,
    line: u64,
}

impl DeadValues {
    pub fn take(&mut self, number: u64, line: &Line) {
        match *line {
            Line::Alloc { id, bytes, .. } => {
                self.buffers.insert(id, Buffer { bytes, ..Buffer::default() });
            }
            Line::Free { id } => _ = self.buffers.remove(&id),
            Line::WriteBack(moved) => {
                if let Some((buffer, range)) = self.find(entry(moved)) {
                    buffer.saved.insert(range);
                }
            }
            Line::Discard(moved) => {
                if let Some((buffer, range)) = self.find(entry(moved)) {
                    buffer.last_uses.remove(range);
                }
            }
            Line::Launch(ref launch) => self.launch(launch, number),
            _ => {}
        }
    }

    fn launch(&mut self, Launch { read, write, overwrite, .. }: &Launch, line: u64) {
        let now = LastUse { launch: self.launches, line };
        self.launches += 1;
        for &entry in read.iter().chain(write) {
            self.note_use(entry, now);
        }
        for &entry in overwrite {
            self.note_dead(entry, now);
            self.note_use(entry, now);
        }
    }

    fn note_use(&mut self, entry: Entry, now: LastUse) {
        if let Some((buffer, range)) = self.find(entry) {
            buffer.last_uses.insert(range.clone(), now);
            buffer.saved.remove(range);
        }
    }

    fn note_dead(&mut self, overwritten: Entry, now: LastUse) {
        let Some((buffer, range)) = self.find(overwritten) else { return };
        let last = buffer.last_uses.overlapping(&range).map(|(_, &last)| last).max();
        let Some(LastUse { launch, line }) = last.filter(|&last| last != now) else { return };
        let saved = buffer.saved.overlapping(&range);
        let saved: u64 = saved.map(|it| it.end.min(range.end) - it.start.max(range.start)).sum();

        let (id, offset, bytes) = (overwritten.id(), range.start, range.end - range.start);
        let dead = Moved { id, offset, bytes, size: None, launch: None };
        self.after_line.entry(line).or_default().push(dead);
        self.found.push(Dead { id, launch, bytes });
        self.written_back += saved;
    }

    /// `None` if the entry has no bytes.
    fn find(&mut self, entry: Entry) -> Option<(&mut Buffer, Range<u64>)> {
        let buffer = self.buffers.get_mut(&entry.id())?;
        let (start, bytes) = match entry {
            Entry::Whole(_) => (0, None),
            Entry::Part { offset, bytes, .. } => (offset.unwrap_or(0) as u64, bytes),
        };
        let end = bytes.map_or(u64::MAX, |bytes| start.saturating_add(bytes as u64));
        let range = start..end.min(buffer.bytes);
        (!range.is_empty()).then_some((buffer, range))
    }
}

fn entry(Moved { id, offset, bytes, .. }: Moved) -> Entry {
    Entry::Part { id, offset: Some(offset as usize), bytes: Some(bytes as usize) }
}
