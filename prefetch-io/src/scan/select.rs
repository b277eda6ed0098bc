//! Which columns of a file are wanted, and whether several files agree on them.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_schema::{Field, FieldRef, Fields, Schema, SchemaRef};

use super::Input;
use crate::arrow::wider;
use crate::{ColumnType, Error, Result};

const MOST_LISTED: usize = 20;

/// What the user asked of every file.
#[derive(Clone, Debug, Default)]
pub(crate) struct Selection {
    pub columns: Vec<(String, Option<ColumnType>)>,
    /// A row group is read only if it may have a value in each of these.
    pub ranges: Vec<(String, RangeInclusive<f64>)>,
    /// The file whose wanted columns this one must have, and those columns.
    model: Option<(PathBuf, Fields)>,
}

/// A wanted column of one file.
#[derive(Debug)]
pub(crate) struct Chosen {
    /// Its place among the file's columns.
    pub index: usize,
    /// What the batches call it, and its type there.
    pub field: Field,
    pub conversion: Option<ColumnType>,
}

impl Selection {
    /// The same, for the files that follow `first`.
    pub(super) fn like(self, first: &dyn Input) -> Self {
        let fields = first.columns().iter().map(|column| column.field.clone());
        Self { model: Some((first.name().to_owned(), fields.collect())), ..self }
    }

    /// The wanted columns of the first file, unless this is for that one.
    pub fn model(&self) -> &[FieldRef] {
        self.model.as_ref().map_or(&[], |(_, fields)| fields)
    }

    /// Finds the wanted columns in the schema of the file at `path`.
    pub fn choose(&self, path: &Path, schema: &Schema) -> Result<Vec<Chosen>> {
        let stored = |index| Chosen { index, field: schema.field(index).clone(), conversion: None };
        if self.columns.is_empty() {
            return Ok(self.all(path, schema)?.into_iter().map(stored).collect());
        }
        let mut chosen: Vec<Chosen> = Vec::new();
        for &(ref name, conversion) in &self.columns {
            let index = match conversion {
                Some(_) => find_in_any_case(path, schema, name),
                None => find_column(path, schema, name),
            }?;
            if chosen.iter().any(|earlier| earlier.index == index) {
                return Err(Error::column(path, name, "was asked for twice; ask once".into()));
            }
            let converted = conversion.map(|wanted| Field::new(name, wanted.data_type(), true));
            let field = converted.unwrap_or_else(|| stored(index).field.with_name(name));
            chosen.push(Chosen { index, field, conversion });
        }
        Ok(chosen)
    }

    /// Every column, in the order of the first file.
    fn all(&self, path: &Path, schema: &Schema) -> Result<Vec<usize>> {
        let [names, wanted] = [&schema.fields()[..], self.model()]
            .map(|fields| fields.iter().map(|field| field.name().clone()).collect::<Vec<_>>());
        let Some((model, _)) = self.model.as_ref().filter(|_| wanted != names) else {
            return Ok((0..names.len()).collect());
        };
        let lacking = |of: &[String], within: &[String]| {
            of.iter().find(|name| !within.contains(name)).cloned()
        };
        let difference = match (lacking(&wanted, &names), lacking(&names, &wanted)) {
            (Some(name), _) => format!("it lacks the column {name:?}"),
            (_, Some(name)) => format!("only it has the column {name:?}"),
            _ if wanted.len() != names.len() => "a column's name is repeated".into(),
            _ => return wanted.iter().map(|name| find_column(path, schema, name)).collect(),
        };
        Err(differs(path, model, &difference))
    }
}

/// The columns of `inputs`, of which there is at least one, in types that hold them all.
pub(super) fn common_schema(inputs: &[Arc<dyn Input>]) -> Result<SchemaRef> {
    let mut fields: Vec<_> = inputs[0].columns().iter().map(|c| c.field.clone()).collect();
    for input in &inputs[1..] {
        for (field, Chosen { field: other, .. }) in fields.iter_mut().zip(input.columns()) {
            *field = wider(field, other).ok_or_else(|| {
                let (name, before, here) = (field.name(), field.data_type(), other.data_type());
                let difference = format!("its column {name:?} is {here}, not {before}");
                differs(input.name(), inputs[0].name(), &difference)
            })?;
        }
    }
    Ok(Arc::new(Schema::new(fields)))
}

fn differs(path: &Path, model: &Path, difference: &str) -> Error {
    let problem = format!(
        "differs in schema from {}: {difference}; read them apart, or only the columns that agree",
        model.display()
    );
    Error::invalid(path, problem)
}

/// Finds a column by its exact name, or else in any letter case.
pub(crate) fn find_column(path: &Path, schema: &Schema, name: &str) -> Result<usize> {
    let mut exact = (0..schema.fields().len()).filter(|&i| schema.field(i).name() == name);
    match (exact.next(), exact.next()) {
        (Some(index), None) => Ok(index),
        _ => find_in_any_case(path, schema, name),
    }
}

/// Finds a column as SQL does.
fn find_in_any_case(path: &Path, schema: &Schema, name: &str) -> Result<usize> {
    let names: Vec<&str> = schema.fields().iter().map(|f| f.name().as_str()).collect();
    let mut matches = (0..names.len()).filter(|&i| names[i].eq_ignore_ascii_case(name));
    let problem = match (matches.next(), matches.next()) {
        (Some(index), None) => return Ok(index),
        (Some(first), Some(second)) => format!(
            "is ambiguous: both {:?} and {:?} match it; rename one of them",
            names[first], names[second]
        ),
        (None, _) => format!(
            "is missing: the file has {:?}{}; add it, or rename the column that holds it",
            &names[..names.len().min(MOST_LISTED)],
            if names.len() > MOST_LISTED { " and more" } else { "" },
        ),
    };
    Err(Error::column(path, name, problem))
}
