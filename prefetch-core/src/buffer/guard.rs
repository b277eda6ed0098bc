//! Guards that own what they hold, for addresses that outlive any borrow.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use cudarc::driver::sys::CUdeviceptr;
use cudarc::driver::{CudaStream, DevicePtr, DevicePtrMut, DeviceSlice, SyncOnDrop};

use super::mode::{Mode, Read, Writable};
use super::{ByteBuffer, ByteSlice, check_same};
use crate::manager::{Caller, Hold, Pin};
use crate::planner::{Access, Use};
use crate::{Manager, Result};

/// Holds bytes on the device, together with `O`, which keeps their buffer: the buffer itself, a
/// reference to it, or an `Arc` of something that has it.
///
/// Streams take its pointer as they take a [`Guard`](crate::Guard)'s. It may move to another thread.
/// Releasing it waits for no kernel: whatever next needs the memory waits on the GPU, for the work
/// that is on the guard's stream by then.
pub struct ByteGuard<O, M = Read> {
    /// Released before the owner is dropped.
    held: Held,
    owner: O,
    mode: PhantomData<fn() -> M>,
}

pub(super) struct Held(Manager, Hold);

impl Drop for Held {
    fn drop(&mut self) {
        self.1.release(&self.0);
    }
}

/// Holds all of `slices` or none.
#[track_caller]
fn hold(slices: &[(ByteSlice<'_>, Access)], stream: &Arc<CudaStream>) -> Result<Vec<Held>> {
    hold_for(Caller::GUARD, slices, stream)
}

#[track_caller]
pub(super) fn hold_for(
    caller: Caller,
    slices: &[(ByteSlice<'_>, Access)],
    stream: &Arc<CudaStream>,
) -> Result<Vec<Held>> {
    let Some(manager) = slices.first().map(|(slice, _)| slice.buffer.manager()) else {
        return Ok(Vec::new());
    };
    let (mut uses, mut counts) = (Vec::new(), Vec::new());
    for &(slice, access) in slices {
        check_same(caller.site, manager, slice.buffer.manager())?;
        uses.extend(slice.using(access));
        counts.push(usize::from(slice.span.len() > 0));
    }
    let holds = Hold::take_for(caller, manager, &uses, &counts, stream)?;
    Ok(holds.into_iter().map(|hold| Held(manager.clone(), hold)).collect())
}

impl<O> ByteGuard<Arc<O>> {
    /// Holds some `buffers` of `owner` for reading, all or none, in the order of `stream`.
    ///
    /// # Errors
    /// If they do not fit the budget beside what is pinned, belong to two managers, or the driver
    /// fails.
    #[track_caller]
    pub fn shared(
        owner: &Arc<O>,
        buffers: impl FnOnce(&O) -> Vec<&ByteBuffer>,
        stream: &Arc<CudaStream>,
    ) -> Result<Vec<Self>> {
        let slices = buffers(owner).into_iter().map(|buffer| (buffer.slice(..), Access::Read));
        let held = hold(&Vec::from_iter(slices), stream)?.into_iter();
        Ok(held.map(|held| ByteGuard::new(held).owning(owner.clone())).collect())
    }
}

/// With no owner, it is for the maker to keep the buffer.
impl<M: Mode> ByteGuard<(), M> {
    pub(super) fn new(held: Held) -> Self {
        Self { held, owner: (), mode: PhantomData }
    }

    #[track_caller]
    pub(crate) fn of(slice: ByteSlice<'_>, stream: &Arc<CudaStream>) -> Result<Self> {
        Ok(Self::new(hold(&[(slice, M::ACCESS)], stream)?.remove(0)))
    }

    /// Holds one slice for reading and another in this mode, both or neither.
    pub(super) fn pair(
        from: ByteSlice<'_>,
        to: ByteSlice<'_>,
        stream: &Arc<CudaStream>,
    ) -> Result<(ByteGuard<()>, Self)> {
        let mut held = hold(&[(from, Access::Read), (to, M::ACCESS)], stream)?;
        Ok((ByteGuard::new(held.remove(0)), Self::new(held.remove(0))))
    }

    /// Has some bytes discarded when it is dropped.
    pub(crate) fn discarding(mut self, dead: Option<Use>) -> Self {
        self.held.1.dead.extend(dead);
        self
    }

    pub(super) fn owning<O>(self, owner: O) -> ByteGuard<O, M> {
        ByteGuard { held: self.held, owner, mode: PhantomData }
    }
}

impl<O, M> ByteGuard<O, M> {
    /// Releases the bytes, and gives back what keeps them.
    pub fn into_inner(self) -> O {
        self.owner
    }

    fn pin(&self) -> Option<&Pin> {
        self.held.1.pins().first()
    }
}

impl<O, M> DeviceSlice<u8> for ByteGuard<O, M> {
    fn len(&self) -> usize {
        self.pin().map_or(0, |pin| pin.used.span.len())
    }

    fn stream(&self) -> &Arc<CudaStream> {
        self.held.1.stream()
    }
}

impl<O, M> DevicePtr<u8> for ByteGuard<O, M> {
    fn device_ptr<'s>(&'s self, stream: &'s CudaStream) -> (CUdeviceptr, SyncOnDrop<'s>) {
        (self.pin().map_or(0, Pin::start), self.held.1.use_on(&self.held.0, stream))
    }
}

impl<O, M: Writable> DevicePtrMut<u8> for ByteGuard<O, M> {
    fn device_ptr_mut<'s>(&'s mut self, stream: &'s CudaStream) -> (CUdeviceptr, SyncOnDrop<'s>) {
        Self::device_ptr(self, stream)
    }
}

impl<O, M> fmt::Debug for ByteGuard<O, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ByteGuard").field("len", &self.len()).finish()
    }
}
