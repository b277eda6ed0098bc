//! What each policy loads, against Belady's optimum and LRU. `--nocapture` prints the table.

use std::sync::LazyLock;

use fastrand::Rng;
use prefetch_core::Policy;

use crate::patterns::{APERIODIC, PERIODIC, Pattern, Scale};
use crate::program::{BUFFER_BYTES, Program, loads};
use crate::reference;

/// The buffers that fit the budget, and those of the data.
const SCALES: [(usize, usize); 12] = [
    (4, 5),
    (4, 8),
    (7, 9),
    (12, 13),
    (12, 18),
    (12, 72),
    (33, 34),
    (33, 43),
    (33, 132),
    (64, 128),
    (100, 101),
    (100, 110),
];

/// The buffers that were loaded in one run of one pattern.
#[derive(Debug)]
struct Loads {
    capacity: usize,
    /// With 97% of the budget.
    optimum: usize,
    reference_lru: usize,
    auto: usize,
    lru: usize,
    planned: usize,
}

impl Loads {
    fn of(write: fn(&mut Program, &mut Scale), (capacity, data): (usize, usize)) -> Self {
        let mut program = Program::default();
        write(&mut program, &mut Scale { capacity, data, rng: Rng::with_seed(data as u64) });
        if data.is_multiple_of(2) {
            program.allocate_first();
        }
        let trace = program.trace();
        Self {
            capacity,
            optimum: reference::optimum(&program, capacity * 97 / 100),
            reference_lru: reference::lru(&program, capacity),
            auto: loads(&trace, capacity, Policy::Auto),
            lru: loads(&trace, capacity, Policy::Lru),
            planned: loads(&trace, capacity, Policy::Planned),
        }
    }
}

type Table = Vec<(&'static str, [Loads; SCALES.len()])>;

static PERIODIC_LOADS: LazyLock<Table> = LazyLock::new(|| measure(PERIODIC));
static APERIODIC_LOADS: LazyLock<Table> = LazyLock::new(|| measure(APERIODIC));

fn measure(patterns: &[Pattern]) -> Table {
    let row = |&(name, write): &Pattern| (name, SCALES.map(|scale| Loads::of(write, scale)));
    patterns.iter().map(row).collect()
}

fn every_pattern() -> impl Iterator<Item = &'static (&'static str, [Loads; SCALES.len()])> {
    PERIODIC_LOADS.iter().chain(APERIODIC_LOADS.iter())
}

fn assert_always(holds: impl Fn(&Loads) -> bool) {
    for (name, runs) in every_pattern() {
        runs.iter().for_each(|run| assert!(holds(run), "{name}: {run:?}"));
    }
}

#[test]
fn auto_loads_at_most_a_fifth_over_the_optimum_when_a_pattern_repeats() {
    println!("| pattern | `auto` | `planned` | `lru` |\n| --- | --- | --- | --- |");
    for (name, runs) in every_pattern() {
        let worst = |loads: fn(&Loads) -> usize| {
            runs.iter().map(|run| loads(run) as f64 / run.optimum as f64).fold(0.0, f64::max)
        };
        let (auto, planned) = (worst(|run| run.auto), worst(|run| run.planned));
        println!("| {name} | {auto:.2} | {planned:.2} | {:.2} |", worst(|run| run.lru));
    }
    for (name, runs) in PERIODIC_LOADS.iter() {
        runs.iter().for_each(|run| assert!(100 * run.auto <= 120 * run.optimum, "{name}: {run:?}"));
    }
}

#[test]
fn auto_learns_with_thousands_of_buffers() {
    let chosen = ["loop", "sweeps in both directions", "returning phases that fit"];
    for name in chosen {
        let &(_, write) = PERIODIC.iter().find(|&&(other, _)| other == name).unwrap();
        let run = Loads::of(write, (2000, 2100));
        assert!(100 * run.auto <= 120 * run.optimum, "{name}: {run:?}");
    }
}

#[test]
fn auto_is_never_far_behind_lru() {
    assert_always(|run| 100 * run.auto <= 115 * run.reference_lru + 100 * run.capacity);
}

#[test]
fn planned_loads_at_most_a_tenth_over_the_optimum() {
    assert_always(|run| 100 * run.planned <= 110 * run.optimum);
}

#[test]
fn lru_is_exactly_lru() {
    assert_always(|run| run.lru == run.reference_lru);
}

#[test]
fn data_that_fits_is_loaded_once() {
    for &(name, write) in PERIODIC.iter().chain(APERIODIC) {
        let mut program = Program::default();
        write(&mut program, &mut Scale { capacity: 12, data: 18, rng: Rng::with_seed(0) });
        let trace = program.trace();
        let capacity = trace.peak_live_bytes() as usize / BUFFER_BYTES;
        for policy in [Policy::Auto, Policy::Lru, Policy::Planned] {
            let once = reference::optimum(&program, capacity);
            assert_eq!(loads(&trace, capacity, policy), once, "{name}, {policy}");
        }
    }
}
