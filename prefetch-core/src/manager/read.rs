//! Host reads, from wherever each piece is. Nothing becomes resident.

use std::sync::Arc;

use cudarc::driver::CudaStream;

use super::Allocation;
use super::pin::Call;
use crate::Result;
use crate::driver::{self, Toward};
use crate::order::{Lane, Waits};
use crate::planner::{Access, Mover, Span};
use crate::tier::{Scratch, Source};

impl Allocation {
    /// Copies `span` to the host.
    ///
    /// # Safety
    /// `target` must be valid for the span's length. Bytes with no defined value are left alone.
    pub unsafe fn read(&self, span: Span, target: *mut u8, stream: &Arc<CudaStream>) -> Result<()> {
        let manager = self.manager();
        let mut call = Call::new(manager, "to_vec", Lane::of(stream))?;
        if span.len() == 0 {
            return Ok(());
        }
        let at = |piece: Span| target.wrapping_add(piece.start - span.start);
        let used = self.using(span, Access::Read);
        let mut state = manager.0.state.lock();
        let pieces = state.planner.locate(used);
        let resident = pieces
            .iter()
            .filter_map(|&(piece, block)| Some((self.using(piece, Access::Read), block?)));
        call.adopt(&mut state, resident);

        let copied = (|| {
            let (page_bytes, mut for_host) = (state.store.page_bytes(), Waits::default());
            let saved = pieces.iter().filter(|(_, block)| block.is_none());
            let sources = saved
                .flat_map(|(piece, _)| piece.pages(page_bytes))
                .map(|piece| Ok((piece, state.store.source(used.buffer, piece, &mut for_host)?)));
            let sources = sources.collect::<Result<Vec<_>>>()?;
            drop(state);

            call.delay()?;
            for pin in &call.pins {
                let piece = pin.used.span;
                // SAFETY: the piece is pinned, and the copy has ended before `target` is given back.
                unsafe { driver::copy(Toward::Host, pin.start(), at(piece), piece.len(), stream) }?;
                driver::finish(stream)?;
            }
            for_host.block()?;
            let mut scratch = Scratch::default();
            for (piece, (source, offset)) in sources {
                // SAFETY: the saved copy of the piece is current, and our borrow keeps it so.
                unsafe {
                    match source {
                        Source::Memory(memory) => {
                            at(piece).copy_from(memory.start().add(offset), piece.len());
                        }
                        Source::Disk(extent) => {
                            let within = Span::from(offset..offset + piece.len());
                            extent.read(self.label(), within, at(piece), &mut scratch)?;
                        }
                    }
                }
            }
            Ok(())
        })();
        manager.conclude(&call, copied)
    }
}
