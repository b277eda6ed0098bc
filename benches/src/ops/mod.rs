//! Work of many kernels beyond the budget: the column operations, against a floor that counts their
//! scratch space, and a stencil.

pub mod join;
pub mod q3;
pub mod stencil;

use std::sync::Arc;

use anyhow::{Result, ensure};
use cudarc::driver::CudaContext;
use prefetch_core::{Compression, Manager, Memory, Policy, Switch};
use serde::Serialize;

use crate::link::Link;
use crate::timing::time;
use crate::turns::{Contender, LIBRARY, Name, Results, Schedule, Turn};

#[derive(Debug, Serialize)]
pub struct Report {
    data_bytes: usize,
    /// The most that the resident run held beside the data: scratch space and results.
    scratch_bytes: usize,
    budget_bytes: usize,
    /// The link's time for data + scratch − budget, or the resident time if that is longer.
    floor_seconds: f64,
    #[serde(flatten)]
    results: Results,
}

/// A manager for each contender, of which the first keeps everything resident.
struct Managers {
    all: Vec<(Name, Manager)>,
    budget: usize,
}

impl Managers {
    /// Under the budget `roomy`, nothing may be spilled or partitioned.
    fn new(
        context: &Arc<CudaContext>,
        schedule: &Schedule,
        budget: usize,
        roomy: usize,
    ) -> Result<Self> {
        let build = |(name, policy, compression), budget| {
            let builder = Manager::builder(context).memory(Memory::Spill).switch(Switch::default());
            Ok((name, builder.budget(budget).policy(policy).compression(compression).build()?))
        };
        let chosen = LIBRARY.into_iter().filter(|(name, ..)| schedule.has(*name));
        let others = chosen.map(|settings| build(settings, budget));
        let all = [build((Name::Resident, Policy::Auto, Compression::Auto), roomy)]
            .into_iter()
            .chain(others);
        Ok(Self { all: all.collect::<Result<_>>()?, budget })
    }

    fn iter(&self) -> impl Iterator<Item = &Manager> {
        self.all.iter().map(|(_, manager)| manager)
    }

    /// `turns` has one for each manager.
    fn contenders<'a>(&'a self, turns: impl IntoIterator<Item = Turn<'a>>) -> Vec<Contender<'a>> {
        let all = self.all.iter().zip(turns);
        all.map(|((name, manager), turn)| Contender { name: *name, turn, manager: Some(manager) })
            .collect()
    }

    fn compare<'a>(
        &'a self,
        schedule: &Schedule,
        data_bytes: usize,
        turns: Vec<Turn<'a>>,
    ) -> Result<Report> {
        let resident = &self.all[0].1;
        let mut link = Link::new(resident.context(), self.budget, false)?;
        let results = schedule.run(&mut link, &mut self.contenders(turns))?;

        let written = results.contenders[0].moved_bytes.iter().any(|&(_, to_host)| to_host > 0);
        ensure!(
            !written,
            "a budget of {} bytes does not keep everything resident",
            resident.budget()
        );
        let peak = resident.stats().peak_device_bytes as usize;
        let floor_seconds = results.floor_seconds(peak.saturating_sub(self.budget));
        results.print(floor_seconds);
        let (scratch_bytes, budget_bytes) = (peak - data_bytes, self.budget);
        Ok(Report { data_bytes, scratch_bytes, budget_bytes, floor_seconds, results })
    }
}

/// Times each pass from an idle device to an idle device, and then checks its result.
fn timed<'a, R>(
    context: &'a CudaContext,
    mut pass: impl FnMut() -> Result<R> + 'a,
    check: impl Fn(R) -> Result<()> + 'a,
) -> Turn<'a> {
    Box::new(move |passes| {
        let one = |_| {
            let (seconds, result) = time(context, &mut pass)?;
            check(result).map(|()| seconds)
        };
        (0..passes).map(one).collect()
    })
}

#[cfg(test)]
mod tests {
    use prefetch_sim::Simulator;

    use super::*;

    #[test]
    fn both_get_the_right_answers_and_spill_only_under_the_budget() -> Result<()> {
        let simulator = Simulator::new()?;
        prefetch_kernels::register(&simulator);
        let context = simulator.context();
        // SAFETY: as in `main`.
        unsafe { context.disable_event_tracking() };

        let schedule =
            Schedule { contenders: vec![Name::Planned, Name::Uncompressed], rounds: 2, passes: 2 };
        let (q3, join) =
            (q3::measure(&context, 0.02, &schedule)?, join::measure(&context, 1 << 20, &schedule)?);
        assert!(join.scratch_bytes > 2 * join.budget_bytes);
        for Report { results, .. } in [q3, join] {
            let [resident, planned, raw] =
                [0, 1, 2].map(|at| results.contenders[at].moved_bytes[1].0);
            assert!(resident * 100 < raw && planned < raw);
        }
        Ok(simulator.check()?)
    }
}
