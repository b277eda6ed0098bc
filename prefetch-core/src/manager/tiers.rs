//! Where buffers are, and moving them by hand.

use std::fmt;

use super::{Manager, State};
use crate::backend::{Stall, Store};
use crate::choice::choice;
use crate::planner::{Access, BufferId, Planner, Use};
use crate::{Error, Memory, Operands, Result};

const SITE: &str = "move_to";

choice! {
    /// A place for data, from the nearest to the farthest.
    #[derive(PartialOrd, Ord)]
    pub enum Tier {
        /// The GPU's memory.
        #[default]
        Device = "device",
        /// Host memory.
        Host = "host",
        /// The spill file.
        Disk = "disk",
    }
}

impl Manager {
    /// Moves columns or views to a tier, with no launch. Copies over the link are only queued, and
    /// those to and from the disk are waited for. It pins nothing, so they may move again.
    ///
    /// What shares a block of device memory, or a page of a saved copy, with a view moves with it.
    ///
    /// # Errors
    /// If they do not fit that tier, they are pinned and so cannot leave the device, this kind of
    /// memory has no such tier, a column belongs to another manager, or a transfer fails.
    ///
    /// # Examples
    /// ```
    /// use prefetch_core::{Column, Tier};
    ///
    /// # let sim = prefetch_sim::Simulator::new().unwrap();
    /// # let (ctx, stream) = (sim.context(), sim.context().new_stream()?);
    /// # let manager = prefetch_core::Manager::builder(&ctx).budget(1 << 20).build()?;
    /// let column = Column::from_slice(&manager, &stream, &[1, 2, 3])?;
    /// manager.move_to(&column, Tier::Host)?;
    /// assert_eq!(column.to_vec(&stream)?, [1, 2, 3]); // read where it is
    /// assert_eq!(manager.tier_of(&column)?, Tier::Host);
    ///
    /// manager.move_to(&column, Tier::Device)?;
    /// assert_eq!(manager.tier_of(&column)?, Tier::Device);
    /// # sim.check().unwrap();
    /// # Ok::<(), prefetch_core::Error>(())
    /// ```
    pub fn move_to(&self, columns: impl Operands, tier: Tier) -> Result<()> {
        self.move_uses(&self.own_uses(SITE, columns)?, tier)
    }

    /// The farthest tier that a launch would have to load some of these columns or views from.
    ///
    /// # Errors
    /// If a column belongs to another manager.
    pub fn tier_of(&self, columns: impl Operands) -> Result<Tier> {
        let uses = self.own_uses("tier_of", columns)?;
        let mut state = self.0.state.lock();
        Ok(uses.into_iter().map(|used| state.tier_of(used)).max().unwrap_or_default())
    }

    /// The most that its columns may take of a tier: the budget, the host limit or the disk limit.
    /// It is 0 for a tier that this kind of memory lacks, or whose folder cannot be used. Managed
    /// memory has no host limit.
    pub fn limit(&self, tier: Tier) -> usize {
        let spilled = self.0.state.lock().store.tier().map(|host| (host.limit(), host.disk()));
        match (tier, spilled.filter(|_| self.0.memory == Memory::Spill)) {
            (Tier::Device, _) => self.budget(),
            (Tier::Host, Some((limit, _))) => limit,
            (Tier::Disk, Some((_, disk))) => disk.limit(),
            (Tier::Host, None) if self.0.memory == Memory::Managed => usize::MAX,
            (Tier::Host | Tier::Disk, None) => 0,
        }
    }

    /// Every buffer that is not empty, whoever owns it. A column has one for each of its data,
    /// validity, offsets and children.
    pub fn buffers(&self) -> Vec<BufferInfo> {
        let mut state = self.0.state.lock();
        let labels = state.store.labels.iter().filter(|(_, label)| label.bytes > 0);
        let mut labels: Vec<_> = labels.map(|(id, label)| (id, label.clone())).collect();
        labels.retain(|&(id, _)| !state.unfinished.contains(&id));
        let describe = labels.into_iter().map(|(id, label)| BufferInfo {
            name: label.name(),
            bytes: label.bytes,
            tier: {
                let whole = state.planner.whole_use(id, Access::Read);
                state.tier_of(whole)
            },
            manager: self.clone(),
            id,
        });
        describe.collect()
    }

    fn move_uses(&self, uses: &[Use], tier: Tier) -> Result<()> {
        let memory = self.0.memory;
        if matches!(
            (memory, tier),
            (Memory::Device, Tier::Host | Tier::Disk) | (Memory::Managed, Tier::Disk)
        ) {
            return Err(Error::Unsupported(format!(
                "`{memory}` memory has no {tier} tier to move to; use `spill` memory"
            )));
        }
        let (state, ()) = self.demand(SITE, None, |planner, store| {
            // The owner may drop a column whenever this stalls.
            let live = uses.iter().filter(|used| planner.contains(used.buffer));
            let uses: Vec<_> = live.map(|&used| Use { access: Access::Read, ..used }).collect();
            match tier {
                Tier::Device => planner.bring(&uses, store),
                Tier::Host | Tier::Disk => Ok(send_away(&uses, tier, planner, store)?),
            }
        })?;
        self.end_demand(state, SITE)
    }
}

fn send_away(
    uses: &[Use],
    to: Tier,
    planner: &mut Planner,
    store: &mut Store,
) -> Result<(), Stall> {
    let sizes: Vec<_> = uses.iter().map(|used| store.labels[used.buffer].bytes).collect();
    if let Some(tier) = store.tier().filter(|_| to == Tier::Host) {
        tier.check_placeable(
            uses.iter().zip(sizes).map(|(used, size)| (used.buffer, size, used.span)),
        )?;
    }
    for &used in uses {
        planner.push_out(&[used], store)?;
        if planner.held_bytes(used) > 0 {
            let column = &store.labels[used.buffer];
            return Err(Error::InvalidArgument(format!(
                "{column} cannot leave the device while a launch, guard, spill lock or graph pins \
                 it, or ever once it is exposed"
            ))
            .into());
        }
    }
    let Some(tier) = store.tier() else { return Ok(()) };
    for &used in uses {
        for span in planner.missing(used) {
            match to {
                Tier::Disk => tier.demote(used.buffer, span)?,
                _ => tier.promote(used.buffer, span)?,
            }
        }
    }
    Ok(())
}

impl State {
    fn tier_of(&mut self, used: Use) -> Tier {
        let missing = self.planner.missing(Use { access: Access::Read, ..used });
        let tier_of = |&span| match self.store.tier() {
            Some(tier) if !tier.is_in_memory(used.buffer, span) => Tier::Disk,
            _ => Tier::Host,
        };
        missing.iter().map(tier_of).max().unwrap_or_default()
    }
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
