//! Text in aligned columns.

use std::fmt::{self, Display};

use crate::output::printable;

/// Rows of cells, all of one length. A column that holds a number is aligned to the right.
#[derive(Debug, Default)]
pub struct Table {
    rows: Vec<Vec<Cell>>,
}

#[derive(Debug)]
pub struct Cell {
    text: String,
    is_number: bool,
}

impl Cell {
    pub fn text(text: impl Display) -> Self {
        Self { text: printable(&text.to_string()), is_number: false }
    }

    pub fn number(number: impl Display) -> Self {
        Self { text: number.to_string(), is_number: true }
    }

    fn width(&self) -> usize {
        self.text.chars().count()
    }
}

impl Table {
    pub fn with_header(names: &[&str]) -> Self {
        Self { rows: vec![names.iter().map(Cell::text).collect()] }
    }

    pub fn push(&mut self, row: impl IntoIterator<Item = Cell>) {
        self.rows.push(row.into_iter().collect());
    }

    pub fn push_pair(&mut self, label: &str, value: impl Display) {
        self.push([Cell::text(label), Cell::text(value)]);
    }
}

impl Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let layout_of = |column: usize| {
            let mut cells = self.rows.iter().map(|row| &row[column]);
            let width = cells.clone().map(Cell::width).max().unwrap_or(0);
            (width, cells.any(|cell| cell.is_number))
        };
        let layout: Vec<_> = (0..self.rows.first().map_or(0, Vec::len)).map(layout_of).collect();

        for row in &self.rows {
            let mut line = String::new();
            for (cell, &(width, to_the_right)) in row.iter().zip(&layout) {
                // Not `{:width$}`, which panics on a width past 65,535.
                let padding = " ".repeat(width - cell.width());
                let (left, right) =
                    if to_the_right { (&padding, &cell.text) } else { (&cell.text, &padding) };
                line.extend([left, right, "  "]);
            }
            writeln!(f, "{}", line.trim_end())?;
        }
        Ok(())
    }
}
