//! The column operations beyond the budget, against a floor that counts their scratch space.

pub mod join;
pub mod q3;

use std::sync::Arc;

use anyhow::{Result, ensure};
use cudarc::driver::CudaContext;
use prefetch_core::{Manager, Memory, Policy, Switch};
use serde::Serialize;

use crate::link::Link;
use crate::timing::{later_median, time};

#[derive(Debug, Serialize)]
pub struct Report {
    data_bytes: usize,
    /// The most that the resident run held beside the data: scratch space and results.
    scratch_bytes: usize,
    budget_bytes: usize,
    link: Link,
    /// The link's time for data + scratch − budget, or the resident time if that is longer.
    floor_seconds: f64,
    resident: Passes,
    planned: Passes,
    auto: Passes,
    planned_over_floor: f64,
    auto_over_floor: f64,
}

#[derive(Debug, Serialize)]
struct Passes {
    /// The median of the passes after the first.
    later_seconds: f64,
    pass_seconds: Vec<f64>,
    /// The bytes to the device and to the host in each pass.
    moved_bytes: Vec<(u64, u64)>,
}

struct Sizes {
    data: usize,
    budget: usize,
    /// A budget under which nothing is spilled or partitioned.
    roomy: usize,
}

/// `run` loads the data into a manager, and measures its passes.
fn compare(
    context: &Arc<CudaContext>,
    Sizes { data, budget, roomy }: Sizes,
    run: impl Fn(&Manager) -> Result<Passes>,
) -> Result<Report> {
    let link = Link::measure(context, (budget / 4).next_power_of_two())?;
    eprintln!("  {link:.3?}");
    let measure = |budget, policy| -> Result<_> {
        let builder = Manager::builder(context).memory(Memory::Spill).switch(Switch::default());
        let manager = builder.budget(budget).policy(policy).build()?;
        let passes = run(&manager)?;
        eprintln!("  {policy}, with a budget of {budget}: {passes:.4?}");
        Ok((passes, manager.stats().peak_device_bytes as usize))
    };
    let (resident, peak) = measure(roomy, Policy::Auto)?;
    let written = resident.moved_bytes.iter().any(|&(_, to_host)| to_host > 0);
    ensure!(!written, "a budget of {roomy} bytes does not keep everything resident");
    let (planned, auto) = (measure(budget, Policy::Planned)?.0, measure(budget, Policy::Auto)?.0);

    let floor_seconds =
        link.seconds(peak.saturating_sub(budget), false).max(resident.later_seconds);
    let [planned_over_floor, auto_over_floor] =
        [&planned, &auto].map(|passes| passes.later_seconds / floor_seconds);
    eprintln!("  over the floor: planned {planned_over_floor:.3}, auto {auto_over_floor:.3}");
    Ok(Report {
        data_bytes: data,
        scratch_bytes: peak - data,
        budget_bytes: budget,
        link,
        floor_seconds,
        resident,
        planned,
        auto,
        planned_over_floor,
        auto_over_floor,
    })
}

impl Passes {
    /// Times each pass from an idle device to an idle device, and then checks its result.
    fn measure<R>(
        manager: &Manager,
        count: usize,
        mut pass: impl FnMut() -> Result<R>,
        check: impl Fn(R) -> Result<()>,
    ) -> Result<Self> {
        let (mut pass_seconds, mut moved_bytes) = (Vec::new(), Vec::new());
        for _ in 0..count {
            let before = manager.stats();
            let (seconds, result) = time(manager.context(), &mut pass)?;
            pass_seconds.push(seconds);
            let after = manager.stats();
            moved_bytes.push((
                after.to_device_bytes - before.to_device_bytes,
                after.to_host_bytes - before.to_host_bytes,
            ));
            check(result)?;
        }
        let later_seconds = later_median(pass_seconds.iter().copied());
        Ok(Self { later_seconds, pass_seconds, moved_bytes })
    }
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

        let (q3, join) = (q3::measure(&context, 0.02, 2)?, join::measure(&context, 1 << 20, 2)?);
        assert!(join.scratch_bytes > 2 * join.budget_bytes);
        for Report { resident, planned, auto, .. } in [q3, join] {
            assert!(
                resident.moved_bytes[1].0 * 100
                    < planned.moved_bytes[1].0.min(auto.moved_bytes[1].0)
            );
        }
        Ok(simulator.check()?)
    }
}
