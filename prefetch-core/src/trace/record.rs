//! Writes a trace as a program runs.

use std::collections::HashMap;
use std::panic::Location;
use std::sync::Arc;
use std::thread::{self, ThreadId};

use cudarc::driver::{CudaContext, CudaEvent, CudaStream};
use parking_lot::Mutex;
use slotmap::SecondaryMap;

use super::clock::{Clock, Started, Work, mark};
use super::file::TraceFile;
use super::format::{Entry, Held, Launch, Line, Moved, Setup, Side, Transfer, Unwritten};
use super::program::Start;
use crate::driver::Toward;
use crate::planner::{Access, Action, BufferId, Move, Span, Use};
use crate::{Result, Stats};

/// One manager's part in a trace. It may be called with or without the manager's lock.
pub(crate) struct Recorder {
    file: Arc<Mutex<TraceFile>>,
    state: Mutex<State>,
}

struct State {
    buffers: SecondaryMap<BufferId, Buffer>,
    /// The launch that each thread is in the middle of.
    calls: HashMap<ThreadId, Call>,
    held: Held,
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
        trace.write(&Line::Manager(setup.clone()));
        let held = Held { manager: trace.managers, ..Held::default() };
        drop(trace);
        let state = State { buffers: SecondaryMap::new(), calls: HashMap::new(), held, clock };
        Ok(Arc::new(Self { file, state: Mutex::new(state) }))
    }

    /// Gives a buffer its id. It may move before [`alloc`](Self::alloc) can say where it started.
    pub fn create(&self, buffer: BufferId, bytes: usize) {
        self.edit(|state, file| {
            file.buffers += 1;
            state.buffers.insert(buffer, Buffer { id: file.buffers, bytes, has_alloc: false });
        });
    }

    pub fn alloc(&self, buffer: BufferId, start: Start) {
        self.edit(|state, file| {
            let Buffer { id, bytes, has_alloc } = &mut state.buffers[buffer];
            *has_alloc = true;
            file.write(&Line::Alloc {
                id: *id,
                bytes: *bytes as u64,
                on: (start == Start::Host).then_some(Side::Host),
                unwritten: match start {
                    Start::Zeros => Some(Unwritten::Zeros),
                    Start::Empty => Some(Unwritten::Unspecified),
                    Start::Device | Start::Host => None,
                },
            });
        });
    }

    pub fn free(&self, buffer: BufferId) {
        self.edit(|state, file| {
            if let Some(Buffer { id, has_alloc: true, .. }) = state.buffers.remove(buffer) {
                file.write(&Line::Free { id });
            }
        });
    }

    pub fn name(&self, buffer: BufferId, name: &str) {
        self.edit(|state, file| {
            file.write(&Line::Name { id: state.buffers[buffer].id, name: name.into() })
        });
    }

    pub fn expose(&self, buffer: BufferId, location: &Location<'_>) {
        self.edit(|state, file| {
            let (id, location) = (state.buffers[buffer].id, location.to_string());
            file.write(&Line::Expose { id, location });
        });
    }

    pub fn budget(&self, bytes: usize) {
        self.edit(|_, file| file.write(&Line::Budget { bytes: bytes as u64 }));
    }

    /// Begins this thread's launch, which lasts until it is [taken](Self::take_launch).
    pub fn launch(&self, site: &str, uses: &[Use], stream: &CudaStream, unhinted: bool) {
        let ready = mark(stream);
        self.edit(|state, file| {
            let entry = |used: &Use| match state.buffers[used.buffer] {
                Buffer { id, bytes, .. } if bytes == used.span.len() => Entry::Whole(id),
                Buffer { id, .. } => {
                    Entry::Part { id, offset: Some(used.span.start), bytes: Some(used.span.len()) }
                }
            };
            let list = |access| uses.iter().filter(move |used| used.access == access).map(entry);
            let [read, write, overwrite] =
                [Access::Read, Access::Write, Access::Overwrite].map(|it| list(it).collect());
            file.launches += 1;
            file.write(&Line::Launch(Launch {
                site: Some(site.into()),
                read,
                write,
                overwrite,
                unhinted,
            }));
            let call = Call { launch: file.launches, uses: uses.to_vec(), ready, start: None };
            state.calls.insert(thread::current().id(), call);
        });
    }

    /// Notes that `stream` has been made to wait for all that this thread's launch needs.
    pub fn start(&self, stream: &CudaStream) {
        if let Some(call) = self.state.lock().calls.get_mut(&thread::current().id()) {
            call.start = mark(stream);
        }
    }

    /// Takes this thread's launch, to [`end`](Self::end) it. There is none if it did not start.
    pub fn take_launch(&self) -> Option<Arc<Started>> {
        let call = self.state.lock().calls.remove(&thread::current().id())?;
        Some(Arc::new(Started { launch: call.launch, ready: call.ready?, start: call.start? }))
    }

    pub fn end(&self, started: Arc<Started>, stream: &CudaStream) {
        if let Some(end) = mark(stream) {
            self.edit(|state, _| state.clock.push(Work::Kernel { started, end }));
        }
    }

    pub fn moved(&self, Move { action, buffer, span, .. }: Move) {
        let line = match action {
            Action::Load => Line::Load,
            Action::WriteBack => Line::WriteBack,
            Action::Evict => Line::Evict,
            Action::Allocate { .. } | Action::Gather { .. } | Action::Release => return,
        };
        self.note(line, buffer, span, None);
    }

    /// Writes a line about some bytes, which take `size` if they are compressed.
    pub fn note(&self, line: fn(Moved) -> Line, buffer: BufferId, span: Span, size: Option<usize>) {
        self.edit(|state, file| {
            let (offset, bytes) = (span.start as u64, span.len() as u64);
            let (id, size) = (state.buffers[buffer].id, size.map(|size| size as u64));
            let mut line = line(Moved { id, offset, bytes, size, launch: None });
            if let Line::Load(moved) = &mut line {
                let call = state.calls.get(&thread::current().id());
                let call = call.filter(|call| call.uses.iter().any(|used| used.buffer == buffer));
                moved.launch = call.map(|call| call.launch);
            }
            file.write(&line);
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
            let to = if toward == Toward::Device { Side::Device } else { Side::Host };
            let transfer = Transfer { to, bytes: bytes as u64, pageable, start: 0, end: 0 };
            recorder.edit(|state, _| state.clock.push(Work::Copy { transfer, start, end }));
        }
        Ok(())
    }

    pub fn held(&self, stats: &Stats) {
        self.edit(|state, _| {
            let held = Held {
                now: [stats.device_bytes, stats.host_bytes, stats.disk_bytes],
                peak: [stats.peak_device_bytes, stats.peak_host_bytes, stats.peak_disk_bytes],
                compressed: [stats.compressed_bytes, stats.compressed_size_bytes],
                spilled_compressed: [
                    stats.spilled_compressed_bytes,
                    stats.spilled_compressed_size_bytes,
                ],
                to_disk: stats.to_disk_bytes,
                from_disk: stats.from_disk_bytes,
                ..state.held
            };
            if std::mem::replace(&mut state.held, held) != held {
                state.clock.push(Work::Held(held));
            }
        });
    }

    pub fn flush(&self) {
        self.edit(|state, file| state.clock.write_all(file));
    }

    /// Each edit also writes the times that have become known.
    fn edit(&self, edit: impl FnOnce(&mut State, &mut TraceFile)) {
        let (mut state, mut file) = (self.state.lock(), self.file.lock());
        edit(&mut state, &mut file);
        state.clock.write_finished(&mut file);
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        self.state.get_mut().clock.write_all(&mut self.file.lock());
    }
}
