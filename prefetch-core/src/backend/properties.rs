//! What the manager may know of a kind of memory.

use std::sync::Arc;

use super::Tier;
use super::spill::Disk;
use crate::resource::Kind;
use crate::{Bytes, Error, Memory, Result};

/// What never changes about a back end, and so needs no lock.
pub struct Properties {
    pub memory: Memory,
    pub(super) host_limit: usize,
    pub(super) largest_copy: usize,
    pub(super) disk: Option<Arc<Disk>>,
}

impl Properties {
    /// Whether data can leave the device at all.
    pub fn can_evict(&self) -> bool {
        self.memory != Memory::Device
    }

    /// Whether the driver would page the data by itself. Moves are then hints, which the switch can
    /// turn off, and which no kernel has to wait for.
    #[inline]
    pub fn moves_are_hints(&self) -> bool {
        self.memory == Memory::Managed
    }

    /// Whether a buffer has one address for its life.
    pub fn has_fixed_addresses(&self) -> bool {
        self.memory != Memory::Spill
    }

    /// Whether saved copies are kept in pages, which need no memory for contents that can be had
    /// again: zeros, and the bytes of a file.
    pub fn has_pages(&self) -> bool {
        self.memory == Memory::Spill
    }

    /// Whether a slice of cudarc's can become a buffer with no copy.
    pub fn can_adopt(&self) -> bool {
        self.memory != Memory::Managed
    }

    /// Whether a new buffer of so many bytes, made from host values, starts as a saved copy.
    pub fn starts_on_host(&self, bytes: usize) -> bool {
        (1..=self.largest_copy).contains(&bytes)
    }

    /// The most host memory that one thread takes for new contents before it writes them.
    pub fn fill_bytes(&self) -> usize {
        self.host_limit / 32
    }

    /// The most that a tier off the device may hold. For the disk, this may block.
    pub fn limit(&self, tier: Tier) -> usize {
        match tier {
            Tier::Disk => self.disk.as_ref().map_or(0, |disk| disk.limit()),
            _ => self.host_limit,
        }
    }

    pub fn check_tier(&self, tier: Tier) -> Result<()> {
        match tier {
            Tier::Device => return Ok(()),
            Tier::Host if self.can_evict() => return Ok(()),
            Tier::Disk if self.disk.is_some() => return Ok(()),
            _ => {}
        }
        let memory = self.memory;
        Err(Error::Unsupported(format!(
            "`{memory}` memory has no {tier} tier to move to; use `spill` memory"
        )))
    }

    /// Checks that the tiers off the device could hold a buffer of so many bytes.
    pub fn check_saveable(&self, bytes: usize) -> Result<()> {
        if bytes <= self.host_limit || bytes - self.host_limit <= self.limit(Tier::Disk) {
            return Ok(());
        }
        let [host, disk] = [Tier::Host, Tier::Disk].map(|tier| Bytes(self.limit(tier)));
        let advice = format!(
            "the host limit is {host} and the disk limit {disk}; raise PREFETCH_HOST_LIMIT or \
             PREFETCH_DISK_LIMIT"
        );
        Err(Error::out_of_memory(Kind::Pinned, bytes, advice))
    }
}
