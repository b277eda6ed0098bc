//! `CUDF_PREFETCH`: which hints are given.

use std::fmt;
use std::str::FromStr;

use super::Key;
use super::environment::boolean;
use crate::ParseError;

const ACCESSOR: u64 = Key::AccessorRead.bit() | Key::AccessorWrite.bit();
const EVERY: u64 = Key::ALL_BITS & !Key::Debug.bit();
const DEFAULT: u64 = EVERY & !ACCESSOR;

const NAMES: [(&str, u64); 10] = [
    ("launch", Key::Launch.bit()),
    ("explicit", Key::Explicit.bit()),
    ("allocate", Key::Allocate.bit()),
    ("lookahead", Key::Lookahead.bit()),
    ("gather", Key::Gather.bit()),
    ("hash_join", Key::HashJoin.bit()),
    ("accessor", ACCESSOR),
    ("column_view::get_data", Key::AccessorRead.bit()),
    ("mutable_column_view::get_data", Key::AccessorWrite.bit()),
    ("debug", Key::Debug.bit()),
];

/// Which hints are given: `on`, `off`, or a comma list of keys, as in `CUDF_PREFETCH`.
///
/// Turning hints off never removes a pin or an ordering, so results stay the same.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Switch(pub(super) u64);

impl Switch {
    /// Every hint.
    pub const ON: Self = Self(EVERY);
    /// No hint.
    pub const OFF: Self = Self(0);

    /// Whether `key` is on.
    pub fn has(self, key: Key) -> bool {
        self.0 & key.bit() != 0
    }

    /// The same, with `key` on.
    #[must_use]
    pub fn with(self, key: Key) -> Self {
        Self(self.0 | key.bit())
    }

    /// The same, with `key` off.
    #[must_use]
    pub fn without(self, key: Key) -> Self {
        Self(self.0 & !key.bit())
    }
}

/// Every key but `accessor` and `debug`.
impl Default for Switch {
    fn default() -> Self {
        Self(DEFAULT)
    }
}

impl FromStr for Switch {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let list = text.to_lowercase();
        let keys = list.split(',').map(str::trim).filter(|key| !key.is_empty());
        let (debug, keys): (Vec<_>, Vec<_>) = keys.partition(|&key| key == "debug");
        let mut switch = if debug.is_empty() { Self::OFF } else { Self::OFF.with(Key::Debug) };
        if let [only] = keys[..]
            && let Ok(on) = boolean(only)
        {
            return Ok(Self(switch.0 | if on { EVERY } else { 0 }));
        }
        for key in keys {
            if let Some((_, bits)) = NAMES.iter().find(|(name, _)| *name == key) {
                switch.0 |= bits;
            } else if key.contains('.') {
                switch = switch.with(Key::custom(key)?);
            } else {
                let names = NAMES.map(|(name, _)| name).join(", ");
                let forms = format!(
                    "on or off, each with or without debug, or a comma list of {names}, and keys of \
                     your own with a dot (app.join)"
                );
                return Err(ParseError::new(text, forms));
            }
        }
        if switch.0 & EVERY == 0 {
            switch.0 |= DEFAULT;
        }
        Ok(switch)
    }
}

impl fmt::Debug for Switch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Switch({self})")
    }
}

impl fmt::Display for Switch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.without(Key::Debug), self.has(Key::Debug)) {
            (Self::ON, debug) => return f.pad(if debug { "on,debug" } else { "on" }),
            (Self::OFF, debug) => return f.pad(if debug { "off,debug" } else { "off" }),
            _ => {}
        }
        let mut left = self.0;
        let mut keys = Vec::new();
        for (name, bits) in NAMES {
            if left & bits == bits {
                left &= !bits;
                keys.push(name);
            }
        }
        let customs = Key::customs();
        keys.extend(
            customs.iter().filter(|(_, key)| self.has(*key)).map(|(name, _)| name.as_str()),
        );
        f.pad(&keys.join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Switch {
        text.parse().unwrap()
    }

    #[test]
    fn a_list_turns_on_just_its_keys() {
        let switch = parse(" Launch, App.Join ,");
        assert!(
            switch.has(Key::custom("app.join").unwrap())
                && !switch.has(Key::custom("app.sort").unwrap())
        );
        assert!(switch.has(Key::Launch) && !switch.has(Key::Lookahead));
        assert_eq!(switch.to_string(), "launch,app.join");
    }

    #[test]
    fn only_on_includes_the_accessor() {
        assert!(parse("yes").has(Key::AccessorRead) && !parse("yes").has(Key::Debug));
        assert!(!Switch::default().has(Key::AccessorRead) && Switch::default().has(Key::Launch));
    }

    #[test]
    fn debug_alone_means_the_default_keys() {
        assert_eq!(parse("debug").0, DEFAULT | Key::Debug.bit());
        assert!(!parse("debug,explicit").has(Key::Launch));
    }

    #[test]
    fn debug_combines_with_on_and_off() {
        for (text, hints) in [("on,debug", Switch::ON), ("off,debug", Switch::OFF)] {
            assert_eq!(parse(text), hints.with(Key::Debug));
            assert_eq!(parse(text).to_string(), text);
        }
        assert_eq!(parse("Debug, 0"), parse("off,debug"));
    }

    #[test]
    fn cudfs_accessor_keys_are_the_two_halves_of_ours() {
        assert_eq!(parse("column_view::get_data,mutable_column_view::get_data"), parse("accessor"));
        assert!(!parse("column_view::get_data").has(Key::AccessorWrite));
    }

    #[test]
    fn a_typo_is_not_taken_for_a_key_of_the_users() {
        for text in ["lanch", "launch;explicit", "1.0", "launch app.join", "on,launch"] {
            assert!(text.parse::<Switch>().is_err(), "{text}");
        }
    }
}
