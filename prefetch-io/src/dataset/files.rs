//! The files that were opened, and where each has a column.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::sync::Arc;

use arrow_schema::{Field, FieldRef};
use prefetch_core::__private::nearest_names;
use rayon::prelude::*;

use super::names::{Case, Names};
use super::partition::{self, Value};
use super::selection::Selection;
use crate::arrow::by_name;
use crate::format::{self, Input, Place};
use crate::{Error, Result, Source};

/// Many files have few schemas, so a name is looked for once in each of those.
pub(super) struct Files {
    /// Each with the index of its schema.
    files: Vec<(Arc<Path>, usize)>,
    /// Each with the first file that has it.
    schemas: Vec<(Names, usize)>,
    /// The columns in the names of folders.
    keys: Vec<Field>,
}

/// Where the files have one column.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Locator {
    /// For each schema.
    places: Vec<Option<Place>>,
    key: Option<usize>,
}

impl Locator {
    /// Whether the names of folders have it.
    pub fn is_key(&self) -> bool {
        self.key.is_some()
    }
}

/// Where one file has it.
pub(super) enum Found<'a> {
    Stored(&'a Place),
    InFolder(&'a Field, Value<'a>),
    Absent,
}

impl Files {
    /// Reads the metadata of the `kept` files. The folders of `all` give the keys their types.
    pub fn open(
        kept: &[&Source],
        all: &[Source],
        selection: &Selection,
    ) -> Result<(Self, Vec<Box<dyn Input>>)> {
        let inputs =
            kept.par_iter().map(|file| format::open(file, selection.int96_as_microseconds));
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        let (mut files, mut schemas, mut known) = (Vec::new(), Vec::new(), HashMap::new());
        for input in &inputs {
            let schema = *known.entry(input.fields()).or_insert_with(|| {
                schemas.push((Names::new(input.fields()), files.len()));
                schemas.len() - 1
            });
            files.push((input.name().into(), schema));
        }
        let keys = partition::keys(all.iter().map(Source::name));
        Ok((Self { files, schemas, keys }, inputs))
    }

    pub fn name(&self, file: usize) -> &Path {
        &self.files[file].0
    }

    /// What a file has at a place.
    pub fn field(&self, place: &Place, file: usize) -> Field {
        place.field(&self.schemas[self.files[file].1].0.fields)
    }

    /// Every column that a file stores, and then the other keys.
    pub fn locate_all(&self) -> Vec<Locator> {
        let lists = self.schemas.iter().map(|(names, _)| names.fields.iter().collect());
        let keys: Vec<FieldRef> = self.keys.iter().cloned().map(Into::into).collect();
        let locator = |places: Vec<(usize, usize)>| {
            let mut locator = Locator { places: vec![None; self.schemas.len()], key: None };
            for (list, index) in places {
                match locator.places.get_mut(list) {
                    Some(place) => *place = Some(Place::of_column(index)),
                    None => locator.key = Some(index),
                }
            }
            locator
        };
        let lists: Vec<_> = lists.chain([keys.iter().collect()]).collect();
        by_name(&lists).into_iter().map(locator).collect()
    }

    /// Fails unless some file has the column. A name matches in any letter case. If a file then has two,
    /// only the exact one counts, in every file; but it is an error for a name that is taken `as_sql` does.
    pub fn locate(&self, name: &str, as_sql: bool) -> Result<Locator> {
        let find = |case| -> Result<Vec<_>> {
            let places = self.schemas.iter().map(|(names, file)| {
                names.find(name, case).map_err(|why| Error::column(self.name(*file), name, why))
            });
            places.collect()
        };
        let is_stored =
            |places: &Vec<Option<Place>>| places.iter().flatten().any(|it| !it.is_lacking);
        let places = find(Case::Any).or_else(|ambiguous| {
            find(Case::Exact).ok().filter(|places| !as_sql && is_stored(places)).ok_or(ambiguous)
        })?;
        let key = self.keys.iter().position(|key| key.name().eq_ignore_ascii_case(name));
        if key.is_some() || is_stored(&places) {
            return Ok(Locator { places, key });
        }
        let depth = name.split('.').count();
        let paths = self.schemas.iter().flat_map(|(names, _)| Names::paths(&names.fields, depth));
        let paths: BTreeSet<_> =
            paths.chain(self.keys.iter().map(|key| key.name().clone())).collect();
        let problem = format!(
            "is missing{} {}; add it, or rename the column that holds it",
            if self.files.len() > 1 { ", as in every file: they have" } else { ": the file has" },
            nearest_names(name, paths.iter().map(String::as_str))
        );
        Err(Error::column(self.name(0), name, problem))
    }

    /// What a file stores wins over its folder's name.
    pub fn find<'a>(&'a self, locator: &'a Locator, file: usize) -> Found<'a> {
        let (path, schema) = &self.files[file];
        let in_folder = || {
            let key = &self.keys[locator.key?];
            Some(Found::InFolder(key, partition::value(path, key.name())?))
        };
        match &locator.places[*schema] {
            Some(place) if !place.is_lacking => Found::Stored(place),
            place => in_folder().or(place.as_ref().map(Found::Stored)).unwrap_or(Found::Absent),
        }
    }

    /// The types that the files give a column, each with a file that does, and whether any has none.
    pub fn variants(&self, locator: &Locator) -> (Vec<(Field, Arc<Path>)>, bool) {
        let files: Vec<_> = match locator.key {
            Some(_) => (0..self.files.len()).collect(),
            None => self.schemas.iter().map(|&(_, first)| first).collect(),
        };
        let (mut variants, mut is_partial) = (Vec::<(Field, _)>::new(), false);
        for file in files {
            let field = match self.find(locator, file) {
                Found::Stored(place) => self.field(place, file),
                Found::InFolder(key, _) => key.clone(),
                Found::Absent => {
                    is_partial = true;
                    continue;
                }
            };
            if variants.last().is_none_or(|(last, _)| *last != field) {
                variants.push((field, self.files[file].0.clone()));
            }
        }
        // Only folders that were skipped have this key.
        if let (Some(key), []) = (locator.key, &variants[..]) {
            variants.push((self.keys[key].clone(), self.files[0].0.clone()));
        }
        (variants, is_partial)
    }
}
