//! The short way for a launch that changes nothing in the manager's books, as in any steady loop
//! over data that fits.
//!
//! Each of its columns is resident, is already changed if it is to be written, and was last used
//! under the stream's open fence, which therefore covers this launch too. So there is nothing to
//! wait for and nothing to note afterwards, and it takes no pins. Until its kernel is queued it
//! instead keeps that fence from being sealed, and memory under it from being given up.

use std::sync::Arc;

use cudarc::driver::CudaStream;

use super::{Manager, Pin, State};
use crate::order::{Fence, Queueing, StreamKey};
use crate::planner::{PerUse, Use};

impl Manager {
    /// Fills `pins` if the short way is open. They are good for as long as the result lives.
    #[inline]
    pub(super) fn repeat(
        &self,
        uses: &[Use],
        stream: &Arc<CudaStream>,
        pins: &mut PerUse<Pin>,
    ) -> Option<Queueing> {
        let mut state = self.0.state.lock();
        let State { planner, store, .. } = &mut *state;
        if !planner.is_calm() {
            return None;
        }
        let mut queueing: Option<(*const Fence, Queueing)> = None;
        let mut blocks = PerUse::new();
        for &used in uses {
            let block = planner.settled(used)?;
            let on_device = store.on_device(used.buffer, block);
            let fence = on_device.hazards.sole_open_fence(StreamKey::of(stream), used.access)?;
            if queueing.get_or_insert_with(|| (fence, fence.keep_open())).0 != fence {
                return None;
            }
            pins.push(Pin { used, block, base: on_device.base });
            blocks.push(block);
        }
        planner.repeat(uses, &blocks);
        Some(queueing?.1)
    }
}
