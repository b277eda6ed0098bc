//! The lines of a trace, as far as a report needs them. `docs/traces.md` has the format.
//!
//! These are not core's types, because a reader must take more than core writes: any program's
//! trace, with fields that are missing or null, and `op`s from a later release.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use crate::error::Cause;

#[derive(Deserialize)]
#[serde(tag = "op", rename_all = "snake_case")]
pub enum Line {
    Manager {
        device: String,
        modelled: bool,
        memory: String,
        policy: String,
        budget: u64,
        granule: u64,
    },
    Budget {
        bytes: u64,
    },
    Alloc {
        id: u64,
        bytes: u64,
    },
    Free {
        id: u64,
    },
    Name {
        id: u64,
        name: String,
    },
    Expose {
        id: u64,
        location: String,
    },
    Launch(Launch),
    Load(Moved),
    WriteBack(Moved),
    Evict(Moved),
    Kernel {
        launch: u64,
        ready: i64,
        start: i64,
        end: i64,
    },
    Copy {
        to: String,
        bytes: u64,
        pageable: Option<bool>,
        start: i64,
        end: i64,
    },
    Held(Held),
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
pub struct Launch {
    pub site: Option<String>,
    pub read: Option<Vec<Entry>>,
    pub write: Option<Vec<Entry>>,
    pub overwrite: Option<Vec<Entry>>,
    pub unhinted: Option<bool>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(untagged)]
pub enum Entry {
    Whole(u64),
    Part { id: u64 },
}

impl Entry {
    pub fn id(self) -> u64 {
        let (Self::Whole(id) | Self::Part { id }) = self;
        id
    }
}

#[derive(Clone, Copy, Deserialize)]
pub struct Moved {
    pub id: u64,
    pub offset: u64,
    pub bytes: u64,
    pub launch: Option<u64>,
}

impl Moved {
    pub fn overlaps(&self, other: &Self) -> bool {
        let end = |moved: &Self| moved.offset.saturating_add(moved.bytes);
        self.offset < end(other) && other.offset < end(self)
    }
}

#[derive(Deserialize)]
pub struct Held {
    pub manager: u64,
    pub at: i64,
    pub now: [u64; 3],
    pub peak: [u64; 3],
    pub to_disk: u64,
    pub from_disk: u64,
}

/// Visits each line of a trace that core has checked. Returns whether the last is cut short.
pub fn for_each(
    path: &Path,
    mut visit: impl FnMut(Value) -> serde_json::Result<()>,
) -> Result<bool, Cause> {
    for (index, text) in BufReader::new(File::open(path)?).split(b'\n').enumerate() {
        let text = text?;
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text).trim_ascii();
        if !text.is_empty() {
            let Ok(value) = serde_json::from_slice(text) else { return Ok(true) };
            visit(value).map_err(|it| Cause::Line { line: index + 1, cause: it.to_string() })?;
        }
    }
    Ok(false)
}
