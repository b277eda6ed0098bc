//! How a column's leaves make up its arrays, and so which columns the GPU can decode.

use arrow_schema::{DataType, Field};
use bytemuck::Zeroable;
use parquet::basic::Type as Stored;
use parquet::file::metadata::ColumnChunkMetaData;

use super::conversion;
use super::tables::{Leaf, MOST_NODES, Node};
use crate::ColumnType;
use crate::arrow::{child_fields, offset_width};
use crate::format::{Input, ParquetFile};

/// The way from a column down to one of its leaves.
#[derive(Clone, Debug)]
pub(super) struct Shape {
    /// Its entry in the table, as far as that is the same for any rows.
    pub leaf: Leaf,
    pub stored: Stored,
    pub is_nullable: [bool; MOST_NODES],
    /// The first of its arrays that it writes. An earlier leaf writes those above.
    pub first_own: usize,
}

/// A shape for each leaf of a wanted column, if the GPU can decode them all.
pub(super) fn of_column(file: &ParquetFile, part: usize, column: usize) -> Option<Vec<Shape>> {
    let (chunks, wanted) = (file.chunks(part, column), file.columns()[column].conversion);
    let (field, steps) = file.stored_field(column)?;
    let mut walk = Walk { chunks, wanted, steps, path: Vec::new(), written: 0, shapes: Vec::new() };
    walk.descend(field, Node::zeroed())?;
    (walk.shapes.len() == chunks.len()).then_some(walk.shapes)
}

struct Walk<'a> {
    chunks: &'a [ColumnChunkMetaData],
    wanted: Option<ColumnType>,
    /// The field to take of each of the next structs, which are no arrays of the column.
    steps: &'a [usize],
    /// The arrays down to here, and whether each is nullable.
    path: Vec<(Node, bool)>,
    /// How many of those an earlier leaf has.
    written: usize,
    shapes: Vec<Shape>,
}

impl Walk<'_> {
    /// `node` has the levels that the field would have if it were not nullable.
    fn descend(&mut self, field: &Field, mut node: Node) -> Option<()> {
        node.valid_from += u32::from(field.is_nullable());
        if let (DataType::Struct(fields), [step, rest @ ..]) = (field.data_type(), self.steps) {
            self.steps = rest;
            return self.descend(&fields[*step], node);
        }
        // It has the nulls of any such structs, too.
        let above = self.path.last().map_or(0, |(it, _)| it.valid_from.max(node.exists_from));
        node.offset_width = offset_width(field.data_type()).unwrap_or(0) as u32;
        self.path.push((node, node.valid_from > above));
        let (depth, item) = (node.depth + 1, node.valid_from + 1);
        match field.data_type() {
            _ if self.path.len() > MOST_NODES => return None,
            DataType::List(child) | DataType::LargeList(child) | DataType::Map(child, _) => {
                self.descend(child, Node { depth, exists_from: item, valid_from: item, ..node })?;
            }
            fields @ DataType::Struct(_) => {
                let children = Some(child_fields(fields)).filter(|all| !all.is_empty())?;
                children.into_iter().try_for_each(|child| self.descend(child, node))?;
            }
            values => self.add_leaf(values, node)?,
        }
        self.path.pop();
        self.written = self.path.len();
        Some(())
    }

    fn add_leaf(&mut self, values: &DataType, last: Node) -> Option<()> {
        let stored = self.chunks.get(self.shapes.len())?.column_descr();
        // Arrow's type need not say all that the file does, as with a map whose keys are optional.
        let levels = [stored.max_rep_level(), stored.max_def_level()].map(i64::from);
        if levels != [last.depth, last.valid_from].map(i64::from) {
            return None;
        }
        let (mut leaf, mut is_nullable) = (Leaf::zeroed(), [false; MOST_NODES]);
        leaf.conversion = conversion::choose(stored, values, self.wanted)?;
        leaf.node_count = self.path.len() as u32;
        for (index, &step) in self.path.iter().enumerate() {
            (leaf.nodes[index], is_nullable[index]) = step;
        }
        let (stored, first_own) = (stored.physical_type(), self.written);
        self.shapes.push(Shape { leaf, stored, is_nullable, first_own });
        Some(())
    }
}
