//! Where in a file a column is, or a field inside one.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, UInt64Array, make_array, new_null_array};
use arrow_schema::{ArrowError, DataType, Field, Fields};
use arrow_select::take::take;

use crate::arrow::{child_fields, with_item};

/// A field is read without the structs above it, but in any lists that those are in. So `pt` in a
/// list of jets is a list of numbers. It is null where one of those structs is.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Place {
    /// Among the file's columns.
    pub column: usize,
    /// Which field to take of each struct on the way down.
    pub steps: Vec<usize>,
    /// Whether the steps end at a struct that lacks the wanted field. That is then all null, in
    /// lists of the right lengths.
    pub is_lacking: bool,
}

impl Place {
    pub fn of_column(column: usize) -> Self {
        Self { column, steps: Vec::new(), is_lacking: false }
    }

    pub fn is_whole_column(&self) -> bool {
        self.steps.is_empty() && !self.is_lacking
    }

    /// What is read from a file that has these columns.
    pub fn field(&self, columns: &Fields) -> Field {
        self.field_in(&columns[self.column], &self.steps)
    }

    /// Takes it out of its column.
    pub fn pick(&self, column: &ArrayRef) -> Result<ArrayRef, ArrowError> {
        self.pick_from(column, &self.steps)
    }

    fn field_in(&self, field: &Field, steps: &[usize]) -> Field {
        match (field.data_type(), steps) {
            (_, []) if !self.is_lacking => field.clone(),
            (list, _) if list.is_list() => {
                let item = child_fields(list)[0];
                let item = self.field_in(item, steps).with_name(item.name());
                Field::new(field.name(), with_item(list, item.into()), field.is_nullable())
            }
            (DataType::Struct(fields), [step, rest @ ..]) => {
                let inner = self.field_in(&fields[*step], rest);
                let has_nulls = inner.is_nullable() || field.is_nullable();
                inner.with_nullable(has_nulls)
            }
            _ => Field::new(field.name(), DataType::Null, true),
        }
    }

    fn pick_from(&self, array: &ArrayRef, steps: &[usize]) -> Result<ArrayRef, ArrowError> {
        match (array.data_type(), steps) {
            (_, []) if !self.is_lacking => Ok(array.clone()),
            (list, _) if list.is_list() => {
                let data = array.to_data();
                let items = self.pick_from(&make_array(data.child_data()[0].clone()), steps)?;
                let item = Field::new_list_field(items.data_type().clone(), true);
                let lists = data.into_builder().data_type(with_item(list, item.into()));
                Ok(make_array(lists.child_data(vec![items.into_data()]).build()?))
            }
            (DataType::Struct(_), [step, rest @ ..]) => {
                let inner = self.pick_from(array.as_struct().column(*step), rest)?;
                if array.null_count() == 0 {
                    return Ok(inner);
                }
                let rows = (0..array.len() as u64).collect();
                take(&inner, &UInt64Array::new(rows, array.nulls().cloned()), None)
            }
            _ => Ok(new_null_array(&DataType::Null, array.len())),
        }
    }
}
