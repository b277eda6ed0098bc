//! Finds a column by its name, or a field by a path such as `jets.pt`.

use std::collections::HashMap;

use arrow_schema::{DataType, Fields};

use crate::arrow::innermost;
use crate::format::Place;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Case {
    Any,
    Exact,
}

/// The columns of one file, or the fields of one struct.
pub(super) struct Names {
    pub fields: Fields,
    by_lowercase: HashMap<String, Vec<usize>>,
}

impl Names {
    pub fn new(fields: &Fields) -> Self {
        let mut by_lowercase: HashMap<_, Vec<_>> = HashMap::new();
        for (index, field) in fields.iter().enumerate() {
            by_lowercase.entry(field.name().to_ascii_lowercase()).or_default().push(index);
        }
        Self { fields: fields.clone(), by_lowercase }
    }

    /// A name with a dot in it wins over a path. The error is for one that is ambiguous.
    pub fn find(&self, path: &str, case: Case) -> Result<Option<Place>, String> {
        if let Some(column) = self.index(path, case)? {
            return Ok(Some(Place::of_column(column)));
        }
        let mut lacking = None;
        for (dot, _) in path.match_indices('.') {
            let Some(column) = self.index(&path[..dot], case)? else { continue };
            let inner = match innermost(self.fields[column].data_type()) {
                DataType::Struct(fields) => Self::new(fields).find(&path[dot + 1..], case)?,
                DataType::Null => None,
                _ => continue,
            };
            let steps = inner.iter().flat_map(|it| [it.column].into_iter().chain(it.steps.clone()));
            let is_lacking = inner.as_ref().is_none_or(|inner| inner.is_lacking);
            let place = Place { column, steps: steps.collect(), is_lacking };
            if !is_lacking {
                return Ok(Some(place));
            }
            lacking.get_or_insert(place);
        }
        Ok(lacking)
    }

    /// Every path that has no more names than `depth`.
    pub fn paths(fields: &Fields, depth: usize) -> Vec<String> {
        let mut paths = Vec::new();
        for field in fields {
            paths.push(field.name().clone());
            if let (DataType::Struct(inner), 2..) = (innermost(field.data_type()), depth) {
                let inner = Self::paths(inner, depth - 1);
                paths.extend(inner.iter().map(|path| format!("{}.{path}", field.name())));
            }
        }
        paths
    }

    fn index(&self, name: &str, case: Case) -> Result<Option<usize>, String> {
        let own = |index: usize| self.fields[index].name();
        let alike = self.by_lowercase.get(&name.to_ascii_lowercase()).into_iter().flatten();
        let mut alike = alike.copied().filter(|&index| case == Case::Any || own(index) == name);
        match (alike.next(), alike.next()) {
            (Some(first), Some(second)) => Err(format!(
                "is ambiguous: both {:?} and {:?} match it; rename one of them",
                own(first),
                own(second)
            )),
            (only, _) => Ok(only),
        }
    }
}
