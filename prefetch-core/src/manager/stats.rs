//! Gathers the counts of the planner, the holders and the tiers.

use super::holders::Purpose;
use super::{Manager, State};
use crate::{Exposure, PoolUsage, Result, Stats, StatsLevel};

impl Manager {
    /// What it holds, and has moved so far.
    pub fn stats(&self) -> Stats {
        let State { planner, store, holders, .. } = &mut *self.0.state.lock();
        let traffic = planner.traffic();
        let exposures = holders.held.values().filter_map(|holder| {
            let Purpose::Exposure(location) = holder.purpose else { return None };
            Some(Exposure { name: holder.label.as_ref()?.name(), bytes: holder.bytes, location })
        });
        let mut exposures: Vec<_> = exposures.collect();
        let exposed_bytes = exposures.iter().map(|exposure| exposure.bytes as u64).sum();
        exposures.retain(|_| self.0.stats_level == StatsLevel::Exposures);
        let mut stats = Stats {
            to_device_bytes: traffic.to_device_bytes,
            to_host_bytes: traffic.to_host_bytes,
            device_bytes: planner.resident_bytes() as u64,
            peak_device_bytes: traffic.peak_device_bytes,
            waiting_threads: holders.waiting(),
            exposed_bytes,
            exposures,
            ..Stats::default()
        };
        store.spill().into_iter().for_each(|spill| spill.count(&mut stats));
        stats
    }

    /// The driver's own account of this manager's pool, if its kind of memory has one. With a
    /// device [resource](super::ManagerBuilder::resource) of yours, it has none.
    ///
    /// # Errors
    /// If the driver fails.
    pub fn pool_usage(&self) -> Result<Option<PoolUsage>> {
        self.0.context.bind_to_thread()?;
        self.0.state.lock().store.spill().map_or(Ok(None), |spill| spill.recycler.usage())
    }
}
