//! Files and folders of this machine.

use std::collections::HashSet;
use std::fs::{self, File, Metadata};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::{Origin, Piece, Source, Wanted};
use crate::{Error, Result};

/// What tells a file from one that was written over it or renamed onto it.
#[derive(Debug, PartialEq)]
struct Identity {
    len: u64,
    modified: Option<SystemTime>,
    #[cfg(unix)]
    inode: u64,
}

impl Identity {
    fn of(metadata: &Metadata) -> Self {
        Self {
            len: metadata.len(),
            modified: metadata.modified().ok(),
            #[cfg(unix)]
            inode: std::os::unix::fs::MetadataExt::ino(metadata),
        }
    }
}

impl Origin for Identity {
    fn fill(&self, source: &Source, pieces: Vec<Piece<'_>>) -> Result<()> {
        let unreadable = |cause| Error::unreadable(source.name(), cause);
        let mut file = File::open(source.name()).map_err(unreadable)?;
        let read: io::Result<()> = pieces.into_iter().try_for_each(|(offset, bytes)| {
            file.seek(SeekFrom::Start(offset))?;
            file.read_exact(bytes)
        });
        // Asked afterwards, this also sees a write that began during the read.
        if Self::of(&file.metadata().map_err(unreadable)?) != *self {
            return Err(Error::changed(source.name()));
        }
        read.map_err(unreadable)
    }
}

pub(super) fn open(path: &Path) -> Result<Source> {
    // Opening a pipe would wait for a writer, so ask what it is first.
    let metadata = fs::metadata(path).map_err(|cause| Error::unreadable(path, cause))?;
    if !metadata.is_file() {
        return Err(Error::irregular(path));
    }
    Ok(Source::new(path.to_owned(), metadata.len(), Identity::of(&metadata)))
}

/// `path` if it is a file, or else the wanted files below it.
pub(super) fn list(path: &Path, wanted: Wanted) -> Result<Vec<Source>> {
    if !path.is_dir() {
        return Ok(vec![open(path)?]);
    }
    let mut files = Vec::new();
    descend(path, wanted, &mut HashSet::new(), &mut files)?;
    Ok(files)
}

/// `visited` keeps a link to an enclosing folder from being followed for ever.
fn descend(
    folder: &Path,
    wanted: Wanted,
    visited: &mut HashSet<PathBuf>,
    files: &mut Vec<Source>,
) -> Result<()> {
    let unreadable = |cause| Error::unreadable(folder, cause);
    if !visited.insert(folder.canonicalize().map_err(unreadable)?) {
        return Ok(());
    }
    for entry in fs::read_dir(folder).map_err(unreadable)? {
        let entry = entry.map_err(unreadable)?;
        if Wanted::is_hidden(entry.file_name().as_encoded_bytes()) {
            continue;
        }
        let path = entry.path();
        if path.is_dir() {
            descend(&path, wanted, visited, files)?;
        } else if wanted.has_extension(&path) && (path.is_file() || !wanted.is_a_guess(&path)) {
            files.push(open(&path)?);
        }
    }
    Ok(())
}
