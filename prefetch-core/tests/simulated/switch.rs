//! The switch, from code.

use std::sync::LazyLock;
use std::thread;

use prefetch_core::{Column, Key, Manager, Memory, Result, Switch, prefetch};

use crate::rig::{Rig, grid};
use crate::roomy;

/// A rig whose manager has no switch of its own.
fn following() -> Rig {
    let mut rig = roomy(Memory::Managed, |builder| builder);
    rig.manager = Manager::builder(&rig.context).memory(Memory::Managed).build().unwrap();
    rig
}

fn calls(rig: &Rig, work: impl FnOnce() -> Result<()>) -> u64 {
    let before = rig.simulator().counters().prefetch_calls;
    work().unwrap();
    rig.simulator().counters().prefetch_calls - before
}

#[prefetch(out, key = key)]
fn fill(rig: &Rig, key: Key, out: &mut Column<u32>) -> Result<()> {
    let fill = rig.kernel("fill");
    let mut launch = rig.stream.launch_builder(&fill);
    // SAFETY: these are the kernel's parameters.
    unsafe { launch.arg(out).arg(&7u32).arg(&1u32).launch(grid(1)) }.map(drop)
}

#[test]
fn a_site_with_a_key_answers_to_that_and_not_to_launch() -> Result<()> {
    let rig = following();
    let mut column = rig.column(0)?;
    fill(&rig, Key::Launch, &mut column)?;
    for (key, name) in [(Key::Gather, "gather"), (Key::custom("app.fill").unwrap(), "app.fill")] {
        for (switch, expected) in [(name, 1), ("launch", 0), ("on", 1), ("off", 0)] {
            let switch: Switch = switch.parse().unwrap();
            assert_eq!(
                calls(&rig, || switch.scope(|| fill(&rig, key, &mut column))),
                expected,
                "{switch}"
            );
        }
    }
    Ok(())
}

#[test]
fn a_scope_ends_even_with_a_panic_is_one_threads_and_yields_to_a_managers_own_switch() -> Result<()>
{
    let own = roomy(Memory::Managed, |builder| builder.switch(Switch::ON));
    let mut column = own.column(0)?;
    Switch::OFF.scope(|| {
        assert!(std::panic::catch_unwind(|| Switch::ON.scope(|| panic!("on purpose"))).is_err());
        assert_eq!(Switch::current(), Switch::OFF);
        assert_ne!(thread::spawn(Switch::current).join().unwrap(), Switch::OFF);
        assert_eq!(calls(&own, || fill(&own, Key::Launch, &mut column)), 1);
    });
    Ok(())
}

#[test]
fn one_thread_can_change_the_switch_while_another_launches() -> Result<()> {
    static OURS: LazyLock<Key> = LazyLock::new(|| Key::custom("test.flicker").unwrap());
    let rig = following();
    let mut column = rig.column(0)?;
    thread::scope(|scope| {
        let launching = scope.spawn(|| (0..300).try_for_each(|_| fill(&rig, *OURS, &mut column)));
        while !launching.is_finished() {
            Switch::update(|switch| switch.with(*OURS));
            Switch::update(|switch| switch.without(*OURS));
        }
        launching.join().unwrap()
    })?;
    Switch::update(|switch| switch.without(*OURS));
    assert_eq!(calls(&rig, || fill(&rig, *OURS, &mut column)), 0);
    Switch::update(|switch| switch.with(*OURS));
    assert_eq!(calls(&rig, || fill(&rig, *OURS, &mut column)), 1);
    assert_eq!(column.slice(..2).to_vec(&rig.stream)?, [7, 1]);
    Ok(())
}
