//! Gives a new buffer its first contents, on the device or in the host's tiers.

use std::mem::MaybeUninit;
use std::sync::Arc;

use cudarc::driver::sys::CUdeviceptr;
use cudarc::driver::{CudaStream, result};

use super::pin::Call;
use super::{Allocation, Pin, State};
use crate::backend::Stall;
use crate::driver::{self, Toward};
use crate::planner::{Access, Action, Move, Refusal, Span};
use crate::resource::{HostMemory, Kind};
use crate::settings::Key;
use crate::tier::{self, Frame};
use crate::trace::Recorder;
use crate::{Bytes, Error, Memory, Result};

pub(super) const SITE: &str = "allocate";

/// What a new buffer holds.
#[derive(Clone, Copy)]
pub(crate) enum Contents<'a> {
    Unspecified,
    Zeros,
    /// These bytes, which may include a type's padding.
    Copy(&'a [MaybeUninit<u8>]),
    /// This device memory of cudarc's, ready in the order of the stream. If the allocation is made,
    /// the manager owns it. Not for managed memory.
    Adopted(CUdeviceptr),
}

impl Allocation {
    /// Returns false if the budget, the pins or the GPU leave no room, and the host can stand in.
    pub(super) fn start_on_device(
        &self,
        call: &mut Call<'_>,
        contents: Contents<'_>,
    ) -> Result<bool> {
        let (manager, stream) = (self.manager(), call.lane.stream());
        let adopted = if let Contents::Adopted(address) = contents { Some(address) } else { None };
        let may_spill = manager.0.memory != Memory::Device && adopted.is_none();
        let mut state = manager.0.state.lock();
        let footprint = state.planner.footprint(self.bytes());
        state.draw(footprint);
        let pinned = manager.persist(&mut state, SITE, None, |planner, store| {
            if let Some((spill, address)) = store.spill().zip(adopted) {
                spill.recycler.offer(self.id, address);
            }
            match planner.start_on_device(self.id, store) {
                Err(
                    Refusal::TooLarge { .. }
                    | Refusal::Pinned { .. }
                    | Refusal::Mover(Stall::Full(_)),
                ) if may_spill => Ok(None),
                outcome => outcome.map(Some),
            }
        })?;
        let Some(pinned) = pinned else { return Ok(false) };
        call.adopt(&mut state, [pinned].into_iter());
        if state.planner.resident_bytes() > state.planner.budget() / 4 * 3 && may_spill {
            state.store.tier().into_iter().for_each(|tier| tier.grow_ahead(self.bytes()));
        }

        let prepared = manager.prepare(state, call, Key::Allocate);
        // The memory is ours by now, and the caller must not be told to free it.
        let filled = prepared.or_else(|error| adopted.map(drop).ok_or(error)).and_then(|()| {
            match contents {
                Contents::Unspecified | Contents::Adopted(_) => {}
                Contents::Zeros => zero(&call.pins, stream)?,
                Contents::Copy(bytes) => self.upload(bytes, &call.pins[0], stream)?,
            }
            if manager.0.memory == Memory::Device {
                // `device` memory is `spill` memory with a pin that is never released.
                let mut state = manager.0.state.lock();
                state.commit(&call.pins);
                state.planner.locate(self.using(Span::from(0..self.bytes()), Access::Read));
            }
            Ok(true)
        });
        manager.conclude(call, filled)
    }

    /// Fills the buffer straight from the user's memory. With `device` memory that is no load.
    fn upload(&self, bytes: &[MaybeUninit<u8>], pin: &Pin, stream: &CudaStream) -> Result<()> {
        let shared = &self.manager().0;
        let is_load = shared.memory != Memory::Device;
        let recorder = shared.recorder.as_deref().filter(|_| is_load);
        let host = bytes.as_ptr().cast_mut().cast();
        // SAFETY: both ranges are whole, and the borrow outlasts the copy.
        let copy =
            || unsafe { driver::copy(Toward::Device, pin.start(), host, bytes.len(), stream) };
        Recorder::transfer(recorder, (Toward::Device, bytes.len(), true), stream, copy)?;
        driver::finish(stream)?;
        if is_load {
            shared.state.lock().planner.count_load(bytes.len());
        }
        let load =
            Move { action: Action::Load, buffer: self.id, block: pin.block, span: pin.used.span };
        recorder.into_iter().for_each(|recorder| recorder.moved(load));
        Ok(())
    }

    /// `draws` is false if an attempt on the device has drawn on this thread's reservation already.
    pub(super) fn start_on_host(
        &self,
        memory: Option<Arc<dyn HostMemory>>,
        contents: Contents<'_>,
        draws: bool,
    ) -> Result<()> {
        let (manager, whole) = (self.manager(), Span::from(0..self.bytes()));
        match memory {
            // SAFETY: the memory is this buffer's, and nothing else uses it.
            Some(memory) => unsafe { contents.write(whole, memory.start()) },
            None => self.fill_pages(contents)?,
        }
        let mut state = manager.0.state.lock();
        self.settle_on_host(&mut state, draws);
        // For managed memory the first load is a hint like any other.
        if manager.0.memory == Memory::Managed && !manager.0.switch.has(Key::Allocate) {
            return Ok(());
        }
        manager
            .suggest(state, SITE, Key::Allocate, |planner, store| planner.populate(self.id, store))
    }

    /// A page at a time, so that the earlier ones can go to the disk to make room.
    fn fill_pages(&self, contents: Contents<'_>) -> Result<()> {
        let (manager, bytes) = (self.manager(), self.bytes());
        let mut state = manager.0.state.lock();
        let tier = state.tier();
        let (page_bytes, limit, disk) = (tier.page_bytes(), tier.limit(), tier.disk());
        drop(state);
        if bytes > limit && bytes - limit > disk.limit() {
            let advice = format!(
                "the host limit is {} and the disk limit {}; raise PREFETCH_HOST_LIMIT or \
                 PREFETCH_DISK_LIMIT",
                Bytes(limit),
                Bytes(disk.limit())
            );
            return Err(Error::out_of_memory(Kind::Pinned, bytes, advice));
        }
        for page in Span::from(0..bytes).pages(page_bytes) {
            let frame = manager.drive(&mut manager.0.state.lock(), |_, store| {
                let tier = store.tier().expect("this is not managed memory");
                tier.lend(page.len()).map_err(|need| Stall::Host(need).into())
            });
            let frame = frame.map_err(Refusal::into_mover)?;
            // SAFETY: the frame has room for the page, and nothing else uses it.
            unsafe { contents.write(page, frame.start()) };
            self.save_page(&mut manager.0.state.lock(), page, frame);
        }
        Ok(())
    }

    /// Makes a frame that has been filled the host's copy of a page.
    pub(super) fn save_page(&self, state: &mut State, page: Span, frame: Arc<Frame>) {
        state.tier().install(self.id, self.label(), page, frame);
        state.planner.add_saved(self.id, page);
    }

    /// Tells the planner that all of the contents are on the host.
    pub(super) fn settle_on_host(&self, state: &mut State, draws: bool) {
        state.planner.start_on_host(self.id);
        let footprint = state.planner.footprint(self.bytes());
        state.draw(if draws { footprint } else { 0 });
    }
}

impl Contents<'_> {
    /// # Safety
    /// `target` must be valid for writing the length of `span`, which lies in the contents.
    unsafe fn write(self, span: Span, target: *mut u8) {
        // SAFETY: the caller vouches for the target.
        unsafe {
            match self {
                Self::Copy(bytes) => tier::fill(target, &bytes[span.range()]),
                _ => target.write_bytes(0, span.len()),
            }
        }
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
