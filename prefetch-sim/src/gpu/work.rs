//! What a stream can be asked to do, and doing it.

use std::ops::Range;

use super::{Actor, Task};
use crate::Fault;
use crate::fault::FaultLog;
use crate::kernel::Launch;
use crate::memory::{Access, Memory};

#[derive(Clone)]
pub(crate) enum Work {
    /// An event's record, or a wait for one.
    Order,
    /// Stream-ordered memory may be another's until its stream gets here.
    Allocate(Range<usize>),
    Free(usize),
    Copy {
        from: Source,
        to: Target,
    },
    Fill {
        range: Range<usize>,
        byte: u8,
    },
    Prefetch {
        range: Range<usize>,
        to_device: bool,
    },
    Discard(Range<usize>),
    Launch(Launch),
}

#[derive(Clone)]
pub(crate) enum Source {
    Allocated(Range<usize>),
    /// Pageable host memory, as it was at the call.
    Staged(Vec<u8>),
}

#[derive(Clone)]
pub(crate) enum Target {
    Allocated(Range<usize>),
    /// The address of pageable host memory. Its owner is blocked in the call until the copy has run.
    Pageable(usize),
}

impl Work {
    pub(super) fn task(&self) -> Task {
        Task::Other(match self {
            Self::Order => "an event",
            Self::Allocate(_) => "the stream-ordered allocation",
            Self::Free(_) => "a free",
            Self::Copy { .. } => "a copy",
            Self::Fill { .. } => "a memset",
            Self::Prefetch { .. } => "a prefetch",
            Self::Discard(_) => "a discard",
            Self::Launch(launch) => return Task::Kernel(launch.kernel.name.clone()),
        })
    }

    /// Its share of the queue's bound. Staged bytes count, because they take host memory.
    pub(super) fn weight(&self) -> usize {
        match self {
            Self::Copy { from: Source::Staged(bytes), .. } => 1 + bytes.len() / (16 << 10),
            _ => 1,
        }
    }

    pub(super) fn is_pageable(&self) -> bool {
        matches!(
            self,
            Self::Copy { from: Source::Staged(_), .. } | Self::Copy { to: Target::Pageable(_), .. }
        )
    }

    /// Returns how many bytes of the device's own memory it went through.
    pub(super) fn run(
        self,
        actor: &Actor,
        memory: &mut Memory,
        log: &mut FaultLog,
    ) -> Result<usize, Fault> {
        match self {
            Self::Order => {}
            Self::Allocate(range) => memory.admit(&range, Access::Write, actor)?,
            Self::Free(start) => memory.release(start, actor)?,
            Self::Copy { from, to } => return copy(&from, &to, actor, memory),
            Self::Fill { range, byte } => {
                memory.admit(&range, Access::Write, actor)?;
                memory.arena.fill(&range, byte);
                return Ok(range.len());
            }
            Self::Prefetch { range, to_device } => {
                memory.admit(&range, Access::Touch, actor)?;
                memory.prefetch(&range, to_device);
            }
            Self::Discard(range) => {
                memory.admit(&range, Access::Discard, actor)?;
                memory.discard(&range);
            }
            Self::Launch(launch) => return launch.run(actor, memory, log),
        }
        Ok(0)
    }
}

fn copy(from: &Source, to: &Target, actor: &Actor, memory: &mut Memory) -> Result<usize, Fault> {
    let (source, bytes, source_on_device) = match from {
        Source::Staged(bytes) => (bytes.as_ptr(), bytes.len(), 0),
        Source::Allocated(range) => {
            memory.admit(range, Access::Read, actor)?;
            (
                memory.arena.open.pointer(range).cast_const(),
                range.len(),
                memory.bytes_on_device(range),
            )
        }
    };
    let (target, target_on_device) = match to {
        Target::Pageable(address) => (*address as *mut u8, 0),
        Target::Allocated(range) => {
            memory.admit(range, Access::Write, actor)?;
            (memory.arena.open.pointer(range), memory.bytes_on_device(range))
        }
    };
    // SAFETY: each side is `bytes` long, and is the open view, the staged bytes, or memory that the
    // caller of the copy vouched for.
    unsafe { target.copy_from(source, bytes) };

    let local = source_on_device.min(target_on_device);
    memory.counters.copied_to_device_bytes += (target_on_device - local) as u64;
    memory.counters.copied_to_host_bytes += (source_on_device - local) as u64;
    Ok(2 * local)
}
