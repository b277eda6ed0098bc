//! Changes to the room that columns have: a new budget, reservations, and memory for others.

use std::marker::PhantomData;
use std::time::Duration;

use super::Manager;
use super::holders::{HolderId, Purpose};
use crate::backend::{Backend, Deferred};
use crate::planner::Planner;
use crate::{Key, Result};

impl Manager {
    /// Changes the budget. What no longer fits is evicted, and its memory goes back to the driver as
    /// for [`spill_bytes`](Self::spill_bytes).
    ///
    /// # Errors
    /// If more than `bytes` stay pinned, or spilling fails. The budget is then as it was.
    pub fn set_budget(&self, bytes: usize) -> Result<()> {
        let set = |planner: &mut Planner, backend: &mut dyn Backend| {
            let before = planner.budget();
            planner.set_budget(bytes, backend).map(|()| before)
        };
        let before = self.with_room("set_budget", None, set, |_, before| {
            if let Some(recorder) = &self.0.recorder {
                recorder.budget(bytes);
            }
            self.0.declare_budget(bytes);
            Ok(before)
        })?;
        if before > bytes { self.release_unused() } else { Ok(()) }
    }

    /// Spends up to 1/32 of the budget so that compressed data crosses the link while kernels run.
    ///
    /// Otherwise a kernel decompresses it straight from host memory, and holds the GPU meanwhile.
    /// It pays where kernels take longer than the link, as a model's do.
    pub fn overlap_decompression(&self) {
        self.lock().planner.allow_inbox();
    }

    /// Gives device memory back to the driver, for another allocator that has run out. It evicts
    /// `bytes`, or all that is not pinned if that is less, and returns how many it did. It waits for
    /// the kernels that use them. The budget stays, so the memory is taken again if it is left free.
    ///
    /// The driver frees only pieces of about 32 MiB in which nothing stays. So the GPU may gain less
    /// than was evicted: call it until the other allocator succeeds, or until it returns 0.
    ///
    /// # Errors
    /// If spilling fails.
    pub fn spill_bytes(&self, bytes: usize) -> Result<usize> {
        let mut evicted = 0;
        self.try_lock()?.make_moves("spill_bytes", Key::Explicit, |planner, backend| {
            let before = planner.device_bytes();
            let outcome = planner
                .evict_down_to(before.saturating_sub(bytes.saturating_sub(evicted)), backend);
            evicted += before - planner.device_bytes();
            outcome
        })?;
        self.release_unused()?;
        Ok(evicted)
    }

    /// Makes `bytes` of the budget free, and keeps them for this thread, ahead of a step that
    /// allocates. It waits its turn among all who wait for room, for at most `timeout`.
    ///
    /// # Errors
    /// [`Error::OverBudget`](crate::Error::OverBudget) and [`Error::Pinned`](crate::Error::Pinned)
    /// come at once, and mean that no wait can help: split the step.
    /// [`Error::Timeout`](crate::Error::Timeout) means that others still held the room.
    ///
    /// # Examples
    /// ```
    /// use std::time::Duration;
    /// use prefetch_core::{Buffer, Error, Manager};
    ///
    /// # let sim = prefetch_sim::Simulator::new().unwrap();
    /// # let (ctx, stream) = (sim.context(), sim.context().new_stream()?);
    /// let manager = Manager::builder(&ctx).budget(1 << 20).build()?;
    /// let too_much = manager.reserve(2 << 20, Duration::from_secs(5));
    /// assert!(matches!(too_much, Err(Error::OverBudget { .. })));
    ///
    /// let room = manager.reserve(512 << 10, Duration::from_secs(5))?;
    /// let _scratch = Buffer::uninit(&manager, &stream, 128 << 10)?;
    /// assert_eq!(room.remaining_bytes(), 384 << 10);
    /// # sim.check().unwrap();
    /// # Ok::<(), prefetch_core::Error>(())
    /// ```
    pub fn reserve(&self, bytes: usize, timeout: Duration) -> Result<Reservation> {
        let set_aside = |planner: &mut Planner, backend: &mut dyn Backend| {
            let bytes = planner.footprint(bytes);
            planner.set_aside(bytes, backend).map(|()| bytes)
        };
        self.with_room("reserve", Some(timeout), set_aside, |state, bytes| {
            let id = state.holders.add(Purpose::Reservation, None, bytes);
            Ok(Reservation { manager: self.clone(), id, thread: PhantomData })
        })
    }

    fn release_unused(&self) -> Result<()> {
        let release = self.lock().backend.release_unused();
        release.run()
    }
}

/// Room that is kept for the thread that [reserved](Manager::reserve) it. That thread's new columns
/// use it up, each with its padding, and so do its launches if they cannot fit otherwise. Dropping
/// it gives up the rest.
#[derive(Debug)]
#[must_use = "the room is given up when this is dropped"]
pub struct Reservation {
    manager: Manager,
    id: HolderId,
    thread: PhantomData<*const ()>,
}

impl Reservation {
    /// The bytes that are not yet used up.
    pub fn remaining_bytes(&self) -> usize {
        self.manager.lock().holders.bytes(self.id)
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let id = self.id;
        self.manager.on_drop(move |state| {
            let rest = state.holders.remove(id).unwrap_or(0);
            state.planner.put_back(rest);
            state.wake();
            Deferred::NOTHING
        });
    }
}
