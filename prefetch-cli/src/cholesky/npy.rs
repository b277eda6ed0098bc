//! A symmetric matrix in a `.npy` file, read block by block.

use std::fmt::Display;
use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::header::Header;
use crate::{Error, Result};

#[derive(Debug)]
pub(super) struct Npy {
    path: PathBuf,
    file: File,
    header: Header,
    /// The root of each diagonal element's magnitude: the scale of its row and of its column.
    scales: Vec<f64>,
}

impl Npy {
    pub fn open(path: &Path) -> Result<Self> {
        let metadata = fs::metadata(path).map_err(|cause| unreadable(path, &cause))?;
        // Opening a pipe could wait for ever, and blocks are not read in order.
        if !metadata.is_file() {
            return Err(problem(path, "is not a regular file; give the path of a .npy file"));
        }
        let file = File::open(path).map_err(|cause| unreadable(path, &cause))?;
        let header = Header::read(&file).map_err(|what| problem(path, what))?;
        check_shape(&header, metadata.len()).map_err(|what| problem(path, what))?;

        let mut npy = Self { path: path.to_owned(), file, header, scales: Vec::new() };
        let scale = |at| Ok(npy.block(at..at + 1, at..at + 1)?[0].abs().sqrt());
        npy.scales = (0..npy.size()).map(scale).collect::<Result<_>>()?;
        Ok(npy)
    }

    pub fn size(&self) -> usize {
        self.header.shape[0]
    }

    /// A block, column-major, that has been compared with its mirror image.
    pub fn symmetric_block(&self, rows: Range<usize>, columns: Range<usize>) -> Result<Vec<f64>> {
        let block = self.block(rows.clone(), columns.clone())?;
        let mirror = self.block(columns.clone(), rows.clone())?;
        // Half of the digits: a matrix that was computed is often symmetric only up to rounding.
        let tolerance = self.header.number.epsilon().sqrt();
        for (across, j) in columns.clone().enumerate() {
            for (down, i) in rows.clone().enumerate() {
                let value = block[down + across * rows.len()];
                let image = mirror[across + down * columns.len()];
                let scale = value.abs().max(self.scales[i] * self.scales[j]);
                if (value - image).abs() > tolerance * scale {
                    let what = format!(
                        "is not symmetric: it has {value:?} at row {i}, column {j}, but {image:?} \
                         at row {j}, column {i} (counting from 0); save both triangles"
                    );
                    return Err(problem(&self.path, what));
                }
            }
        }
        Ok(block)
    }

    /// A block, column-major, of finite values.
    fn block(&self, rows: Range<usize>, columns: Range<usize>) -> Result<Vec<f64>> {
        let Header { number, column_major, data_start, .. } = self.header;
        let (lines, within) = if column_major { (&columns, &rows) } else { (&rows, &columns) };
        let mut block = vec![0.0; rows.len() * columns.len()];
        let mut stored = vec![0; within.len() * number.bytes];
        for line in lines.clone() {
            let offset = data_start + ((line * self.size() + within.start) * number.bytes) as u64;
            let read = self.file.read_exact_at(&mut stored, offset);
            read.map_err(|cause| unreadable(&self.path, &cause))?;
            for (at, stored) in within.clone().zip(stored.chunks_exact(number.bytes)) {
                let (i, j) = if column_major { (at, line) } else { (line, at) };
                let value = number.decode(stored);
                if !value.is_finite() {
                    let what = format!(
                        "holds {value} at row {i}, column {j} (counting from 0); every element \
                         must be finite"
                    );
                    return Err(problem(&self.path, what));
                }
                block[i - rows.start + (j - columns.start) * rows.len()] = value;
            }
        }
        Ok(block)
    }
}

fn check_shape(header: &Header, file_bytes: u64) -> Result<(), String> {
    let size = match header.shape[..] {
        [0, 0] => return Err("holds an empty matrix; it needs at least one row".into()),
        [rows, columns] if rows == columns => rows,
        [rows, columns] => {
            return Err(format!("is not square: it has {rows} rows and {columns} columns"));
        }
        ref shape => {
            return Err(format!("is not a square matrix: its shape is {shape:?}, not [n, n]"));
        }
    };
    let needed = (size as u128).pow(2).saturating_mul(header.number.bytes as u128);
    let present = file_bytes.saturating_sub(header.data_start);
    if needed > present.into() {
        return Err(format!(
            "is cut short: a {size} by {size} matrix needs {needed} bytes after the header, but \
             there are {present}"
        ));
    }
    Ok(())
}

fn problem(path: &Path, what: impl Display) -> Error {
    Error::Input(format!("{} {what}", path.display()))
}

fn unreadable(path: &Path, cause: &std::io::Error) -> Error {
    Error::Input(format!("cannot read {}: {cause}", path.display()))
}
