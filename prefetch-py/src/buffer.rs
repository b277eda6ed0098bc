//! The bytes of an array.

use std::collections::btree_map::{BTreeMap, Entry};
use std::ops::Range;
use std::slice;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;
use prefetch_core::buffer::{ByteBuffer, ByteSlice, Intent};
use prefetch_core::resource::follow_all_streams;
use prefetch_core::{Array, Tier, Type};
use prefetch_io::DeviceBatch;
use pyo3::prelude::*;

use crate::detached::Detached;
use crate::error::{Result, parse};
use crate::stream::Stream;

/// What keeps some bytes.
pub enum Owner {
    Own(ByteBuffer),
    /// One of all the buffers of a column.
    InBatch {
        batch: Arc<DeviceBatch>,
        column: usize,
        buffer: usize,
    },
}

/// Some bytes, and what their pins have to know of each other.
pub struct Storage {
    owner: Owner,
    /// How many pins there are for each start and end.
    pinned: Mutex<BTreeMap<(usize, usize), usize>>,
    /// Whether a kernel may ever have written it without saying so.
    may_have_been_written: AtomicBool,
}

impl Storage {
    /// What to tell the manager of a use. A declared write would not reach the pins that it overlaps,
    /// and a declared read would not wait for a write that was not declared.
    pub fn intent(&self, bytes: &Range<usize>, declared: Intent) -> Intent {
        let is_unknown = match declared {
            Intent::Read => self.may_have_been_written.load(Relaxed),
            Intent::Write | Intent::Overwrite => {
                self.pinned.lock().range(..(bytes.end, 0)).any(|(&(_, end), _)| end > bytes.start)
            }
            _ => true,
        };
        self.may_have_been_written.fetch_or(is_unknown, Relaxed);
        if is_unknown { Intent::Unknown } else { declared }
    }

    pub fn add_pin(&self, bytes: &Range<usize>) {
        *self.pinned.lock().entry((bytes.start, bytes.end)).or_default() += 1;
    }

    pub fn remove_pin(&self, bytes: &Range<usize>) {
        if let Entry::Occupied(mut pins) = self.pinned.lock().entry((bytes.start, bytes.end)) {
            *pins.get_mut() -= 1;
            if *pins.get() == 0 {
                pins.remove();
            }
        }
    }
}

impl AsRef<ByteBuffer> for Storage {
    fn as_ref(&self) -> &ByteBuffer {
        match &self.owner {
            Owner::Own(buffer) => buffer,
            Owner::InBatch { batch, column, buffer } => {
                batch.columns()[*column].as_ref().all_buffers()[*buffer]
            }
        }
    }
}

#[pyclass(frozen, module = "cuda_prefetch._native")]
pub struct Buffer(pub Detached<Arc<Storage>>);

impl Buffer {
    pub fn new(owner: Owner) -> Self {
        let (pinned, may_have_been_written) = Default::default();
        Self(Detached::new(Arc::new(Storage { owner, pinned, may_have_been_written })))
    }

    /// The width of its values, and whether they are floats, tell the codec how to pack them.
    pub fn of_values(buffer: ByteBuffer, (width, is_float): (usize, bool)) -> Self {
        let data_type = match (width, is_float) {
            (2, true) => Type::F16,
            (4, true) => Type::F32,
            (8, true) => Type::F64,
            _ => Type::Fixed(width),
        };
        let mut array = Array::new(data_type, buffer.len() / width, vec![buffer], Vec::new());
        Self::new(Owner::Own(array.buffers.remove(0)))
    }

    fn bytes(&self) -> &ByteBuffer {
        Storage::as_ref(&self.0)
    }

    pub fn slice(&self, start: usize, len: usize) -> ByteSlice<'_> {
        self.bytes().slice(start..start + len)
    }
}

#[pymethods]
impl Buffer {
    fn __len__(&self) -> usize {
        self.bytes().len()
    }

    fn set_name(&self, py: Python<'_>, name: &str) {
        py.detach(|| self.bytes().set_name(name));
    }

    /// Copies some bytes to the host, from wherever they are.
    fn read(&self, py: Python<'_>, start: usize, len: usize, to: usize, on: &Stream) -> Result<()> {
        py.detach(|| {
            if !self.0.is_forked() && !self.0.pinned.lock().is_empty() {
                // Any stream may have written them through a pin that is still alive.
                follow_all_streams(&on.kept)?;
            }
            // SAFETY: the caller has these bytes to itself.
            let target = unsafe { slice::from_raw_parts_mut(to as *mut u8, len) };
            Ok(self.slice(start, len).copy_to_slice(target, &on.kept)?)
        })
    }

    fn hint(&self, py: Python<'_>, start: usize, len: usize, hint: &str) -> Result<()> {
        let (manager, bytes) = (self.bytes().manager(), self.slice(start, len));
        Ok(py.detach(|| match hint {
            "will_need" => manager.will_need(&bytes),
            "wont_need" => manager.wont_need(&bytes),
            "keep_resident" => manager.keep_resident(&bytes),
            // SAFETY: any bits will do for an array's values.
            "discard" => unsafe { bytes.discard() },
            _ => unreachable!("there is no hint {hint}"),
        })?)
    }

    fn move_to(&self, py: Python<'_>, start: usize, len: usize, tier: &str) -> Result<()> {
        let tier = parse::<Tier>("tier", tier)?;
        Ok(py.detach(|| self.bytes().manager().move_to(&self.slice(start, len), tier))?)
    }

    fn tier(&self, py: Python<'_>, start: usize, len: usize) -> Result<String> {
        Ok(py.detach(|| self.bytes().manager().tier_of(&self.slice(start, len)))?.to_string())
    }
}
