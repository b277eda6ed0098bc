//! The disk tier: one file, cut into extents that are written once and checked when they are read.
//!
//! The file has no name, so only this user's processes can reach it, and the system removes it when
//! the process ends, however that comes about. Everything here but `usage` blocks.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytemuck::{Pod, Zeroable};
use once_cell::sync::OnceCell;
use parking_lot::Mutex;
use range_alloc::RangeAllocator;

use super::system;
use crate::label::Label;
use crate::planner::Span;
use crate::{Bytes, Error, Result, Size, telemetry};

/// The most that one call transfers, and that one checksum covers.
const SLICE_BYTES: usize = 4 << 20;

/// What direct IO asks addresses, offsets and lengths to be multiples of.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(4096))]
struct Sector([u8; 4096]);

/// Aligned memory that a slice passes through, since not all pinned memory takes direct IO.
#[derive(Default)]
pub struct Scratch(Vec<Sector>);

impl Scratch {
    fn sectors_for(&mut self, bytes: usize) -> &mut [u8] {
        let sectors = bytes.div_ceil(size_of::<Sector>());
        self.0.resize(self.0.len().max(sectors), Sector::zeroed());
        bytemuck::cast_slice_mut(&mut self.0[..sectors])
    }
}

pub struct Disk {
    /// `None` for the default one.
    folder: Option<PathBuf>,
    limit: Option<Size>,
    file: OnceCell<Arc<SpillFile>>,
}

struct SpillFile {
    file: File,
    folder: PathBuf,
    limit: usize,
    books: Mutex<(RangeAllocator<usize>, Usage)>,
}

#[derive(Clone, Copy, Default)]
pub struct Usage {
    used_bytes: usize,
    pub peak_used_bytes: usize,
    pub written: (u64, Duration),
    pub read: (u64, Duration),
}

impl Disk {
    /// A folder that was named is tried at once, and the default one when it is first needed.
    pub fn new(folder: Option<PathBuf>, limit: Option<Size>) -> Result<Self> {
        let disk = Self { folder, limit, file: OnceCell::new() };
        if disk.folder.is_some() {
            disk.file()?;
        }
        Ok(disk)
    }

    pub fn usage(&self) -> Usage {
        self.file.get().map(|file| file.books.lock().1).unwrap_or_default()
    }

    /// The most that it can hold.
    pub fn limit(&self) -> usize {
        self.file().map_or(0, |file| file.limit)
    }

    /// # Safety
    /// `source` must be valid for reading `bytes`.
    pub unsafe fn write(
        &self,
        label: &Label,
        source: *const u8,
        bytes: usize,
        scratch: &mut Scratch,
    ) -> Result<Extent> {
        let mut extent = self.file()?.allocate(bytes)?;
        let (_range, began) = (telemetry::activity("write to disk", label, bytes), Instant::now());
        for slice in Span::from(0..bytes).pages(SLICE_BYTES) {
            let sectors = scratch.sectors_for(slice.len());
            // SAFETY: the slice lies within both.
            unsafe { sectors.as_mut_ptr().copy_from(source.add(slice.start), slice.len()) };
            extent.checksums.push(crc32fast::hash(sectors));
            let written = write_at(&extent.file.file, sectors, extent.range.start + slice.start);
            written.map_err(|cause| failure(&extent.file.folder, cause))?;
        }
        count(&mut extent.file.books.lock().1.written, bytes, began);
        Ok(extent)
    }

    fn file(&self) -> Result<&Arc<SpillFile>> {
        let default = if cfg!(unix) { "/var/tmp".into() } else { std::env::temp_dir() };
        let folder = self.folder.as_ref().unwrap_or(&default);
        let open = || {
            let file = tempfile::tempfile_in(folder)?;
            #[cfg(unix)]
            file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
            let (space, is_memory) = system::disk(&file)?;
            if is_memory && self.folder.is_none() {
                return Err(io::Error::other("it is in RAM, and so is used only if it is named"));
            }
            system::bypass_cache(&file);
            let limit = self.limit.map_or(space.free / 4 * 3, |limit| limit.resolve(space.total));
            let limit = limit.min(system::largest_file());
            // The allocator refuses an empty range, and no extent fits in one byte.
            let books = Mutex::new((RangeAllocator::new(0..limit.max(1)), Usage::default()));
            Ok(Arc::new(SpillFile { file, folder: folder.clone(), limit, books }))
        };
        self.file.get_or_try_init(open).map_err(|cause| failure(folder, cause))
    }
}

impl SpillFile {
    fn allocate(self: &Arc<Self>, bytes: usize) -> Result<Extent> {
        let (free, usage) = &mut *self.books.lock();
        let Ok(range) = free.allocate_range(bytes.next_multiple_of(size_of::<Sector>())) else {
            let (used, limit) = (Bytes(usage.used_bytes), Bytes(self.limit));
            let cause = match self.limit {
                0 => "host memory is full, and the disk limit is 0".into(),
                _ => format!("{used} of its {limit} limit is in use"),
            };
            return Err(failure(&self.folder, io::Error::new(io::ErrorKind::QuotaExceeded, cause)));
        };
        usage.used_bytes += range.len();
        usage.peak_used_bytes = usage.peak_used_bytes.max(usage.used_bytes);
        Ok(Extent { file: self.clone(), range, checksums: Vec::new() })
    }
}

/// One page on disk. Its checksums stay in memory, out of reach of whatever changes the file.
pub struct Extent {
    file: Arc<SpillFile>,
    range: Range<usize>,
    checksums: Vec<u32>,
}

impl Extent {
    /// Reads the bytes `span` of the page. No byte that fails its check reaches `target`.
    ///
    /// # Safety
    /// `target` must be valid for writing the span's length.
    pub unsafe fn read(
        &self,
        label: &Label,
        span: Span,
        target: *mut u8,
        scratch: &mut Scratch,
    ) -> Result<()> {
        let (SpillFile { file, folder, books, .. }, began) = (&*self.file, Instant::now());
        let _range = telemetry::activity("read from disk", label, span.len());
        let lost =
            |cause| Error::Damaged { column: label.to_string(), folder: folder.clone(), cause };
        for piece in span.pages(SLICE_BYTES) {
            let (index, skipped) = (piece.start / SLICE_BYTES, piece.start % SLICE_BYTES);
            let start = self.range.start + index * SLICE_BYTES;
            let sectors = scratch.sectors_for(SLICE_BYTES.min(self.range.end - start));
            read_at(file, sectors, start).map_err(lost)?;
            if crc32fast::hash(sectors) != self.checksums[index] {
                let cause = "it fails its checksum, so the file has been changed";
                return Err(lost(io::Error::new(io::ErrorKind::InvalidData, cause)));
            }
            let source = sectors[skipped..][..piece.len()].as_ptr();
            // SAFETY: the piece lies within the span.
            unsafe { target.add(piece.start - span.start).copy_from(source, piece.len()) };
        }
        count(&mut books.lock().1.read, span.len(), began);
        Ok(())
    }
}

impl Drop for Extent {
    fn drop(&mut self) {
        let (free, usage) = &mut *self.file.books.lock();
        usage.used_bytes -= self.range.len();
        free.free_range(self.range.clone());
    }
}

fn count((total_bytes, time): &mut (u64, Duration), bytes: usize, began: Instant) {
    *total_bytes += bytes as u64;
    *time += began.elapsed();
}

fn failure(folder: &Path, cause: io::Error) -> Error {
    Error::Disk { folder: folder.to_owned(), cause }
}

#[cfg(unix)]
fn write_at(file: &File, bytes: &[u8], offset: usize) -> io::Result<()> {
    std::os::unix::fs::FileExt::write_all_at(file, bytes, offset as u64)
}

#[cfg(unix)]
fn read_at(file: &File, bytes: &mut [u8], offset: usize) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, bytes, offset as u64)
}

#[cfg(windows)]
fn write_at(file: &File, bytes: &[u8], offset: usize) -> io::Result<()> {
    let written = std::os::windows::fs::FileExt::seek_write(file, bytes, offset as u64)?;
    if written == bytes.len() { Ok(()) } else { Err(io::ErrorKind::WriteZero.into()) }
}

#[cfg(windows)]
fn read_at(file: &File, bytes: &mut [u8], offset: usize) -> io::Result<()> {
    let read = std::os::windows::fs::FileExt::seek_read(file, bytes, offset as u64)?;
    if read == bytes.len() { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}
