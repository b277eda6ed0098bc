//! Driver calls that a test has asked to fail.

use cudarc::driver::sys::CUresult;

use crate::error::{Outcome, Refusal};

struct Injection {
    call: &'static str,
    calls_left: u64,
    status: CUresult,
}

#[derive(Default)]
pub(crate) struct Injections(Vec<Injection>);

impl Injections {
    pub fn add(&mut self, call: &'static str, nth: u64, status: CUresult) {
        self.0.push(Injection { call, calls_left: nth, status });
    }

    pub fn cancel(&mut self) -> usize {
        self.0.drain(..).count()
    }

    /// Counts one call, and refuses it if its turn has come.
    pub fn count(&mut self, call: &str) -> Outcome {
        let due = self.0.extract_if(.., |injection| {
            injection.calls_left -= u64::from(injection.call == call);
            injection.calls_left == 0
        });
        due.last().map_or(Ok(()), |injection| {
            Err(Refusal::new(injection.status, format!("an injected failure of {call}")))
        })
    }
}
