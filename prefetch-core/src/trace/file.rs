//! The lines of a trace, and the file that they go to. `docs/traces.md` explains each.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use serde::Serialize;

use super::parse::VERSION;
use crate::{Error, Result};

#[derive(Serialize)]
#[serde(tag = "op", rename_all = "snake_case")]
pub(super) enum Line<'a> {
    Trace {
        version: u64,
    },
    Manager(&'a Setup),
    Alloc {
        id: u64,
        bytes: usize,
        #[serde(skip_serializing_if = "Option::is_none")]
        on: Option<&'a str>,
    },
    Launch {
        site: &'a str,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        read: Vec<Entry>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        write: Vec<Entry>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        overwrite: Vec<Entry>,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        unhinted: bool,
    },
    Free {
        id: u64,
    },
    Name {
        id: u64,
        name: &'a str,
    },
    Expose {
        id: u64,
        location: String,
    },
    Budget {
        bytes: usize,
    },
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
        #[serde(flatten)]
        transfer: Transfer,
        start: i64,
        end: i64,
    },
    Held {
        at: i64,
        #[serde(flatten)]
        levels: Levels,
    },
}

#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Entry {
    Whole(u64),
    Part { id: u64, offset: usize, bytes: usize },
}

/// A manager's settings.
#[derive(Serialize)]
pub(crate) struct Setup {
    pub device: String,
    pub modelled: bool,
    pub memory: String,
    pub policy: String,
    pub budget: usize,
    pub granule: usize,
}

#[derive(Serialize)]
pub(super) struct Moved {
    pub id: u64,
    pub offset: usize,
    pub bytes: usize,
    /// The launch that found these bytes missing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub launch: Option<u64>,
}

#[derive(Serialize)]
pub(super) struct Transfer {
    pub to: &'static str,
    pub bytes: usize,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub pageable: bool,
}

/// What one manager holds in each tier, and has moved to and from the disk.
#[derive(Clone, Copy, Default, PartialEq, Serialize)]
pub(super) struct Levels {
    pub manager: u64,
    pub now: [u64; 3],
    pub peak: [u64; 3],
    pub to_disk: u64,
    pub from_disk: u64,
}

/// A trace's file, which several managers can share.
pub(crate) struct TraceFile {
    path: PathBuf,
    /// `None` after a failed write.
    file: Option<File>,
    pub(super) created: Instant,
    /// The latest time in it.
    pub(super) latest: i64,
    pub(super) managers: u64,
    pub(super) buffers: u64,
    pub(super) launches: u64,
}

impl TraceFile {
    pub fn create(path: &Path) -> Result<Arc<Mutex<Self>>> {
        let file = File::create(path).map_err(|cause| Error::File { path: path.into(), cause })?;
        let (path, file, created) = (path.into(), Some(file), Instant::now());
        let (latest, managers, buffers, launches) = Default::default();
        let mut trace = Self { path, file, created, latest, managers, buffers, launches };
        trace.write(&Line::Trace { version: VERSION });
        Ok(Arc::new(Mutex::new(trace)))
    }

    /// Unbuffered, so that a program that crashes or exits leaves all of its trace.
    pub(super) fn write(&mut self, line: &Line<'_>) {
        let Some(file) = &mut self.file else { return };
        let mut text = serde_json::to_vec(line).expect("a line is plain data");
        text.push(b'\n');
        if let Err(cause) = file.write_all(&text) {
            // A full disk should cost the trace, and not the job.
            let path = self.path.display();
            let _ = writeln!(std::io::stderr(), "prefetch: the trace {path} ends here: {cause}");
            self.file = None;
        }
    }
}
