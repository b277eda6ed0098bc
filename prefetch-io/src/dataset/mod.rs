//! Makes one table of many files: which to open, what its columns are, and where each file has them.
//!
//! Folders that are out of a range go first, by their names alone (`partition`, `prune`). The other
//! files' metadata is read (`files`), and their columns are joined by name (`names`, `column`).

mod column;
mod files;
mod listing;
mod names;
mod partition;
mod prune;
mod selection;

use std::sync::Arc;

use arrow_schema::{Schema, SchemaRef};
use rayon::prelude::*;

use self::column::Column;
use self::files::Files;
use self::prune::Filter;
pub(crate) use self::selection::Selection;
use crate::format::{self, Input};
use crate::{Location, Result, Source};

pub(crate) struct Dataset {
    pub schema: SchemaRef,
    /// Each gives the schema's columns.
    pub inputs: Vec<Arc<dyn Input>>,
}

impl Dataset {
    pub fn open(locations: &[Location], selection: &Selection) -> Result<Self> {
        let (files, inputs) = open_files(locations, selection)?;
        let columns = Column::all_of(&files, selection)?;
        let filters = selection.ranges.iter();
        let filters = filters.map(|(name, range)| Filter::new(name, range, &files, &columns));
        let filters = filters.collect::<Result<Vec<_>>>()?;
        let prepare = |(file, mut input): (usize, Box<dyn Input>)| {
            filters.iter().try_for_each(|filter| filter.apply(&files, file, &mut *input))?;
            let chosen = columns.iter().map(|column| column.in_file(&files, file));
            input.choose(chosen.collect::<Result<_>>()?)?;
            Ok(input.into())
        };
        Ok(Self {
            inputs: inputs.into_par_iter().enumerate().map(prepare).collect::<Result<_>>()?,
            schema: Arc::new(Schema::new(Vec::from_iter(columns.into_iter().map(|it| it.field)))),
        })
    }
}

/// Leaves out the folders that `selection` rules out, unless the other files show that they are needed.
fn open_files(
    locations: &[Location],
    selection: &Selection,
) -> Result<(Files, Vec<Box<dyn Input>>)> {
    let is_skipped = |file: &Source| prune::rules_out(selection, file.name());
    let all = listing::data_files(locations, &is_skipped)?;
    let (skipped, mut kept): (Vec<_>, Vec<_>) = all.iter().partition(|file| is_skipped(file));
    if kept.is_empty() {
        // A scan of no rows still has columns.
        kept.extend(skipped.iter().find(|file| format::is_marked(file).unwrap_or(false)));
    }
    let (files, inputs) = Files::open(&kept, &all, selection)?;
    let has_every_name = || selection.names().all(|name| files.locate(name, false).is_ok());
    if skipped.is_empty()
        || (!kept.is_empty()
            && has_every_name()
            && prune::folders_agree(selection, &files, &inputs))
    {
        return Ok((files, inputs));
    }
    let all = listing::data_files(locations, &|_| false)?;
    Files::open(&Vec::from_iter(&all), &all, selection)
}
