//! The accounts of a stream-ordered pool. Its memory comes from the arena like any other.

/// Bytes are used from the call that allocates them to the call that frees them.
#[derive(Default)]
pub(crate) struct Pool {
    pub release_threshold: u64,
    pub used: Gauge,
    pub reserved: Gauge,
    /// A destroyed pool lives on for its outstanding allocations.
    pub destroyed: bool,
}

impl Pool {
    /// Hands back what is reserved beyond both `keep` and what is in use.
    pub fn trim(&mut self, keep: usize) {
        self.reserved.set(keep.clamp(self.used.current, self.reserved.current));
    }
}

/// A byte count and its high-water mark.
#[derive(Default)]
pub(crate) struct Gauge {
    pub current: usize,
    pub high: usize,
}

impl Gauge {
    pub fn set(&mut self, bytes: usize) {
        self.current = bytes;
        self.high = self.high.max(bytes);
    }
}
