//! This crate's environment variables. A builder's value wins over them.

use std::num::NonZero;
use std::time::Duration;

use prefetch_core::__private::choice;
use prefetch_core::__private::environment::{Environment, boolean};
use prefetch_core::ParseError;

use crate::Result;

choice! {
    /// Where a scan decodes Parquet. The result is the same either way.
    pub enum Decode {
        /// Wherever that is faster: on a real GPU for large local input, if the budget has the room.
        #[default]
        Auto = "auto",
        /// On the CPU.
        Cpu = "cpu",
        /// On the GPU, or the simulator, for every column that can be decoded there.
        Gpu = "gpu",
    }
}

pub(crate) const DECODE: Variable<Decode> = Variable {
    name: "PREFETCH_DECODE",
    expected: "auto, cpu or gpu",
    unset: || "auto".into(),
    parse: |text| text.parse().ok(),
};

pub(crate) const NVCOMP: Variable<bool> = Variable {
    name: "PREFETCH_NVCOMP",
    expected: "1/0, on/off, true/false or yes/no",
    unset: || "off".into(),
    parse: |text| boolean(text).ok(),
};

pub(crate) const THREADS: Variable<usize> = Variable {
    name: "PREFETCH_IO_THREADS",
    expected: "a count from 1 to 1024",
    // They mostly wait, for a disk or a server, so a small machine gets more than it has cores.
    unset: || std::thread::available_parallelism().map_or(1, NonZero::get).clamp(8, 16).to_string(),
    parse: |text| text.parse().ok().filter(|threads| (1..=1024).contains(threads)),
};

/// On or off, or `None` for `auto`.
pub(crate) const CUFILE: Variable<Option<bool>> = Variable {
    name: "PREFETCH_CUFILE",
    expected: "on, off or auto",
    unset: || "auto".into(),
    parse: |text| if text == "auto" { Some(None) } else { boolean(text).ok().map(Some) },
};

pub(crate) const REMOTE_TIMEOUT: Variable<Duration> = Variable {
    name: "PREFETCH_REMOTE_TIMEOUT",
    expected: "seconds above 0, such as 2.5",
    unset: || "10".into(),
    parse: |text| {
        Duration::try_from_secs_f64(text.parse().ok()?).ok().filter(|time| !time.is_zero())
    },
};

pub(crate) const REMOTE_RETRIES: Variable<u32> = Variable {
    name: "PREFETCH_REMOTE_RETRIES",
    expected: "a count",
    unset: || "2".into(),
    parse: |text| text.parse().ok(),
};

pub(crate) const INSTANCE_METADATA: Variable<bool> = Variable {
    name: "PREFETCH_INSTANCE_METADATA",
    expected: "1/0, on/off, true/false or yes/no",
    unset: || "off".into(),
    parse: |text| boolean(text).ok(),
};

/// Each variable of this crate, with its value as it is set, or else its default.
pub fn describe_settings() -> Vec<(&'static str, String)> {
    all().map(|(name, text, _)| (name, text)).into()
}

/// Checks each variable of this crate now. Otherwise each is checked when it is used.
///
/// # Errors
/// For the first whose value means nothing.
pub fn check_settings() -> Result<()> {
    all().into_iter().try_for_each(|(.., checked)| checked)
}

fn all() -> [(&'static str, String, Result<()>); 7] {
    [
        DECODE.status(),
        NVCOMP.status(),
        THREADS.status(),
        CUFILE.status(),
        REMOTE_TIMEOUT.status(),
        REMOTE_RETRIES.status(),
        INSTANCE_METADATA.status(),
    ]
}

pub(crate) struct Variable<T> {
    name: &'static str,
    expected: &'static str,
    unset: fn() -> String,
    /// Takes lower case.
    parse: fn(&str) -> Option<T>,
}

impl<T> Variable<T> {
    pub fn read(&self) -> Result<T> {
        let parse = |text: &str| (self.parse)(&text.to_ascii_lowercase());
        let strict = |text: &str| parse(text).ok_or_else(|| ParseError::new(text, self.expected));
        let set = Environment::PROCESS.parse_with(self.name, strict)?;
        Ok(set.or_else(|| parse(&(self.unset)())).expect("the default is valid"))
    }

    fn status(&self) -> (&'static str, String, Result<()>) {
        let set = Environment::PROCESS.get(self.name);
        let text = set.map_or_else(self.unset, |text| text.to_string_lossy().to_ascii_lowercase());
        (self.name, text, self.read().map(drop))
    }
}
