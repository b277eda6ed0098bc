//! Turns a trace's lines into what happened.

use std::collections::HashMap;
use std::sync::Arc;

use prefetch_core::trace::format::{self, Entry, Held, Line, Setup, Side};

use super::dead::Dead;
use super::faults;
use super::moves::{History, Moves};
use crate::capture::{Arrival, Capture, Exposure, Launch, ManagerFacts, Names, Total, Transfer};
use crate::time::{Span, seconds};

type ByName = Vec<(Arc<str>, u64)>;

#[derive(Default)]
pub struct Reader {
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
    pub fn take(&mut self, line: Line) {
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
                let waiting_launch =
                    moved.launch.and_then(launch_of).map(|index| &mut capture.launches[index]);
                self.moves.load(moved, placed_at, waiting_launch);
            }
            Line::WriteBack(moved) => {
                capture.moved.to_host += moved.link_bytes();
                if let Some(index) = self.moves.last_writer(moved.id) {
                    capture.launches[index].moved.to_host += moved.link_bytes();
                }
            }
            Line::Compress(page) => self.moves.compress(page),
            Line::Decompress(moved) => {
                manager.decompressed += moved.bytes;
                self.moves.decompress(moved, &mut capture.launches);
            }
            Line::Evict(moved) => self.moves.evict(moved, self.unhinted.len()),
            Line::Kernel { launch, ready, start, end } => {
                let Some(index) = launch_of(launch) else { return };
                let (launch, stall) = (&mut capture.launches[index], Span::from_ns(ready, start));
                launch.kernel = Some(Span::from_ns(start, end));
                // Any other launch was waiting for the host, or for another stream's kernel.
                if launch.moved.to_device.0 > 0 || launch.decompresses {
                    (launch.stall, launch.stall_seconds) = (Some(stall), stall.seconds());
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
                launch.used_bytes += self.bytes_of(entry);
                self.moves.used(entry.id(), (index, &mut launch), writes);
            }
        }
        self.capture.launches.push(launch);
        self.unhinted.push(line.unhinted);
    }

    fn bytes_of(&self, entry: Entry) -> u64 {
        match entry {
            Entry::Part { bytes: Some(bytes), .. } => bytes as u64,
            _ => self
                .buffers
                .get(&entry.id())
                .map_or(0, |&(index, _)| self.capture.buffers.bytes(index)),
        }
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

    /// The bytes of some dead values by the name of their buffer, and by the site that used them last.
    pub fn name_all(&self, dead: &[Dead]) -> (ByName, ByName) {
        let named = dead.iter().filter_map(|&Dead { id, launch, bytes }| {
            let buffer = self.capture.buffers.name(self.buffers.get(&id)?.0);
            Some(((buffer, bytes), (self.capture.launches[launch].site.clone(), bytes)))
        });
        named.unzip()
    }

    pub fn finish(self, is_cut: bool) -> Capture {
        let Self { mut capture, mut manager, moves, buffers, exposed, managers, .. } = self;
        for (launch, &is_unhinted) in capture.launches.iter_mut().zip(&self.unhinted) {
            if launch.missed_bytes.0 > 0 {
                launch.arrival = if is_unhinted { Arrival::Unhinted } else { Arrival::OnDemand };
            }
        }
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
            faults::estimate(&mut capture.launches, &self.unhinted);
        }
        capture.levels.sort_by(|left, right| left.0.total_cmp(&right.0));
        Capture { source: "trace", manager: (managers > 0).then_some(manager), ..capture }
    }
}
