//! Passes over a chunked table that is larger than the budget: what they load, and when.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use super::rig::{MIB, Rig};
use crate::planner::policy::Policy;
use crate::planner::{Access, Action, BufferId, Move, Use};

const BUDGET: usize = 4096 * MIB;
/// The most that look-ahead may hold: 3% of the budget, in whole chunks.
const ALLOWANCE: usize = 128 * MIB;
const PASSES: usize = 6;

#[derive(Clone, Copy, Debug)]
struct Workload {
    policy: Policy,
    /// The bytes of one chunk of each column.
    columns: &'static [usize],
    access: Access,
    ratio: f64,
    origin: Origin,
    launches_per_chunk: usize,
    new_accumulators: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Origin {
    HostByChunk,
    HostByColumn,
    DeviceByChunk,
    DeviceByColumn,
}

#[derive(Default)]
struct Pass {
    /// The bytes that had to be loaded for each chunk, whenever that was done.
    loaded: Vec<usize>,
    on_demand: usize,
    /// The bytes whose loads were issued during the pass.
    issued: usize,
    streamed: BTreeSet<BufferId>,
}

struct Run {
    rig: Rig,
    /// The loads that no launch has used yet.
    ahead: Vec<Move>,
}

impl Run {
    fn make(&mut self, bytes: usize, origin: Origin) -> BufferId {
        if matches!(origin, Origin::DeviceByChunk | Origin::DeviceByColumn) {
            let buffer = self.rig.on_device(bytes);
            self.rig.launch(&[self.rig.planner.whole_use(buffer, Access::Write)]);
            return buffer;
        }
        let buffer = self.rig.on_host(bytes);
        self.rig.planner.populate(buffer, &mut self.rig.log).unwrap();
        buffer
    }

    /// The uses of each chunk.
    fn table(&mut self, workload: Workload) -> Vec<Vec<Use>> {
        let mut table = vec![Vec::new(); workload.chunks()];
        let mut cells: Vec<_> = (0..table.len())
            .flat_map(|chunk| (0..workload.columns.len()).map(move |column| (chunk, column)))
            .collect();
        if matches!(workload.origin, Origin::HostByColumn | Origin::DeviceByColumn) {
            cells.sort_by_key(|&(_, column)| column);
        }
        for (chunk, column) in cells {
            let buffer = self.make(workload.columns[column], workload.origin);
            table[chunk].push(self.rig.planner.whole_use(buffer, workload.access));
        }
        self.rig.log.clear();
        table
    }

    fn pass(&mut self, table: &[Vec<Use>], accumulator: BufferId, launches: usize) -> Pass {
        let mut pass = Pass::default();
        let before = self.rig.loaded();
        let plan = self.rig.planner.declare(table.iter().map(Vec::as_slice));
        for chunk in table {
            let uses =
                [&chunk[..], &[self.rig.planner.whole_use(accumulator, Access::Write)]].concat();
            pass.on_demand += (0..launches).map(|_| self.rig.launch(&uses)).sum::<usize>();
            self.ahead.extend(self.rig.take(Action::Load));
            let is_used = |load: &mut Move| chunk.iter().any(|used| used.buffer == load.buffer);
            let loads: Vec<_> = self.ahead.extract_if(.., is_used).collect();
            pass.loaded.push(loads.iter().map(|load| load.span.len()).sum());
            pass.streamed.extend(loads.iter().map(|load| load.buffer));
        }
        plan.into_iter().for_each(|plan| self.rig.planner.withdraw(plan));
        pass.issued = self.rig.loaded() - before;
        pass
    }
}

impl Workload {
    fn all() -> Vec<Self> {
        const LINEITEM: &[usize] = &[8 * MIB, 8 * MIB, 8 * MIB, 8 * MIB, 4 * MIB, MIB, MIB];
        const ONE: &[usize] = &[16 * MIB];
        use Origin::*;
        let mut all = Vec::new();
        for policy in [Policy::Auto, Policy::Planned] {
            for (columns, access) in
                [(ONE, Access::Read), (ONE, Access::Write), (LINEITEM, Access::Read)]
            {
                for origin in [HostByChunk, HostByColumn, DeviceByChunk, DeviceByColumn] {
                    for ratio in [1.1, 1.3, 1.5, 2.0, 4.0] {
                        all.extend([(1, false), (1, true), (3, true)].map(
                            |(launches_per_chunk, new_accumulators)| Self {
                                policy,
                                columns,
                                access,
                                ratio,
                                origin,
                                launches_per_chunk,
                                new_accumulators,
                            },
                        ));
                    }
                }
            }
        }
        all
    }

    fn chunk_bytes(self) -> usize {
        self.columns.iter().sum()
    }

    fn chunks(self) -> usize {
        (BUDGET as f64 * self.ratio) as usize / self.chunk_bytes()
    }

    fn run(self) -> Vec<Pass> {
        let mut run = Run { rig: Rig::new(BUDGET, self.policy), ahead: Vec::new() };
        let table = run.table(self);
        let mut accumulator = run.rig.on_device(512);
        let pass = |_| {
            if self.new_accumulators {
                run.rig.planner.free(accumulator, &mut run.rig.log).unwrap();
                accumulator = run.rig.on_device(512);
            }
            run.pass(&table, accumulator, self.launches_per_chunk)
        };
        (0..PASSES).map(pass).collect()
    }
}

/// Runs every workload, and names it if `check` fails for one of its passes.
fn for_each_pass(check: impl Fn(Workload, usize, &[Pass]) -> bool) {
    static RUNS: LazyLock<Vec<(Workload, Vec<Pass>)>> = LazyLock::new(|| {
        Workload::all().into_iter().map(|workload| (workload, workload.run())).collect()
    });
    for (workload, passes) in RUNS.iter() {
        for index in 0..PASSES {
            let Pass { issued, on_demand, .. } = passes[index];
            assert!(
                check(*workload, index, passes),
                "pass {} loaded {issued} bytes, {on_demand} on demand, in {workload:?}",
                index + 1
            );
        }
    }
}

#[test]
fn a_pass_loads_the_excess_and_the_allowance_at_most() {
    for_each_pass(|workload, index, passes| {
        let excess = workload.chunks() * workload.chunk_bytes() - BUDGET;
        // The allowance is filled once: in the first pass that goes in the order of the one before.
        let fills = usize::from(workload.origin == Origin::DeviceByColumn);
        passes[index].issued <= excess + ALLOWANCE + if index <= fills { ALLOWANCE } else { 0 }
    });
}

#[test]
fn after_the_first_pass_every_load_is_issued_ahead() {
    for_each_pass(|_, index, passes| index == 0 || passes[index].on_demand == 0);
}

#[test]
fn loads_stay_evenly_spread_through_a_pass() {
    for_each_pass(|workload, index, passes| {
        // New buffers get the room in the order in which they are made.
        if index == 0 && matches!(workload.origin, Origin::HostByChunk | Origin::HostByColumn) {
            return true;
        }
        let loaded = &passes[index].loaded;
        let total: usize = loaded.iter().sum();
        let mut so_far = 0;
        loaded.iter().enumerate().all(|(chunk, bytes)| {
            so_far += bytes;
            so_far.abs_diff(total * (chunk + 1) / loaded.len()) <= ALLOWANCE
        })
    });
}

#[test]
fn the_same_chunks_stream_in_every_pass_but_for_those_in_flight() {
    for_each_pass(|workload, index, passes| {
        let is_settled = workload.columns.len() == 1 && index >= 2;
        !is_settled || passes[index].streamed.difference(&passes[index - 1].streamed).count() <= 3
    });
}
