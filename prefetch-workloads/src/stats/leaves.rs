//! What is summarised of a column: its innermost elements, and if those are structs or maps, each
//! leaf inside them. Every function here gives them in one order.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, ListArray, UInt64Array};
use arrow_schema::{ArrowError, DataType, Field};
use arrow_select::take::take;
use prefetch_core::buffer::ByteBuffer;
use prefetch_io::DeviceArray;

use super::elements::{self, element_type, inner_type};
use super::figures::number_of;

type Result<T> = std::result::Result<T, ArrowError>;

/// The elements that a leaf has in one batch.
pub(super) struct Leaf<N> {
    pub values: usize,
    pub nulls: usize,
    /// What its numbers take on the device.
    pub size_bytes: usize,
    /// The elements themselves, if they are numbers, dates or times.
    pub numbers: Option<N>,
}

/// The values and the validity of some numbers.
pub(super) type Buffers<'a> = (&'a ByteBuffer, Option<&'a ByteBuffer>);

impl<N> Leaf<N> {
    fn new(data_type: &DataType, [len, nulls]: [usize; 2], numbers: impl FnOnce() -> N) -> Self {
        let width = number_of(data_type).and(data_type.primitive_width());
        let validity = if nulls > 0 { len.div_ceil(8) } else { 0 };
        let size_bytes = width.map_or(0, |width| len * width + validity);
        Self { values: len - nulls, nulls, size_bytes, numbers: width.map(|_| numbers()) }
    }
}

/// The path and the type of each.
pub(super) fn of_field(field: &Field) -> Vec<(String, &DataType)> {
    fn visit<'a>(
        path: String,
        own: &'a DataType,
        is_top: bool,
        all: &mut Vec<(String, &'a DataType)>,
    ) {
        let own = element_type(own);
        let fields = fields_of(own);
        all.extend((is_top || fields.is_empty()).then(|| (path.clone(), own)));
        fields
            .into_iter()
            .for_each(|(name, inner)| visit(format!("{path}.{name}"), inner, false, all));
    }
    let mut all = Vec::new();
    visit(field.name().clone(), field.data_type(), true, &mut all);
    all
}

pub(super) fn on_host(column: ArrayRef) -> Result<Vec<Leaf<ArrayRef>>> {
    fn visit(array: ArrayRef, is_top: bool, all: &mut Vec<Leaf<ArrayRef>>) -> Result<()> {
        let array = elements::of(array)?;
        let (fields, counts) = (field_arrays(&array)?, [array.len(), array.logical_null_count()]);
        let leaf = || Leaf::new(array.data_type(), counts, || array.clone());
        all.extend((is_top || fields.is_empty()).then(leaf));
        fields.into_iter().try_for_each(|field| visit(field, false, all))
    }
    let mut all = Vec::new();
    visit(column, true, &mut all).map(|()| all)
}

/// For what the GPU decoded, in which a null list has no items, and a field with a validity of its
/// own has its struct's nulls in that.
pub(super) fn on_device(column: &DeviceArray) -> Vec<Leaf<Buffers<'_>>> {
    use prefetch_core::Array;
    /// `masked` is the innermost array that has a validity, among those since the last list.
    fn visit<'a>(
        (array, own): (&'a Array, &DataType),
        masked: Option<&'a Array>,
        is_top: bool,
        all: &mut Vec<Leaf<Buffers<'a>>>,
    ) {
        if let Some(items) = inner_type(own) {
            return visit((&array.children[0], items), None, is_top, all);
        }
        let (fields, masked) = (fields_of(own), array.validity.as_ref().map(|_| array).or(masked));
        let nulls = masked.and_then(|masked| masked.null_count).unwrap_or(0);
        let buffers = || (&array.buffers[0], masked.and_then(|masked| masked.validity.as_ref()));
        all.extend(
            (is_top || fields.is_empty()).then(|| Leaf::new(own, [array.len, nulls], buffers)),
        );
        let (parent, masked) = match own {
            DataType::Map(..) => (&array.children[0], None),
            _ => (array, masked),
        };
        for (child, (_, inner)) in parent.children.iter().zip(fields) {
            visit((child, inner), masked, false, all);
        }
    }
    let mut all = Vec::new();
    visit((column.as_ref(), column.data_type()), None, true, &mut all);
    all
}

fn fields_of(data_type: &DataType) -> Vec<(&str, &DataType)> {
    match data_type {
        DataType::Struct(fields) => {
            fields.iter().map(|it| (&**it.name(), it.data_type())).collect()
        }
        DataType::Map(entry, _) => {
            let pair = fields_of(entry.data_type()).into_iter().map(|(_, own)| own);
            ["key", "value"].into_iter().zip(pair).collect()
        }
        _ => Vec::new(),
    }
}

/// The arrays of those fields. Each is null where its struct is.
fn field_arrays(array: &dyn Array) -> Result<Vec<ArrayRef>> {
    if let Some(maps) = array.as_map_opt() {
        let (entry, offsets, entries, nulls, _) = maps.clone().into_parts();
        let lists = ListArray::try_new(entry, offsets, Arc::new(entries), nulls)?;
        return field_arrays(&elements::of(Arc::new(lists))?);
    }
    let fields = array.as_struct_opt().map_or(&[][..], |structs| structs.columns());
    if fields.is_empty() || array.null_count() == 0 {
        return Ok(fields.to_vec());
    }
    let rows = UInt64Array::new((0..array.len() as u64).collect(), array.nulls().cloned());
    fields.iter().map(|field| take(field, &rows, None)).collect()
}
