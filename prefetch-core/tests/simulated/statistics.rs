//! What a manager tells of its spilling.

use std::sync::{Arc, Mutex};

use prefetch_core::{Memory, Result, StatsLevel, Tier};
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};

use crate::rig::with_tiers;
use crate::roomy;

#[test]
fn level_one_adds_times_and_level_two_the_line_that_exposed_a_column() -> Result<()> {
    for level in [StatsLevel::Off, StatsLevel::Transfers, StatsLevel::Exposures] {
        let rig = roomy(Memory::Spill, |builder| with_tiers(builder, 2, 2).stats_level(level));
        let mut column = rig.column(0)?.with_name("raw");
        rig.fill(&rig.stream, column.view_mut(), 1)?;
        rig.manager.move_to(&column, Tier::Disk)?;
        let (_, line) = (column.expose(&rig.stream)?, line!());
        rig.context.synchronize()?;

        let stats = rig.manager.stats();
        let times =
            [stats.to_device_time, stats.to_host_time, stats.to_disk_time, stats.from_disk_time];
        let is_timed = times.map(|time| time.map(|time| !time.is_zero()));
        assert_eq!(is_timed, [(level != StatsLevel::Off).then_some(true); 4]);
        let table = stats.to_string();
        for row in
            ["host to device  128.0 KiB", "disk to host     64.0 KiB", "exposed          64.0 KiB"]
        {
            assert!(table.contains(row), "{table}");
        }
        let place = format!("raw            64.0 KiB  at {}:{line}:", file!());
        assert_eq!(table.contains(&place), level == StatsLevel::Exposures, "{table}");
    }
    Ok(())
}

/// Keeps the text of each event.
#[derive(Clone, Default)]
struct Listener(Arc<Mutex<Vec<String>>>);

impl Subscriber for Listener {
    fn event(&self, event: &Event<'_>) {
        let mut text = event.metadata().target().to_owned();
        event.record(&mut |_: &tracing::field::Field, value: &dyn std::fmt::Debug| {
            text += &format!(" {value:?}")
        });
        self.0.lock().unwrap().push(text);
    }

    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

#[test]
fn each_spill_and_restore_is_an_event_with_its_column_and_its_bytes() -> Result<()> {
    let (rig, listener) = (roomy(Memory::Spill, |builder| builder), Listener::default());
    let mut column = rig.column(0)?.with_name("pri\0ces");
    rig.fill(&rig.stream, column.view_mut(), 1)?;
    // With one subscriber alone, a callsite that another test's thread meets first is switched off.
    let _second = tracing::Dispatch::new(Listener::default());
    tracing::subscriber::with_default(listener.clone(), || {
        [Tier::Host, Tier::Device]
            .into_iter()
            .try_for_each(|tier| rig.manager.move_to(&column, tier))
    })?;
    let expected = [r"prefetch spill `pri\0ces` 65536", r"prefetch restore `pri\0ces` 65536"];
    assert_eq!(*listener.0.lock().unwrap(), expected);
    Ok(())
}

#[test]
fn a_subscriber_that_panics_stops_no_move() -> Result<()> {
    let (rig, listener) = (roomy(Memory::Spill, |builder| builder), Listener::default());
    // Poisons its lock, so that each event panics.
    assert!(std::panic::catch_unwind(|| panic!("{:?}", listener.0.lock().as_deref())).is_err());
    assert!(listener.0.is_poisoned());
    let _second = tracing::Dispatch::new(Listener::default());
    let mut column = rig.column(0)?;
    rig.fill(&rig.stream, column.view_mut(), 1)?;
    tracing::subscriber::with_default(listener, || rig.manager.move_to(&column, Tier::Host))?;
    assert_eq!(rig.manager.stats().device_bytes, 0);
    assert_eq!(column.slice(..2).to_vec(&rig.stream)?, [1, 2]);
    Ok(())
}
