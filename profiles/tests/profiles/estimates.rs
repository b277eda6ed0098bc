//! Each finding's estimate, against what applying its fix saves in modelled time.

use prefetch_core::{Compression, ManagerBuilder, Memory, Policy, Switch, Tier, WriteBack};
use prefetch_profiles::Report;

use crate::bare::{Program, on_managed_memory};
use crate::export::Export;
use crate::job::{CHUNK, Job, ROOM};
use crate::stencil::{self, OldValues};
use crate::{finding, ids};

const COMPRESSIONS: [Compression; 2] = [Compression::Off, Compression::Auto];

/// The finding's fix has the word `advice`, and `fixed` is the run that follows it. The estimate is
/// within a third of what that saved, or else within 5% of the run's time.
#[track_caller]
fn assert_honest(id: &str, advice: &str, report: &Report, fixed: &Report) {
    let (found, whole) = (finding(report, id), report.run.seconds);
    let saved = (whole - fixed.run.seconds).max(0.0);
    assert!(found.fix.contains(advice), "{found:?}");
    let allowed = (saved / 3.0).max(0.05 * whole);
    assert!((found.lost_seconds - saved).abs() <= allowed, "{found:?} against {saved} of {whole}");
}

/// Budgets of so many chunks of so many bytes, in which look-ahead has room for three and for one.
const ROOMY: (usize, usize) = (4 * ROOM, 3 * CHUNK / 8);
const CRAMPED: (usize, usize) = (ROOM, CHUNK);

/// Six passes over chunks that do not compress, and are 1.5 times the budget.
fn scan(
    (room, bytes): (usize, usize),
    settings: impl FnOnce(ManagerBuilder) -> ManagerBuilder,
) -> Report {
    let work = |job: &Job| {
        let chunks = job.random_chunks("prices", room * 3 / 2, bytes)?;
        let _declared = job.plan(&chunks, 6)?;
        job.scan(&chunks, 6)
    };
    Job::run(|builder| settings(builder.budget(room * bytes)), work).0
}

#[test]
fn prefetching_gains_little_where_the_link_is_the_limit() {
    for compression in COMPRESSIONS {
        let [off, on] = [Switch::OFF, Switch::default()].map(|switch| {
            stencil::run(|it| it.compression(compression).switch(switch), 8, OldValues::Kept)
        });
        assert_honest("prefetch-off", "CUDF_PREFETCH", &off, &on);
        assert!(finding(&off, "prefetch-off").lost_seconds < off.sites[0].stall_seconds / 2.0);
    }
}

#[test]
fn prefetching_gains_what_the_policy_would_load_ahead() {
    use Policy::{Auto, Lru, Planned};
    for (policy, shape) in [(Auto, ROOMY), (Auto, CRAMPED), (Planned, ROOMY), (Lru, ROOMY)] {
        let [off, on] = [Switch::OFF, Switch::default()]
            .map(|switch| scan(shape, |it| it.policy(policy).switch(switch)));
        assert_honest("prefetch-off", "CUDF_PREFETCH", &off, &on);
    }
}

#[test]
fn prefetching_gains_little_where_compression_keeps_the_data_on_the_device() {
    let [off, on] = [Switch::OFF, Switch::default()].map(|switch| {
        Job::run(|it| it.compression(Compression::Auto).switch(switch), Job::oversubscribed_scan).0
    });
    assert_honest("prefetch-off", "CUDF_PREFETCH", &off, &on);
}

#[test]
fn prefetching_managed_memory_saves_its_faults_and_not_its_copies() {
    let [off, on] = [Switch::OFF, Switch::default()].map(|switch| {
        let work = |job: &Job| {
            job.simulator.set_capacity(ROOM * CHUNK);
            job.oversubscribed_scan()
        };
        Job::run(|it| it.memory(Memory::Managed).switch(switch), work).0
    });
    assert_honest("prefetch-off", "CUDF_PREFETCH", &off, &on);

    let fixed = on_managed_memory(true, false);
    for counts_faults in [true, false] {
        let report = on_managed_memory(false, counts_faults);
        assert_honest("page-faults", "cudaMemPrefetchAsync", &report, &fixed);
    }
}

#[test]
fn a_plan_hides_the_loads_of_a_single_pass() {
    for compression in COMPRESSIONS {
        let [report, fixed] = [Policy::Auto, Policy::Planned].map(|policy| {
            let work = |job: &Job| {
                let chunks = job.random_chunks("prices", 20 * ROOM, CHUNK / 4)?;
                let _declared = job.plan(&chunks, 1)?;
                job.scan(&chunks, 1)
            };
            Job::run(|builder| builder.compression(compression).policy(policy), work).0
        });
        assert_honest("no-prefetch", "Plan", &report, &fixed);
    }
}

#[test]
fn a_second_stream_hides_the_shorter_of_the_copies_and_the_kernels() {
    for launches in [4, 12, 40] {
        let program = Program { launches, ..Program::default() };
        let fixed = Program { streams: [1, 0, 0], ..program };
        assert_honest("no-prefetch", "second stream", &program.report(), &fixed.report());
    }
}

#[test]
fn a_stream_for_downloads_gains_only_what_the_link_carries_more_both_ways() {
    let program = Program { launches: 1, downloads: true, ..Program::default() };
    let fixed = Program { streams: [0, 0, 1], ..program };
    assert_honest("above-floor", "stream of its own", &program.report(), &fixed.report());
}

#[test]
fn pinned_memory_gains_the_part_of_the_copies_that_kernels_do_not_hide() {
    for (launches, streams) in [(4, [0; 3]), (4, [1, 0, 0]), (30, [1, 0, 0])] {
        let fixed = Program { launches, streams, ..Program::default() };
        let program = Program { is_pageable: true, ..fixed };
        assert_honest("pageable-copies", "pinned", &program.report(), &fixed.report());
    }
}

#[test]
fn auto_saves_the_reloads_of_lru() {
    for shape in [ROOMY, CRAMPED] {
        let [lru, auto] =
            [Policy::Lru, Policy::Auto].map(|it| scan(shape, |builder| builder.policy(it)));
        assert_honest("reloaded", "`auto`", &lru, &auto);
    }
}

#[test]
fn a_plan_saves_the_reloads_of_an_order_that_no_policy_can_learn() {
    let [lru, auto, planned] = [Policy::Lru, Policy::Auto, Policy::Planned].map(|policy| {
        let work = |job: &Job| {
            let (chunks, mut rng) = (job.chunks("keys", 2 * ROOM)?, fastrand::Rng::with_seed(1));
            let order = Vec::from_iter((0..400).map(|_| &chunks[rng.usize(..chunks.len())]));
            let _declared = job.plan(&order, 1)?;
            job.scan(&order, 1)
        };
        Job::run(|builder| builder.policy(policy), work).0
    });
    assert_honest("reloaded", "Plan", &lru, &planned);
    assert_honest("reloaded", "Plan", &auto, &planned);
}

#[test]
fn optimism_saves_needless_write_backs() {
    for compression in COMPRESSIONS {
        let [report, fixed] = [WriteBack::Pessimistic, WriteBack::Optimistic].map(|write_back| {
            let work = |job: &Job| {
                let mut chunks = job.random_chunks("sums", ROOM + 1, CHUNK)?;
                (0..6).try_for_each(|_| job.update(&mut chunks))
            };
            Job::run(|builder| builder.compression(compression).write_back(write_back), work).0
        });
        assert_honest("write-backs", "`optimistic`", &report, &fixed);
    }
}

#[test]
fn last_uses_save_the_write_backs_of_dead_values_and_the_loads_that_they_cause() {
    for (compression, bits) in
        [(Compression::Off, 8), (Compression::Auto, 8), (Compression::Auto, 6)]
    {
        let [report, fixed] = [OldValues::Kept, OldValues::GivenUp]
            .map(|old| stencil::run(|builder| builder.compression(compression), bits, old));
        assert_eq!(report.run.compression.is_some(), bits < 8);
        assert_honest("dead-values", "In `step`, pass `view.last_use()`", &report, &fixed);
        assert!(!ids(&fixed).contains(&"dead-values"));
    }
}

#[test]
fn no_hint_saves_a_prefetch_that_nothing_uses() {
    let [report, fixed] = [true, false].map(|hints| {
        let work = |job: &Job| {
            let (used, idle) = (job.chunks("used", 8)?, job.chunks("idle", 8)?);
            for _ in 0..4 {
                for chunk in &idle {
                    job.manager.move_to(chunk, Tier::Host)?;
                    if hints {
                        job.manager.will_need(chunk)?;
                    }
                }
                job.scan(&used, 2)?;
            }
            Ok(())
        };
        Job::run(|builder| builder, work).0
    });
    assert_honest("unused-prefetch", "will_need", &report, &fixed);
}

#[test]
fn a_guard_gives_back_the_room_of_an_exposed_buffer() {
    let [report, fixed] = [true, false].map(|exposes| {
        let work = |job: &Job| {
            let mut table = job.random_chunks("table", 1, ROOM / 2 * CHUNK)?.remove(0);
            if exposes {
                table.expose(&job.stream)?;
            } else {
                table.data_prefetch(&job.stream)?;
            }
            job.oversubscribed_scan()
        };
        Job::run(|builder| builder, work).0
    });
    assert_honest("exposed-buffer", "guard", &report, &fixed);
}

/// With no order to learn and a wait after each launch, nothing is decompressed ahead.
#[test]
fn a_larger_budget_saves_the_waits_for_decompression() {
    let run = |budget| {
        let work = |job: &Job| {
            let chunks = job.copies("flags", 4, &vec![1; 4 * CHUNK])?;
            let mut rng = fastrand::Rng::with_seed(1);
            (0..400).try_for_each(|_| job.scan(&[&chunks[rng.usize(..chunks.len())]], 1))
        };
        Job::run(|builder| builder.compression(Compression::Auto).budget(budget), work).0
    };
    let report = run(10 * CHUNK);
    let fixed = run(report.run.resident_budget_bytes.unwrap() as usize);
    assert_honest("above-floor", "With a budget of 16.0 MiB", &report, &fixed);
    let found = finding(&report, "above-floor");
    assert!(found.message.contains("to waits for the codec"), "{found:?}");
    assert!(found.fix.contains("leave compression on"), "{found:?}");
}

/// The simulator's host takes no time, so these two captures are written out.
#[test]
fn a_host_that_keeps_up_saves_the_gaps_between_kernels() {
    let [report, fixed] = [100, 20].map(|period| {
        let export = Export::new();
        (0..10).for_each(|index| _ = export.kernel("sum", index * period, index * period + 20));
        export.report()
    });
    assert_honest("idle", "without waiting", &report, &fixed);
    assert_eq!(report.cost_of(&report.findings[0]), "about 720.00µs, 78% of the run");
    assert_eq!(ids(&fixed), [""; 0]);
}
