//! Cuts an array down to its own rows.
//!
//! A slice of an Arrow array keeps all of its parent's buffers, and copying those to the device
//! would make a small batch as large as its row group.

use arrow_array::cast::AsArray;
use arrow_array::types::ByteViewType;
use arrow_array::{Array, GenericByteViewArray, OffsetSizeTrait, make_array};
use arrow_buffer::{Buffer, NullBuffer};
use arrow_data::ArrayData;
use arrow_data::transform::MutableArrayData;
use arrow_schema::{ArrowError, DataType};
use arrow_select::dictionary::garbage_collect_any_dictionary;

use super::offset_width;

/// What [`trim`] keeps of a dictionary's values.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Dictionaries {
    Whole,
    /// Those that the rows have, under new keys.
    Used,
}

/// The same rows with no offset at any level, no validity where there is no null, and no bytes
/// that belong to other rows. Values are shared, not copied, but for
/// the types that Arrow does not lay out in order of row.
pub(crate) fn trim(array: &dyn Array, kept: Dictionaries) -> Result<ArrayData, ArrowError> {
    use DataType::*;
    let trim = |array: &dyn Array| trim(array, kept);
    let data = array.to_data();
    let (start, len) = (data.offset(), data.len());
    let fixed = |width: usize| data.buffers()[0].slice_with_length(start * width, len * width);
    let child = |start, len| trim(&make_array(data.child_data()[0].slice(start, len)));
    let (buffers, children) = match data.data_type() {
        Null => (vec![], vec![]),
        Boolean => (vec![data.buffers()[0].bit_slice(start, len)], vec![]),
        FixedSizeBinary(width) => (vec![fixed(*width as usize)], vec![]),
        Utf8 | Binary | LargeUtf8 | LargeBinary => {
            let (offsets, start, len) = offsets_from_zero(&data);
            (vec![offsets, data.buffers()[1].slice_with_length(start, len)], vec![])
        }
        List(_) | LargeList(_) | Map(..) => {
            let (offsets, start, len) = offsets_from_zero(&data);
            (vec![offsets], vec![child(start, len)?])
        }
        FixedSizeList(..) => (vec![], vec![trim(array.as_fixed_size_list().values())?]),
        Struct(_) => {
            let fields = array.as_struct().columns().iter();
            (vec![], fields.map(|field| trim(field)).collect::<Result<_, _>>()?)
        }
        Dictionary(..) => {
            let used = (kept == Dictionaries::Used)
                .then(|| garbage_collect_any_dictionary(array.as_any_dictionary()))
                .transpose()?;
            let dictionary = used.as_deref().unwrap_or(array).as_any_dictionary();
            (trim(dictionary.keys())?.buffers().to_vec(), vec![trim(dictionary.values())?])
        }
        Utf8View => (compact(array.as_string_view()), vec![]),
        BinaryView => (compact(array.as_binary_view()), vec![]),
        other => match other.primitive_width() {
            Some(width) => (vec![fixed(width)], vec![]),
            None => gathered(&data, kept)?,
        },
    };
    let nulls = data.nulls().filter(|nulls| nulls.null_count() > 0);
    let builder = ArrayData::builder(data.data_type().clone())
        .len(len)
        .nulls(
            nulls.and_then(|nulls| NullBuffer::from_unsliced_buffer(nulls.inner().sliced(), len)),
        )
        .buffers(buffers)
        .child_data(children);
    // SAFETY: these are the rows of a valid array, in the layout of its type.
    Ok(unsafe { builder.build_unchecked() })
}

/// The bytes of an array that [`trim`] made.
pub(crate) fn trimmed_bytes(data: &ArrayData) -> usize {
    let validity = data.nulls().map(|nulls| nulls.len().div_ceil(8));
    let own = data.buffers().iter().map(Buffer::len).chain(validity);
    own.chain(data.child_data().iter().map(trimmed_bytes)).sum()
}

/// An array's offsets less the first, and the start and the length of what they cover.
fn offsets_from_zero(data: &ArrayData) -> (Buffer, usize, usize) {
    fn rebase<O: OffsetSizeTrait>(data: &ArrayData) -> (Buffer, usize, usize) {
        let (width, count) = (size_of::<O>(), data.len() + 1);
        let offsets = &data.buffer::<O>(0)[..count];
        let (first, last) = (offsets[0], offsets[count - 1]);
        let buffer = match first.as_usize() {
            0 => data.buffers()[0].slice_with_length(data.offset() * width, count * width),
            _ => Buffer::from_vec(offsets.iter().map(|&offset| offset - first).collect()),
        };
        (buffer, first.as_usize(), (last - first).as_usize())
    }
    match offset_width(data.data_type()) {
        Some(8) => rebase::<i64>(data),
        _ => rebase::<i32>(data),
    }
}

/// The buffers of string views, without the bytes that none of them points to.
fn compact<T: ByteViewType>(array: &GenericByteViewArray<T>) -> Vec<Buffer> {
    let held: usize = array.data_buffers().iter().map(Buffer::len).sum();
    let array = if held > array.total_buffer_bytes_used() { array.gc() } else { array.clone() };
    array.into_data().buffers().to_vec()
}

/// The buffers and children of a copy of a union, a run array or a list view.
fn gathered(
    data: &ArrayData,
    kept: Dictionaries,
) -> Result<(Vec<Buffer>, Vec<ArrayData>), ArrowError> {
    let mut copy = MutableArrayData::try_new(vec![data], false, 0)?;
    copy.try_extend(0, 0, data.len())?;
    let copy = copy.freeze();
    let children = copy.child_data().iter().map(|child| trim(&make_array(child.clone()), kept));
    Ok((copy.buffers().to_vec(), children.collect::<Result<_, _>>()?))
}
