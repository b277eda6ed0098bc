//! One buffer of a manager's: its beginning, host reads of it, and its end.

use std::mem::MaybeUninit;
use std::sync::Arc;

use cudarc::driver::CudaStream;

use super::call::Call;
use super::first_contents::{self, SITE};
use super::state::{Buffer, released};
use super::{Locked, Manager};
use crate::backend::{Contents, Deferred};
use crate::driver::{self, Toward, simulator};
use crate::label::Label;
use crate::order::StreamRef;
use crate::planner::{Access, BufferId, Refusal, Span, Use};
use crate::trace::Start;
use crate::{Key, Result};

/// It is freed when this is dropped, which must not be under the lock.
pub(crate) struct Allocation {
    manager: Manager,
    id: BufferId,
    label: Arc<Label>,
}

impl Allocation {
    pub fn new(
        manager: &Manager,
        stream: &Arc<CudaStream>,
        bytes: usize,
        contents: Contents<'_>,
    ) -> Result<Self> {
        let mut call = Call::new(manager, SITE, Key::Allocate, StreamRef::of(stream))?;
        let properties = manager.properties();
        let new;
        let mut state = manager.lock();
        let added;
        (new, added) = Self::add(manager, &mut state, bytes);
        state.run(added)?;
        let footprint = state.planner.footprint(bytes);
        state.use_reserved(footprint);

        let may_be_stored = properties.has_pages() && !matches!(contents, Contents::File(_));
        if may_be_stored && bytes > state.planner.budget() {
            state.unlocked(|| properties.check_saveable(bytes))?;
        }
        let is_for_kernels = matches!(contents, Contents::Unspecified | Contents::Zeros);
        let taken = state.planner.device_bytes().saturating_add(footprint);
        if is_for_kernels && properties.has_pages() && taken > state.planner.budget() / 4 * 3 {
            state.backend.expect_write_backs(bytes);
        }
        let has_room = footprint <= state.planner.spare_room();
        let start = match contents {
            _ if bytes == 0 => Start::Device,
            Contents::File(file) => first_contents::in_file(&mut state, new.id, file),
            Contents::Unspecified if properties.has_pages() => Start::Empty,
            Contents::Zeros if properties.has_pages() => first_contents::zeros(&mut state, new.id)?,
            Contents::Copy(_) | Contents::Spilled(_)
                if properties.starts_on_host(bytes)
                    || properties.has_pages()
                        && (!has_room || matches!(contents, Contents::Spilled(_)))
                        && state.unlocked(|| properties.check_saveable(bytes).is_ok()) =>
            {
                first_contents::on_host(&mut state, &[(new.id, contents)])?
            }
            _ => {
                let is_placed = first_contents::on_device(&mut call, state, new.id, contents)?;
                state = manager.lock();
                match is_placed {
                    true => Start::Device,
                    false => first_contents::on_host(&mut state, &[(new.id, contents)])?,
                }
            }
        };
        new.finish(&mut state, start);
        drop(state);
        Ok(new)
    }

    /// The same as [`new`](Self::new) for a copy of each source. Small ones share their turns at the
    /// lock, for which many threads that make such buffers would otherwise queue.
    pub fn copies(
        manager: &Manager,
        stream: &Arc<CudaStream>,
        sources: &[&[MaybeUninit<u8>]],
    ) -> Result<Vec<Self>> {
        let (properties, lens) = (manager.properties(), sources.iter().map(|source| source.len()));
        let are_small = lens.clone().sum::<usize>() <= properties.fill_bytes();
        if !are_small || !lens.clone().all(|len| properties.starts_on_host(len)) {
            let copy =
                |&source| Self::new(manager, stream, size_of_val(source), Contents::Copy(source));
            return sources.iter().map(copy).collect();
        }
        manager.enter(SITE, stream)?;
        let (mut made, mut contents) = (Vec::new(), Vec::new());
        let mut state = manager.lock();
        for &source in sources {
            let (new, added) = Self::add(manager, &mut state, source.len());
            contents.push((new.id, Contents::Copy(source)));
            made.push(new);
            state.run(added)?;
        }
        let footprint = lens.map(|len| state.planner.footprint(len)).sum();
        state.use_reserved(footprint);
        let start = first_contents::on_host(&mut state, &contents)?;
        made.iter().for_each(|new| new.finish(&mut state, start));
        drop(state);
        Ok(made)
    }

    /// A buffer with no contents, which can be given some once the rest of the result has run.
    fn add(manager: &Manager, state: &mut Locked<'_>, bytes: usize) -> (Self, Deferred<'static>) {
        let (id, label) = (state.planner.create(bytes), Arc::new(Label::new(bytes)));
        state
            .buffers
            .insert(id, Buffer { label: label.clone(), is_filled: false, is_in_file: false });
        if let Some(recorder) = &manager.0.recorder {
            recorder.create(id, bytes);
        }
        let added = state.backend.add(id, &label);
        (Self { manager: manager.clone(), id, label }, added)
    }

    fn finish(&self, state: &mut Locked<'_>, start: Start) {
        state.buffers[self.id].is_filled = true;
        if let Some(recorder) = &self.manager.0.recorder {
            recorder.alloc(self.id, start);
            state.trace_levels();
        }
    }

    pub fn manager(&self) -> &Manager {
        &self.manager
    }

    pub fn bytes(&self) -> usize {
        self.label.bytes
    }

    pub fn label(&self) -> &Label {
        &self.label
    }

    pub fn name(&self, name: &str) {
        self.label.set_name(name);
        if self.manager.0.owner.check().is_err() {
            return;
        }
        if let Some(recorder) = &self.manager.0.recorder {
            recorder.name(self.id, name);
        }
        if simulator::is_present() {
            self.manager.lock().backend.rename(self.id, name);
        }
    }

    /// Notes that ever longer views will be taken of it, which are all to get the one place.
    pub fn set_growing(&self) {
        self.manager.lock().planner.set_growing(self.id);
    }

    pub fn using(&self, span: Span, access: Access) -> Use {
        Use { buffer: self.id, span, access }
    }

    /// Copies `span` to the host, from wherever each piece is. Nothing becomes resident.
    ///
    /// # Safety
    /// `target` must be valid for the span's length. Bytes with no defined value are left alone.
    pub unsafe fn read(&self, span: Span, target: *mut u8, stream: &Arc<CudaStream>) -> Result<()> {
        let mut call = Call::new(&self.manager, "to_vec", Key::Explicit, StreamRef::of(stream))?;
        if span.len() == 0 {
            return Ok(());
        }
        let _reading = self.label.host_reads.read();
        let at = |piece: Span| target.wrapping_add(piece.start - span.start);
        let mut state = self.manager.lock();
        let pieces = state.retry(|planner, backend| {
            planner.merge_mirrors(self.id, span, backend)?;
            backend.prepare_read(self.id, span)?;
            Ok(planner.locate(self.using(span, Access::Read)))
        });
        let pieces = pieces.map_err(Refusal::into_mover)?;
        let resident = pieces
            .iter()
            .filter_map(|&(piece, block)| Some((self.using(piece, Access::Read), block?)));
        call.take_pins(&mut state, resident);

        let copied = (|| {
            call.follow_readers(&mut state)?;
            let saved = pieces.iter().filter(|(_, block)| block.is_none());
            // SAFETY: each piece lies in the span, and our borrow keeps its saved copy current.
            let reads =
                saved.map(|&(piece, _)| unsafe { state.backend.read(self.id, piece, at(piece)) });
            let reads = reads.collect::<Result<Vec<_>>>()?;
            drop(state);

            call.delay()?;
            for pin in &call.pins {
                let piece = pin.used.span;
                // SAFETY: the piece is pinned, and the copy has ended before `target` is given back.
                unsafe { driver::copy(Toward::Host, pin.start(), at(piece), piece.len(), stream) }?;
                driver::finish(stream)?;
            }
            reads.into_iter().try_for_each(Deferred::run)
        })();
        call.end(copied, false)
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        let id = self.id;
        self.manager.on_drop(move |state| {
            state.holders.forget(id);
            state.buffers.remove(id);
            let (planner, backend) = state.parts();
            released(planner.free(id, backend));
            let freeing = backend.remove(id);
            if let Some(recorder) = &state.shared.recorder {
                recorder.free(id);
            }
            state.trace_levels();
            state.wake();
            freeing
        });
    }
}
