//! Bytes of a user's file, which stand in for a buffer's saved copy.

use std::fs::{File, Metadata};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use crate::{Error, Result};

/// A write within this time of the one before may leave a file's times as they were.
const CLOCK_TICK: Duration = Duration::from_millis(20);

/// It holds no descriptor, so a program can have any number of them.
#[derive(Clone)]
pub struct FileRange {
    path: Arc<PathBuf>,
    version: Version,
    offset: u64,
    len: usize,
}

/// What a write to a file changes, and so does putting another in its place.
#[derive(Clone, PartialEq, Eq)]
struct Version {
    len: u64,
    modified: SystemTime,
    /// The inode, and the time of its last change, which no program can set back.
    #[cfg(unix)]
    inode: (u64, i64, i64),
}

impl Version {
    fn of(file: &Metadata) -> io::Result<Self> {
        #[cfg(unix)]
        use std::os::unix::fs::MetadataExt;
        Ok(Self {
            len: file.len(),
            modified: file.modified()?,
            #[cfg(unix)]
            inode: (file.ino(), file.ctime(), file.ctime_nsec()),
        })
    }
}

impl FileRange {
    pub fn open(path: &Path, offset: u64, len: usize) -> Result<Self> {
        let open = || {
            let path = path.canonicalize()?;
            let version = Version::of(&open_regular(&path)?.metadata()?)?;
            if offset.checked_add(len as u64).is_none_or(|end| end > version.len) {
                let size = version.len;
                let cause = format!("it has {size} bytes, too few for {len} from offset {offset}");
                return Err(io::Error::new(ErrorKind::UnexpectedEof, cause));
            }
            if let Ok(age) = version.modified.elapsed() {
                std::thread::sleep(CLOCK_TICK.saturating_sub(age));
            }
            Ok(Self { path: path.into(), version, offset, len })
        };
        open().map_err(|cause| Error::File { path: path.to_owned(), cause })
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// Its pieces of so many bytes, of which the last may be shorter.
    pub fn chunks(&self, bytes: usize) -> impl Iterator<Item = Self> {
        (0..self.len).step_by(bytes).map(move |start| Self {
            offset: self.offset + start as u64,
            len: bytes.min(self.len - start),
            ..self.clone()
        })
    }

    /// Fills `target` with its bytes from `start` on, as they were when it was opened.
    pub fn read(&self, start: usize, target: &mut [u8]) -> Result<()> {
        let mut read = || {
            let mut file = open_regular(&self.path)?;
            file.seek(SeekFrom::Start(self.offset + start as u64))?;
            let outcome = file.read_exact(target);
            // Asked afterwards, so that a write during the read shows too.
            if Version::of(&file.metadata()?)? != self.version {
                let cause = "it has changed since a column was made of it, in its bytes, times, owner, \
                             mode or links; make the column again";
                return Err(io::Error::new(ErrorKind::InvalidData, cause));
            }
            outcome
        };
        read().map_err(|cause| Error::File { path: self.path.to_path_buf(), cause })
    }
}

/// Opening a pipe would wait for its writer.
fn open_regular(path: &Path) -> io::Result<File> {
    if !path.metadata()?.is_file() {
        return Err(io::Error::new(ErrorKind::InvalidInput, "it is not a regular file"));
    }
    File::open(path)
}
