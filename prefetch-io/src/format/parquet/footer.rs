//! Reads a footer, and checks it before anything is sized or sought by it.

use bytes::Bytes;
use parquet::file::metadata::ParquetMetaData;

use super::thrift::Thrift;
use super::{nesting, old_writers};
use crate::format::decoding;
use crate::{Error, Result, Source};

/// A thousand columns in a thousand row groups take about 100 MiB.
const MOST_BYTES: u64 = 512 << 20;

/// A list takes two levels, and a struct one.
const MOST_LEVELS: usize = 128;

/// One request for this much gets the whole of most footers.
const FIRST_READ_BYTES: u64 = 64 << 10;

/// The field of `FileMetaData` that says how some columns are encrypted.
const ENCRYPTION: i64 = 8;

/// The file starts with Parquet's four bytes, and has at least eight.
pub(super) fn read(source: &Source) -> Result<ParquetMetaData> {
    let (path, footer) = (source.name(), bytes(source)?);
    let levels = nesting::levels(&footer);
    let levels = levels.ok_or_else(|| Error::damaged(path, "its schema does not decode"))?;
    if levels > MOST_LEVELS {
        let problem = format!(
            "has a schema nested {levels} levels deep, past the limit of {MOST_LEVELS}; flatten it"
        );
        return Err(Error::invalid(path, problem));
    }
    let start = source.len() - 8 - footer.len() as u64;
    let metadata = decoding(|| old_writers::decode(&footer, start))
        .and_then(|metadata| check(&metadata).map(|()| metadata))
        .map_err(|cause| Error::damaged(path, cause))?;

    let mut chunks = metadata.row_groups().iter().flat_map(|group| group.columns());
    let is_summary =
        path.ends_with("_common_metadata") || chunks.any(|it| it.file_path().is_some());
    if start == 4 && is_summary {
        let problem = "is a summary of a dataset's files, and holds no rows; give its folder";
        return Err(Error::invalid(path, problem));
    }
    Ok(metadata)
}

/// Whether the footer, which is not encrypted itself, says that some columns are.
pub(super) fn has_encrypted_columns(source: &Source) -> bool {
    bytes(source).is_ok_and(|footer| Thrift(&footer).find(ENCRYPTION).is_some())
}

fn bytes(source: &Source) -> Result<Bytes> {
    let (path, end) = (source.name(), source.len() - 8);
    let tail = source.read(end.saturating_sub(FIRST_READ_BYTES)..source.len())?;
    let (held, bytes) = match &tail[..] {
        [held @ .., a, b, c, d, b'P', b'A', b'R', b'1'] => (held.len(), [*a, *b, *c, *d]),
        _ => {
            let problem = "is cut short: its Parquet footer is missing; copy or write it again";
            return Err(Error::invalid(path, problem));
        }
    };
    let bytes = u64::from(u32::from_le_bytes(bytes));
    if bytes > MOST_BYTES {
        return Err(Error::too_much_metadata(path, bytes, MOST_BYTES));
    }
    let Some(start) = end.checked_sub(bytes) else {
        return Err(Error::damaged(path, "its footer is longer than the file"));
    };
    match held.checked_sub(bytes as usize) {
        Some(start) => Ok(tail.slice(start..held)),
        None => source.read(start..end),
    }
}

fn check(metadata: &ParquetMetaData) -> Result<(), String> {
    let leaves = metadata.file_metadata().schema_descr().num_columns();
    let mut groups = metadata.row_groups().iter();
    match groups.position(|group| group.num_rows() < 0 || group.num_columns() != leaves) {
        Some(group) => Err(format!("row group {group} has a negative length, or other columns")),
        None => Ok(()),
    }
}
