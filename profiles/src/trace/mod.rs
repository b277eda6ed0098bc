//! Reads a manager's own trace.

mod ideal;
mod line;
mod moves;

use std::collections::HashMap;
use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use prefetch_core::trace::Trace;

use self::line::{Held, Line};
use self::moves::{History, Moves};
use crate::capture::{Books, Capture, Exposure, Launch, Names, Supply, Total, Transfer};
use crate::error::Cause;
use crate::time::{Span, seconds};

pub fn read(path: &Path) -> Result<Capture, Cause> {
    let trace = Trace::read(BufReader::new(File::open(path)?))?;
    let mut reader = Reader::default();
    let is_cut = line::for_each(path, |it| serde_json::from_value(it).map(|it| reader.take(it)))?;
    let mut capture = reader.finish(is_cut);
    if let Some(books) = &mut capture.books {
        books.ideal = ideal::traffic(&trace, books.budget);
        books.ideal_as_exposed = match books.exposures[..] {
            [] => books.ideal,
            _ => ideal::traffic(&ideal::with_exposures(path)?, books.budget),
        };
    }
    Ok(capture)
}

#[derive(Default)]
struct Reader {
    capture: Capture,
    books: Books,
    names: Names,
    moves: Moves,
    /// Each buffer's index in the ledger, and its size with padding.
    buffers: HashMap<u64, (usize, u64)>,
    padded_bytes: Total,
    granule: u64,
    managers: usize,
    /// The latest of each manager.
    held: HashMap<u64, Held>,
    exposed: Vec<(usize, String)>,
    /// For each launch, whether prefetching was off.
    unhinted: Vec<bool>,
}

impl Reader {
    fn take(&mut self, line: Line) {
        let Self { capture, books, .. } = self;
        let index_of = |id| self.buffers.get(&id).map(|&(index, _)| index);
        let launch_of = |number: u64| {
            usize::try_from(number).ok()?.checked_sub(1).filter(|&it| it < self.unhinted.len())
        };
        match line {
            Line::Manager { device, modelled, memory, policy, budget, granule } => {
                (capture.device, capture.modelled) = (Some(device), capture.modelled || modelled);
                (books.is_managed, books.policy) = (memory == "managed", policy);
                books.budget = books.budget.max(budget);
                (self.granule, self.managers) = (granule, self.managers + 1);
            }
            Line::Budget { bytes } => books.budget = bytes,
            Line::Alloc { id, bytes } => {
                let padded = bytes.checked_next_multiple_of(self.granule).unwrap_or(bytes);
                self.buffers.insert(id, (capture.buffers.allocate(bytes), padded));
                self.padded_bytes += padded;
                books.resident_budget = books.resident_budget.max(self.padded_bytes.0);
            }
            Line::Free { id } => {
                if let Some(&(index, padded)) = self.buffers.get(&id) {
                    capture.buffers.free(index);
                    self.padded_bytes -= padded;
                    self.moves.free(id);
                }
            }
            Line::Name { id, name } => {
                if let Some(index) = index_of(id) {
                    capture.buffers.set_name(index, self.names.get(&name));
                }
            }
            Line::Expose { id, location } => self.exposed.extend(index_of(id).zip(Some(location))),
            Line::Launch(launch) => self.launch(launch),
            Line::Load(moved) => {
                capture.moved.to_device += moved.bytes;
                let placed_at = index_of(moved.id).is_none().then_some(self.unhinted.len());
                let demander = moved.launch.and_then(launch_of).map(|index| {
                    let launch = &mut capture.launches[index];
                    launch.supply =
                        if self.unhinted[index] { Supply::Unhinted } else { Supply::OnDemand };
                    launch
                });
                self.moves.load(moved, placed_at, demander);
            }
            Line::WriteBack(moved) => {
                capture.moved.to_host += moved.bytes;
                if let Some(index) = self.moves.last_writer(moved.id) {
                    capture.launches[index].moved.to_host += moved.bytes;
                }
            }
            Line::Evict(moved) => self.moves.evict(moved, self.unhinted.len()),
            Line::Kernel { launch, ready, start, end } => {
                let Some(index) = launch_of(launch) else { return };
                let (launch, stall) = (&mut capture.launches[index], Span::from_ns(ready, start));
                launch.kernel = Some(Span::from_ns(start, end));
                // Any other launch was waiting for the host, or for another stream's kernel.
                if launch.moved.to_device.0 > 0 {
                    launch.stall_seconds = stall.seconds();
                    capture.stalls.push(stall);
                }
            }
            Line::Copy { to, bytes, pageable, start, end } => capture.transfers.push(Transfer {
                span: Span::from_ns(start, end),
                bytes,
                is_inbound: to == "device",
                is_pageable: pageable == Some(true),
            }),
            Line::Held(held) => self.hold(held),
            Line::Other => {}
        }
    }

    fn launch(&mut self, line: line::Launch) {
        let site = self.names.get(line.site.as_deref().unwrap_or("unnamed"));
        let (mut launch, index) = (Launch { site, ..Launch::default() }, self.unhinted.len());
        for (entries, writes) in [(line.read, false), (line.write, true), (line.overwrite, true)] {
            for entry in entries.into_iter().flatten() {
                launch.moved.to_device += self.moves.used(entry.id(), index, writes);
            }
        }
        self.capture.launches.push(launch);
        self.unhinted.push(line.unhinted == Some(true));
    }

    fn hold(&mut self, held: Held) {
        let (at, own_peaks) = (seconds(held.at), held.peak);
        self.held.insert(held.manager, held);
        let sum =
            |part: &dyn Fn(&Held) -> u64| self.held.values().map(part).fold(0, u64::saturating_add);
        let level = [0, 1, 2].map(|tier| sum(&|held| held.now[tier]));
        for (tier, peak) in self.capture.peaks.iter_mut().enumerate() {
            *peak = Some(level[tier].max(own_peaks[tier])).max(*peak);
        }
        (self.books.to_disk, self.books.from_disk) =
            (sum(&|it| it.to_disk), sum(&|it| it.from_disk));
        self.capture.levels.push((at, level));
    }

    fn finish(self, is_cut: bool) -> Capture {
        let Self { mut capture, mut books, moves, buffers, exposed, managers, .. } = self;
        let ledger = &capture.buffers;
        let by_name = |part: fn(&History) -> Total| {
            let some = moves.histories().filter(|(_, history)| part(history).0 > 0);
            some.filter_map(|(id, it)| Some((ledger.name(buffers.get(&id)?.0), part(it).0)))
                .collect()
        };
        (books.reloaded, books.unused) = (by_name(|it| it.reloaded), by_name(|it| it.unused));
        books.displaced = moves.displaced.0;
        books.exposures.extend(exposed.into_iter().map(|(index, location)| Exposure {
            name: ledger.name(index),
            bytes: ledger.bytes(index),
            location,
        }));

        let notes = [
            (is_cut, "The trace is cut short in its last line. This is the run up to there."),
            (
                managers == 0,
                "The trace has no moves or times. Record it again with PREFETCH_TRACE.",
            ),
            (managers > 1, "Several managers share this trace, and are taken as one."),
            (
                books.is_managed,
                "With managed memory, bytes are what the planner asked for. Only an nsys capture \
                 has the faults.",
            ),
        ];
        capture.notes.extend(notes.into_iter().filter(|note| note.0).map(|note| note.1.into()));
        if books.is_managed {
            capture.peaks[1..].fill(None);
        }
        capture.levels.sort_by(|left, right| left.0.total_cmp(&right.0));
        Capture { source: "trace", books: (managers > 0).then_some(books), ..capture }
    }
}
