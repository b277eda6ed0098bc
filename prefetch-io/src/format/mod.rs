//! Decodes the formats of files into Arrow's arrays on the host.
//!
//! A format is a folder here that implements [`Input`], and an arm of [`open`].

mod chosen;
mod convert;
mod input;
pub mod ipc;
mod parquet;
mod place;

use std::any::Any;
use std::sync::Arc;

pub(crate) use self::chosen::{Chosen, Origin, repeat};
pub use self::convert::ColumnType;
pub(crate) use self::input::{Decoder, Input, Rows, decoding};
use self::ipc::IpcFile;
pub(crate) use self::parquet::{Header, PageKind, ParquetFile, StoredPage, StoredPages};
pub(crate) use self::place::Place;
use crate::{Error, Result, Source};

/// The usual endings of files in these formats.
pub(crate) const EXTENSIONS: &[&str] =
    &["parquet", "parq", "pq", "arrow", "arrows", "feather", "ipc"];

/// Opens a file by its first bytes, whatever its name.
pub(crate) fn open(source: &Source, int96_as_microseconds: bool) -> Result<Box<dyn Input>> {
    if source.len() < 8 {
        let problem = "is too short to be a Parquet or Arrow IPC file; copy or write it again";
        return Err(Error::invalid(source.name(), problem));
    }
    let problem = match &source.read(0..4)?[..] {
        b"PAR1" => return Ok(Box::new(ParquetFile::open(source.clone(), int96_as_microseconds)?)),
        b"ARRO" => return Ok(Box::new(IpcFile::open(source.clone())?)),
        [0xff, 0xff, 0xff, 0xff] => return Ok(Box::new(IpcFile::stream(source.clone())?)),
        b"PARE" => "is encrypted Parquet, which is not supported; decrypt it first",
        b"FEA1" => "is version 1 of Feather, which is not supported; write it as version 2",
        // Before Arrow 0.15, a stream had no mark: it started with the length of its schema.
        _ if let Ok(stream) = IpcFile::stream(source.clone()) => return Ok(Box::new(stream)),
        _ => "is not a Parquet file, nor Arrow IPC: it starts as neither does; convert it to one",
    };
    Err(Error::invalid(source.name(), problem))
}

/// The input, if it is Parquet.
pub(crate) fn as_parquet(input: &Arc<dyn Input>) -> Option<Arc<ParquetFile>> {
    (input.clone() as Arc<dyn Any + Send + Sync>).downcast().ok()
}

/// Whether a file starts or ends with the mark of a format. It may still be damaged.
pub(crate) fn is_marked(source: &Source) -> Result<bool> {
    const MARKS: [&[u8]; 4] = [b"PAR1", b"PARE", b"ARROW1", b"FEA1"];
    const STREAM_MARK: &[u8] = &[0xff; 4];
    let len = source.len();
    if len < 8 {
        return Ok(false);
    }
    let ends = source.read_ranges(&[0..8, len - 8..len])?;
    // Text can start with "PARE" too, but has no length of a footer before its last four bytes.
    let is_text = ends.concat().iter().all(|&byte| byte.is_ascii_whitespace() || byte >= b' ');
    let is_marked = |mark: &&[u8]| ends[0].starts_with(mark) || ends[1].ends_with(mark);
    Ok(ends[0].starts_with(STREAM_MARK) || (!is_text && MARKS.iter().any(is_marked)))
}
