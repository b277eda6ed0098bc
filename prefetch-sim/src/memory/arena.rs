//! The address space of one device.
//!
//! Page protection belongs to the whole process, yet the host may use pinned or managed memory, in
//! system calls too, while another thread runs a kernel. So the same pages are mapped twice. The
//! *open* view is always accessible. The *guarded* view is closed, except for what the running kernel
//! has touched. Everything else in the crate names memory by its offset, which both views share.

use std::ffi::CStr;
use std::fs::File;
use std::ops::Range;
use std::os::fd::{AsRawFd, FromRawFd};
use std::{io, ptr};

use libc::{c_int, c_void};

/// The bytes in each view. Only pages in use cost memory.
pub(super) const SPAN: usize = 256 << 30;

pub(crate) fn page_size() -> usize {
    // SAFETY: `sysconf` has no preconditions.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// `range`, rounded out to whole pages.
pub(crate) fn pages(range: &Range<usize>) -> Range<usize> {
    let page = page_size();
    range.start / page * page..range.end.next_multiple_of(page)
}

pub(crate) fn anonymous_file(name: &CStr) -> io::Result<File> {
    // SAFETY: the name is a C string.
    match unsafe { libc::memfd_create(name.as_ptr(), libc::MFD_CLOEXEC) } {
        -1 => Err(io::Error::last_os_error()),
        // SAFETY: the descriptor is new, so nothing else owns it.
        descriptor => Ok(unsafe { File::from_raw_fd(descriptor) }),
    }
}

pub(crate) struct Arena {
    pub open: View,
    pub guarded: View,
}

impl Arena {
    pub fn new() -> io::Result<Self> {
        let file = anonymous_file(c"prefetch-sim memory")?;
        file.set_len(SPAN as u64)?;
        Ok(Self {
            open: View::map(&file, libc::PROT_READ | libc::PROT_WRITE)?,
            guarded: View::map(&file, libc::PROT_NONE)?,
        })
    }

    pub fn offset(&self, address: u64) -> Option<usize> {
        self.guarded.offset(address).or(self.open.offset(address))
    }

    pub fn fill(&self, range: &Range<usize>, byte: u8) {
        // SAFETY: the range lies in the open view, which is writable and which no reference covers.
        unsafe { self.open.pointer(range).write_bytes(byte, range.len()) }
    }

    pub fn read(&self, range: &Range<usize>) -> Vec<u8> {
        // SAFETY: the range lies in the open view, which is readable.
        unsafe { std::slice::from_raw_parts(self.open.pointer(range), range.len()) }.to_vec()
    }

    /// Hands whole pages back to the system.
    pub fn release(&self, pages: &Range<usize>) {
        self.open.advise(pages, libc::MADV_REMOVE);
    }

    /// Sets what kernels may do to whole pages.
    pub fn protect(&self, pages: &Range<usize>, protection: c_int) {
        // SAFETY: the pages lie in the guarded view, which only kernels use.
        let status =
            unsafe { libc::mprotect(self.guarded.pointer(pages).cast(), pages.len(), protection) };
        assert_eq!(status, 0, "mprotect: {}", io::Error::last_os_error());
    }

    /// Closes the guarded view. The cost follows what is open, not what is allocated.
    pub fn close(&self) {
        self.protect(&(0..SPAN), libc::PROT_NONE);
    }
}

pub(crate) struct View {
    base: usize,
}

impl View {
    fn map(file: &File, protection: c_int) -> io::Result<Self> {
        let flags = libc::MAP_SHARED | libc::MAP_NORESERVE;
        // SAFETY: a new mapping, at an address that the system chooses, disturbs nothing.
        let base =
            unsafe { libc::mmap(ptr::null_mut(), SPAN, protection, flags, file.as_raw_fd(), 0) };
        if base == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        let view = Self { base: base as usize };
        // A core dump would populate every page.
        view.advise(&(0..SPAN), libc::MADV_DONTDUMP);
        Ok(view)
    }

    pub fn address(&self, offset: usize) -> u64 {
        (self.base + offset) as u64
    }

    pub fn offset(&self, address: u64) -> Option<usize> {
        (address as usize).checked_sub(self.base).filter(|&offset| offset < SPAN)
    }

    pub fn pointer(&self, range: &Range<usize>) -> *mut u8 {
        assert!(range.start <= SPAN && range.end <= SPAN, "{range:?} is outside the arena");
        self.address(range.start) as *mut u8
    }

    /// Advice only saves memory, so a refusal is harmless.
    fn advise(&self, pages: &Range<usize>, advice: c_int) {
        // SAFETY: the pages lie in this mapping, which no reference covers.
        unsafe { libc::madvise(self.pointer(pages).cast(), pages.len(), advice) };
    }
}

impl Drop for View {
    fn drop(&mut self) {
        // SAFETY: this value owns the mapping, and its device is gone.
        unsafe { libc::munmap(self.base as *mut c_void, SPAN) };
    }
}
