//! What the tiers hold and can take, and moving buffers between them by hand.

use std::fmt;

use super::Manager;
use super::state::Buffer;
use crate::backend::{Backend, Stall, Tier};
use crate::planner::{Access, BufferId, Planner, Use};
use crate::resource::Kind;
use crate::system::free_host_bytes;
use crate::{Bytes, Error, PoolUsage, Result, Stats, StatsLevel};

impl Manager {
    /// What it holds, and has moved so far.
    pub fn stats(&self) -> Stats {
        let mut state = self.lock();
        let mut exposures = state.holders.exposures();
        let exposed_bytes = exposures.iter().map(|exposure| exposure.bytes as u64).sum();
        exposures.retain(|_| self.0.stats_level == StatsLevel::Exposures);
        Stats { exposed_bytes, exposures, ..state.count() }
    }

    /// The driver's own account of this manager's pool, if its kind of memory has one. With a
    /// device [resource](super::ManagerBuilder::resource) of yours, it has none.
    ///
    /// # Errors
    /// If the driver fails.
    pub fn pool_usage(&self) -> Result<Option<PoolUsage>> {
        self.try_lock()?.backend.pool_usage()
    }

    /// The most that its columns may take of a tier: the budget, the host limit or the disk limit.
    /// It is 0 for a tier that this kind of memory lacks, or whose folder cannot be used. Managed
    /// memory has no host limit.
    pub fn limit(&self, tier: Tier) -> usize {
        if tier == Tier::Device { self.budget() } else { self.properties().limit(tier) }
    }

    /// Checks that `bytes` more would fit in its tiers together, beside what it holds. Data that is
    /// made in many parts would otherwise fill every tier before it failed. Nothing is reserved.
    ///
    /// # Errors
    /// [`Error::OutOfMemory`] if they cannot fit, with each tier's limit.
    pub fn check_room(&self, bytes: usize) -> Result<()> {
        self.0.owner.check()?;
        // So little fails soon enough by itself, and counting what is held is not free.
        if bytes <= self.budget() {
            return Ok(());
        }
        let size = |buffer: &Buffer| if buffer.is_in_file { 0 } else { buffer.label.bytes };
        let held: usize = self.lock().buffers.values().map(size).sum();
        let [device, host, disk] = [Tier::Device, Tier::Host, Tier::Disk].map(|it| self.limit(it));
        let host = if host == usize::MAX { free_host_bytes().saturating_add(held) } else { host };
        if bytes.saturating_add(held) <= device.saturating_add(host).saturating_add(disk) {
            return Ok(());
        }
        let kind = if host == 0 { Kind::Device } else { Kind::Pinned };
        let [held, device, host, disk] = [held, device, host, disk].map(Bytes);
        let advice = format!(
            "`{}` memory has a budget of {device}, a host limit of {host} and a disk limit of \
             {disk}, and holds {held}; make less, or raise CUDF_SPILL_DEVICE_LIMIT, \
             PREFETCH_HOST_LIMIT or PREFETCH_DISK_LIMIT",
            self.memory()
        );
        Err(Error::out_of_memory(kind, bytes, advice))
    }

    /// Every buffer that is not empty, whoever owns it. A column has one for each of its data,
    /// validity, offsets and children.
    pub fn buffers(&self) -> Vec<BufferInfo> {
        let state = self.lock();
        let listed =
            state.buffers.iter().filter(|(_, buffer)| buffer.is_filled && buffer.label.bytes > 0);
        let described = listed.map(|(id, buffer)| BufferInfo {
            name: buffer.label.name(),
            bytes: buffer.label.bytes,
            tier: state.tier_of(state.planner.whole_use(id, Access::Read)),
            manager: self.clone(),
            id,
        });
        described.collect()
    }

    /// See [`move_to`](Self::move_to).
    pub(crate) fn move_uses(&self, uses: &[Use], tier: Tier) -> Result<()> {
        self.properties().check_tier(tier)?;
        let moves = |planner: &mut Planner, backend: &mut dyn Backend| {
            // The owner may drop a column whenever this stalls.
            let live = uses.iter().filter(|used| planner.contains(used.buffer));
            let uses: Vec<_> = live.map(|&used| Use { access: Access::Read, ..used }).collect();
            match tier {
                Tier::Device => planner.bring(&uses, backend).map(|()| None),
                Tier::Host | Tier::Disk => Ok(move_off_device(&uses, tier, planner, backend)?),
            }
        };
        self.with_room("move_to", None, moves, |state, pinned| {
            let Some(buffer) = pinned else { return Ok(()) };
            Err(Error::InvalidArgument(format!(
                "{} cannot leave the device while a launch, guard, spill lock or graph pins it, or \
                 ever once it is exposed",
                state.label(buffer)
            )))
        })
    }
}

/// Stops at a buffer that is pinned, and returns it.
fn move_off_device(
    uses: &[Use],
    tier: Tier,
    planner: &mut Planner,
    backend: &mut dyn Backend,
) -> Result<Option<BufferId>, Stall> {
    backend.check_placeable(uses, tier)?;
    for &used in uses {
        planner.push_out(&[used], backend)?;
        if !planner.pieces(used.buffer, used.span).is_empty() {
            return Ok(Some(used.buffer));
        }
    }
    for &used in uses {
        planner
            .missing(used)
            .into_iter()
            .try_for_each(|span| backend.place(used.buffer, span, tier))?;
    }
    Ok(None)
}

/// One buffer, as [`Manager::buffers`] found it. It does not keep the buffer alive.
#[derive(Clone)]
#[non_exhaustive]
pub struct BufferInfo {
    /// The name of its column.
    pub name: Option<String>,
    /// Its size.
    pub bytes: usize,
    /// The farthest tier that a launch would have had to load some of it from.
    pub tier: Tier,
    manager: Manager,
    id: BufferId,
}

impl BufferInfo {
    /// As [`Manager::move_to`], without its owner's help. One that has been freed needs no moving.
    ///
    /// # Errors
    /// As for [`Manager::move_to`].
    pub fn move_to(&self, tier: Tier) -> Result<()> {
        let whole = Use { buffer: self.id, span: (0..self.bytes).into(), access: Access::Read };
        self.manager.move_uses(&[whole], tier)
    }
}

impl fmt::Debug for BufferInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, bytes, tier, .. } = self;
        let mut fields = f.debug_struct("BufferInfo");
        fields.field("name", name).field("bytes", bytes).field("tier", tier).finish_non_exhaustive()
    }
}
