//! A buffer's beginning and its end.

use std::sync::Arc;

use cudarc::driver::CudaStream;

use super::contents::SITE;
use super::pin::{Call, released};
use super::{Contents, Manager, State};
use crate::label::Label;
use crate::order::{Lane, Waits};
use crate::planner::{Access, BufferId, Span, Use};
use crate::{Memory, Result, driver};

/// One buffer of a manager's, freed when this is dropped.
pub(crate) struct Allocation {
    manager: Manager,
    pub(super) id: BufferId,
    label: Arc<Label>,
}

impl Allocation {
    pub fn new(
        manager: &Manager,
        stream: &Arc<CudaStream>,
        bytes: usize,
        contents: Contents<'_>,
    ) -> Result<Self> {
        let mut call = Call::new(manager, SITE, Lane::of(stream))?;
        let source = manager.0.managed.as_ref().filter(|_| bytes > 0);
        let memory = source.map(|source| source.allocate(bytes)).transpose()?;

        let mut state = manager.0.state.lock();
        let allocation = Self::register(manager, &mut state, bytes);
        let id = allocation.id;
        state.unfinished.push(id);
        if let Some((managed, memory)) = state.store.managed().zip(memory.clone()) {
            managed.add(id, memory, bytes);
        }
        // A copy that would crowd the host tier is better off without one there.
        let suits_host = state.store.tier().is_none_or(|tier| bytes <= tier.limit() / 2);
        drop(state);
        // Pooled memory may still have the name of its last column.
        allocation.tell_simulator("");

        let on_host = matches!(contents, Contents::Copy(_))
            && suits_host
            && manager.0.memory != Memory::Device;
        let on_device =
            bytes == 0 || (!on_host && allocation.start_on_device(&mut call, contents)?);
        if !on_device {
            allocation.start_on_host(memory, contents, on_host)?;
        }
        manager.0.state.lock().unfinished.retain(|&other| other != id);
        allocation.trace_start(!on_device);
        Ok(allocation)
    }

    /// A buffer with no contents yet. It must not be dropped under the lock.
    pub(super) fn register(manager: &Manager, state: &mut State, bytes: usize) -> Self {
        let (id, label) = (state.planner.create(bytes), Arc::new(Label::new(bytes)));
        state.store.labels.insert(id, label.clone());
        manager.0.recorder.iter().for_each(|recorder| recorder.create(id, bytes));
        Self { manager: manager.clone(), id, label }
    }

    pub(super) fn trace_start(&self, on_host: bool) {
        if let Some(recorder) = &self.manager.0.recorder {
            recorder.alloc(self.id, on_host);
            self.manager.0.state.lock().trace_levels();
        }
    }

    pub fn manager(&self) -> &Manager {
        &self.manager
    }

    pub fn bytes(&self) -> usize {
        self.label.bytes
    }

    pub(super) fn label(&self) -> &Arc<Label> {
        &self.label
    }

    pub fn name(&self, name: &str) {
        self.label.set_name(name);
        self.manager.0.recorder.iter().for_each(|recorder| recorder.name(self.id, name));
        self.tell_simulator(name);
    }

    /// Lets the simulator say which column's managed pages a kernel faulted in.
    fn tell_simulator(&self, name: &str) {
        let shared = &self.manager.0;
        if let Some(set_name) = driver::namer()
            && shared.memory == Memory::Managed
            && self.bytes() > 0
            && shared.context.bind_to_thread().is_ok()
        {
            let start =
                shared.state.lock().store.managed().map(|managed| managed.on_device(self.id).base);
            start.into_iter().for_each(|start| set_name(start, self.bytes(), name));
        }
    }

    pub fn using(&self, span: Span, access: Access) -> Use {
        Use { buffer: self.id, span, access }
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        let shared = &self.manager.0;
        let mut state = shared.state.lock();
        let State { planner, store, holders, unfinished, .. } = &mut *state;
        unfinished.retain(|&other| other != self.id);
        holders.forget(&self.label);
        released(planner.free(self.id, store));
        let (mut remains, mut waits) = (store.remove(self.id), Waits::default());
        let found = (remains.iter_mut())
            .try_for_each(|(_, hazards)| hazards.conflicts(None, Access::Write, &mut waits));
        shared.recorder.iter().for_each(|recorder| recorder.free(self.id));
        state.trace_levels();
        self.manager.wake(&mut state);
        drop(state);

        // Queued copies may still be using the host's memory; if that cannot be ruled out, it leaks.
        let idle = found.and_then(|()| waits.block()).or_else(|_| shared.context.synchronize());
        if idle.is_err() {
            shared.context.record_err(idle);
            std::mem::forget(remains);
        }
    }
}
