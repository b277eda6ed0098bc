//! Lets a thread sleep until something has changed in the tiers, and miss no change.

use std::sync::Arc;
use std::time::Instant;

use crate::sync::{Condvar, Mutex};

#[derive(Default)]
pub struct Progress {
    changes: Mutex<u64>,
    changed: Condvar,
}

/// A moment. Take it before looking at what you would wait for.
pub struct Ticket {
    progress: Arc<Progress>,
    changes: u64,
}

impl Progress {
    pub fn announce(&self) {
        *self.changes.lock() += 1;
        self.changed.notify_all();
    }

    pub fn ticket(self: &Arc<Self>) -> Ticket {
        Ticket { progress: self.clone(), changes: *self.changes.lock() }
    }
}

impl Ticket {
    /// Returns whether anything has changed since it was taken, and before the deadline.
    pub fn wait(self, deadline: Option<Instant>) -> bool {
        let mut changes = self.progress.changes.lock();
        while *changes == self.changes {
            match deadline {
                Some(deadline) if Instant::now() >= deadline => return false,
                Some(deadline) => _ = self.progress.changed.wait_until(&mut changes, deadline),
                None => self.progress.changed.wait(&mut changes),
            }
        }
        true
    }
}
