//! The columns of a scan, in types that hold the values of every file.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use arrow_schema::{Field, FieldRef};

use super::files::{Files, Found, Locator};
use super::selection::Selection;
use crate::arrow::common;
use crate::format::{Chosen, Origin};
use crate::{ColumnType, Error, Result};

pub(super) struct Column {
    pub field: FieldRef,
    pub locator: Locator,
    conversion: Option<ColumnType>,
    variants: Arc<[(Field, Arc<Path>)]>,
}

impl Column {
    pub fn all_of(files: &Files, selection: &Selection) -> Result<Vec<Self>> {
        if selection.columns.is_empty() {
            return files
                .locate_all()
                .into_iter()
                .map(|it| Self::joined(files, it, None))
                .collect();
        }
        let mut taken = HashSet::new();
        let column = |&(ref name, conversion): &(String, Option<ColumnType>)| {
            let locator = files.locate(name, conversion.is_some())?;
            if !taken.insert(locator.clone()) {
                let problem = "was asked for twice; ask once".into();
                return Err(Error::column(files.name(0), name, problem));
            }
            let Some(wanted) = conversion else { return Self::joined(files, locator, Some(name)) };
            let field = Field::new(name, wanted.data_type(), true).into();
            Ok(Self { field, locator, conversion, variants: [].into() })
        };
        selection.columns.iter().map(column).collect()
    }

    /// Without a `name`, it has the first file's.
    fn joined(files: &Files, locator: Locator, name: Option<&String>) -> Result<Self> {
        let (variants, is_partial) = files.variants(&locator);
        let fields: Vec<_> = variants.iter().map(|(field, _)| field).collect();
        let name = name.unwrap_or(fields[0].name());
        let field = common(&fields).ok_or_else(|| conflict(name, &variants))?.with_name(name);
        let field = if is_partial { field.with_nullable(true) } else { field };
        Ok(Self { field: field.into(), locator, conversion: None, variants: variants.into() })
    }

    pub fn in_file(&self, files: &Files, file: usize) -> Result<Chosen> {
        let (field, conversion) = (self.field.clone(), self.conversion);
        let origin = match files.find(&self.locator, file) {
            // With no lists above it, there are no lengths to read.
            Found::Stored(place)
                if place.is_lacking && !files.field(place, file).data_type().is_list() =>
            {
                Origin::null()
            }
            Found::Stored(place) => Origin::Stored(place.clone()),
            Found::InFolder(key, value) => {
                let refusal = |problem| Error::column(files.name(file), field.name(), problem);
                Origin::Constant(value.to_array(key.data_type(), conversion).map_err(refusal)?)
            }
            Found::Absent => Origin::null(),
        };
        Ok(Chosen { field, origin, conversion, variants: self.variants.clone() })
    }
}

/// Names the first file that does not go with those before it, and one of those.
fn conflict(name: &str, variants: &[(Field, Arc<Path>)]) -> Error {
    let fields: Vec<_> = variants.iter().map(|(field, _)| field).collect();
    let lasts = Vec::from_iter(0..fields.len());
    let (own, file) = &variants[lasts.partition_point(|&last| common(&fields[..=last]).is_some())];
    let clashing = variants.iter().find(|(other, _)| common(&[other, own]).is_none());
    let (other, other_file) = clashing.unwrap_or(&variants[0]);
    let (own, other) = (own.data_type(), other.data_type());
    let difference = format!("its column {name:?} is {own}, not {other}, and no type holds both");
    Error::differs(file, other_file, &difference)
}
