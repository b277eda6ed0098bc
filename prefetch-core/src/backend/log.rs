//! The lines that the key `debug` adds, one for each run of moves of a column.

use std::io::Write;
use std::sync::Arc;

use smallvec::SmallVec;

use super::Hint;
use crate::Key;
use crate::label::Label;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Event {
    Load,
    Decompress,
    Compress,
    WriteBack,
    Evict,
    /// A launch asks the driver for its own managed pages, wherever they are.
    Prefetch,
}

/// What a batch has done.
#[derive(Default)]
pub struct Log(SmallVec<[(Event, Arc<Label>, usize); 8]>);

impl Log {
    pub fn add(&mut self, event: Event, label: &Arc<Label>, bytes: usize) {
        match self.0.last_mut() {
            Some((last, column, total)) if *last == event && Arc::ptr_eq(column, label) => {
                *total += bytes;
            }
            _ => self.0.push((event, label.clone(), bytes)),
        }
    }

    /// Writes it to standard error, if the switch says so.
    pub fn print(self, hint: Hint) {
        if !hint.is_logged {
            return;
        }
        let when = match hint.key {
            Key::Lookahead | Key::Allocate => " ahead",
            _ => " on demand",
        };
        let mut stderr = std::io::stderr().lock();
        for (event, label, bytes) in self.0 {
            let (verb, when) = match event {
                Event::Load => ("loads", when),
                Event::Decompress => ("decompresses", when),
                Event::Compress => ("compresses", ""),
                Event::WriteBack => ("writes back", ""),
                Event::Evict => ("evicts", ""),
                Event::Prefetch => ("prefetches", ""),
            };
            let _ =
                writeln!(stderr, "prefetch: `{}` {verb} {}{when}", hint.site, label.part(bytes));
        }
    }
}
