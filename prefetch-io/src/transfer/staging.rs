//! Fills and drains memory piece by piece, staging what the CPU should not address.

use std::slice;
use std::sync::Arc;

use cudarc::driver::CudaContext;
use parking_lot::Mutex;

use super::stage::Stage;
use super::{Consume, Extent, PIECE_BYTES, Pieces, Place, Produce};
use crate::Result;

/// Pinned buffers that are used again: as many as there have been threads in here at once.
#[derive(Debug, Default)]
pub(crate) struct Staging(Mutex<Vec<Stage>>);

impl Staging {
    /// Has `produce` fill each of the pieces, and waits until they are in place.
    ///
    /// # Safety
    /// The pieces must lie in `to`, which is lent for writing, and be this call's alone.
    pub unsafe fn fill(&self, to: &Extent, mut pieces: Pieces, produce: Produce) -> Result<()> {
        to.wait()?;
        match &to.place {
            Place::Host | Place::Pinned(_) => (&mut pieces).try_for_each(|piece| {
                // SAFETY: the caller vouches for the piece, and the CPU can address it.
                let bytes =
                    unsafe { slice::from_raw_parts_mut(to.at(piece.start) as _, piece.len()) };
                produce(piece.start, bytes)
            }),
            Place::Device(context) | Place::Managed(context) => {
                // SAFETY: the caller's promise is the same.
                self.with_stage(context, to.len, |stage| unsafe { stage.fill(to, pieces, produce) })
            }
            Place::Foreign(memory) => (&mut pieces).try_for_each(|piece| {
                let mut bytes = vec![0; piece.len()];
                produce(piece.start, &mut bytes)?;
                // SAFETY: the caller vouches for the piece.
                Ok(unsafe { memory.write(to.at(piece.start), &bytes) }?)
            }),
        }
    }

    /// Gives `consume` each of the pieces, in order.
    ///
    /// # Safety
    /// The pieces must lie in `from`, which is lent.
    pub unsafe fn drain(&self, from: &Extent, mut pieces: Pieces, consume: Consume) -> Result<()> {
        from.wait()?;
        match &from.place {
            Place::Host | Place::Pinned(_) => (&mut pieces).try_for_each(|piece| {
                // SAFETY: the caller vouches for the piece, and the CPU can address it.
                let bytes =
                    unsafe { slice::from_raw_parts(from.at(piece.start) as _, piece.len()) };
                consume(piece.start, bytes)
            }),
            Place::Device(context) | Place::Managed(context) => {
                // SAFETY: the caller's promise is the same.
                let drain = |stage: &mut Stage| unsafe { stage.drain(from, pieces, consume) };
                self.with_stage(context, from.len, drain)
            }
            Place::Foreign(memory) => (&mut pieces).try_for_each(|piece| {
                let mut bytes = vec![0; piece.len()];
                // SAFETY: the caller vouches for the piece.
                unsafe { memory.read(from.at(piece.start), &mut bytes) }?;
                consume(piece.start, &bytes)
            }),
        }
    }

    fn with_stage(
        &self,
        context: &Arc<CudaContext>,
        len: usize,
        work: impl FnOnce(&mut Stage) -> Result<()>,
    ) -> Result<()> {
        let piece_bytes = len.clamp(1, PIECE_BYTES).next_power_of_two();
        let mut idle = self.0.lock();
        let found = idle.iter().rposition(|stage| stage.context() == context);
        let found = found.map(|index| idle.swap_remove(index));
        drop(idle);
        let mut stage = match found.filter(|stage| stage.piece_bytes() >= piece_bytes) {
            Some(stage) => stage,
            None => Stage::new(context, piece_bytes)?,
        };
        // After a failure the stage is dropped, which waits for the copies that it had queued.
        work(&mut stage)?;
        self.0.lock().push(stage);
        Ok(())
    }
}
