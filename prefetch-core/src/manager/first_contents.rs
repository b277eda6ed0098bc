//! Gives new buffers their first contents, on the device or in the tiers off it.

use std::mem::MaybeUninit;

use cudarc::driver::CudaStream;

use super::call::Call;
use super::wait::Wait;
use super::{Locked, Manager, Pin};
use crate::backend::{Contents, Deferred, Stall};
use crate::driver::{self, Toward};
use crate::file_range::FileRange;
use crate::planner::{Access, Action, BufferId, Move, Refusal, Span, Use};
use crate::trace::{Recorder, Start};
use crate::{Key, Result};

pub const SITE: &str = "allocate";

/// Returns false if the budget, the pins or the GPU leave no room, and the host can stand in.
pub fn on_device(
    call: &mut Call<'_>,
    mut state: Locked<'_>,
    id: BufferId,
    contents: Contents<'_>,
) -> Result<bool> {
    let (manager, stream) = (call.manager, call.stream.get());
    let adopted = if let Contents::Adopted(address) = contents { Some(address) } else { None };
    let can_evict = manager.properties().can_evict();
    let may_spill = can_evict && adopted.is_none();
    let pinned = Wait::new(SITE, None).run(&mut state, |planner, backend| {
        if let Some(address) = adopted {
            backend.adopt(id, address);
        }
        match planner.start_on_device(id, backend) {
            Err(
                Refusal::TooLarge { .. } | Refusal::Pinned { .. } | Refusal::Mover(Stall::Full(_)),
            ) if may_spill => Ok(None),
            outcome => outcome.map(Some),
        }
    })?;
    let Some((whole, block)) = pinned else { return Ok(false) };
    call.take_pins(&mut state, [(whole, block)]);

    // Adopted memory is ours by now, and the caller must not be told to free it.
    let prepared = call.prepare(state).or_else(|error| adopted.map(drop).ok_or(error));
    let filled = prepared.and_then(|()| match contents {
        Contents::Unspecified | Contents::Adopted(_) => Ok(()),
        Contents::File(_) => unreachable!("a file's bytes start in the file"),
        Contents::Zeros => call.pins[0].zero(stream),
        Contents::Copy(bytes) | Contents::Spilled(bytes) => {
            upload(manager, bytes, &call.pins[0], stream)
        }
    });
    if filled.is_ok() && !can_evict {
        // `device` memory is `spill` memory with a pin that is never released.
        let mut state = manager.lock();
        state.commit(&call.pins);
        state.planner.locate(Use { access: Access::Read, ..whole });
    }
    call.end(filled, true).map(|()| true)
}

/// Fills a buffer straight from the user's memory. That is a load only where data can be evicted.
fn upload(
    manager: &Manager,
    bytes: &[MaybeUninit<u8>],
    pin: &Pin,
    stream: &CudaStream,
) -> Result<()> {
    let is_load = manager.properties().can_evict();
    let recorder = manager.0.recorder.as_deref().filter(|_| is_load);
    let host = bytes.as_ptr().cast_mut().cast();
    // SAFETY: both ranges are whole, and the borrow outlasts the copy.
    let copy = || unsafe { driver::copy(Toward::Device, pin.start(), host, bytes.len(), stream) };
    Recorder::transfer(recorder, (Toward::Device, bytes.len(), true), stream, copy)?;
    driver::finish(stream)?;
    if is_load {
        manager.lock().planner.count_load(bytes.len());
    }
    if let Some(recorder) = recorder {
        let Use { buffer, span, .. } = pin.used;
        recorder.moved(Move { action: Action::Load, buffer, block: pin.block, span });
    }
    Ok(())
}

/// Fills the buffers' saved copies, and loads those for which there is room.
pub fn on_host(state: &mut Locked<'_>, buffers: &[(BufferId, Contents<'_>)]) -> Result<Start> {
    let (shared, mut fills) = (state.shared, Fills::default());
    for &(id, contents) in buffers {
        let bytes = state.label(id).bytes;
        if bytes > shared.properties.fill_bytes() {
            state.unlocked(|| shared.properties.check_saveable(bytes))?;
        }
        for page in Span::from(0..bytes).pages(state.backend.page_bytes()) {
            fills.add(state, id, page, contents)?;
        }
    }
    fills.finish(state)?;
    buffers.iter().for_each(|&(id, _)| state.planner.start_on_host(id));
    if !shared.properties.moves_are_hints() || shared.switch.has(Key::Allocate) {
        state.try_moves(SITE, Key::Allocate, |planner, backend| {
            let mut wanted = buffers.iter().filter(|(_, it)| !matches!(it, Contents::Spilled(_)));
            wanted.try_for_each(|&(id, _)| planner.populate(id, backend))
        })?;
    }
    Ok(Start::Host)
}

/// Makes the bytes of a file a buffer's saved copy. Nothing is read yet.
pub fn in_file(state: &mut Locked<'_>, id: BufferId, file: &FileRange) -> Start {
    state.backend.start_as_original(id, Some(file));
    state.buffers[id].is_in_file = true;
    state.planner.start_on_host(id);
    Start::Host
}

/// Gives a buffer zeros that are stored nowhere, and makes them resident if there is room.
pub fn zeros(state: &mut Locked<'_>, id: BufferId) -> Result<Start> {
    state.backend.start_as_original(id, None);
    state.planner.start_on_host(id);
    state.try_moves(SITE, Key::Allocate, |planner, backend| planner.populate(id, backend))?;
    Ok(Start::Zeros)
}

/// Pages that have host memory, and are still to be written.
#[derive(Default)]
struct Fills<'a> {
    pages: Vec<(BufferId, Span)>,
    writes: Vec<Deferred<'a>>,
    bytes: usize,
}

impl<'a> Fills<'a> {
    /// Before it waits for memory it finishes the earlier pages, which can then go to the disk.
    fn add(
        &mut self,
        state: &mut Locked<'_>,
        id: BufferId,
        page: Span,
        contents: Contents<'a>,
    ) -> Result<()> {
        let can_grow = self.bytes < state.shared.properties.fill_bytes();
        let write = match can_grow.then(|| state.backend.fill(id, page, contents)) {
            Some(Ok(write)) => write,
            _ => {
                self.finish(state)?;
                state
                    .retry(|_, backend| Ok(backend.fill(id, page, contents)?))
                    .map_err(Refusal::into_mover)?
            }
        };
        self.pages.push((id, page));
        self.writes.push(write);
        self.bytes += page.len();
        Ok(())
    }

    fn finish(&mut self, state: &mut Locked<'_>) -> Result<()> {
        let Self { pages, writes, .. } = std::mem::take(self);
        state.unlocked(|| writes.into_iter().try_for_each(Deferred::run))?;
        for (id, page) in pages {
            state.backend.filled(id, page);
            state.planner.add_saved(id, page);
        }
        Ok(())
    }
}

/// Counts bytes that another crate has copied from the host into one of `manager`'s buffers.
pub fn count_upload(manager: &Manager, bytes: usize) {
    manager.lock().planner.count_load(bytes);
}
