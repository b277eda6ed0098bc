//! This crate's environment variables. They follow core's rules: letter case and the spaces around
//! a value do not matter, empty means unset, and a builder's value wins.

use crate::{Error, Result};

/// The value of `variable`, or an error that gives the `expected` forms if `parse` refuses it.
pub(crate) fn setting<T>(
    variable: &'static str,
    expected: &str,
    parse: impl FnOnce(&str) -> Option<T>,
) -> Result<Option<T>> {
    let value = std::env::var_os(variable).unwrap_or_default();
    let value = value.to_string_lossy();
    if value.trim().is_empty() {
        return Ok(None);
    }
    parse(&value.trim().to_ascii_lowercase()).map(Some).ok_or_else(|| Error::Setting {
        variable,
        problem: format!("{value:?} is not valid; expected {expected}"),
    })
}

pub(crate) fn boolean(text: &str) -> Option<bool> {
    match text {
        "1" | "on" | "true" | "yes" => Some(true),
        "0" | "off" | "false" | "no" => Some(false),
        _ => None,
    }
}

/// Each variable of this crate, with its value as it is set. They are checked when they are used.
pub fn describe_settings() -> Vec<(&'static str, String)> {
    let describe = |variable| {
        let value = setting(variable, "", |text| Some(text.to_owned())).ok().flatten();
        (variable, value.unwrap_or("unset".into()))
    };
    let variables = [
        "PREFETCH_IO_THREADS",
        "PREFETCH_CUFILE",
        "PREFETCH_REMOTE_TIMEOUT",
        "PREFETCH_REMOTE_RETRIES",
        "PREFETCH_INSTANCE_METADATA",
    ];
    variables.map(describe).into()
}
