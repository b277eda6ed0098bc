//! Files and folders of this machine.

use std::collections::HashSet;
use std::fs::{self, File, Metadata};
use std::io;
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use super::folder::{Found, TABLE_FORMATS, has_extension, is_hidden};
use super::pattern::Pattern;
use super::{Origin, Piece, Reader, Source};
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
        source.with_reader(|read| pieces.into_iter().try_for_each(|(at, bytes)| read(at, bytes)))
    }

    fn open(&self, source: &Source, work: &mut dyn FnMut(Reader<'_>) -> Result<()>) -> Result<()> {
        let unreadable = |cause| Error::unreadable(source.name(), cause);
        let file = File::open(source.name()).map_err(unreadable)?;
        let done = work(&|offset, bytes| read_exact_at(&file, bytes, offset).map_err(unreadable));
        // Asked afterwards, this also sees a write that began during a read.
        if Self::of(&file.metadata().map_err(unreadable)?) != *self {
            return Err(Error::changed(source.name()));
        }
        done
    }
}

#[cfg(unix)]
fn read_exact_at(file: &File, bytes: &mut [u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, bytes, offset)
}

#[cfg(not(unix))]
fn read_exact_at(mut file: &File, bytes: &mut [u8], offset: u64) -> io::Result<()> {
    io::Seek::seek(&mut file, io::SeekFrom::Start(offset))?;
    io::Read::read_exact(&mut file, bytes)
}

pub(super) fn open(path: &Path) -> Result<Source> {
    // Opening a pipe would wait for a writer, so ask what it is first.
    let metadata = fs::metadata(path).map_err(|cause| Error::unreadable(path, cause))?;
    if !metadata.is_file() {
        return Err(Error::irregular(path));
    }
    Ok(Source::new(path.to_owned(), metadata.len(), Identity::of(&metadata)))
}

/// In a folder, what is no regular file is skipped, unless it has one of the `expected` extensions.
/// A `pattern` chooses among the folder's files.
pub(super) fn find(path: &Path, pattern: Option<&Pattern>, expected: &[&str]) -> Result<Found> {
    if pattern.is_none() && !path.is_dir() {
        return open(path).map(Found::File);
    }
    let mut walk = Walk { pattern, expected, ..Walk::default() };
    // A table's own folder may be a link to another disk, so the path counts as it was given too.
    let given = std::path::absolute(path).map_err(|cause| Error::unreadable(path, cause))?;
    if !given.components().any(|part| part == Component::ParentDir) {
        walk.refuse_tables_around(&given)?;
    }
    walk.descend(path, Path::new(""))?;
    Ok(Found::Folder(walk.files))
}

#[derive(Default)]
struct Walk<'a> {
    pattern: Option<&'a Pattern>,
    expected: &'a [&'a str],
    /// Keeps a link to an enclosing folder from being followed for ever.
    visited: HashSet<PathBuf>,
    /// Folders that are known to be no table.
    plain: HashSet<PathBuf>,
    files: Vec<Source>,
}

impl Walk<'_> {
    /// `way` leads to `folder` from where the walk began.
    fn descend(&mut self, folder: &Path, way: &Path) -> Result<()> {
        let unreadable = |cause| Error::unreadable(folder, cause);
        let real = folder.canonicalize().map_err(unreadable)?;
        self.refuse_tables_around(&real)?;
        if !self.visited.insert(real) {
            return Ok(());
        }
        for entry in fs::read_dir(folder).map_err(unreadable)? {
            let entry = entry.map_err(unreadable)?;
            let (path, way) = (entry.path(), way.join(entry.file_name()));
            if is_hidden(&entry.file_name().to_string_lossy())
                || self.pattern.is_some_and(|pattern| !pattern.leads_to(&way))
            {
                continue;
            }
            if path.is_dir() {
                self.descend(&path, &way)?;
            } else if self.pattern.is_none_or(|pattern| pattern.takes(&way))
                && (path.is_file() || has_extension(&path, self.expected))
            {
                self.files.push(open(&path)?);
            }
        }
        Ok(())
    }

    /// Fails if `folder`, or one that it is in, is a table.
    fn refuse_tables_around(&mut self, folder: &Path) -> Result<()> {
        for root in folder.ancestors().take_while(|&root| self.plain.insert(root.to_owned())) {
            for format in &TABLE_FORMATS {
                let log = root.join(format.log);
                let entries = fs::read_dir(&log).into_iter().flatten().flatten();
                let mut names = entries.map(|entry| entry.file_name());
                // Some logs are known by their folder's name alone, even if it cannot be read.
                if ((format.is_entry)("") && log.is_dir())
                    || names.any(|name| (format.is_entry)(&name.to_string_lossy()))
                {
                    return Err(format.refusal(root));
                }
            }
        }
        Ok(())
    }
}
