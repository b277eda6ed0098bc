//! Rules out folders by their names, and row groups by their statistics.
//!
//! The comparison is in floats. Rounding keeps the order of numbers, so with both ends of a range
//! taken as inside it, rows that have a value in the range are never ruled out.

use std::ops::RangeInclusive;
use std::path::Path;

use arrow_schema::{DataType, TimeUnit};

use super::column::Column;
use super::files::{Files, Found, Locator};
use super::partition::{self, Parsed};
use super::selection::Selection;
use crate::arrow::innermost;
use crate::format::Input;
use crate::{Error, Result};

/// The nanoseconds in which a date or a time counts. Other numbers have none.
type Tick = Option<f64>;

/// A range of one column.
pub(super) struct Filter<'a> {
    name: &'a str,
    range: &'a RangeInclusive<f64>,
    locator: Locator,
    /// The type in which the range counts.
    counted_as: DataType,
}

impl<'a> Filter<'a> {
    /// The range counts as the scan's column does. For any other, the files must agree on a unit.
    pub fn new(
        name: &'a str,
        range: &'a RangeInclusive<f64>,
        files: &Files,
        columns: &[Column],
    ) -> Result<Self> {
        let locator = files.locate(name, false)?;
        if let Some(column) = columns.iter().find(|column| column.locator == locator) {
            return Ok(Self { name, range, locator, counted_as: values(column.field.data_type()) });
        }
        let (variants, _) = files.variants(&locator);
        let types = variants.iter().map(|(field, file)| (values(field.data_type()), file));
        let types: Vec<_> = types.filter(|(own, _)| !own.is_null()).collect();
        if let Some([(_, a), (_, b)]) =
            types.array_windows().find(|[a, b]| tick(&a.0) != tick(&b.0))
        {
            let difference =
                format!("its column {name:?}, which is pruned by, counts in another unit");
            return Err(Error::differs(b, a, &difference));
        }
        let counted_as = types.into_iter().next().map_or(DataType::Null, |(own, _)| own);
        Ok(Self { name, range, locator, counted_as })
    }

    /// Drops the parts of `input` that have no value in the range.
    pub fn apply(&self, files: &Files, file: usize, input: &mut dyn Input) -> Result<()> {
        let refusal = |problem| Error::column(files.name(file), self.name, problem);
        let (own, extremes) = match files.find(&self.locator, file) {
            Found::Stored(place) => {
                let own = values(files.field(place, file).data_type());
                let extremes = (!own.is_null()).then(|| input.extremes(place));
                (own, extremes.transpose().map_err(refusal)?)
            }
            Found::InFolder(_, value) => match value.parse() {
                Parsed::Text => {
                    return Err(refusal(format!(
                        "is the text {:?}; prune by numbers, dates or times, and choose other \
                         folders with a pattern",
                        value.0
                    )));
                }
                own => (own.data_type(), own.number().map(|it| vec![Some([it; 2]); input.parts()])),
            },
            Found::Absent => (DataType::Null, None),
        };
        let is_kept =
            |pair: Option<_>| pair.is_none_or(|it| meets(self.range, it, &own, &self.counted_as));
        let kept =
            extremes.map_or(vec![false; input.parts()], |it| it.into_iter().map(is_kept).collect());
        input.keep_parts(&kept);
        Ok(())
    }
}

/// Whether the name of a folder above `file` is outside one of the ranges.
pub(super) fn rules_out(selection: &Selection, file: &Path) -> bool {
    selection.ranges.iter().any(|(name, range)| {
        partition::value(file, name).is_some_and(|value| {
            let (parsed, is_date) = (value.parse(), selection.reads_as_date(name));
            let own = parsed.data_type();
            let counted_as = if is_date { &DataType::Date32 } else { &own };
            let is_outside = |number| !meets(range, [number; 2], &own, counted_as);
            matches!(parsed, Parsed::Null) || parsed.number().is_some_and(is_outside)
        })
    })
}

/// Whether each of these files that stores a column which is pruned by has, by its statistics, only
/// its folder's value there. Otherwise the names of other folders say nothing of that column.
pub(super) fn folders_agree(
    selection: &Selection,
    files: &Files,
    inputs: &[Box<dyn Input>],
) -> bool {
    let agrees = |name: &str, locator: &Locator, file: usize| {
        let Found::Stored(place) = files.find(locator, file) else { return true };
        let Some(parsed) = partition::value(files.name(file), name).map(|it| it.parse()) else {
            return false;
        };
        let is_same = |bound: &f64| {
            parsed.number().is_some_and(|it| (bound - it).abs() <= 1e-6 * it.abs().min(1e5))
        };
        let is_only_that = |pair: &Option<[f64; 2]>| pair.is_some_and(|it| it.iter().all(is_same));
        tick(&values(files.field(place, file).data_type())) == tick(&parsed.data_type())
            && inputs[file].extremes(place).is_ok_and(|parts| parts.iter().all(is_only_that))
    };
    selection.ranges.iter().all(|(name, _)| {
        files.locate(name, false).is_ok_and(|locator| {
            !locator.is_key() || (0..inputs.len()).all(|file| agrees(name, &locator, file))
        })
    })
}

/// Whether values of the type `own`, from `min` to `max`, may lie in a range that is `counted_as` another.
fn meets(
    range: &RangeInclusive<f64>,
    [min, max]: [f64; 2],
    own: &DataType,
    counted_as: &DataType,
) -> bool {
    let [min, max] = match tick(own).zip(tick(counted_as)) {
        Some((from, to)) if from < to => [(min / (to / from)).floor(), (max / (to / from)).ceil()],
        // These were rounded once already, so the product may be off by more than its own rounding.
        Some((from, to)) if from > to => {
            [(min.next_down() * (from / to)).next_down(), (max.next_up() * (from / to)).next_up()]
        }
        _ => [min, max],
    };
    let (mut start, mut end) = (*range.start(), *range.end());
    // A filter on an `f32` rounds its bounds to that type, and one on a wider copy does not.
    if [own, counted_as].contains(&&DataType::Float32) {
        (start, end) = (start.min((start as f32).into()), end.max((end as f32).into()));
    }
    !(min > end || max < start)
}

/// The type of the values in any lists and dictionary.
fn values(data_type: &DataType) -> DataType {
    match innermost(data_type) {
        DataType::Dictionary(_, inner) => values(inner),
        other => other.clone(),
    }
}

fn tick(data_type: &DataType) -> Tick {
    use DataType::*;
    match data_type {
        Date32 | Date64 => Some(86_400e9),
        Timestamp(unit, _) | Time32(unit) | Time64(unit) | Duration(unit) => Some(match unit {
            TimeUnit::Second => 1e9,
            TimeUnit::Millisecond => 1e6,
            TimeUnit::Microsecond => 1e3,
            TimeUnit::Nanosecond => 1.0,
        }),
        _ => None,
    }
}
