//! What a kernel writes through `&` is kept, as cudarc keeps it.

use prefetch_core::{
    Column, Compression, DataPrefetch, Error, Memory, PrefetchLaunch, Result, Tier, Utf8, View,
    WriteBack,
};

use crate::rig::{BYTES, Change, ROWS, Rig, count_from, grid, run_leniently, with_tiers};

const POLICIES: [WriteBack; 3] =
    [WriteBack::Optimistic, WriteBack::Watermark, WriteBack::Pessimistic];

/// Runs a test with room for two columns on the device, under every write-back policy, with
/// and without compression.
fn under_each_policy(test: impl Fn(&Rig) -> Result<()>) {
    under_each_policy_with(Compression::Off, &test);
    under_each_policy_with(Compression::Auto, &test);
}

fn under_each_policy_with(compression: Compression, test: impl Fn(&Rig) -> Result<()>) {
    for policy in POLICIES {
        let settings = |it| with_tiers(it, 2, 16).write_back(policy).compression(compression);
        run_leniently(&[Memory::Spill], settings, &test);
    }
}

/// Checks a column where it is, and after a trip through each tier.
fn assert_holds(rig: &Rig, column: &Column<u32>, values: &[u32]) -> Result<()> {
    assert!(column.to_vec(&rig.stream)? == values, "before any eviction");
    for tier in [Tier::Host, Tier::Disk, Tier::Device] {
        rig.manager.move_to(column, tier)?;
        assert!(column.to_vec(&rig.stream)? == values, "in the {tier} tier");
    }
    Ok(())
}

/// Has `write` change a column or a view, whose saved copy is in each tier in turn.
fn keeps(write: impl Fn(&Rig, View<u32>, Change) -> Result<()>) {
    under_each_policy(|rig| {
        for tier in [Tier::Device, Tier::Host, Tier::Disk] {
            for (rows, change) in [
                (0..ROWS, Change::flip(ROWS - 1, 31)),
                (0..ROWS, Change::swap(2, ROWS - 2, 2)),
                (1001..3000, Change::flip(0, 0)),
                (1001..3000, Change::swap(5, 6, 1)),
            ] {
                let (column, mut values) = (rig.column(7)?, count_from(7, ROWS));
                rig.manager.move_to(&column, tier)?;
                write(rig, column.slice(rows.clone()), change)?;
                change.apply(&mut values[rows]);
                assert_holds(rig, &column, &values)?;
            }
        }
        Ok(())
    });
}

#[test]
fn through_a_launch_argument() {
    keeps(|rig, rows, change| rig.tamper(&rig.stream, rows, change));
}

#[test]
fn through_the_pointer_of_a_read_guard() {
    keeps(|rig, rows, change| {
        rig.tamper_through(&rig.stream, &rows.data_prefetch(&rig.stream)?, change)
    });
}

#[test]
fn on_another_stream_that_takes_the_pointer() {
    keeps(|rig, rows, change| {
        let (guard, other) = (rows.data_prefetch(&rig.stream)?, rig.context.new_stream()?);
        rig.dawdle(&other)?;
        rig.tamper_through(&other, &guard, change)
    });
}

#[test]
fn through_a_graph() {
    keeps(|rig, rows, change| {
        let graph = rig.manager.capture(|stream| rig.tamper(stream, rows, change))?;
        // SAFETY: nothing else is using the column.
        unsafe { graph.launch(&rig.stream) }?;
        Ok::<_, Error>(())
    });
}

#[test]
fn after_a_declared_write_has_been_saved_early() {
    under_each_policy(|rig| {
        let (mut column, mut values) = (rig.column(0)?, count_from(5, ROWS));
        rig.fill(&rig.stream, column.view_mut(), 5)?;
        rig.tamper(&rig.stream, column.view(), Change::flip(9, 3))?;
        values[9] ^= 8;
        assert_holds(rig, &column, &values)
    });
}

#[test]
fn through_a_guard_on_a_window_and_through_the_whole_column_at_once() {
    under_each_policy(|rig| {
        let (column, mut values) = (rig.column(0)?, count_from(0, ROWS));
        rig.spill_all()?;
        let window = column.slice(1024..2048).data_prefetch(&rig.stream)?;
        rig.tamper(&rig.stream, column.view(), Change::flip(1030, 20))?;
        rig.tamper_through(&rig.stream, &window, Change::flip(7, 21))?;
        drop(window);
        values[1030] ^= 1 << 20;
        values[1031] ^= 1 << 21;
        assert_holds(rig, &column, &values)
    });
}

#[test]
fn a_guard_on_a_window_does_not_keep_a_full_host_tier_from_making_room() {
    let settings = |builder| with_tiers(builder, 3, 2).compression(Compression::Off);
    run_leniently(&[Memory::Spill], settings, |rig| {
        let [first, second, filler] = [rig.column(0)?, rig.column(1)?, rig.column(2)?];
        rig.manager.move_to((&first, &second), Tier::Disk)?;
        let halves = (first.slice(..ROWS / 8), second.slice(..ROWS / 2));
        let _windows = halves.data_prefetch(&rig.stream)?;
        drop(first.data_prefetch(&rig.stream)?);
        rig.manager.move_to(&filler, Tier::Host)?;
        // Each attempt merges the first window, and then asks for a frame for the second's snapshot.
        let (_, loaded) = (&first, &second).data_prefetch(&rig.stream)?;
        assert!(rig.stream.clone_dtoh(&loaded)? == count_from(1, ROWS));
        Ok(())
    });
}

#[test]
fn only_the_page_that_changed_is_written_back() {
    under_each_policy_with(Compression::Off, |rig| {
        let (read, changed) = (rig.column(0)?, rig.column(0)?);
        rig.tamper(&rig.stream, read.view(), Change::swap(3, 3, 1))?;
        rig.tamper(&rig.stream, changed.view(), Change::flip(3, 0))?;
        assert_eq!(rig.moved(|| rig.manager.move_to(&read, Tier::Host))?, (0, 0));
        assert_eq!(rig.moved(|| rig.manager.move_to(&changed, Tier::Host))?, (0, BYTES / 2));
        Ok(())
    });
}

#[test]
fn to_the_offsets_of_strings_is_an_error_for_the_host_and_never_the_old_rows() {
    under_each_policy(|rig| {
        let words = ["ab", "cd"].map(String::from);
        let strings = Column::<Utf8>::from_values(&rig.manager, &rig.stream, &words)?;
        assert_eq!(strings.to_vec(&rig.stream)?, words);
        let (tamper, offsets) = (rig.kernel("tamper"), strings.view().offsets());
        let mut launch = rig.stream.prefetch_launch("tamper", &tamper);
        // SAFETY: these are the kernel's parameters, and it flips a bit of the second offset.
        unsafe { launch.arg(offsets).arg(&1u32).arg(&0u32).arg(&0u32).arg(&1u32).launch(grid(1)) }?;
        assert_eq!(offsets.to_vec(&rig.stream)?, [0, 3, 4]);
        let error = strings.to_vec(&rig.stream).unwrap_err();
        assert!(error.to_string().contains("changed the offsets"), "{error}");
        Ok(())
    });
}
