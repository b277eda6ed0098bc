//! What the threads of one scan share: kernels, streams, pinned memory and limits.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use cudarc::driver::CudaStream;
use cudarc::driver::sys::{CUdeviceptr, CUevent_flags};
use parking_lot::{Mutex, MutexGuard};
use prefetch_core::buffer::{ByteBuffer, Staging};
use prefetch_core::{Manager, Memory};

use super::kernels::Kernels;
use super::needs::Needs;
use super::nvcomp::{self, Nvcomp};
use super::page::ALIGNMENT;
use crate::transfer::{PIECE_BYTES, cut};
use crate::{CuFile, Error, Result};

/// How long to wait for room that others have pinned, before the CPU takes over.
const PATIENCE: Duration = Duration::from_secs(1);

/// A turn only saves time, and its holder may be waiting for room that this thread would give up.
const TURN_PATIENCE: Duration = Duration::from_millis(100);

/// nvCOMP's scratch space is aligned to this.
pub(super) const TEMP_ALIGNMENT: usize = 256;

/// What one thread may take at once.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub scratch_bytes: usize,
    /// For the batches that it makes together.
    pub output_bytes: usize,
    /// A larger page sends its column to the CPU.
    pub page_bytes: usize,
    /// Pinned memory is sized for a copy this large from the start, since replacing it stalls the GPU.
    pub staged_bytes: usize,
}

#[derive(Debug)]
pub(crate) struct Gpu {
    pub limits: Limits,
    pub(super) manager: Manager,
    pub(super) kernels: Kernels,
    pub(super) nvcomp: Option<&'static Nvcomp>,
    pub(super) staging: Staging,
    /// Only on request, since it takes a call for each page.
    pub(super) has_cufile: bool,
    streams: Mutex<Vec<Arc<JobStream>>>,
    is_out_of_room: AtomicBool,
    turn: Mutex<()>,
}

/// The stream of a job, which counts as taken for as long as a clone of its `Arc` lives.
#[derive(Debug)]
pub(super) struct JobStream(pub Arc<CudaStream>);

impl JobStream {
    /// Waits for it, without spinning.
    pub fn finish(&self) -> Result<()> {
        Ok(self.0.record_event(Some(CUevent_flags::CU_EVENT_BLOCKING_SYNC))?.synchronize()?)
    }
}

impl Gpu {
    pub fn new(
        manager: &Manager,
        limits: Limits,
        threads: usize,
        nvcomp: Option<&'static Nvcomp>,
        cufile: CuFile,
    ) -> Result<Self> {
        let context = manager.context();
        let stream = |_| Ok(Arc::new(JobStream(context.new_stream()?)));
        Ok(Self {
            limits,
            manager: manager.clone(),
            kernels: Kernels::load(context)?,
            nvcomp,
            staging: Staging::default(),
            has_cufile: cufile == CuFile::On && manager.memory() != Memory::Managed,
            streams: Mutex::new((0..threads).map(stream).collect::<Result<_>>()?),
            is_out_of_room: false.into(),
            turn: Mutex::default(),
        })
    }

    /// Whether it has found the budget taken by others. The CPU needs none of it, and does the rest.
    pub fn is_out_of_room(&self) -> bool {
        self.is_out_of_room.load(Relaxed)
    }

    pub(super) fn note_out_of_room(&self) {
        self.is_out_of_room.store(true, Relaxed);
    }

    /// Whether one thread may take that much.
    pub fn has_room_for(&self, needs: Needs) -> bool {
        self.scratch_bytes(needs) <= self.limits.scratch_bytes
    }

    pub(super) fn scratch_bytes(&self, needs: Needs) -> usize {
        let temp = self.temp_bytes(needs);
        // The tables may end anywhere, and nvCOMP's space follows all the rest.
        let gaps = ALIGNMENT + if temp > 0 { TEMP_ALIGNMENT } else { 0 };
        needs.own_bytes.saturating_add(temp + gaps)
    }

    /// nvCOMP's calls run in turn, and so share their scratch space.
    pub(super) fn temp_bytes(&self, needs: Needs) -> usize {
        let Some(nvcomp) = self.nvcomp else { return 0 };
        let loads = nvcomp::Codec::ALL.into_iter().zip(needs.nvcomp);
        let loads = loads.filter(|(_, load)| load.pages > 0);
        // A failure here shows in the calls that follow.
        let _ = self.manager.context().bind_to_thread();
        let stream = self.streams.lock()[0].0.clone();
        loads.map(|(codec, load)| nvcomp.temp_bytes(codec, load, &stream)).max().unwrap_or(0)
    }

    /// The first of those that the fewest jobs have. Streams take turns at the driver's few queues in
    /// the order of their creation, so a job on a late one would wait for the kernels of an early one.
    pub(super) fn take_stream(&self) -> Arc<JobStream> {
        let streams = self.streams.lock();
        streams.iter().min_by_key(|it| Arc::strong_count(it)).expect("there is a stream").clone()
    }

    /// To hold while making or releasing many buffers. Each takes the manager's lock, and threads
    /// that did so side by side would spend longer on waking each other than on the work.
    pub(super) fn take_turn(&self) -> Option<MutexGuard<'_, ()>> {
        self.turn.try_lock_for(TURN_PATIENCE)
    }

    pub(super) fn allocate(
        &self,
        sizes: &[usize],
        stream: &Arc<CudaStream>,
    ) -> Result<Vec<ByteBuffer>> {
        let granule = self.manager.memory().granule();
        let bytes = sizes.iter().map(|bytes| bytes.next_multiple_of(granule)).sum();
        let _room = self.manager.reserve(bytes, PATIENCE)?;
        let buffer = |&bytes| Ok(ByteBuffer::uninit(&self.manager, stream, bytes)?);
        sizes.iter().map(buffer).collect()
    }

    /// Copies to the device, and waits for that.
    ///
    /// # Safety
    /// There must be room for `bytes` at `address`, which nothing else uses meanwhile.
    pub(super) unsafe fn upload(&self, address: CUdeviceptr, bytes: &[u8]) -> Result<()> {
        let produce = |at: usize, piece: &mut [u8]| {
            piece.copy_from_slice(&bytes[at..][..piece.len()]);
            Ok::<_, Error>(())
        };
        let (context, len) = (self.manager.context(), bytes.len());
        // SAFETY: the caller vouches for the memory.
        unsafe {
            self.staging.fill(
                context,
                (address, len.max(self.limits.staged_bytes)),
                pieces(len),
                produce,
            )
        }
    }

    /// Copies from the device, and waits for that.
    ///
    /// # Safety
    /// There must be as many as `bytes` at `address`, which nothing writes meanwhile.
    pub(super) unsafe fn download(&self, address: CUdeviceptr, bytes: &mut [u8]) -> Result<()> {
        let (context, len) = (self.manager.context(), bytes.len());
        let consume = |at: usize, piece: &[u8]| {
            bytes[at..][..piece.len()].copy_from_slice(piece);
            Ok::<_, Error>(())
        };
        // SAFETY: the caller vouches for the memory.
        unsafe {
            self.staging.drain(
                context,
                (address, len.max(self.limits.staged_bytes)),
                pieces(len),
                consume,
            )
        }
    }
}

fn pieces(len: usize) -> impl Iterator<Item = Range<usize>> {
    cut(0..len, PIECE_BYTES)
}
