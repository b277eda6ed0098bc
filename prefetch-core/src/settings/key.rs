//! The kinds of hint, each of which can be switched on its own.

use parking_lot::Mutex;

use crate::ParseError;

/// A kind of hint. In `CUDF_PREFETCH` it goes by its name in snake case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Key {
    /// The prefetches of an annotated launch.
    Launch,
    /// Those of `data_prefetch`, `keep_resident` and the functions of [`hint`](crate::hint).
    Explicit,
    /// The prefetch of a new allocation.
    Allocate,
    /// Loading ahead, by the policy or by `will_need`.
    Lookahead,
    /// Stands in for `Launch` at the launch sites of a gather.
    Gather,
    /// Stands in for `Launch` at the launch sites of a hash join.
    HashJoin,
    /// Makes `data` prefetch: `accessor`, or cuDF's `column_view::get_data`.
    AccessorRead,
    /// Makes `data_mut` prefetch: `accessor`, or cuDF's `mutable_column_view::get_data`.
    AccessorWrite,
    /// No hint, but a line on standard error for each load, eviction and write-back.
    Debug,
    /// One of your own, from [`Key::custom`].
    Custom(CustomKey),
}

/// Identifies a key of your own within this process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CustomKey(u8);

/// Each has a bit of the switch, so that asking for one takes no lock.
const MOST_CUSTOM: usize = 48;
const FIRST_CUSTOM_BIT: u8 = 9;

static CUSTOM_NAMES: Mutex<Vec<String>> = Mutex::new(Vec::new());

impl Key {
    /// The key of your own that has this name, which contains a dot, as in `app.join`. It takes a
    /// lock, so make it once.
    ///
    /// # Errors
    /// If the name has no dot or no letter, or has a space or a comma; or it would be the 49th.
    pub fn custom(name: &str) -> Result<Self, ParseError> {
        let key = name.trim().to_lowercase();
        let is_foreign = |c: char| c.is_whitespace() || c == ',';
        if !key.contains('.') || !key.contains(char::is_alphabetic) || key.contains(is_foreign) {
            return Err(ParseError::new(name, "a key with a dot in it, such as app.join"));
        }
        let mut names = CUSTOM_NAMES.lock();
        let index = names.iter().position(|known| *known == key).unwrap_or(names.len());
        if index == MOST_CUSTOM {
            return Err(ParseError::new(name, format!("at most {MOST_CUSTOM} keys of your own")));
        }
        if index == names.len() {
            names.push(key);
        }
        Ok(Self::Custom(CustomKey(index as u8)))
    }

    /// Every key of the user's own so far, with its name.
    pub(super) fn customs() -> Vec<(String, Self)> {
        let keys = (0..).map(|index| Self::Custom(CustomKey(index)));
        CUSTOM_NAMES.lock().iter().cloned().zip(keys).collect()
    }

    pub(super) const fn bit(self) -> u64 {
        1 << match self {
            Self::Launch => 0,
            Self::Explicit => 1,
            Self::Allocate => 2,
            Self::Lookahead => 3,
            Self::Gather => 4,
            Self::HashJoin => 5,
            Self::AccessorRead => 6,
            Self::AccessorWrite => 7,
            Self::Debug => 8,
            Self::Custom(CustomKey(index)) => FIRST_CUSTOM_BIT + index,
        }
    }

    /// The bits of every key that there is or can be.
    pub(super) const ALL_BITS: u64 = (1 << (FIRST_CUSTOM_BIT as usize + MOST_CUSTOM)) - 1;
}
