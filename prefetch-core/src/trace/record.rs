//! Writes a trace as a program runs.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Serialize;
use slotmap::SecondaryMap;

use crate::planner::{Access, BufferId, Use};
use crate::{Error, Result};

#[derive(Serialize)]
#[serde(tag = "op", rename_all = "lowercase")]
enum Line<'a> {
    Trace {
        version: u32,
    },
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
    },
    Free {
        id: u64,
    },
}

#[derive(Serialize)]
#[serde(untagged)]
enum Entry {
    Whole(u64),
    Part { id: u64, offset: usize, bytes: usize },
}

/// A trace's file, which several managers can share.
pub(crate) struct TraceFile {
    path: PathBuf,
    /// `None` after a failed write.
    file: Option<File>,
    allocations: u64,
}

impl TraceFile {
    pub fn create(path: &Path) -> Result<Arc<Mutex<Self>>> {
        let file = File::create(path).map_err(|cause| Error::File { path: path.into(), cause })?;
        let mut trace = Self { path: path.into(), file: Some(file), allocations: 0 };
        trace.write(&Line::Trace { version: 1 });
        Ok(Arc::new(Mutex::new(trace)))
    }

    /// Unbuffered, so that a program that crashes or exits leaves all of its trace.
    fn write(&mut self, line: &Line<'_>) {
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

/// One manager's part in a trace.
pub(crate) struct Recorder {
    file: Arc<Mutex<TraceFile>>,
    /// Each buffer's id in the trace, and its size.
    buffers: Mutex<SecondaryMap<BufferId, (u64, usize)>>,
}

impl Recorder {
    pub fn new(file: Arc<Mutex<TraceFile>>) -> Self {
        Self { file, buffers: Mutex::default() }
    }

    pub fn alloc(&self, buffer: BufferId, bytes: usize, on_host: bool) {
        let mut buffers = self.buffers.lock();
        let mut file = self.file.lock();
        file.allocations += 1;
        let id = file.allocations;
        buffers.insert(buffer, (id, bytes));
        file.write(&Line::Alloc { id, bytes, on: on_host.then_some("host") });
    }

    pub fn launch(&self, site: &str, uses: &[Use]) {
        let buffers = self.buffers.lock();
        let entry = |used: &Use| match buffers[used.buffer] {
            (id, bytes) if bytes == used.span.len() => Entry::Whole(id),
            (id, _) => Entry::Part { id, offset: used.span.start, bytes: used.span.len() },
        };
        let [read, write, overwrite] = [Access::Read, Access::Write, Access::Overwrite]
            .map(|access| uses.iter().filter(|used| used.access == access).map(entry).collect());
        self.file.lock().write(&Line::Launch { site, read, write, overwrite });
    }

    pub fn free(&self, buffer: BufferId) {
        let known = self.buffers.lock().remove(buffer);
        if let Some((id, _)) = known {
            self.file.lock().write(&Line::Free { id });
        }
    }
}
