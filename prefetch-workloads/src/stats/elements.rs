//! Finds the innermost elements of an array on the host: under any lists, and behind any dictionary or runs.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::RunEndIndexType;
use arrow_array::{
    Array, ArrayRef, OffsetSizeTrait, RunArray, UInt64Array, downcast_run_array, make_array,
    new_null_array,
};
use arrow_data::transform::MutableArrayData;
use arrow_schema::{ArrowError, DataType};
use arrow_select::take::take;

use super::figures::number_of;

type Result<T> = std::result::Result<T, ArrowError>;

/// They may still be behind a dictionary or runs, if they are only to be counted.
pub(super) fn of(mut array: ArrayRef) -> Result<ArrayRef> {
    while let Some(inner) = inner(&array)? {
        array = inner;
    }
    Ok(array)
}

pub(super) fn element_type(data_type: &DataType) -> &DataType {
    inner_type(data_type).map_or(data_type, element_type)
}

/// The type one level down.
pub(super) fn inner_type(data_type: &DataType) -> Option<&DataType> {
    use DataType::*;
    match data_type {
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) => {
            Some(item.data_type())
        }
        FixedSizeList(item, _) | RunEndEncoded(_, item) => Some(item.data_type()),
        Dictionary(_, values) => Some(values),
        _ => None,
    }
}

/// The elements one level down, unless these can be counted as they are.
fn inner(array: &dyn Array) -> Result<Option<ArrayRef>> {
    use DataType::*;
    let Some(inner) = inner_type(array.data_type()) else { return Ok(None) };
    let is_plain = number_of(inner).is_none() && inner_type(inner).is_none() && !inner.is_nested();
    match array.data_type() {
        List(_) => list_items::<i32>(array),
        LargeList(_) => list_items::<i64>(array),
        ListView(_) => view_items::<i32>(array),
        LargeListView(_) => view_items::<i64>(array),
        &FixedSizeList(_, len) => {
            let range = |rows: Range<usize>| rows.start * len as usize..rows.end * len as usize;
            gather(array.as_fixed_size_list().values(), valid_runs(array).map(range))
        }
        // Strings would be copied once for each row, only to be counted.
        _ if is_plain => return Ok(None),
        Dictionary(..) if array.null_count() == array.len() => {
            Ok(new_null_array(inner, array.len()))
        }
        Dictionary(..) => {
            take(array.as_any_dictionary().values(), array.as_any_dictionary().keys(), None)
        }
        _ => downcast_run_array!(array => run_values(array), _ => unreachable!("it has runs")),
    }
    .map(Some)
}

fn list_items<O: OffsetSizeTrait>(array: &dyn Array) -> Result<ArrayRef> {
    let list = array.as_list::<O>();
    let offset = |row: usize| list.offsets()[row].as_usize();
    gather(list.values(), valid_runs(array).map(|rows| offset(rows.start)..offset(rows.end)))
}

fn view_items<O: OffsetSizeTrait>(array: &dyn Array) -> Result<ArrayRef> {
    let list = array.as_list_view::<O>();
    let range = |row: usize| {
        let start = list.offsets()[row].as_usize();
        start..start + list.sizes()[row].as_usize()
    };
    gather(list.values(), valid_runs(array).flatten().map(range))
}

fn run_values<R: RunEndIndexType>(runs: &RunArray<R>) -> Result<ArrayRef> {
    let places = (0..runs.len()).map(|row| runs.get_physical_index(row) as u64);
    take(runs.values(), &UInt64Array::from_iter_values(places), None)
}

/// The runs of rows that are not null. Arrow lets a null list cover items, which are not its own.
fn valid_runs(array: &dyn Array) -> impl Iterator<Item = Range<usize>> {
    let some = array.nulls().into_iter().flat_map(|nulls| nulls.valid_slices());
    let all = array.nulls().is_none().then_some((0, array.len()));
    some.chain(all).map(|(start, end)| start..end)
}

/// These ranges of `items`. They are nearly always one stretch, which needs no copy.
fn gather(items: &dyn Array, ranges: impl Iterator<Item = Range<usize>>) -> Result<ArrayRef> {
    let mut stretches: Vec<Range<usize>> = Vec::new();
    for range in ranges.filter(|range| !range.is_empty()) {
        match stretches.last_mut() {
            Some(last) if last.end == range.start => last.end = range.end,
            _ => stretches.push(range),
        }
    }
    if let [only] = &stretches[..] {
        return Ok(items.slice(only.start, only.len()));
    }
    let data = items.to_data();
    let mut copy = MutableArrayData::try_new(vec![&data], false, 0)?;
    stretches.iter().try_for_each(|stretch| copy.try_extend(0, stretch.start, stretch.end))?;
    Ok(make_array(copy.freeze()))
}
