//! Host memory has a limit, and the disk takes the rest.

use std::time::Instant;

use prefetch_core::{Column, Memory, Result, Tier, WriteBack};

use crate::rig::{BYTES, ROWS, Rig, assert_fails, count_from, run, run_with, tiered, with_tiers};

/// The bytes that go to the disk and come from it during `work`.
fn on_disk(rig: &Rig, work: impl FnOnce() -> Result<()>) -> Result<(usize, usize)> {
    let before = rig.manager.stats();
    work()?;
    let after = rig.manager.stats();
    let written = after.to_disk_bytes - before.to_disk_bytes;
    Ok((written as usize, (after.from_disk_bytes - before.from_disk_bytes) as usize))
}

#[test]
fn under_host_pressure_copies_of_what_is_resident_go_before_anything_is_written() {
    tiered(40, 8, |rig| {
        let columns = rig.columns(36)?;
        assert_eq!(rig.moved(|| rig.scan(&columns))?, (0, 0));
        assert_eq!(rig.manager.stats().to_disk_bytes, 0);
        Ok(())
    });
}

#[test]
fn a_loop_over_all_tiers_reads_from_the_disk_about_what_memory_cannot_hold() {
    tiered(33, 32, |rig| {
        let columns = rig.columns(128)?;
        (0..3).try_for_each(|_| rig.scan(&columns))?;
        let (written, read) = on_disk(rig, || rig.scan(&columns))?;
        // Up to a fifth of the host tier stages, and reading ahead can cross the ends of a pass.
        assert!((60..=80).contains(&(read / BYTES)), "{} columns were read", read / BYTES);
        assert!(written <= 4 * BYTES, "{} columns were written", written / BYTES);
        Ok(())
    });
}

#[test]
fn once_a_scan_has_begun_the_disk_is_read_ahead_of_it_and_no_further_than_its_share() {
    tiered(2, 32, |rig| {
        let columns = rig.columns(16)?;
        rig.manager.move_to(Vec::from_iter(&columns), Tier::Disk)?;
        rig.scan(&columns[..2])?;
        // An eighth of the host tier is four columns.
        let start = Instant::now();
        while rig.manager.stats().from_disk_bytes < 6 * BYTES as u64 {
            assert!(start.elapsed().as_secs() < 60, "{}", rig.manager.stats());
            std::thread::yield_now();
        }
        assert_eq!(rig.manager.tier_of(&columns[12])?, Tier::Disk);
        Ok(())
    });
}

#[test]
fn the_host_tier_forgets_an_old_phase() {
    tiered(2, 32, |rig| {
        let (_old, new) = (rig.columns(40)?, rig.columns(16)?);
        (0..6).try_for_each(|_| rig.scan(&new))?;
        assert_eq!(on_disk(rig, || rig.scan(&new))?.1, 0);
        Ok(())
    });
}

#[test]
fn columns_larger_than_the_host_limit_change_places_through_it() {
    tiered(4, 1, |rig| {
        let make =
            |first| Column::from_slice(&rig.manager, &rig.stream, &count_from(first, 4 * ROWS));
        let mut columns = [make(0)?, make(0)?, make(0)?];
        for (first, index) in [(1, 0), (2, 1), (3, 2), (4, 0)] {
            rig.fill(&rig.stream, columns[index].slice_mut(5..), first + 5)?;
            rig.fill(&rig.stream, columns[index].slice_mut(..5), first)?;
        }
        for (column, first) in columns.iter().zip([4, 2, 3]) {
            assert!(column.to_vec(&rig.stream)? == count_from(first, 4 * ROWS));
        }
        Ok(())
    });
}

#[test]
fn a_column_moves_to_each_tier_by_hand_and_the_host_reads_it_there() {
    tiered(4, 4, |rig| {
        let mut column = rig.column(0)?;
        rig.fill(&rig.stream, column.view_mut(), 9)?;
        let (device, host, disk) = (Tier::Device, Tier::Host, Tier::Disk);
        for tier in [host, disk, host, device, disk, device] {
            rig.manager.move_to(&column, tier)?;
            let moved = rig.moved(|| {
                assert!(column.to_vec(&rig.stream)? == count_from(9, ROWS));
                Ok(())
            })?;
            let stats = rig.manager.stats();
            assert_eq!((rig.manager.tier_of(&column)?, moved), (tier, (0, 0)));
            assert_eq!(
                (stats.device_bytes > 0, stats.host_bytes > 0),
                (tier == device, tier != disk)
            );
        }
        assert_eq!(rig.manager.stats().to_disk_bytes, BYTES as u64, "it was changed only once");
        Ok(())
    });
}

#[test]
fn a_small_view_of_a_column_on_disk_reads_little_and_its_write_keeps_the_rest() {
    tiered(64, 4, |rig| {
        let mut values = count_from(0, 32 * ROWS);
        let mut column = Column::from_slice(&rig.manager, &rig.stream, &values)?;
        rig.manager.move_to(&column, Tier::Disk)?;
        let (_, read) = on_disk(rig, || {
            rig.fill(&rig.stream, column.slice_mut(ROWS + 3..ROWS + 9).overwrite(), 7)?;
            rig.manager.move_to(&column, Tier::Disk)
        })?;
        assert!((1..BYTES).contains(&read), "{read}");
        values.splice(ROWS + 3..ROWS + 9, 7..13);
        assert!(column.to_vec(&rig.stream)? == values);
        Ok(())
    });
}

#[test]
fn anyone_can_list_the_buffers_and_move_one() {
    tiered(4, 4, |rig| {
        let (kept, freed) = (rig.column(1)?.with_name("kept"), rig.column(2)?);
        let buffers = rig.manager.buffers();
        drop(freed);
        let listed: Vec<_> =
            buffers.iter().map(|info| (info.name.as_deref(), info.bytes, info.tier)).collect();
        assert_eq!(listed, [(Some("kept"), BYTES, Tier::Device), (None, BYTES, Tier::Device)]);
        buffers.iter().try_for_each(|info| info.move_to(Tier::Disk))?;
        assert_eq!(rig.manager.tier_of(&kept)?, Tier::Disk);
        Ok(())
    });
}

#[test]
fn a_move_that_cannot_be_made_says_why() {
    tiered(2, 2, |rig| {
        let columns = [rig.column(0)?.with_name("held"), rig.column(1)?, rig.column(2)?];
        assert_fails(
            rig.manager.move_to(Vec::from_iter(&columns), Tier::Device),
            &["`move_to`", "budget"],
        );
        assert_fails(
            rig.manager.move_to(Vec::from_iter(&columns), Tier::Host),
            &["PREFETCH_HOST_LIMIT"],
        );
        let a_row_a_page = columns
            .iter()
            .flat_map(|column| (0..16).map(|page| column.slice(page << 10..=page << 10)));
        assert_fails(
            rig.manager.move_to(Vec::from_iter(a_row_a_page), Tier::Host),
            &["PREFETCH_HOST_LIMIT"],
        );
        let _guard = columns[0].data_prefetch(&rig.stream)?;
        assert_fails(rig.manager.move_to(&columns[0], Tier::Disk), &["`held`", "guard"]);
        Ok(())
    });
    run(&[Memory::Managed, Memory::Device], BYTES, |rig| {
        assert_fails(
            rig.manager.move_to(&rig.column(0)?, Tier::Disk),
            &["no disk tier", "`spill`"],
        );
        Ok(())
    });
}

#[test]
fn when_every_tier_is_full_the_limits_are_named_and_freeing_a_column_helps() {
    for disk in [0, 4] {
        let settings = |builder| with_tiers(builder, 2, 4).disk_limit(disk * BYTES);
        run_with(&[Memory::Spill], settings, |rig| {
            let mut columns = Vec::new();
            let refusal = loop {
                match rig.column(columns.len() as u32) {
                    Ok(column) => columns.push(column),
                    refusal => break refusal,
                }
            };
            assert_fails(refusal, &["PREFETCH_DISK_LIMIT", "PREFETCH_HOST_LIMIT"]);
            assert_eq!(columns.len(), 2 + 4 + disk, "nothing is kept twice while room is short");
            let too_large = Column::<u8>::zeros(&rig.manager, &rig.stream, 1 << 50);
            assert_fails(too_large, &["1.0 PiB", "PREFETCH_DISK_LIMIT"]);
            columns.truncate(columns.len() - 3);
            rig.scan(&columns)
        });
    }
}

#[test]
fn each_write_back_policy_saves_changes_when_it_says() {
    for (policy, expected) in [
        (WriteBack::Optimistic, [0; 8]),
        (WriteBack::Watermark, [0, 0, 0, 0, 0, 0, 3, 0]),
        (WriteBack::Pessimistic, [1; 8]),
    ] {
        run_with(
            &[Memory::Spill],
            |builder| builder.budget(8 * BYTES).write_back(policy),
            |rig| {
                let mut columns = rig.columns(8)?;
                let mut write = |index: usize| {
                    let moved = rig.moved(|| rig.fill(&rig.stream, columns[index].view_mut(), 50));
                    moved.unwrap().1 / BYTES
                };
                assert_eq!(std::array::from_fn(&mut write), expected, "{policy}");
                assert_eq!(rig.manager.stats().device_bytes, 8 * BYTES as u64);
                let (_, rest) = rig.moved(|| rig.manager.spill_bytes(usize::MAX).map(drop))?;
                assert_eq!(rest / BYTES, 8 - expected.iter().sum::<usize>(), "{policy}");
                for column in columns {
                    assert!(column.to_vec(&rig.stream)? == count_from(50, ROWS));
                }
                Ok(())
            },
        );
    }
}

#[test]
fn pessimism_saves_every_write_of_a_loop_and_a_guards_once_it_is_dropped() {
    run_with(
        &[Memory::Spill],
        |builder| builder.write_back(WriteBack::Pessimistic),
        |rig| {
            let mut column = rig.column(0)?;
            let fill = |first| rig.fill(&rig.stream, column.view_mut(), first);
            assert_eq!(rig.moved(|| (0..5).try_for_each(fill))?, (0, 5 * BYTES));
            let mut guard = column.data_prefetch_mut(&rig.stream)?;
            assert_eq!(rig.moved(|| rig.fill(&rig.stream, rig.column(0)?.view_mut(), 1))?.1, BYTES);
            rig.stream.memset_zeros(&mut guard)?;
            assert_eq!(
                rig.moved(|| {
                    drop(guard);
                    Ok(())
                })?,
                (0, BYTES)
            );
            assert!(column.to_vec(&rig.stream)? == [0; ROWS]);
            Ok(())
        },
    );
}

#[test]
fn a_column_of_several_large_pages_goes_through_pinned_memory_and_back() {
    let values = count_from(3, 5 << 20);
    run(&[Memory::Spill], 32 << 20, |rig| {
        let mut column = Column::<u32>::zeros(&rig.manager, &rig.stream, values.len())?;
        rig.stream.memcpy_htod(&values, &mut column.data_prefetch_mut(&rig.stream)?)?;
        for tier in [Tier::Host, Tier::Device] {
            rig.manager.move_to(&column, tier)?;
            assert!(column.to_vec(&rig.stream)? == values);
        }
        assert_eq!(rig.manager.stats().pageable_bytes, 0);
        Ok(())
    });
}

#[test]
fn an_upload_that_is_too_large_for_the_host_tier_counts_as_a_load() {
    tiered(2, 1, |rig| {
        assert_eq!(rig.moved(|| rig.column(0).map(drop))?, (BYTES, 0));
        Ok(())
    });
}
