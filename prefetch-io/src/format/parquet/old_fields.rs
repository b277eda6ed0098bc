//! Copies a footer without the fields that some writers used in ways of their own.
//!
//! Thrift's generated readers skip a field of an unexpected kind, and the decoder does not.

use super::thrift::{BINARY, I32, LIST, STRUCT, Thrift};

/// The converted type with which parquet-cpp 1.3 marked a column of nulls.
const OLD_NULL: i64 = 24;

/// Field 10 of a schema's element, holding the logical type that has taken its place.
const NEW_NULL: [u8; 5] = [STRUCT, 2 * 10, 11 << 4 | STRUCT, 0, 0];

/// The structs on the way to those fields, as parquet.thrift names them.
#[derive(Clone, Copy)]
enum Struct {
    FileMetaData,
    SchemaElement,
    RowGroup,
    ColumnChunk,
    ColumnMetaData,
    KeyValue,
}

/// There is none if the bytes are not Thrift, or nothing in them is old.
pub(super) fn renewed(footer: &[u8]) -> Option<Vec<u8>> {
    let mut copy = Copy { from: Thrift(footer), bytes: Vec::new(), has_changed: false };
    copy.fields(Struct::FileMetaData)?;
    copy.has_changed.then_some(copy.bytes)
}

struct Copy<'a> {
    from: Thrift<'a>,
    bytes: Vec<u8>,
    has_changed: bool,
}

impl Copy<'_> {
    fn fields(&mut self, of: Struct) -> Option<()> {
        use Struct::*;
        let mut id = 0;
        while let Some(kind) = self.from.field(&mut id)? {
            let replacement: Option<&[u8]> = match (of, id, kind) {
                (SchemaElement, 6, I32) if Thrift(self.from.0).signed()? == OLD_NULL => {
                    Some(&NEW_NULL)
                }
                // fastparquet has put numbers here, and Dremio a list in place of a filter's length.
                (KeyValue, 2, _) if kind != BINARY => Some(&[]),
                (ColumnMetaData, 15, _) if kind != I32 => Some(&[]),
                _ => None,
            };
            if let Some(bytes) = replacement {
                self.from.skip(kind)?;
                self.bytes.extend(bytes);
                self.has_changed = true;
                continue;
            }
            // In the long form, a field's id does not depend on the field before it.
            self.bytes.extend([kind, 2 * u8::try_from(id).ok().filter(|&id| id < 64)?]);
            match (of, id, kind) {
                (FileMetaData, 2, LIST) => self.list(SchemaElement),
                (FileMetaData, 4, LIST) => self.list(RowGroup),
                (FileMetaData, 5, LIST) | (ColumnMetaData, 8, LIST) => self.list(KeyValue),
                (RowGroup, 1, LIST) => self.list(ColumnChunk),
                (ColumnChunk, 3, STRUCT) => self.fields(ColumnMetaData),
                _ => self.as_it_is(|from| from.skip(kind)),
            }?;
        }
        self.bytes.push(0);
        Some(())
    }

    fn list(&mut self, of: Struct) -> Option<()> {
        let (len, _) = self.as_it_is(|from| from.list())?;
        (0..len).try_for_each(|_| self.fields(of))
    }

    /// Copies the bytes that `read` takes.
    fn as_it_is<T>(&mut self, read: impl FnOnce(&mut Thrift<'_>) -> Option<T>) -> Option<T> {
        let before = self.from.0;
        let value = read(&mut self.from)?;
        self.bytes.extend(&before[..before.len() - self.from.0.len()]);
        Some(value)
    }
}
