//! Reads a manager's own trace.

mod moves;
mod replays;

use std::collections::HashMap;
use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use prefetch_core::trace::format::{self, Held, Line, Setup, Side};
use prefetch_core::trace::{Lines, Trace};

use self::moves::{History, Moves};
use crate::capture::{Arrival, Capture, Exposure, Launch, ManagerFacts, Names, Total, Transfer};
use crate::error::Cause;
use crate::time::{Span, seconds};

pub fn read(path: &Path) -> Result<Capture, Cause> {
    let open = || File::open(path).map(|file| Lines::new(BufReader::new(file)));
    let (trace, mut lines, mut reader) = (Trace::from_lines(open()?)?, open()?, Reader::default());
    for line in &mut lines {
        reader.take(line?.1);
    }
    let mut capture = reader.finish(lines.is_cut_short());
    if let Some(manager) = &mut capture.manager {
        manager.ideal = replays::traffic(&trace, manager.budget);
        manager.ideal_as_exposed = match manager.exposures[..] {
            [] => manager.ideal,
            _ => replays::traffic(&replays::with_exposures(open()?)?, manager.budget),
        };
        if manager.compressed[0] > 0 || manager.spilled_compressed[0] > 0 {
            manager.ideal_uncompressed =
                replays::traffic(&trace.without_compression(), manager.budget);
        }
    }
    Ok(capture)
}

#[derive(Default)]
struct Reader {
    capture: Capture,
    manager: ManagerFacts,
    names: Names,
    moves: Moves,
    /// Each buffer's index in the capture, and its size with padding.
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
        let Self { capture, manager, .. } = self;
        let index_of = |id| self.buffers.get(&id).map(|&(index, _)| index);
        let launch_of = |number: u64| {
            usize::try_from(number).ok()?.checked_sub(1).filter(|&it| it < self.unhinted.len())
        };
        match line {
            Line::Manager(Setup { device, modelled, memory, policy, budget, granule }) => {
                (capture.device, capture.modelled) = (Some(device), capture.modelled || modelled);
                (manager.is_managed, manager.policy) = (memory == "managed", policy);
                manager.budget = manager.budget.max(budget as u64);
                (self.granule, self.managers) = (granule as u64, self.managers + 1);
            }
            Line::Budget { bytes } => manager.budget = bytes,
            Line::Alloc { id, bytes, .. } => {
                let padded = bytes.checked_next_multiple_of(self.granule).unwrap_or(bytes);
                self.buffers.insert(id, (capture.buffers.allocate(bytes), padded));
                self.padded_bytes += padded;
                manager.resident_budget = manager.resident_budget.max(self.padded_bytes.0);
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
                capture.moved.to_device += moved.link_bytes();
                manager.decompressed += moved.size.map_or(0, |_| moved.bytes);
                let placed_at = index_of(moved.id).is_none().then_some(self.unhinted.len());
                let waiting_launch = moved.launch.and_then(launch_of).map(|index| {
                    let launch = &mut capture.launches[index];
                    launch.arrival =
                        if self.unhinted[index] { Arrival::Unhinted } else { Arrival::OnDemand };
                    launch
                });
                self.moves.load(moved, placed_at, waiting_launch);
            }
            Line::WriteBack(moved) => {
                capture.moved.to_host += moved.link_bytes();
                if let Some(index) = self.moves.last_writer(moved.id) {
                    capture.launches[index].moved.to_host += moved.link_bytes();
                }
            }
            Line::Decompress(moved) => {
                manager.decompressed += moved.bytes;
                self.moves.decompress(moved);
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
            Line::Copy(format::Transfer { to, bytes, pageable, start, end }) => {
                capture.transfers.push(Transfer {
                    span: Span::from_ns(start, end),
                    bytes,
                    is_inbound: to == Side::Device,
                    is_pageable: pageable,
                })
            }
            Line::Held(held) => self.hold(held),
            _ => {}
        }
    }

    fn launch(&mut self, line: format::Launch) {
        let site = self.names.get(line.site.as_deref().unwrap_or("unnamed"));
        let (mut launch, index) = (Launch { site, ..Launch::default() }, self.unhinted.len());
        for (entries, writes) in [(line.read, false), (line.write, true), (line.overwrite, true)] {
            for entry in entries {
                launch.moved.to_device += self.moves.used(entry.id(), index, writes);
            }
        }
        self.capture.launches.push(launch);
        self.unhinted.push(line.unhinted);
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
        (self.manager.to_disk, self.manager.from_disk) =
            (sum(&|it| it.to_disk), sum(&|it| it.from_disk));
        let now = [0, 1].map(|form| sum(&|held| held.compressed[form]));
        self.manager.compressed = self.manager.compressed.max(now);
        let now = [0, 1].map(|form| sum(&|held| held.spilled_compressed[form]));
        self.manager.spilled_compressed = self.manager.spilled_compressed.max(now);
        self.capture.levels.push((at, level));
    }

    fn finish(self, is_cut: bool) -> Capture {
        let Self { mut capture, mut manager, moves, buffers, exposed, managers, .. } = self;
        let allocations = &capture.buffers;
        let by_name = |part: fn(&History) -> Total| {
            let some = moves.histories().filter(|(_, history)| part(history).0 > 0);
            some.filter_map(|(id, it)| Some((allocations.name(buffers.get(&id)?.0), part(it).0)))
                .collect()
        };
        (manager.reloaded, manager.unused) = (by_name(|it| it.reloaded), by_name(|it| it.unused));
        manager.displaced = moves.displaced.0;
        manager.exposures.extend(exposed.into_iter().map(|(index, location)| Exposure {
            name: allocations.name(index),
            bytes: allocations.bytes(index),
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
                manager.is_managed,
                "With managed memory, bytes are what the planner asked for. Only an nsys capture \
                 has the faults.",
            ),
        ];
        capture.notes.extend(notes.into_iter().filter(|note| note.0).map(|note| note.1.into()));
        if manager.is_managed {
            capture.peaks[1..].fill(None);
        }
        capture.levels.sort_by(|left, right| left.0.total_cmp(&right.0));
        Capture { source: "trace", manager: (managers > 0).then_some(manager), ..capture }
    }
}
