//! Finds the buffers of an array that is being imported.

use std::ffi::c_uint;

use arrow_buffer::bit_chunk_iterator::UnalignedBitChunk;
use arrow_data::ffi::FFI_ArrowArray;
use arrow_data::{BufferSpec, layout};
use arrow_schema::DataType;
use cudarc::driver::sys::{self, CUmemorytype, CUpointer_attribute};

use super::arrow_in::Import;
use crate::arrow::offset_width;
use crate::device::{Buffer, MemoryManager};
use crate::{Error, Result};

impl Import<'_> {
    /// The bitmap, and the number of nulls among the rows, if they have any.
    pub fn validity(
        &self,
        array: &FFI_ArrowArray,
        skip: usize,
        len: usize,
    ) -> Result<Option<(Buffer, usize)>> {
        let declared = array.null_count_opt();
        if declared == Some(0) || (declared.is_none() && array.buffer(0).is_null()) {
            return Ok(None);
        }
        let offset = array.offset() + skip;
        let bits = self.bytes(&self.memory, array, 0, (offset + len).div_ceil(8))?;
        let nulls = match declared {
            Some(nulls) if len == array.len() => nulls,
            _ => len - UnalignedBitChunk::new(&on_host(&bits)?, offset, len).count_ones(),
        };
        Ok((nulls > 0).then_some((bits, nulls)))
    }

    /// The other buffers, for this many rows. The interface gives no sizes: the type implies them.
    pub fn buffers(
        &self,
        array: &FFI_ArrowArray,
        data_type: &DataType,
        rows: usize,
    ) -> Result<Vec<Buffer>> {
        let (layout, offsets) = (layout(data_type), offset_width(data_type));
        let first = usize::from(layout.can_contain_null_mask);
        let mut buffers: Vec<Buffer> = Vec::new();
        for spec in &layout.buffers {
            let len = match spec {
                _ if rows == 0 => 0,
                BufferSpec::FixedWidth { byte_width, .. } => {
                    (rows + usize::from(offsets.is_some())).saturating_mul(*byte_width)
                }
                BufferSpec::BitMap => rows.div_ceil(8),
                BufferSpec::VariableWidth => {
                    size(&on_host(&buffers[0].slice(rows * offsets.unwrap_or(0)..))?)
                }
                BufferSpec::AlwaysNull => 0,
            };
            buffers.push(self.bytes(&self.memory, array, first + buffers.len(), len)?);
        }
        if layout.variadic {
            let (start, last) = (first + buffers.len(), array.num_buffers() - 1);
            // Producers differ on which side they keep these sizes.
            let memory = if self.is_on_device(array.buffer(last))? {
                &self.memory
            } else {
                &MemoryManager::host()
            };
            let sizes = on_host(&self.bytes(memory, array, last, 8 * (last - start))?)?;
            for (index, len) in (start..).zip(sizes.chunks(8).map(size)) {
                buffers.push(self.bytes(&self.memory, array, index, len)?);
            }
        }
        Ok(buffers)
    }

    fn bytes(
        &self,
        memory: &MemoryManager,
        array: &FFI_ArrowArray,
        index: usize,
        len: usize,
    ) -> Result<Buffer> {
        let address = array.buffer(index) as u64;
        if len > isize::MAX.cast_unsigned() || (address == 0 && len > 0) {
            let problem = format!("buffer {index} of the array to import cannot have {len} bytes");
            return Err(Error::Arrow(problem));
        }
        // SAFETY: the array is valid, and is kept by the owner or borrowed while the buffer lives.
        Ok(unsafe { Buffer::from_raw(memory, address, len, self.owner.clone()) })
    }

    fn is_on_device(&self, address: *const u8) -> Result<bool> {
        self.stream.context().bind_to_thread()?;
        let (mut attribute, mut found): (_, c_uint) =
            (CUpointer_attribute::CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 0);
        let mut value = (&raw mut found).cast();
        // SAFETY: the attribute fits an integer. This form of the call takes any address.
        unsafe { sys::cuPointerGetAttributes(1, &mut attribute, &mut value, address as _) }
            .result()?;
        Ok(found == CUmemorytype::CU_MEMORYTYPE_DEVICE as c_uint)
    }
}

fn on_host(bytes: &Buffer) -> Result<arrow_buffer::Buffer> {
    Ok(bytes.view_or_copy(&MemoryManager::host())?.to_arrow().expect("it is on the host"))
}

/// A signed count of 4 or 8 bytes. A negative one becomes too large for any buffer.
fn size(bytes: &[u8]) -> usize {
    let count = match bytes.len() {
        4 => bytemuck::pod_read_unaligned::<i32>(bytes).into(),
        _ => bytemuck::pod_read_unaligned::<i64>(bytes),
    };
    usize::try_from(count).unwrap_or(usize::MAX)
}
