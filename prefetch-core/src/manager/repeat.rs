//! The short way, for a launch that changes nothing, as in any steady loop over data that fits.
//!
//! Each of its columns is resident, is already changed if it is to be written, and was last used
//! under the stream's open fence, which therefore covers this launch too. So there is nothing to wait
//! for or to note, and the planner pins nothing.

use arrayvec::ArrayVec;

use super::{Manager, Pin};
use crate::order::{Fence, Queueing, StreamKey, StreamRef};
use crate::planner::Use;

/// A launch with more uses than this goes the long way.
const MOST_USES: usize = 64;

pub type Pins = ArrayVec<Pin, MOST_USES>;

/// Fills `pins`, if the launch can go this way. The result keeps the stream's fence from being
/// sealed, and so the memory from being given up, until the kernel is queued.
#[inline(never)]
pub fn pin(
    manager: &Manager,
    uses: &[Use],
    stream: StreamRef<'_>,
    pins: &mut Pins,
) -> Option<Queueing> {
    let (shared, StreamRef::Shared(stream)) = (&*manager.0, stream) else { return None };
    let is_watched = shared.recorder.is_some() || shared.audit.is_on();
    if is_watched || shared.properties.moves_are_hints() || uses.len() > MOST_USES {
        return None;
    }
    let mut state = shared.lock();
    let (planner, backend) = state.parts();
    if !planner.has_nothing_to_load() {
        return None;
    }
    let mut queueing: Option<(*const Fence, Queueing)> = None;
    let mut blocks = ArrayVec::<_, MOST_USES>::new();
    for &used in uses {
        let block = planner.settled(used)?;
        let on_device = backend.on_device(used.buffer, block);
        let fence = on_device.hazards.sole_open_fence(StreamKey::of(stream), used.access)?;
        if queueing.get_or_insert_with(|| (fence, fence.keep_open())).0 != fence {
            return None;
        }
        pins.push(Pin::new(used, block, on_device.base));
        blocks.push(block);
    }
    planner.repeat(uses, &blocks);
    Some(queueing?.1)
}
