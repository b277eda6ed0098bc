//! Device memory in which compressed pages arrive from the host.
//!
//! A kernel that decompresses straight from host memory holds the whole GPU for as long as the link
//! takes. A copy holds none of it, so pages that are loaded ahead come here first.

use std::collections::VecDeque;

use super::device_pool::{DeviceMemory, DevicePool, Purpose};

/// Enough to keep the link busy while the decompression of the first waits for a user's kernel.
const SLOTS: usize = 4;
/// A smaller page is on the link for less time than the calls for its copy take.
const LEAST_PAGE_BYTES: usize = 1 << 20;

/// Its slots, the one that was used longest ago first. It has none while it is closed.
#[derive(Default)]
pub struct Inbox(VecDeque<DeviceMemory>);

impl Inbox {
    /// What it takes while it is open, if it is of any use for pages of this size.
    pub fn bytes(page_bytes: usize) -> Option<usize> {
        (page_bytes >= LEAST_PAGE_BYTES).then_some(SLOTS * page_bytes)
    }

    /// Returns false if the GPU has no room. `free` is what is left of the budget beside it.
    pub fn open(&mut self, device: &DevicePool, page_bytes: usize, free: usize) -> bool {
        for later in (0..SLOTS).rev() {
            let Ok(slot) = device.take(page_bytes, free + later * page_bytes, Purpose::Block)
            else {
                self.close(device);
                return false;
            };
            self.0.push_back(slot);
        }
        true
    }

    pub fn close(&mut self, device: &DevicePool) {
        self.0.drain(..).for_each(|slot| device.give_back(slot));
    }

    /// The slot for a page of so many bytes, unless it is closed or the page is too small to gain.
    pub fn next_slot(&mut self, len: usize) -> Option<&mut DeviceMemory> {
        if self.0.is_empty() || len < LEAST_PAGE_BYTES {
            return None;
        }
        self.0.rotate_left(1);
        self.0.back_mut()
    }
}
