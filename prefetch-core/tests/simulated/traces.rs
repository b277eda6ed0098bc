//! A recorded trace is in the documented format, and replays to what the program moved.

use prefetch_core::trace::Trace;
use prefetch_core::{Column, Manager, Memory, Policy, Result};

use crate::rig::{BYTES, ROWS, assert_fails};
use crate::roomy;

#[test]
fn allocations_launches_and_frees_are_recorded() -> Result<()> {
    let file = tempfile::NamedTempFile::new().unwrap();
    let rig = roomy(Memory::Spill, |builder| builder.trace(file.path()));
    let (terms, mut sums) = (rig.column(1)?, Column::zeros(&rig.manager, &rig.stream, 2)?);
    rig.add(&rig.stream, sums.view_mut(), terms.slice(1..3))?;
    rig.fill(&rig.stream, sums.overwrite(), 0)?;
    drop(terms);
    let expected = r#"{"op":"trace","version":1}
{"op":"alloc","id":1,"bytes":65536,"on":"host"}
{"op":"alloc","id":2,"bytes":8,"unwritten":"zeros"}
{"op":"launch","site":"add","read":[{"id":1,"offset":4,"bytes":8}],"write":[2]}
{"op":"launch","site":"fill","overwrite":[2]}
{"op":"free","id":1}"#;
    let text = std::fs::read_to_string(file.path()).unwrap();
    let is_replayed = |line: &&str| {
        ["trace", "alloc", "launch", "free"]
            .iter()
            .any(|op| line.contains(&format!(r#"p":"{op}""#)))
    };
    assert_eq!(Vec::from_iter(text.lines().filter(is_replayed)), Vec::from_iter(expected.lines()));
    Ok(())
}

#[test]
fn a_replay_at_the_same_budget_moves_what_the_program_moved() -> Result<()> {
    let file = tempfile::NamedTempFile::new().unwrap();
    let rig = roomy(Memory::Spill, |builder| {
        builder.trace(file.path()).budget(5 * BYTES).policy(Policy::Lru)
    });
    let columns = (0..9).map(|_| Column::zeros(&rig.manager, &rig.stream, ROWS));
    let mut columns = columns.collect::<Result<Vec<_>>>()?;
    let mut rng = fastrand::Rng::with_seed(3);
    for _ in 0..100 {
        let column = &mut columns[rng.usize(..9)];
        if rng.bool() {
            rig.fill(&rig.stream, column.view_mut(), 0)?;
        } else {
            drop(column.data_prefetch(&rig.stream)?);
        }
    }
    let replay = Trace::open(file.path()).unwrap().replay(5 * BYTES, Policy::Lru).unwrap();
    let stats = rig.manager.stats();
    assert!(stats.to_device_bytes > 0);
    assert_eq!(
        (replay.to_device_bytes, replay.to_host_bytes),
        (stats.to_device_bytes, stats.to_host_bytes)
    );
    Ok(())
}

#[test]
fn a_trace_that_cannot_be_created_is_named() {
    let (folder, rig) = (tempfile::tempdir().unwrap(), roomy(Memory::Spill, |builder| builder));
    let builder = Manager::builder(&rig.context).trace(folder.path().join("missing/job.trace"));
    assert_fails(builder.build(), &["missing/job.trace"]);
}
