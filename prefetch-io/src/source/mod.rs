//! Ranges of the bytes of one input, wherever it is.
//!
//! A reader takes a file in many pieces. If the file is replaced between two of them, the pieces
//! do not belong together and may still decode, so every read checks that it saw the same file.

mod folder;
mod local;
mod location;
mod pattern;
#[cfg(feature = "remote")]
mod remote;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;

pub(crate) use self::folder::{Found, has_extension};
pub use self::location::Location;
#[cfg(feature = "remote")]
pub use self::remote::RemoteOptions;
use crate::{Error, Result};

/// One file or object as it was when a [`Location`] found it.
///
/// It holds no descriptor, since a table can have more files than a process may open. Clones are
/// cheap, and any number of threads may read at once.
#[derive(Clone, Debug)]
pub struct Source {
    name: Arc<Path>,
    len: u64,
    origin: Arc<dyn Origin>,
}

/// A place in the input, and the memory to fill from there.
pub(crate) type Piece<'a> = (u64, &'a mut [u8]);

/// Fills some memory from a place in the input.
pub(crate) type Reader<'a> = &'a dyn Fn(u64, &mut [u8]) -> Result<()>;

/// Where the bytes of a source come from.
pub(crate) trait Origin: std::fmt::Debug + Send + Sync {
    /// Fills every piece. Each lies inside `source`.
    fn fill(&self, source: &Source, pieces: Vec<Piece<'_>>) -> Result<()>;

    /// Calls `work` once, with what is cheapest for many reads in a row.
    fn open(&self, source: &Source, work: &mut dyn FnMut(Reader<'_>) -> Result<()>) -> Result<()> {
        work(&|offset, bytes| source.read_into(offset, bytes))
    }

    /// Whether a read costs a request, so that few large ones are best.
    fn is_remote(&self) -> bool {
        false
    }
}

impl Source {
    pub(crate) fn new(name: PathBuf, len: u64, origin: impl Origin + 'static) -> Self {
        Self { name: name.into(), len, origin: Arc::new(origin) }
    }

    /// The path, or the URL without its password and query, for messages.
    pub fn name(&self) -> &Path {
        &self.name
    }

    /// The size in bytes.
    pub fn len(&self) -> u64 {
        self.len
    }

    /// Whether it has no bytes.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Fills `bytes` from `offset` on. A large remote read is split into parallel requests.
    ///
    /// # Errors
    /// [`Error::Invalid`] if the range runs past the end, [`Error::Changed`] if this is no longer
    /// the same file, and [`Error::Unreadable`] or [`Error::Remote`] if the read fails.
    pub fn read_into(&self, offset: u64, bytes: &mut [u8]) -> Result<()> {
        self.check(&(offset..offset.saturating_add(bytes.len() as u64)))?;
        self.origin.fill(self, vec![(offset, bytes)])
    }

    /// Reads one range.
    ///
    /// # Errors
    /// As [`read_into`](Self::read_into).
    pub fn read(&self, range: Range<u64>) -> Result<Bytes> {
        Ok(self.read_ranges(&[range])?.remove(0))
    }

    /// Reads several ranges, in parallel if they are remote.
    ///
    /// # Errors
    /// As [`read_into`](Self::read_into).
    pub fn read_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        // Ranges come from a file's own metadata, so nothing is allocated for an unchecked one.
        ranges.iter().try_for_each(|range| self.check(range))?;
        let mut buffers = Vec::with_capacity(ranges.len());
        for range in ranges {
            let len = usize::try_from(range.end - range.start).unwrap_or(usize::MAX);
            buffers.push(bytemuck::try_zeroed_vec(len).map_err(|()| {
                Error::unreadable(&self.name, std::io::ErrorKind::OutOfMemory.into())
            })?);
        }
        let pieces = ranges.iter().zip(&mut buffers);
        self.origin.fill(self, pieces.map(|(range, to)| (range.start, &mut to[..])).collect())?;
        Ok(buffers.into_iter().map(Bytes::from).collect())
    }

    /// Keeps a local file open for the reads of `work`, and checks once that it has not changed.
    pub(crate) fn with_reader<T>(&self, work: impl FnOnce(Reader<'_>) -> Result<T>) -> Result<T> {
        let (mut work, mut made) = (Some(work), None);
        self.origin.open(self, &mut |read| {
            made = work.take().map(|work| work(read)).transpose()?;
            Ok(())
        })?;
        Ok(made.expect("the work has run"))
    }

    pub(crate) fn is_remote(&self) -> bool {
        self.origin.is_remote()
    }

    pub(crate) fn check(&self, range: &Range<u64>) -> Result<()> {
        if range.start <= range.end && range.end <= self.len {
            return Ok(());
        }
        Err(Error::past_the_end(&self.name, self.len, range))
    }
}
