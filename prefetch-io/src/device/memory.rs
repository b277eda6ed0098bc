//! A kind of memory, and where its allocations come from.

use std::fmt;
use std::sync::{Arc, LazyLock};

use arrow_buffer::MutableBuffer;
use cudarc::driver::CudaStream;
use cudarc::driver::sys::CUstreamCaptureStatus;
use prefetch_core::resource::{Kind, Resource};
use prefetch_core::{Bytes, DeviceVec, Manager, Memory};

use super::{Buffer, Device, ForeignMemory};
use crate::transfer::{Held, Place, Staging, record_failure};
use crate::{Error, Result};

/// One kind of memory on one device. A clone is another handle to it.
///
/// One that is made with a stream orders its buffers by that stream. A copy or a file transfer
/// starts after the work that is queued there, and a buffer is freed after it. Work on any other
/// stream that uses a buffer's address is for you to finish first.
#[derive(Clone)]
pub struct MemoryManager(Arc<Shared>);

struct Shared {
    supply: Supply,
    staging: Staging,
}

#[derive(Debug)]
enum Supply {
    Host,
    Resource(Box<dyn Resource>, Arc<CudaStream>),
    Budget(Manager, Arc<CudaStream>),
    Foreign(Arc<dyn ForeignMemory>),
}

impl MemoryManager {
    fn of(supply: Supply) -> Self {
        Self(Arc::new(Shared { supply, staging: Staging::default() }))
    }

    /// Ordinary host memory. It needs no GPU.
    pub fn host() -> Self {
        static HOST: LazyLock<MemoryManager> = LazyLock::new(|| MemoryManager::of(Supply::Host));
        HOST.clone()
    }

    /// The pinned, device or managed memory of a resource, on the GPU of `stream`.
    pub fn new(resource: impl Resource + 'static, stream: &Arc<CudaStream>) -> Self {
        Self::of(Supply::Resource(Box::new(resource), stream.clone()))
    }

    /// Memory under the budget of `manager`. A buffer always has an address, so each is a
    /// `prefetch_core::Buffer` that is pinned for as long as it lives.
    pub fn budgeted(manager: &Manager, stream: &Arc<CudaStream>) -> Self {
        Self::of(Supply::Budget(manager.clone(), stream.clone()))
    }

    /// A kind of your own.
    pub fn foreign(memory: impl ForeignMemory + 'static) -> Self {
        Self::of(Supply::Foreign(Arc::new(memory)))
    }

    /// The device that the memory belongs to.
    pub fn device(&self) -> Device {
        match self.place() {
            Place::Host | Place::Pinned(_) => Device::Cpu,
            Place::Device(context) | Place::Managed(context) => Device::Cuda(context.ordinal()),
            Place::Foreign(_) => Device::Foreign,
        }
    }

    /// Which of CUDA's kinds of memory it is, if any.
    pub fn kind(&self) -> Option<Kind> {
        match &self.0.supply {
            Supply::Host | Supply::Foreign(_) => None,
            Supply::Resource(resource, _) => Some(resource.kind()),
            Supply::Budget(manager, _) if manager.memory() == Memory::Managed => {
                Some(Kind::Managed)
            }
            Supply::Budget(..) => Some(Kind::Device),
        }
    }

    /// The stream that orders its buffers, if it is one of CUDA's kinds.
    pub fn stream(&self) -> Option<&Arc<CudaStream>> {
        match &self.0.supply {
            Supply::Host | Supply::Foreign(_) => None,
            Supply::Resource(_, stream) | Supply::Budget(_, stream) => Some(stream),
        }
    }

    /// A buffer of `len` unspecified bytes, which may be written until it is shared.
    ///
    /// # Errors
    /// If memory or the budget runs out, the stream is capturing, or the driver fails.
    pub fn allocate(&self, len: usize) -> Result<Buffer> {
        self.refuse_capture()?;
        let (address, owner): (u64, Box<dyn Send + Sync>) = match &self.0.supply {
            _ if len == 0 => (0, Box::new(())),
            Supply::Host => {
                let mut bytes = MutableBuffer::try_from_len_zeroed(len).map_err(|_| {
                    Error::argument(format!("the host has no room for {}", Bytes(len)))
                })?;
                (bytes.as_mut_ptr() as u64, Box::new(bytes))
            }
            Supply::Resource(resource, stream) => self.lent(resource.allocate(len, stream)?, len),
            Supply::Foreign(memory) => self.lent(memory.allocate(len)?, len),
            Supply::Budget(manager, stream) => {
                let bytes = DeviceVec::<u8>::uninit(manager, stream, len)?;
                let (held, address) = Held::overwriting(bytes.into(), stream)?;
                (address, Box::new(held))
            }
        };
        self.await_new()?;
        // SAFETY: the bytes are new, of this kind, and kept by `owner`.
        Ok(unsafe { Buffer::new(self.clone(), address, len, owner, true) })
    }

    pub(super) fn refuse_capture(&self) -> Result<()> {
        match self.stream().map(|stream| stream.capture_status()).transpose()? {
            None | Some(CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE) => Ok(()),
            Some(_) => Err(Error::argument(
                "a buffer cannot be made on a stream that is capturing, since its bytes would not \
                 be there until the graph ran; make it before the capture"
                    .into(),
            )),
        }
    }

    /// Waits for new bytes, unless each use of them can wait for the stream. The host's cannot, and
    /// in another thread the per-thread handle is another stream.
    pub(super) fn await_new(&self) -> Result<()> {
        let Some(stream) = self.stream() else { return Ok(()) };
        let is_per_thread = stream.cu_stream() == stream.context().per_thread_stream().cu_stream();
        if is_per_thread || self.is_host_readable() {
            stream.synchronize()?;
        }
        Ok(())
    }

    fn lent(&self, address: u64, len: usize) -> (u64, Box<dyn Send + Sync>) {
        (address, Box::new(Allocation { memory: self.clone(), address, len }))
    }

    #[inline]
    pub(super) fn is_host_readable(&self) -> bool {
        self.is_host() || !matches!(self.place(), Place::Device(_) | Place::Foreign(_))
    }

    #[inline]
    fn is_host(&self) -> bool {
        matches!(self.0.supply, Supply::Host)
    }

    /// Whether memory of `other` can be used wherever this kind can.
    #[inline]
    pub(super) fn accepts(&self, other: &Self) -> bool {
        use Place::{Device, Managed, Pinned};
        if self.is_host() {
            return other.is_host_readable();
        }
        match (self.place(), other.place()) {
            (Device(ours), Device(theirs) | Managed(theirs) | Pinned(theirs))
            | (Managed(ours), Managed(theirs))
            | (Pinned(ours), Pinned(theirs)) => ours == theirs,
            _ => Arc::ptr_eq(&self.0, &other.0),
        }
    }

    pub(super) fn place(&self) -> Place {
        match (&self.0.supply, self.kind().zip(self.stream())) {
            (_, Some((Kind::Pinned, stream))) => Place::Pinned(stream.context().clone()),
            (_, Some((Kind::Managed, stream))) => Place::Managed(stream.context().clone()),
            (_, Some((_, stream))) => Place::Device(stream.context().clone()),
            (Supply::Foreign(memory), _) if !memory.is_host_addressable() => {
                Place::Foreign(memory.clone())
            }
            _ => Place::Host,
        }
    }

    pub(super) fn staging(&self) -> &Staging {
        &self.0.staging
    }
}

impl fmt::Display for MemoryManager {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.0.supply, self.kind()) {
            (Supply::Foreign(_), _) => f.write_str("foreign memory"),
            (_, Some(kind)) => write!(f, "{kind} memory of {}", self.device()),
            (_, None) => f.write_str("host memory"),
        }
    }
}

impl fmt::Debug for MemoryManager {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("MemoryManager").field(&self.0.supply).finish()
    }
}

/// Goes back to its resource or its foreign memory when it is dropped.
struct Allocation {
    memory: MemoryManager,
    address: u64,
    len: usize,
}

impl Drop for Allocation {
    fn drop(&mut self) {
        match &self.memory.0.supply {
            // SAFETY: it came from this resource, and our own uses of it have all ended.
            Supply::Resource(resource, stream) => unsafe {
                record_failure(stream, resource.free(self.address, self.len, stream));
            },
            // SAFETY: it came from this memory, and its last buffer is gone.
            Supply::Foreign(memory) => unsafe { memory.free(self.address, self.len) },
            Supply::Host | Supply::Budget(..) => unreachable!("those free themselves"),
        }
    }
}
