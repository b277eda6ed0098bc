//! The type that holds the values of several others, for files whose schemas have drifted.
//!
//! It is found from all of the types at once, so their order decides only the layout, the spelling
//! of names, and the order of a struct's fields.

use arrow_schema::{DataType, Field, FieldRef, Fields, TimeUnit};

use super::by_name::by_name;
use super::layout::{child_fields, with_item};

/// The first of `fields`, changed to hold the values of them all, if any type can.
pub(crate) fn common(fields: &[&Field]) -> Option<Field> {
    let has_nulls = fields.iter().any(|field| field.is_nullable() || field.data_type().is_null());
    let data_type = common_type(fields.iter().map(|field| field.data_type()))?;
    Some(fields[0].clone().with_data_type(data_type).with_nullable(has_nulls))
}

fn common_type<'a>(types: impl Iterator<Item = &'a DataType>) -> Option<DataType> {
    use DataType::*;
    // A writer that infers types from values gives `Null` to a column that has none.
    let types: Vec<_> = types.filter(|it| !it.is_null()).collect();
    let all = |test: fn(&DataType) -> bool| types.iter().all(|it| test(it));
    match types[..] {
        [] => Some(Null),
        [first, ..] if types.iter().all(|it| *it == first) => Some(first.clone()),
        _ if !all(|it| !matches!(it, Dictionary(..))) => dictionaries(&types),
        _ if all(DataType::is_numeric) => numbers(&types),
        _ if all(DataType::is_temporal) => times(&types),
        [first, ..] if all(DataType::is_string) => Some(first.clone()),
        // Old writers do not mark their strings as text.
        _ if all(|it| it.is_string() || matches!(it, Binary | LargeBinary | BinaryView)) => {
            types.into_iter().find(|it| it.is_binary()).cloned()
        }
        _ if all(DataType::is_list) => lists(&types),
        _ if all(|it| matches!(it, Struct(_))) => structs(&types),
        _ if all(|it| matches!(it, Map(..))) => maps(&types),
        _ => None,
    }
}

fn dictionaries(types: &[&DataType]) -> Option<DataType> {
    use DataType::*;
    let split = types.iter().map(|&it| match it {
        Dictionary(keys, values) => (Some(keys), &**values),
        plain => (None, plain),
    });
    let (keys, values): (Vec<_>, Vec<_>) = split.unzip();
    Some(match (keys[0], common_type(values.into_iter())?) {
        (Some(first), values) if keys.iter().all(|&it| it == Some(first)) => {
            Dictionary(first.clone(), values.into())
        }
        (Some(_), values @ (Utf8 | LargeUtf8 | Binary | LargeBinary)) => {
            Dictionary(Int32.into(), values.into())
        }
        (_, values) => values,
    })
}

fn numbers(types: &[&DataType]) -> Option<DataType> {
    use DataType::*;
    let widest = |test: fn(&DataType) -> bool| {
        types.iter().filter(|it| test(it)).filter_map(|it| it.primitive_width()).max()
    };
    let (signed, unsigned) =
        (widest(DataType::is_signed_integer), widest(DataType::is_unsigned_integer).unwrap_or(0));
    let of_width = |width: usize, kinds: [DataType; 4]| kinds[width.ilog2() as usize].clone();
    match (widest(DataType::is_floating), widest(DataType::is_decimal), signed) {
        // No float is 0.1.
        (Some(_), Some(_), _) => None,
        (Some(float), None, _) => {
            let width = float.max(2 * signed.unwrap_or(0).max(unsigned));
            Some(if width <= 4 { Float32 } else { Float64 })
        }
        (None, None, None) => Some(of_width(unsigned, [UInt8, UInt16, UInt32, UInt64])),
        (None, None, Some(signed)) if unsigned < 8 => {
            Some(of_width(signed.max(2 * unsigned), [Int8, Int16, Int32, Int64]))
        }
        (None, decimal, _) => decimals(types, decimal.unwrap_or(16)),
    }
}

/// For integers and decimals. A value takes at least `width` bytes.
fn decimals(types: &[&DataType], width: usize) -> Option<DataType> {
    use DataType::*;
    let digits = types.iter().map(|it| match **it {
        Decimal32(all, scale) | Decimal64(all, scale) => (all, scale),
        Decimal128(all, scale) | Decimal256(all, scale) => (all, scale),
        Int8 | UInt8 => (3, 0),
        Int16 | UInt16 => (5, 0),
        Int32 | UInt32 => (10, 0),
        Int64 => (19, 0),
        _ => (20, 0),
    });
    let whole = digits.clone().map(|(all, scale)| i16::from(all) - i16::from(scale)).max()?;
    let scale = digits.map(|(_, scale)| scale).max()?;
    Some(match ((whole + i16::from(scale)).clamp(1, 76) as u8, width) {
        (digits @ ..=9, ..=4) => Decimal32(digits, scale),
        (digits @ ..=18, ..=8) => Decimal64(digits, scale),
        (digits @ ..=38, ..=16) => Decimal128(digits, scale),
        (digits, _) => Decimal256(digits, scale),
    })
}

fn times(types: &[&DataType]) -> Option<DataType> {
    use DataType::*;
    let units = types.iter().map(|it| match **it {
        Timestamp(unit, _) | Time32(unit) | Time64(unit) | Duration(unit) => unit,
        Date64 => TimeUnit::Millisecond,
        _ => TimeUnit::Second,
    });
    let (unit, all) =
        (units.max()?, |test: &dyn Fn(&DataType) -> bool| types.iter().all(|it| test(it)));
    let is_utc = |zone: &str| ["UTC", "Etc/UTC", "+00:00"].contains(&zone);
    match types[0] {
        _ if all(&|it| matches!(it, Date32 | Date64)) => Some(Date64),
        _ if all(&|it| matches!(it, Date32 | Date64 | Timestamp(_, None))) => {
            Some(Timestamp(unit, None))
        }
        Timestamp(_, Some(zone)) => {
            let is_same = |other: &str| *other == **zone || (is_utc(other) && is_utc(zone));
            all(&|it| matches!(it, Timestamp(_, Some(other)) if is_same(other)))
                .then(|| Timestamp(unit, Some(zone.clone())))
        }
        _ if all(&|it| matches!(it, Time32(_))) => Some(Time32(unit)),
        _ if all(&|it| matches!(it, Time32(_) | Time64(_))) => Some(Time64(unit)),
        _ => all(&|it| matches!(it, Duration(_))).then_some(Duration(unit)),
    }
}

fn lists(types: &[&DataType]) -> Option<DataType> {
    let item = common_child(types, 0)?;
    let len = |list: &DataType| match *list {
        DataType::FixedSizeList(_, len) => Some(len),
        _ => None,
    };
    let is_even = types.iter().all(|it| len(it) == len(types[0]));
    Some(match types.iter().find(|it| is_even || len(it).is_none()) {
        Some(layout) => with_item(layout, item),
        None => DataType::List(item),
    })
}

fn structs(types: &[&DataType]) -> Option<DataType> {
    let lists: Vec<_> = types.iter().map(|it| child_fields(it)).collect();
    let field = |places: Vec<(usize, usize)>| {
        let same: Vec<_> = places.iter().map(|&(list, at)| &**lists[list][at]).collect();
        let field = common(&same)?;
        Some(if same.len() < lists.len() { field.with_nullable(true) } else { field })
    };
    by_name(&lists).into_iter().map(field).collect::<Option<Fields>>().map(DataType::Struct)
}

/// Writers have many names for a map's keys and values, so those go by their place.
fn maps(types: &[&DataType]) -> Option<DataType> {
    let entries: Vec<_> = types.iter().map(|it| child_fields(it)[0].data_type()).collect();
    let pair = Fields::from([common_child(&entries, 0)?, common_child(&entries, 1)?]);
    let entry = Field::clone(child_fields(types[0])[0]).with_data_type(DataType::Struct(pair));
    let is_sorted = types.iter().all(|it| matches!(it, DataType::Map(_, true)));
    Some(DataType::Map(entry.into(), is_sorted))
}

fn common_child(types: &[&DataType], index: usize) -> Option<FieldRef> {
    let children = types.iter().map(|it| Some(&***child_fields(it).get(index)?));
    common(&children.collect::<Option<Vec<_>>>()?).map(FieldRef::new)
}
