//! Each planted fault is the first finding, and the same job without it has none.

use prefetch_core::{Column, ManagerBuilder, Memory, Policy, Switch, WriteBack};

use crate::job::{CHUNK, Job, ROOM};
use crate::{finding, ids};

#[test]
fn a_healthy_run_has_no_findings() {
    let work = |job: &Job| job.scan(&job.random_chunks("prices", 6 * ROOM, CHUNK / 4)?, 12);
    let (report, _) = Job::run(|builder| builder, work);
    assert!(report.findings.is_empty() && report.modelled, "{report:?}");
    let (report, _) = Job::run(|builder| builder, |job| job.scan(&job.chunks("few", 8)?, 3));
    assert!(report.findings.is_empty(), "{report:?}");
}

#[test]
fn prefetching_that_is_off_comes_first() {
    for memory in [Memory::Spill, Memory::Managed] {
        let (report, _) =
            Job::run(|it| it.memory(memory).switch(Switch::OFF), Job::oversubscribed_scan);
        assert_eq!(ids(&report)[0], "prefetch-off");
        let finding = &report.findings[0];
        assert!(finding.message.contains("`scan`") && finding.fix.contains("CUDF_PREFETCH"));
        assert!(report.cost_of(finding).ends_with("(modelled)"));
    }
}

#[test]
fn lru_on_a_loop_comes_first() {
    let (report, _) = Job::run(|builder| builder.policy(Policy::Lru), Job::oversubscribed_scan);
    assert_eq!(ids(&report)[0], "reloaded");
    let finding = &report.findings[0];
    assert!(finding.message.contains("`prices`") && finding.fix.contains("`auto`"), "{finding:?}");
}

#[test]
fn writing_back_after_each_launch_is_not_blamed_on_evictions() {
    let work = |job: &Job| {
        let mut chunks = job.chunks("sums", ROOM + 1)?;
        (0..6).try_for_each(|_| job.update(&mut chunks))
    };
    let (report, _) = Job::run(|builder| builder.write_back(WriteBack::Pessimistic), work);
    assert!(ids(&report)[0] == "write-backs" && !ids(&report).contains(&"reloaded"));
    assert!(report.findings[0].fix.contains("PREFETCH_WRITE_BACK"));
    assert!(!ids(&Job::run(|builder| builder, work).0).contains(&"write-backs"));
}

#[test]
fn an_exposed_buffer_comes_first_with_the_line_that_exposed_it() {
    let (report, _) = Job::run(
        |builder| builder,
        |job| {
            let half = ROOM / 2 * CHUNK;
            let mut table =
                Column::<u8>::zeros(&job.manager, &job.stream, half)?.with_name("table");
            table.expose(&job.stream)?;
            job.oversubscribed_scan()
        },
    );
    assert_eq!(ids(&report)[0], "exposed-buffer");
    let finding = &report.findings[0];
    assert!(finding.message.contains("`table`") && finding.fix.contains(file!()), "{finding:?}");
}

#[test]
fn an_exposed_buffer_that_every_launch_needs_anyway_is_no_finding() {
    let trace = |read| {
        let mut text = String::from(
            r#"{"op":"manager","device":"","modelled":true,"memory":"spill","policy":"auto","budget":30,"granule":1}
{"op":"alloc","id":0,"bytes":10}
{"op":"expose","id":0,"location":"here"}
{"op":"alloc","id":1,"bytes":10,"on":"host"}
{"op":"alloc","id":2,"bytes":10,"on":"host"}
{"op":"alloc","id":3,"bytes":10,"on":"host"}
{"op":"load","id":1,"offset":0,"bytes":200}
{"op":"copy","to":"device","bytes":200,"start":0,"end":200}
"#,
        );
        for id in (1..=3).cycle().take(30) {
            text += &format!("{{\"op\":\"launch\",\"read\":[{read}{id}]}}\n");
        }
        crate::report_on("trace", text).unwrap()
    };
    assert_eq!(ids(&trace("")), ["exposed-buffer"]);
    assert_eq!(ids(&trace("0,")), [""; 0]);
}

#[test]
fn the_fix_for_late_loads_suits_the_policy_and_the_tiers_in_use() {
    let settings = |builder: ManagerBuilder| {
        let tiers = builder.host_limit(8 * CHUNK);
        tiers.spill_dir(std::env::temp_dir()).policy(Policy::Planned)
    };
    let work = |job: &Job| job.scan(&job.random_chunks("prices", 16 * ROOM, CHUNK / 4)?, 1);
    let (report, _) = Job::run(settings, work);
    let fix = &finding(&report, "no-prefetch").fix;
    assert!(fix.contains("PREFETCH_HOST_LIMIT") && fix.contains("96.0 MiB"), "{fix}");
    assert!(!fix.contains("`planned`"), "{fix}");
}

#[test]
fn a_prefetch_that_no_launch_uses_is_found() {
    let (report, _) = Job::run(
        |builder| builder,
        |job| {
            drop(job.chunks("idle", 10)?);
            job.scan(&job.chunks("used", 10)?, 1)
        },
    );
    assert_eq!(ids(&report), ["unused-prefetch"]);
    assert!(report.findings[0].message.starts_with("10.0 MiB of `idle` was"));

    let (report, _) = Job::run(
        |builder| builder,
        |job| {
            let chunks = job.chunks("early", 2 * ROOM)?;
            job.manager.spill_bytes(usize::MAX)?;
            chunks[..20].iter().try_for_each(|chunk| job.manager.will_need(chunk))?;
            job.manager.spill_bytes(usize::MAX).map(drop)
        },
    );
    assert!(report.findings[0].message.starts_with("20.0 MiB of `early` was"), "{report:?}");
}
