//! Reads Thrift's compact protocol, in which footers and the headers of pages are written.

/// Kinds of field.
pub(super) const TRUE: u8 = 1;
pub(super) const FALSE: u8 = 2;
pub(super) const I32: u8 = 5;
pub(super) const BINARY: u8 = 8;
pub(super) const LIST: u8 = 9;
pub(super) const STRUCT: u8 = 12;

/// Thrift's own structs nest only a few levels in a real file.
const MOST_STRUCTS: u8 = 32;

/// The bytes that are left. Each method gives none if they run out or make no sense.
pub(super) struct Thrift<'a>(pub &'a [u8]);

impl Thrift<'_> {
    fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    pub fn unsigned(&mut self) -> Option<u64> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(value);
            }
        }
        None
    }

    pub fn signed(&mut self) -> Option<i64> {
        self.unsigned().map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    /// The kind of a struct's next field, if it has one. `id` goes from the last field's to its own.
    pub fn field(&mut self, id: &mut i64) -> Option<Option<u8>> {
        let byte = self.byte()?;
        match byte >> 4 {
            _ if byte & 0xf == 0 => return Some(None),
            0 => *id = self.signed()?,
            step => *id = id.checked_add(step.into())?,
        }
        Some(Some(byte & 0xf))
    }

    /// Moves on to the value of a struct's field, if it has that one.
    pub fn find(&mut self, wanted: i64) -> Option<()> {
        let mut id = 0;
        loop {
            let kind = self.field(&mut id)??;
            if id == wanted {
                return Some(());
            }
            self.skip(kind)?;
        }
    }

    /// The length of a list, and the kind of its items.
    pub fn list(&mut self) -> Option<(u64, u8)> {
        let byte = self.byte()?;
        Some((if byte >> 4 == 0xf { self.unsigned()? } else { (byte >> 4).into() }, byte & 0xf))
    }

    pub fn skip(&mut self, kind: u8) -> Option<()> {
        self.skip_within(kind, MOST_STRUCTS)
    }

    fn skip_within(&mut self, kind: u8, depth: u8) -> Option<()> {
        let bytes = match kind {
            // A boolean field is all in its kind.
            1 | 2 => 0,
            3 => 1,
            4..=6 => self.unsigned().map(|_| 0)?,
            7 => 8,
            8 => self.unsigned()?,
            9 | 10 => {
                let (len, kind) = self.list()?;
                // A boolean item is a byte.
                (0..len).try_for_each(|_| self.skip_within(kind.max(3), depth.checked_sub(1)?))?;
                0
            }
            12 => {
                let mut id = 0;
                while let Some(kind) = self.field(&mut id)? {
                    self.skip_within(kind, depth.checked_sub(1)?)?;
                }
                0
            }
            _ => return None,
        };
        self.0.split_off(..usize::try_from(bytes).ok()?).map(drop)
    }
}
