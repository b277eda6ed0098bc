//! Counts of what is allocated, in all and within scopes.

use std::collections::{BTreeMap, HashMap};

use cudarc::driver::CudaStream;
use cudarc::driver::sys::CUdeviceptr;
use parking_lot::Mutex;

use super::{Kind, Resource};
use crate::Result;

/// Counts the bytes and allocations that pass through it. An allocation of 0 bytes is not counted.
#[derive(Debug)]
pub struct Statistics<R> {
    upstream: R,
    books: Mutex<Books>,
}

/// What a [`Statistics`], or one of its scopes, has counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// The bytes that are live now.
    pub current_bytes: u64,
    /// The most bytes that were live at once.
    pub peak_bytes: u64,
    /// All the bytes that were ever allocated.
    pub total_bytes: u64,
    /// The allocations that are live now.
    pub current_allocations: u64,
    /// The most allocations that were live at once.
    pub peak_allocations: u64,
    /// All the allocations that were ever made.
    pub total_allocations: u64,
}

/// Counts the allocations that any thread makes while it lives. Freeing an older one does not count.
#[derive(Debug)]
#[must_use]
pub struct Scope<'a> {
    books: &'a Mutex<Books>,
    number: u64,
}

#[derive(Debug, Default)]
struct Books {
    all: Counts,
    /// The open scopes, by number.
    scopes: BTreeMap<u64, Counts>,
    next_number: u64,
    /// What `next_number` was at each live allocation: the scopes below it have counted that one.
    live: HashMap<CUdeviceptr, u64>,
}

impl Books {
    fn counts_below(&mut self, number: u64) -> impl Iterator<Item = &mut Counts> {
        self.scopes.range_mut(..number).map(|(_, counts)| counts).chain([&mut self.all])
    }
}

impl Counts {
    fn add(&mut self, bytes: u64) {
        self.current_bytes += bytes;
        self.peak_bytes = self.peak_bytes.max(self.current_bytes);
        self.total_bytes += bytes;
        self.current_allocations += 1;
        self.peak_allocations = self.peak_allocations.max(self.current_allocations);
        self.total_allocations += 1;
    }

    fn remove(&mut self, bytes: u64) {
        self.current_bytes -= bytes;
        self.current_allocations -= 1;
    }
}

impl<R: Resource> Statistics<R> {
    /// Wraps `upstream`.
    pub fn new(upstream: R) -> Self {
        Self { upstream, books: Mutex::default() }
    }

    /// What it has counted since it was made.
    pub fn counts(&self) -> Counts {
        self.books.lock().all
    }

    /// Starts a count from zero. Scopes nest: an allocation counts in each one that is open.
    pub fn scope(&self) -> Scope<'_> {
        let mut books = self.books.lock();
        let number = books.next_number;
        books.next_number += 1;
        books.scopes.insert(number, Counts::default());
        Scope { books: &self.books, number }
    }
}

impl Scope<'_> {
    /// What it has counted so far.
    pub fn counts(&self) -> Counts {
        self.books.lock().scopes[&self.number]
    }
}

impl Drop for Scope<'_> {
    fn drop(&mut self) {
        self.books.lock().scopes.remove(&self.number);
    }
}

// SAFETY: the memory is the upstream's.
unsafe impl<R: Resource> Resource for Statistics<R> {
    fn kind(&self) -> Kind {
        self.upstream.kind()
    }

    fn allocate(&self, bytes: usize, stream: &CudaStream) -> Result<CUdeviceptr> {
        let address = self.upstream.allocate(bytes, stream)?;
        if bytes > 0 {
            let mut books = self.books.lock();
            let number = books.next_number;
            books.live.insert(address, number);
            books.counts_below(number).for_each(|counts| counts.add(bytes as u64));
        }
        Ok(address)
    }

    unsafe fn free(&self, address: CUdeviceptr, bytes: usize, stream: &CudaStream) -> Result<()> {
        // Forgotten first, since another thread may be given the address as soon as it is free.
        let number = self.books.lock().live.remove(&address);
        // SAFETY: the caller's promise is the same.
        let freed = unsafe { self.upstream.free(address, bytes, stream) };
        if let Some(number) = number {
            let mut books = self.books.lock();
            if freed.is_ok() {
                books.counts_below(number).for_each(|counts| counts.remove(bytes as u64));
            } else {
                books.live.insert(address, number);
            }
        }
        freed
    }
}
