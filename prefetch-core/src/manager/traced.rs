//! What a manager tells its trace, if it has one, that takes more than a line to say.

use std::sync::Arc;

use cudarc::driver::CudaStream;

use super::{Manager, State};
use crate::Stats;
use crate::trace::Started;

impl Manager {
    #[inline]
    pub(super) fn take_traced_launch(&self) -> Option<Arc<Started>> {
        self.0.recorder.as_ref()?.take_launch()
    }

    #[inline]
    pub(super) fn end_traced_launch(&self, started: Option<Arc<Started>>, stream: &CudaStream) {
        if let Some((recorder, started)) = self.0.recorder.as_ref().zip(started) {
            recorder.end(started, stream);
        }
    }
}

impl State {
    /// Records what each tier holds, if that has changed.
    pub(super) fn trace_levels(&mut self) {
        let Some(recorder) = self.store.recorder.clone() else { return };
        let mut stats = Stats {
            device_bytes: self.planner.resident_bytes() as u64,
            peak_device_bytes: self.planner.traffic().peak_device_bytes,
            ..Stats::default()
        };
        self.store.tier().into_iter().for_each(|tier| tier.count(&mut stats, false));
        recorder.held(&stats);
    }
}
