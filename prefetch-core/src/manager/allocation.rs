//! A buffer's life: its first contents, host reads, and its end.

use std::mem::MaybeUninit;
use std::sync::Arc;

use cudarc::driver::{CudaStream, result};

use super::pin::{Call, released};
use super::{Manager, Pin, State};
use crate::backend::{Home, HostMemory};
use crate::driver::{self, Toward};
use crate::order::{Hazards, Lane, Waits};
use crate::planner::{Access, BufferId, Planner, Refusal, Span, Use};
use crate::settings::Key;
use crate::{Error, Memory, Result};

/// What a new buffer holds.
#[derive(Clone, Copy)]
pub(crate) enum Contents<'a> {
    Unspecified,
    Zeros,
    /// These bytes, which may include a type's padding.
    Copy(&'a [MaybeUninit<u8>]),
}

/// One buffer of a manager's, freed when this is dropped.
pub(crate) struct Allocation {
    manager: Manager,
    id: BufferId,
    bytes: usize,
}

impl Allocation {
    pub fn new(
        manager: &Manager,
        stream: &Arc<CudaStream>,
        bytes: usize,
        contents: Contents<'_>,
    ) -> Result<Self> {
        let mut call = Call::new(manager, "allocate", Lane::of(stream))?;
        let kind = manager.0.memory;
        let on_host = kind != Memory::Device && matches!(contents, Contents::Copy(_));
        let needs_home = bytes > 0 && (on_host || kind == Memory::Managed);
        let memory = needs_home.then(|| manager.0.homes.allocate(bytes)).transpose()?;

        let mut state = manager.0.state.lock();
        let id = state.planner.create(bytes);
        state.store.homes.insert(
            id,
            Home { bytes, memory: memory.clone(), hazards: Hazards::default(), read_mostly: None },
        );
        drop(state);
        let allocation = Self { manager: manager.clone(), id, bytes };
        // Pooled memory may still have the name of its last column.
        allocation.name("");

        let on_device =
            bytes == 0 || (!on_host && allocation.start_on_device(&mut call, contents)?);
        if !on_device {
            let memory = memory.map_or_else(|| manager.0.homes.allocate(bytes), Ok)?;
            allocation.start_on_host(memory, contents)?;
        }
        if let Some(recorder) = &manager.0.recorder {
            recorder.alloc(id, bytes, !on_device);
        }
        Ok(allocation)
    }

    /// Returns false if the budget or the pins leave no room, and the host can stand in.
    fn start_on_device(&self, call: &mut Call<'_>, contents: Contents<'_>) -> Result<bool> {
        let manager = &self.manager;
        let mut state = manager.0.state.lock();
        let may_spill = manager.0.memory != Memory::Device;
        let pinned = manager.persist(&mut state, call.site, |planner, store| {
            match planner.start_on_device(self.id, store) {
                Err(Refusal::TooLarge { .. } | Refusal::Pinned { .. }) if may_spill => Ok(None),
                outcome => outcome.map(Some),
            }
        })?;
        let Some(pinned) = pinned else { return Ok(false) };
        call.adopt(&mut state, [pinned].into_iter());

        let stream = call.lane.stream();
        let filled = manager.prepare(state, call, Key::Allocate).and_then(|()| {
            match contents {
                Contents::Unspecified => {}
                Contents::Zeros => zero(&call.pins, stream)?,
                Contents::Copy(bytes) => {
                    let (device, host) = (call.pins[0].start(), bytes.as_ptr().cast_mut().cast());
                    // SAFETY: both ranges are whole, and the borrow outlasts the copy.
                    unsafe { driver::copy(Toward::Device, device, host, self.bytes, stream) }?;
                    stream.synchronize()?;
                }
            }
            if !may_spill {
                // `device` memory is `spill` memory with a pin that is never released.
                let mut state = manager.0.state.lock();
                state.commit(&call.pins);
                state.planner.locate(self.using(Span::from(0..self.bytes), Access::Read));
            }
            Ok(true)
        });
        manager.conclude(call, filled)
    }

    fn start_on_host(&self, memory: Arc<dyn HostMemory>, contents: Contents<'_>) -> Result<()> {
        // SAFETY: the memory has `self.bytes`, as does a copy's source, and nothing else uses it.
        unsafe {
            match contents {
                Contents::Copy(bytes) => {
                    memory.start().copy_from(bytes.as_ptr().cast(), self.bytes)
                }
                Contents::Zeros | Contents::Unspecified => {
                    memory.start().write_bytes(0, self.bytes)
                }
            }
        }
        let manager = &self.manager;
        let mut state = manager.0.state.lock();
        state.store.homes[self.id].memory = Some(memory);
        state.planner.start_on_host(self.id);
        drop(state);
        // For managed memory the first load is a hint like any other.
        if manager.0.memory == Memory::Managed && !manager.0.switch.has(Key::Allocate) {
            return Ok(());
        }
        let populate = |planner: &mut Planner, store: &mut _| planner.populate(self.id, store);
        match manager.advise("allocate", Key::Allocate, populate) {
            // The column is whole on the host, and room may be found by the time it is needed.
            Err(Error::OutOfMemory { .. }) => Ok(()),
            outcome => outcome,
        }
    }

    pub fn manager(&self) -> &Manager {
        &self.manager
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Lets the simulator say which column's managed pages a kernel faulted in.
    pub fn name(&self, name: &str) {
        let shared = &self.manager.0;
        if let Some(set_name) = driver::namer()
            && shared.memory == Memory::Managed
            && self.bytes > 0
            && shared.context.bind_to_thread().is_ok()
        {
            let start = shared.state.lock().store.homes[self.id].start();
            set_name(start.addr() as u64, self.bytes, name);
        }
    }

    pub fn using(&self, span: Span, access: Access) -> Use {
        Use { buffer: self.id, span, access }
    }

    /// Copies `span` to the host, from wherever its pieces are. Nothing becomes resident.
    ///
    /// # Safety
    /// `target` must be valid for the span's length. Bytes with no defined value are left alone.
    pub unsafe fn read(&self, span: Span, target: *mut u8, stream: &Arc<CudaStream>) -> Result<()> {
        let mut call = Call::new(&self.manager, "to_vec", Lane::of(stream))?;
        if span.len() == 0 {
            return Ok(());
        }
        let at = |piece: Span| target.wrapping_add(piece.start - span.start);
        let mut state = self.manager.0.state.lock();
        let pieces = state.planner.locate(self.using(span, Access::Read));
        let resident = pieces
            .iter()
            .filter_map(|&(piece, block)| Some((self.using(piece, Access::Read), block?)));
        call.adopt(&mut state, resident);

        let copied = (|| {
            let (home, mut for_host) = (&mut state.store.homes[self.id], Waits::default());
            home.hazards.conflicts(None, Access::Read, &mut for_host)?;
            let memory = home.memory.clone();
            drop(state);

            call.delay()?;
            for pin in &call.pins {
                let piece = pin.used.span;
                // SAFETY: the piece is pinned, and the copy has ended before `target` is given back.
                unsafe { driver::copy(Toward::Host, pin.start(), at(piece), piece.len(), stream) }?;
                stream.synchronize()?;
            }
            for (&(piece, _), memory) in
                pieces.iter().filter(|piece| piece.1.is_none()).zip(memory.iter().cycle())
            {
                for_host.block()?;
                // SAFETY: the host's copy of the piece is current, and our borrow keeps it so.
                unsafe { at(piece).copy_from(memory.start().add(piece.start), piece.len()) };
            }
            Ok(())
        })();
        self.manager.conclude(&call, copied)
    }
}

/// Queues the zeroing of pinned uses.
pub(crate) fn zero(pins: &[Pin], stream: &CudaStream) -> Result<()> {
    for pin in pins {
        // SAFETY: the bytes are pinned for writing, in this stream's order.
        unsafe {
            result::memset_d8_async(pin.start(), 0, pin.used.span.len(), stream.cu_stream())
        }?;
    }
    Ok(())
}

impl Drop for Allocation {
    fn drop(&mut self) {
        let shared = &self.manager.0;
        if let Some(recorder) = &shared.recorder {
            recorder.free(self.id);
        }
        let mut state = shared.state.lock();
        let State { planner, store, holders, .. } = &mut *state;
        holders.wake();
        released(planner.free(self.id, store));
        let mut home = store.homes.remove(self.id).expect("every buffer has a home");
        let mut waits = Waits::default();
        let found = home.hazards.conflicts(None, Access::Write, &mut waits);
        drop(state);
        shared.room.notify_all();

        // Queued copies may still be using the host's memory; if that cannot be ruled out, it leaks.
        if let Err(error) = found.and_then(|()| waits.block()) {
            shared.context.record_err::<()>(Err(error));
            std::mem::forget(home.memory);
        }
    }
}
