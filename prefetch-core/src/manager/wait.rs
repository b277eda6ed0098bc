//! Waits for room on the device, but only while someone can still make it.

use std::time::{Duration, Instant};

use super::{Locked, Site};
use crate::backend::{Backend, Stall};
use crate::planner::{Planner, Refusal};
use crate::resource::Kind;
use crate::{Bytes, Error, Result, telemetry};

/// How often a waiter looks whether the threads that hold its room have ended, which wakes nobody.
const POLL: Duration = Duration::from_millis(50);

/// One call's wait for room.
pub(super) struct Wait {
    site: Site,
    /// The caller's own limit, which holds whatever it is waiting for.
    timeout: Option<Duration>,
    /// When it first had to wait.
    began: Option<Instant>,
}

impl Wait {
    pub fn new(site: Site, timeout: Option<Duration>) -> Self {
        Self { site, timeout, began: None }
    }

    /// Repeats `attempt`, in its turn, until it has the room that it needs.
    pub fn run<T>(
        mut self,
        state: &mut Locked<'_>,
        mut attempt: impl FnMut(&mut Planner, &mut dyn Backend) -> Result<T, Refusal<Stall>>,
    ) -> Result<T> {
        let outcome = loop {
            let waited = match state.holders.behind_until() {
                Some(until) => self.sleep(state, Some(until), 0),
                None => match state.retry(&mut attempt) {
                    Ok(done) => break Ok(done),
                    Err(refusal) => self.after_refusal(state, refusal),
                },
            };
            if let Err(error) = waited {
                break Err(error);
            }
        };
        if self.began.is_some() {
            state.holders.leave_line();
            state.wake();
        }
        outcome
    }

    /// Makes another attempt worthwhile, or says why none is.
    fn after_refusal(&mut self, state: &mut Locked<'_>, refusal: Refusal<Error>) -> Result<()> {
        let (site, budget, has_calls) =
            (self.site, state.planner.budget(), state.holders.calls > 0);
        match refusal {
            // What other launches have pinned can be evicted once they are queued.
            Refusal::Mover(Error::OutOfMemory { needed, .. })
                if state.planner.has_ceiling() && has_calls =>
            {
                self.sleep(state, None, needed)
            }
            Refusal::Mover(error) => Err(error),
            Refusal::Pinned { needed, .. }
                if self.timeout.is_none() && state.use_reserved(needed) =>
            {
                Ok(())
            }
            Refusal::TooLarge { needed } | Refusal::Pinned { needed, .. }
                if !state.shared.properties.can_evict() =>
            {
                let (used, budget) = (Bytes(state.planner.device_bytes()), Bytes(budget));
                let advice = format!(
                    "{used} of the {budget} budget is in use, and `device` memory never spills; \
                     use `spill` memory, or raise the budget (CUDF_SPILL_DEVICE_LIMIT)"
                );
                Err(Error::out_of_memory(Kind::Device, needed, advice))
            }
            Refusal::TooLarge { needed } => {
                Err(Error::OverBudget { site, needed, budget, columns: String::new() })
            }
            Refusal::Pinned { needed, .. } if has_calls && state.holders.is_empty() => {
                self.sleep(state, None, needed)
            }
            Refusal::Pinned { needed, pinned } => {
                // A guard may be forgotten, or its thread may be waiting for ours by other means.
                let is_patient = self.timeout.is_some() || self.waited() < state.shared.patience;
                if is_patient && (has_calls || state.holders.has_running_holder()) {
                    self.sleep(state, Some(Instant::now() + POLL), needed)?;
                    if !state.shared.is_interrupted.is_some_and(|ask| state.unlocked(ask)) {
                        return Ok(());
                    }
                }
                Err(Error::Pinned {
                    site,
                    needed,
                    pinned,
                    budget,
                    holders: state.holders.describe(),
                })
            }
        }
    }

    /// Sleeps in the line until something changes, or until `until`.
    fn sleep(
        &mut self,
        state: &mut Locked<'_>,
        until: Option<Instant>,
        needed: usize,
    ) -> Result<()> {
        let waited = self.waited();
        if let Some(timeout) = self.timeout.filter(|&timeout| waited >= timeout) {
            return Err(Error::Timeout { waited: timeout, holders: state.holders.describe() });
        }
        let deadline =
            self.timeout.and_then(|timeout| Instant::now().checked_add(timeout - waited));
        let _range = telemetry::activity("wait for room", &self.site, needed);
        state.sleep(until.into_iter().chain(deadline).min());
        Ok(())
    }

    fn waited(&mut self) -> Duration {
        self.began.get_or_insert_with(Instant::now).elapsed()
    }
}
