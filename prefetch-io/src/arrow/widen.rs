//! Lets arrays whose types differ only in names, or in where nulls may be, share one type.
//!
//! Writers differ on whether a list's items are nullable, and on what to call them and UTC. And one that
//! infers types from values gives a column that is all null in one file the type `Null` there.

use arrow_data::ArrayData;
use arrow_schema::{ArrowError, DataType, Field, FieldRef, Fields};

use super::child_types;

/// `a`, changed to hold the values of `b` too, if the two differ only in that way.
pub(crate) fn wider(a: &Field, b: &Field) -> Option<Field> {
    let has_nulls = |field: &Field| field.is_nullable() || field.data_type().is_null();
    let data_type = wider_type(a.data_type(), b.data_type())?;
    Some(a.clone().with_data_type(data_type).with_nullable(has_nulls(a) || has_nulls(b)))
}

fn wider_type(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType::*;
    let field = |a: &FieldRef, b: &FieldRef| wider(a, b).map(FieldRef::new);
    let fields = |a: &Fields, b: &Fields| {
        let pairs = (a.len() == b.len()).then(|| a.iter().zip(b))?;
        pairs.map(|(a, b)| field(a, b)).collect::<Option<_>>().map(Struct)
    };
    let is_utc = |zone: &str| ["UTC", "Etc/UTC", "+00:00"].contains(&zone);
    Some(match (a, b) {
        (Null, other) | (other, Null) => other.clone(),
        (Timestamp(u, Some(y)), Timestamp(v, Some(z))) if u == v && is_utc(y) && is_utc(z) => {
            a.clone()
        }
        (List(a), List(b)) => List(field(a, b)?),
        (LargeList(a), LargeList(b)) => LargeList(field(a, b)?),
        (ListView(a), ListView(b)) => ListView(field(a, b)?),
        (LargeListView(a), LargeListView(b)) => LargeListView(field(a, b)?),
        (FixedSizeList(a, m), FixedSizeList(b, n)) if m == n => FixedSizeList(field(a, b)?, *m),
        (Dictionary(k, a), Dictionary(l, b)) if k == l => {
            Dictionary(k.clone(), wider_type(a, b)?.into())
        }
        (Struct(a), Struct(b)) if a.iter().zip(b).all(|(a, b)| a.name() == b.name()) => {
            fields(a, b)?
        }
        (Map(a, s), Map(b, t)) => {
            let (Struct(x), Struct(y)) = (a.data_type(), b.data_type()) else { return None };
            Map(Field::clone(a).with_data_type(fields(x, y)?).into(), *s && *t)
        }
        _ => (a == b).then(|| a.clone())?,
    })
}

/// The same rows, in a type that [`wider`] made of theirs.
pub(crate) fn widen(data: ArrayData, to: &DataType) -> Result<ArrayData, ArrowError> {
    if data.data_type() == to {
        return Ok(data);
    } else if data.data_type().is_null() {
        return Ok(ArrayData::new_null(to, data.len()));
    }
    let children = data.child_data().iter().zip(child_types(to));
    let children = children.map(|(child, to)| widen(child.clone(), to));
    let children = children.collect::<Result<_, _>>()?;
    data.into_builder().data_type(to.clone()).child_data(children).build()
}

/// About what a `Null` row takes once it is widened to this type.
pub(crate) fn null_bytes(to: &DataType) -> usize {
    match to {
        DataType::FixedSizeBinary(width) => *width as usize,
        DataType::FixedSizeList(item, len) => {
            null_bytes(item.data_type()).saturating_mul(*len as usize)
        }
        DataType::Struct(_) => {
            child_types(to).into_iter().map(null_bytes).fold(0, usize::saturating_add)
        }
        other => other.primitive_width().unwrap_or(0),
    }
}
