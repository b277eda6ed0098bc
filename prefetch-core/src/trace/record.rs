//! Writes a trace as a program runs.

use std::collections::HashMap;
use std::panic::Location;
use std::sync::Arc;
use std::thread::{self, ThreadId};

use cudarc::driver::{CudaContext, CudaEvent, CudaStream};
use parking_lot::Mutex;
use slotmap::SecondaryMap;

use super::clock::{Clock, Work, mark};
use super::file::{Entry, Levels, Line, Moved, Transfer};
use super::{Setup, Started, TraceFile};
use crate::driver::Toward;
use crate::planner::{Access, Action, BufferId, Move, Use};
use crate::{Result, Stats};

/// One manager's part in a trace. It may be called with or without the manager's lock.
pub(crate) struct Recorder {
    file: Arc<Mutex<TraceFile>>,
    books: Mutex<Books>,
}

struct Books {
    buffers: SecondaryMap<BufferId, Buffer>,
    /// The launch that each thread is in the middle of.
    calls: HashMap<ThreadId, Call>,
    levels: Levels,
    clock: Clock,
}

struct Buffer {
    id: u64,
    bytes: usize,
    /// An allocation that fails gets no `alloc` line, and so must get no `free`.
    has_alloc: bool,
}

struct Call {
    launch: u64,
    uses: Vec<Use>,
    ready: Option<CudaEvent>,
    start: Option<CudaEvent>,
}

impl Recorder {
    pub fn new(
        file: Arc<Mutex<TraceFile>>,
        context: &Arc<CudaContext>,
        setup: &Setup,
    ) -> Result<Arc<Self>> {
        let mut trace = file.lock();
        // Modelled time bears no relation to the host's.
        let elapsed = trace.created.elapsed().as_nanos() as i64;
        let clock = Clock::new(context, if setup.modelled { trace.latest } else { elapsed })?;
        trace.managers += 1;
        trace.write(&Line::Manager(setup));
        let levels = Levels { manager: trace.managers, ..Levels::default() };
        drop(trace);
        let books = Books { buffers: SecondaryMap::new(), calls: HashMap::new(), levels, clock };
        Ok(Arc::new(Self { file, books: Mutex::new(books) }))
    }

    /// Gives a buffer its id. It may move before [`alloc`](Self::alloc) can say where it started.
    pub fn create(&self, buffer: BufferId, bytes: usize) {
        self.edit(|books, file| {
            file.buffers += 1;
            books.buffers.insert(buffer, Buffer { id: file.buffers, bytes, has_alloc: false });
        });
    }

    pub fn alloc(&self, buffer: BufferId, on_host: bool) {
        self.edit(|books, file| {
            let Buffer { id, bytes, has_alloc } = &mut books.buffers[buffer];
            *has_alloc = true;
            file.write(&Line::Alloc { id: *id, bytes: *bytes, on: on_host.then_some("host") });
        });
    }

    pub fn free(&self, buffer: BufferId) {
        self.edit(|books, file| {
            if let Some(Buffer { id, has_alloc: true, .. }) = books.buffers.remove(buffer) {
                file.write(&Line::Free { id });
            }
        });
    }

    pub fn name(&self, buffer: BufferId, name: &str) {
        self.edit(|books, file| file.write(&Line::Name { id: books.buffers[buffer].id, name }));
    }

    pub fn expose(&self, buffer: BufferId, location: &Location<'_>) {
        self.edit(|books, file| {
            let (id, location) = (books.buffers[buffer].id, location.to_string());
            file.write(&Line::Expose { id, location });
        });
    }

    pub fn budget(&self, bytes: usize) {
        self.edit(|_, file| file.write(&Line::Budget { bytes }));
    }

    /// Begins this thread's launch, which lasts until it is [taken](Self::take_launch).
    pub fn launch(&self, site: &str, uses: &[Use], stream: &CudaStream, unhinted: bool) {
        let ready = mark(stream);
        self.edit(|books, file| {
            let entry = |used: &Use| match books.buffers[used.buffer] {
                Buffer { id, bytes, .. } if bytes == used.span.len() => Entry::Whole(id),
                Buffer { id, .. } => {
                    Entry::Part { id, offset: used.span.start, bytes: used.span.len() }
                }
            };
            let list = |access| uses.iter().filter(move |used| used.access == access).map(entry);
            let [read, write, overwrite] =
                [Access::Read, Access::Write, Access::Overwrite].map(|it| list(it).collect());
            file.launches += 1;
            file.write(&Line::Launch { site, read, write, overwrite, unhinted });
            let call = Call { launch: file.launches, uses: uses.to_vec(), ready, start: None };
            books.calls.insert(thread::current().id(), call);
        });
    }

    /// Notes that `stream` has been made to wait for all that this thread's launch needs.
    pub fn start(&self, stream: &CudaStream) {
        if let Some(call) = self.books.lock().calls.get_mut(&thread::current().id()) {
            call.start = mark(stream);
        }
    }

    /// Takes this thread's launch, to [`end`](Self::end) it. There is none if it did not start.
    pub fn take_launch(&self) -> Option<Arc<Started>> {
        let call = self.books.lock().calls.remove(&thread::current().id())?;
        Some(Arc::new(Started { launch: call.launch, ready: call.ready?, start: call.start? }))
    }

    pub fn end(&self, started: Arc<Started>, stream: &CudaStream) {
        if let Some(end) = mark(stream) {
            self.edit(|books, _| books.clock.push(Work::Kernel { started, end }));
        }
    }

    pub fn moved(&self, Move { action, buffer, span, .. }: Move) {
        let line = match action {
            Action::Load => Line::Load,
            Action::WriteBack => Line::WriteBack,
            Action::Evict => Line::Evict,
            Action::Allocate { .. } | Action::Gather { .. } | Action::Release => return,
        };
        self.edit(|books, file| {
            let call = books.calls.get(&thread::current().id()).filter(|call| {
                action == Action::Load && call.uses.iter().any(|used| used.buffer == buffer)
            });
            let (id, launch) = (books.buffers[buffer].id, call.map(|call| call.launch));
            file.write(&line(Moved { id, offset: span.start, bytes: span.len(), launch }));
        });
    }

    /// Runs `queue`, which puts a transfer of `bytes` on `stream`. With a recorder, it is timed.
    pub fn transfer<E>(
        recorder: Option<&Self>,
        (toward, bytes, pageable): (Toward, usize, bool),
        stream: &CudaStream,
        queue: impl FnOnce() -> Result<(), E>,
    ) -> Result<(), E> {
        let Some(recorder) = recorder.filter(|_| bytes > 0) else { return queue() };
        let (start, (), end) = (mark(stream), queue()?, mark(stream));
        if let Some((start, end)) = start.zip(end) {
            let to = if toward == Toward::Device { "device" } else { "host" };
            let transfer = Transfer { to, bytes, pageable };
            recorder.edit(|books, _| books.clock.push(Work::Copy { transfer, start, end }));
        }
        Ok(())
    }

    pub fn held(&self, stats: &Stats) {
        self.edit(|books, _| {
            let levels = Levels {
                manager: books.levels.manager,
                now: [stats.device_bytes, stats.host_bytes, stats.disk_bytes],
                peak: [stats.peak_device_bytes, stats.peak_host_bytes, stats.peak_disk_bytes],
                to_disk: stats.to_disk_bytes,
                from_disk: stats.from_disk_bytes,
            };
            if std::mem::replace(&mut books.levels, levels) != levels {
                books.clock.push(Work::Held(levels));
            }
        });
    }

    /// Each edit also writes the times that have become known.
    fn edit(&self, edit: impl FnOnce(&mut Books, &mut TraceFile)) {
        let (mut books, mut file) = (self.books.lock(), self.file.lock());
        edit(&mut books, &mut file);
        books.clock.write_finished(&mut file);
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        self.books.get_mut().clock.write_all(&mut self.file.lock());
    }
}
