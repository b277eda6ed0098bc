//! Steps between two grids that are twice the budget together, with a halo around each chunk.

use std::ops::Range;

use super::rig::{MIB, Rig};
use crate::planner::policy::Policy;
use crate::planner::{Access, BufferId, Use};

const CHUNKS: usize = 256;
const CHUNK: usize = 8 * MIB;
const HALO: usize = 32 << 10;

/// The chunks that each step loads, loads on demand, and writes back.
fn steps(policy: Policy, marks_last_uses: bool) -> Vec<[usize; 3]> {
    let mut rig = Rig::new(CHUNKS * CHUNK, policy);
    let mut old = Vec::from_iter((0..CHUNKS).map(|_| rig.on_device(CHUNK)));
    let mut new = Vec::from_iter((0..CHUNKS).map(|_| rig.planner.create(CHUNK)));
    let read = |buffer: BufferId, span: Range<usize>| Use {
        buffer,
        span: span.into(),
        access: Access::Read,
    };
    let step = |_| {
        let before = |at: usize| Some(read(old[at.checked_sub(1)?], CHUNK - HALO..CHUNK));
        let after = |at: usize| Some(read(*old.get(at + 1)?, 0..HALO));
        let launch = |at: usize| {
            let own = [read(old[at], 0..CHUNK), rig.planner.whole_use(new[at], Access::Overwrite)];
            Vec::from_iter(own.into_iter().chain(before(at)).chain(after(at)))
        };
        let launches = Vec::from_iter((0..CHUNKS).map(launch));
        let plan = rig.planner.declare(launches.iter().map(Vec::as_slice));
        let (loaded, written_back, mut on_demand) = (rig.loaded(), rig.written_back(), 0);
        for (at, uses) in launches.iter().enumerate() {
            on_demand += rig.launch(uses);
            let own = read(old[at], 0..CHUNK - after(at).map_or(0, |_| HALO));
            for dead in before(at).into_iter().chain([own]).filter(|_| marks_last_uses) {
                assert_eq!(rig.planner.discard(dead, &mut rig.log), Ok(true));
            }
        }
        plan.into_iter().for_each(|plan| rig.planner.withdraw(plan));
        std::mem::swap(&mut old, &mut new);
        [rig.loaded() - loaded, on_demand, rig.written_back() - written_back].map(|it| it / CHUNK)
    };
    (0..8).map(step).collect()
}

#[test]
fn a_step_loads_half_a_grid_ahead_and_writes_half_a_grid_back() {
    for policy in [Policy::Auto, Policy::Planned] {
        let steps = steps(policy, false);
        let is_half = |step: &[usize; 3]| step.iter().all(|&chunks| chunks <= CHUNKS * 55 / 100);
        let is_ahead = |&[_, on_demand, _]: &[usize; 3]| on_demand <= 3;
        assert!(
            steps[1..].iter().all(is_half) && steps[4..].iter().all(is_ahead),
            "{policy}: {steps:?}"
        );
    }
}

#[test]
fn with_last_uses_marked_next_to_nothing_moves() {
    for policy in [Policy::Auto, Policy::Planned] {
        let steps = steps(policy, true);
        assert!(steps.concat().iter().all(|&chunks| chunks <= CHUNKS / 20), "{policy}: {steps:?}");
    }
}
