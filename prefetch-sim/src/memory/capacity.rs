//! Shares the device's memory out. Plain allocations and pools commit it, and managed pages get the rest.

use std::collections::BTreeMap;

use cudarc::driver::sys::CUresult;

use super::{BLOCK, Kind, Pool};
use crate::error::{Outcome, Refusal};

/// The pool behind `cuMemAllocAsync`.
pub(crate) const DEFAULT_POOL: usize = 0;

pub(crate) struct Capacity {
    pub total: usize,
    /// Whether managed allocations may exceed the device.
    oversubscribes: bool,
    plain: usize,
    managed: usize,
    pools: BTreeMap<usize, Pool>,
}

impl Capacity {
    pub(super) fn new(total: usize, oversubscribes: bool) -> Self {
        let pools = BTreeMap::from([(DEFAULT_POOL, Pool::default())]);
        Self { total, oversubscribes, plain: 0, managed: 0, pools }
    }

    /// What managed pages may fill.
    pub(super) fn uncommitted(&self) -> usize {
        let reserved: usize = self.pools.values().map(|pool| pool.reserved.current).sum();
        self.total.saturating_sub(self.plain + reserved)
    }

    /// Accounts for an allocation, and returns whether the system had to be asked for it.
    pub(super) fn charge(&mut self, kind: Kind, bytes: usize) -> Outcome<bool> {
        match kind {
            Kind::Pinned => {}
            Kind::Managed if self.oversubscribes => {}
            Kind::Managed => {
                self.find_room(bytes)?;
                self.managed += bytes;
            }
            Kind::Plain => {
                self.find_room(bytes)?;
                self.plain += bytes;
            }
            Kind::Pooled(id) => return self.charge_pool(id, bytes),
        }
        Ok(true)
    }

    fn charge_pool(&mut self, id: usize, bytes: usize) -> Outcome<bool> {
        let pool = self.pool(id)?;
        let used = pool.used.current + bytes;
        let grows = used > pool.reserved.current;
        if grows {
            pool.trim(0);
            let room = self.find_room(bytes)?;
            // The step shrinks with the device, so that one small allocation cannot fill a tiny card.
            let step = (self.total / 256).clamp(1, BLOCK);
            self.pool(id)?.reserved.set(used.next_multiple_of(step).min(used - bytes + room));
        }
        self.pool(id)?.used.set(used);
        Ok(grows)
    }

    /// Returns the room, which is at least `bytes`. Pools give up idle memory before anything fails.
    fn find_room(&mut self, bytes: usize) -> Outcome<usize> {
        let room = |this: &Self| this.uncommitted().saturating_sub(this.managed);
        if room(self) < bytes {
            self.pools.values_mut().for_each(|pool| pool.trim(0));
        }
        match room(self) {
            room if room >= bytes => Ok(room),
            room => Err(Refusal::new(
                CUresult::CUDA_ERROR_OUT_OF_MEMORY,
                format!(
                    "out of memory: {bytes} bytes were asked for, and {room} of {} are free",
                    self.total
                ),
            )),
        }
    }

    pub(super) fn refund(&mut self, kind: Kind, bytes: usize) {
        match kind {
            Kind::Pinned => {}
            Kind::Managed if self.oversubscribes => {}
            Kind::Managed => self.managed -= bytes,
            Kind::Plain => self.plain -= bytes,
            Kind::Pooled(id) => {
                self.pools.entry(id).and_modify(|pool| pool.used.current -= bytes);
            }
        }
    }

    pub fn add_pool(&mut self, id: usize) {
        self.pools.insert(id, Pool::default());
    }

    pub fn pool(&mut self, id: usize) -> Outcome<&mut Pool> {
        let pool = self.pools.get_mut(&id).filter(|pool| !pool.destroyed);
        pool.ok_or_else(|| Refusal::unknown_handle("pool"))
    }

    /// Trims each pool to its release threshold, as every synchronisation does.
    pub fn trim_pools(&mut self) {
        self.pools.retain(|_, pool| {
            pool.trim(if pool.destroyed { 0 } else { pool.release_threshold as usize });
            !pool.destroyed || pool.used.current > 0
        });
    }
}
