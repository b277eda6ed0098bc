//! The header in front of each page, which the `parquet` crate keeps to itself.

use super::thrift::{FALSE, I32, STRUCT, TRUE, Thrift};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Header {
    pub kind: PageKind,
    /// The size of what follows the header, in the file and once it is decompressed.
    pub stored_bytes: usize,
    pub decompressed_bytes: usize,
    pub crc: Option<u32>,
    /// Its values, nulls and empty lists.
    pub entries: usize,
    /// That of the values, as Parquet numbers them.
    pub encoding: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PageKind {
    Dictionary,
    /// Its levels are compressed together with its values.
    DataV1 {
        repetition_encoding: usize,
        definition_encoding: usize,
    },
    /// Its levels come first, and are never compressed.
    DataV2 {
        repetition_bytes: usize,
        definition_bytes: usize,
        is_compressed: bool,
        nulls: usize,
    },
}

impl Header {
    /// The header that `bytes` start with, and its length. There is none if they end too soon, make
    /// no sense, or are those of another kind of page.
    pub(super) fn parse(bytes: &[u8]) -> Option<(Self, usize)> {
        let (mut thrift, mut inner) = (Thrift(bytes), None);
        let outer = Numbers::read(&mut thrift, &mut |id, thrift| {
            let numbers = Numbers::read(thrift, &mut |_, thrift| thrift.skip(STRUCT))?;
            inner.replace((id, numbers)).is_none().then_some(())
        })?;
        let (id, inner) = inner?;
        let (kind, encoding) = match (outer.size(1)?, id) {
            (0, 5) => {
                let (definition_encoding, repetition_encoding) = (inner.size(3)?, inner.size(4)?);
                (PageKind::DataV1 { repetition_encoding, definition_encoding }, inner.size(2)?)
            }
            (2, 7) => (PageKind::Dictionary, inner.size(2)?),
            (3, 8) if inner.size(2)? <= inner.size(1)? && inner.size(3).is_some() => {
                let (definition_bytes, repetition_bytes) = (inner.size(5)?, inner.size(6)?);
                let (is_compressed, nulls) = (inner.0[7] != Some(0), inner.size(2)?);
                let kind =
                    PageKind::DataV2 { repetition_bytes, definition_bytes, is_compressed, nulls };
                (kind, inner.size(4)?)
            }
            _ => return None,
        };
        let header = Self {
            kind,
            decompressed_bytes: outer.size(2)?,
            stored_bytes: outer.size(3)?,
            crc: outer.0[4].map(i32::cast_unsigned),
            entries: inner.size(1)?,
            encoding,
        };
        let fits = header.level_bytes() <= header.stored_bytes.min(header.decompressed_bytes);
        fits.then_some((header, bytes.len() - thrift.0.len()))
    }

    /// The first of its bytes, which are left out of the compression.
    pub fn level_bytes(&self) -> usize {
        match self.kind {
            PageKind::DataV2 { repetition_bytes, definition_bytes, .. } => {
                repetition_bytes + definition_bytes
            }
            _ => 0,
        }
    }
}

/// The integers and Booleans among the first fields of a struct, by their ids.
struct Numbers([Option<i32>; 8]);

impl Numbers {
    /// `inner` must read past each field that is a struct.
    fn read(
        thrift: &mut Thrift<'_>,
        inner: &mut dyn FnMut(i64, &mut Thrift<'_>) -> Option<()>,
    ) -> Option<Self> {
        let (mut numbers, mut id) = ([None; 8], 0);
        while let Some(kind) = thrift.field(&mut id)? {
            match (kind, usize::try_from(id).ok().and_then(|id| numbers.get_mut(id))) {
                (STRUCT, _) => inner(id, thrift)?,
                (I32, Some(number)) => *number = Some(thrift.signed()?.try_into().ok()?),
                (TRUE | FALSE, Some(number)) => *number = Some((kind == TRUE).into()),
                _ => thrift.skip(kind)?,
            }
        }
        Some(Self(numbers))
    }

    fn size(&self, id: usize) -> Option<usize> {
        self.0[id]?.try_into().ok()
    }
}
