//! The unfinished uses of one piece of memory.

use std::sync::Arc;

use cudarc::driver::{CudaEvent, CudaStream, DriverError};
use smallvec::SmallVec;

use super::{Fence, StreamKey};
use crate::planner::Access;

type Result<T> = std::result::Result<T, DriverError>;

/// The streams at which finished readers are cleared out, since only a writer would do so.
const TIDY_AT: usize = 8;

#[derive(Debug, Default)]
pub struct Hazards {
    streams: SmallVec<[Latest; 2]>,
    /// The uses of live guards, which go on until the guard is dropped, if it ever is.
    held: Vec<(Arc<Fence>, Access)>,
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
        for (fence, held) in &self.held {
            if Some(fence.key()) != key && (access.writes() || held.writes()) {
                waits.add(&fence.snapshot()?);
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
    #[inline]
    pub fn sole_open_fence(&self, key: StreamKey, access: Access) -> Option<&Fence> {
        let ([Latest { used, written }], []) = (&self.streams[..], &self.held[..]) else {
            return None;
        };
        let is_written = written.as_ref().is_some_and(|written| Arc::ptr_eq(written, used));
        (used.key() == key && used.is_open() && (is_written || !access.writes())).then_some(used)
    }

    /// Makes sure that every use has been queued, so that later work on the same stream follows it.
    pub fn await_queued(&self) {
        self.streams.iter().for_each(|latest| latest.used.await_queued());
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
        self.held.push((fence.clone(), access));
    }

    /// Ends a [`hold`](Self::hold). What it covered is for the caller to [`note`](Self::note).
    pub fn let_go(&mut self, fence: &Arc<Fence>) {
        self.held.retain(|(held, _)| !Arc::ptr_eq(held, fence));
    }

    /// Turns the holds that `ended` picks into ordinary uses. Such a fence may be older than another
    /// use on its stream, so it replaces none.
    pub fn settle(&mut self, ended: impl Fn(&Arc<Fence>) -> bool) {
        if self.streams.len() >= TIDY_AT {
            self.tidy();
        }
        let settled = self.held.extract_if(.., |(fence, _)| ended(fence));
        self.streams.extend(settled.map(|(fence, access)| Latest::new(&fence, access)));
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
#[derive(Default)]
#[must_use]
pub struct Waits(SmallVec<[Arc<Fence>; 4]>);

impl Waits {
    fn add(&mut self, fence: &Arc<Fence>) {
        if !self.0.iter().any(|other| Arc::ptr_eq(other, fence)) {
            self.0.push(fence.clone());
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn delay(&self, stream: &CudaStream) -> Result<()> {
        self.0.iter().try_for_each(|fence| fence.delay(stream))
    }

    pub fn block(&self) -> Result<()> {
        self.0.iter().filter_map(|fence| fence.event()).try_for_each(CudaEvent::synchronize)
    }
}
