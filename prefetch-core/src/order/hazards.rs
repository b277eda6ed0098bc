//! The unfinished uses of one piece of memory.

use std::collections::BTreeMap;
use std::sync::Arc;

use cudarc::driver::{CudaStream, DriverError};
use smallvec::SmallVec;

use super::{Fence, StreamKey};
use crate::driver;
use crate::planner::Access;

type Result<T> = std::result::Result<T, DriverError>;

/// The streams at which finished readers are cleared out, since only a writer would do so.
const TIDY_AT: usize = 8;

#[derive(Debug, Default)]
pub struct Hazards {
    streams: SmallVec<[Latest; 2]>,
    /// The uses of live guards, which go on until the guard is dropped, if it ever is.
    held: BTreeMap<usize, Held>,
    /// How many of those write.
    held_writes: usize,
}

/// The guards on one stream, whose fences are all open on it; or one guard's event on another.
#[derive(Debug)]
struct Held {
    fence: Arc<Fence>,
    uses: usize,
    writes: usize,
}

impl Held {
    fn key(fence: &Arc<Fence>) -> usize {
        fence.stream().map_or(Arc::as_ptr(fence).addr(), |stream| Arc::as_ptr(stream).addr())
    }

    fn access(&self) -> Access {
        if self.writes > 0 { Access::Write } else { Access::Read }
    }
}

/// One stream's latest use, and its latest write.
#[derive(Debug)]
struct Latest {
    used: Arc<Fence>,
    written: Option<Arc<Fence>>,
}

impl Latest {
    fn new(fence: &Arc<Fence>, access: Access) -> Self {
        Self { used: fence.clone(), written: access.writes().then(|| fence.clone()) }
    }
}

impl Hazards {
    /// Adds to `waits` what must finish before an access on the stream `key`, or on the host.
    pub fn conflicts(
        &mut self,
        key: Option<StreamKey>,
        access: Access,
        waits: &mut Waits,
    ) -> Result<()> {
        self.ended_conflicts(key, access, waits)?;
        if access.writes() || self.held_writes > 0 {
            for Held { fence, writes, .. } in self.held.values() {
                if Some(fence.key()) != key && (access.writes() || *writes > 0) {
                    waits.0.push(fence.snapshot()?);
                }
            }
        }
        Ok(())
    }

    /// The same but for live guards, whose uses no wait puts an end to.
    pub fn ended_conflicts(
        &mut self,
        key: Option<StreamKey>,
        access: Access,
        waits: &mut Waits,
    ) -> Result<()> {
        let mut index = self.streams.len();
        while let Some(previous) = index.checked_sub(1) {
            index = previous;
            let latest = &mut self.streams[index];
            let conflict =
                if access.writes() { Some(&latest.used) } else { latest.written.as_ref() };
            let Some(fence) = conflict.filter(|fence| Some(fence.key()) != key) else { continue };
            if waits.has(fence) {
                continue;
            }
            if !fence.is_passed() {
                fence.seal()?;
                waits.add(fence);
            } else if Arc::ptr_eq(fence, &latest.used) {
                self.streams.swap_remove(index);
            } else {
                latest.written = None;
            }
        }
        Ok(())
    }

    /// The open fence of the stream `key`, if it stands for every use and would for this one too.
    #[inline(always)]
    pub fn sole_open_fence(&self, key: StreamKey, access: Access) -> Option<&Fence> {
        let ([Latest { used, written }], true) = (&self.streams[..], self.held.is_empty()) else {
            return None;
        };
        let is_written = written.as_ref().is_some_and(|written| Arc::ptr_eq(written, used));
        (used.key() == key && used.is_open() && (is_written || !access.writes())).then_some(used)
    }

    /// Notes a use that `fence` covers, along with every earlier use on its stream.
    pub fn note(&mut self, fence: &Arc<Fence>, access: Access) {
        let Some(latest) = self.streams.iter_mut().find(|latest| latest.used.key() == fence.key())
        else {
            if self.streams.len() >= TIDY_AT {
                self.tidy();
            }
            return self.streams.push(Latest::new(fence, access));
        };
        latest.used = fence.clone();
        if access.writes() {
            latest.written = Some(fence.clone());
        }
    }

    /// Notes a write that has waited for every conflict, and so stands for them from now on.
    pub fn supersede(&mut self, fence: &Arc<Fence>) {
        self.streams.clear();
        self.note(fence, Access::Write);
    }

    pub fn hold(&mut self, fence: &Arc<Fence>, access: Access) {
        let new = || Held { fence: fence.clone(), uses: 0, writes: 0 };
        let held = self.held.entry(Held::key(fence)).or_insert_with(new);
        held.uses += 1;
        held.writes += usize::from(access.writes());
        self.held_writes += usize::from(access.writes());
    }

    /// Ends a [`hold`](Self::hold). What it covered is for the caller to [`note`](Self::note).
    pub fn let_go(&mut self, fence: &Arc<Fence>, access: Access) {
        let Some(held) = self.held.get_mut(&Held::key(fence)) else { return };
        held.uses -= 1;
        held.writes -= usize::from(access.writes());
        self.held_writes -= usize::from(access.writes());
        if held.uses == 0 {
            self.held.remove(&Held::key(fence));
        }
    }

    /// Notes a use whose fence may not cover the others on its stream, and so replaces none.
    pub fn add(&mut self, fence: &Arc<Fence>, access: Access) {
        if self.streams.len() >= TIDY_AT && self.streams.len().is_power_of_two() {
            self.tidy();
        }
        self.streams.push(Latest::new(fence, access));
    }

    /// Turns every hold into an ordinary use, and seals every fence. Other threads may then wait for
    /// them without the manager's lock.
    pub fn close(&mut self) {
        let held = std::mem::take(&mut self.held).into_values();
        self.streams.extend(held.map(|held| Latest::new(&held.fence, held.access())));
        self.held_writes = 0;
        for Latest { used, written } in &self.streams {
            // One that fails, as on a stream that is capturing, is sealed when it is needed.
            let _ = written.iter().chain([used]).try_for_each(|fence| fence.seal());
        }
    }

    /// Makes the streams of live guards wait for a sealed fence.
    pub fn delay_guards(&self, fence: &Fence) -> Result<()> {
        for stream in self.held.values().filter_map(|held| held.fence.stream()) {
            if !driver::is_capturing(stream)? {
                fence.delay(stream)?;
            }
        }
        Ok(())
    }

    /// Whether every use is known to have finished. Unlike [`is_idle`](Self::is_idle), it seals nothing.
    pub fn have_passed(&self) -> bool {
        self.held.is_empty() && self.streams.iter().all(|latest| latest.used.is_passed())
    }

    /// Whether every use is known to have finished.
    pub fn is_idle(&mut self) -> bool {
        self.tidy();
        self.streams.is_empty() && self.held.is_empty()
    }

    fn tidy(&mut self) {
        self.streams.retain(|latest| !(latest.used.seal().is_ok() && latest.used.is_passed()));
    }
}

/// Sealed fences to wait for, which needs no lock.
#[derive(Clone, Default)]
#[must_use]
pub struct Waits(SmallVec<[Arc<Fence>; 4]>);

impl Waits {
    /// A fence that was added long before may be added again, which only costs a second wait.
    pub fn add(&mut self, fence: &Arc<Fence>) {
        if !self.has(fence) {
            self.0.push(fence.clone());
        }
    }

    fn has(&self, fence: &Arc<Fence>) -> bool {
        self.0.iter().rev().take(16).any(|other| Arc::ptr_eq(other, fence))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn delay(&self, stream: &CudaStream) -> Result<()> {
        self.0.iter().try_for_each(|fence| fence.delay(stream))
    }

    pub fn block(&self) -> Result<()> {
        self.0.iter().try_for_each(|fence| fence.wait())
    }
}
