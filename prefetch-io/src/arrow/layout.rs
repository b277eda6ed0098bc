//! What buffers and children an array of each type has, judged from their sizes alone.

use arrow_data::{BufferSpec, layout};
use arrow_schema::{DataType, FieldRef, UnionMode};
use prefetch_core::Type;

/// What core knows of an Arrow type.
pub(crate) fn type_of(data_type: &DataType) -> Type {
    use DataType::*;
    match data_type {
        Int8 => Type::I8,
        Int16 => Type::I16,
        Int32 | Date32 | Time32(_) => Type::I32,
        Int64 | Date64 | Time64(_) | Timestamp(..) | Duration(_) => Type::I64,
        UInt8 => Type::U8,
        UInt16 => Type::U16,
        UInt32 => Type::U32,
        UInt64 => Type::U64,
        Float16 => Type::F16,
        Float32 => Type::F32,
        Float64 => Type::F64,
        Boolean => Type::Boolean,
        Utf8 => Type::Utf8,
        List(_) => Type::List,
        other => other.primitive_width().map_or(Type::Other, Type::Fixed),
    }
}

/// The fields of an array's children. A dictionary's values have none.
pub(crate) fn child_fields(data_type: &DataType) -> Vec<&FieldRef> {
    use DataType::*;
    match data_type {
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) => vec![item],
        FixedSizeList(item, _) | Map(item, _) => vec![item],
        Struct(fields) => fields.iter().collect(),
        Union(fields, _) => fields.iter().map(|(_, field)| field).collect(),
        RunEndEncoded(ends, values) => vec![ends, values],
        _ => Vec::new(),
    }
}

/// The types of an array's children, among which a dictionary's values count.
pub(crate) fn child_types(data_type: &DataType) -> Vec<&DataType> {
    match data_type {
        DataType::Dictionary(_, values) => vec![values],
        other => child_fields(other).into_iter().map(|field| field.data_type()).collect(),
    }
}

/// The type of what is inside any lists.
pub(crate) fn innermost(data_type: &DataType) -> &DataType {
    if data_type.is_list() { innermost(child_types(data_type)[0]) } else { data_type }
}

/// A list of the same layout, with other items.
pub(crate) fn with_item(list: &DataType, item: FieldRef) -> DataType {
    use DataType::*;
    match *list {
        LargeList(_) => LargeList(item),
        ListView(_) => ListView(item),
        LargeListView(_) => LargeListView(item),
        FixedSizeList(_, len) => FixedSizeList(item, len),
        _ => List(item),
    }
}

/// The width of the `len + 1` offsets in an array's first buffer, if it has those.
pub(crate) fn offset_width(data_type: &DataType) -> Option<usize> {
    use DataType::*;
    match data_type {
        Utf8 | Binary | List(_) | Map(..) => Some(4),
        LargeUtf8 | LargeBinary | LargeList(_) => Some(8),
        _ => None,
    }
}

/// Checks that buffers of these bytes, and children of these rows, are enough for `rows` rows.
pub(crate) fn check_sizes(
    data_type: &DataType,
    rows: usize,
    validity: Option<usize>,
    buffers: &[usize],
    children: &[usize],
) -> Result<(), String> {
    if let DataType::FixedSizeBinary(..0) | DataType::FixedSizeList(_, ..0) = data_type {
        return Err("has a negative width".into());
    }
    let layout = layout(data_type);
    let expected = layout.buffers.len();
    if buffers.len() < expected || (buffers.len() > expected && !layout.variadic) {
        return Err(format!("needs {expected} buffers, not {}", buffers.len()));
    }
    if validity.is_some() && !layout.can_contain_null_mask {
        return Err("cannot have a validity".into());
    }
    // Arrow lets an array of no rows leave out even its first offset.
    let slots = rows.saturating_add(usize::from(rows > 0 && offset_width(data_type).is_some()));
    let needs = layout.buffers.iter().map(|spec| match spec {
        BufferSpec::FixedWidth { byte_width, .. } => slots.saturating_mul(*byte_width),
        BufferSpec::BitMap => rows.div_ceil(8),
        BufferSpec::VariableWidth | BufferSpec::AlwaysNull => 0,
    });
    let bitmap = validity.map(|has| (rows.div_ceil(8), has));
    let mut pairs = needs.zip(buffers.iter().copied()).chain(bitmap);
    if let Some((needs, has)) = pairs.find(|(needs, has)| needs > has) {
        return Err(format!("needs {needs} bytes in a buffer that has {has}"));
    }
    let needs = match data_type {
        DataType::Struct(_) | DataType::Union(_, UnionMode::Sparse) => rows,
        DataType::FixedSizeList(_, width) => rows.saturating_mul(*width as usize),
        _ => 0,
    };
    let short = children.iter().find(|&&has| has < needs);
    short.map_or(Ok(()), |has| Err(format!("needs {needs} rows in a child that has {has}")))
}
