//! What moves, and what does not.

use prefetch_core::{Column, DataPrefetch, Manager, Memory, Result};

use crate::rig::{
    BYTES, ROWS, Rig, assert_fails, count_from, grid, on_each_memory, oversubscribed, plus, run,
};

fn scan(rig: &Rig, columns: &[Column<u32>], sums: &mut Column<u32>) -> Result<()> {
    columns.iter().try_for_each(|column| rig.add(&rig.stream, sums.view_mut(), column.view()))
}

#[test]
fn nothing_moves_when_everything_fits() {
    on_each_memory(4 * BYTES, |rig| {
        let (columns, mut sums) =
            ([rig.column(1)?, rig.column(2)?, rig.column(3)?], rig.column(0)?);
        scan(rig, &columns, &mut sums)?;
        assert_eq!(rig.moved(|| scan(rig, &columns, &mut sums))?, (0, 0));
        assert_eq!(rig.manager.stats().to_host_bytes, 0);
        assert_eq!(sums.to_vec(&rig.stream)?[..2], [12, 19]);
        Ok(())
    });
}

#[test]
fn a_repeated_scan_keeps_most_of_its_data_resident_and_writes_nothing_back() {
    oversubscribed(41 * BYTES, |rig| {
        let columns = (0..60).map(|first| rig.column(first)).collect::<Result<Vec<_>>>()?;
        let mut sums = rig.column(0)?;
        scan(rig, &columns, &mut sums)?;
        scan(rig, &columns, &mut sums)?;
        for _ in 0..3 {
            let (loaded, written) = rig.moved(|| scan(rig, &columns, &mut sums))?;
            assert!(loaded <= 23 * BYTES && written == 0, "{loaded} in, {written} out");
        }
        assert_eq!(sums.to_vec(&rig.stream)?[0], 5 * (0..60).sum::<u32>());
        Ok(())
    });
}

#[test]
fn a_changed_column_is_written_back_once() {
    oversubscribed(2 * BYTES, |rig| {
        let mut column = rig.column(0)?;
        rig.fill(&rig.stream, column.view_mut(), 7)?;
        assert_eq!(rig.moved(|| rig.spill_all())?, (0, BYTES));
        drop(column.data_prefetch(&rig.stream)?);
        assert_eq!(rig.moved(|| rig.spill_all())?, (0, 0));
        assert_eq!(rig.moved(|| column.to_vec(&rig.stream).map(drop))?, (0, 0));
        assert_eq!(column.to_vec(&rig.stream)?, count_from(7, ROWS));
        Ok(())
    });
}

#[test]
fn a_write_only_view_loads_nothing_and_the_bytes_around_it_keep_their_values() {
    oversubscribed(2 * BYTES, |rig| {
        for rows in [1001..2002, 1..ROWS - 1] {
            let (mut column, mut expected) = (rig.column(0)?, count_from(0, ROWS));
            rig.spill_all()?;
            let out = column.slice_mut(rows.clone()).overwrite();
            assert_eq!(rig.moved(|| rig.fill(&rig.stream, out, 5))?, (0, 0));
            expected[rows.clone()].copy_from_slice(&count_from(5, rows.len()));
            assert_eq!(column.to_vec(&rig.stream)?, expected);
            assert_eq!(rig.moved(|| rig.spill_all())?, (0, rows.len() * 4));
            assert_eq!(column.to_vec(&rig.stream)?, expected);
        }
        Ok(())
    });
}

#[test]
fn views_of_a_column_that_is_larger_than_the_budget_move_only_their_own_bytes() {
    oversubscribed(2 * BYTES, |rig| {
        let large = Column::from_slice(&rig.manager, &rig.stream, &count_from(0, 64 * ROWS))?;
        let mut sums = Column::zeros(&rig.manager, &rig.stream, 1000)?;
        let moved =
            rig.moved(|| rig.add(&rig.stream, sums.view_mut(), large.slice(70_001..71_001)))?;
        assert_eq!((moved, sums.to_vec(&rig.stream)?), ((4000, 0), count_from(70_001, 1000)));
        Ok(())
    });
}

#[test]
fn two_slices_of_one_allocation_are_counted_once_and_moved_once() {
    oversubscribed(BYTES, |rig| {
        let mut column = rig.column(0)?;
        rig.spill_all()?;
        let both = (column.slice(..ROWS - 1), column.slice(1..));
        assert_eq!(rig.moved(|| both.data_prefetch(&rig.stream).map(drop))?, (BYTES, 0));
        rig.spill_all()?;
        let (low, high) = column.view_mut().split_at(ROWS / 2);
        assert_eq!(rig.moved(|| rig.add(&rig.stream, low, high.view()))?, (BYTES, 0));
        let sums = plus(&count_from(0, ROWS / 2), &count_from(ROWS as u32 / 2, ROWS / 2));
        assert_eq!(column.slice(..ROWS / 2).to_vec(&rig.stream)?, sums);
        Ok(())
    });
}

#[test]
fn padding_is_counted() {
    run(&[Memory::Spill], 4096, |rig| {
        let tiny = (0..20).map(|_| Column::<u8>::zeros(&rig.manager, &rig.stream, 513));
        let tiny = tiny.collect::<Result<Vec<_>>>()?;
        assert_eq!(rig.manager.stats().device_bytes, 4096);
        assert!(Vec::from_iter(&tiny[..4]).data_prefetch(&rig.stream).is_ok());
        assert_fails(Vec::from_iter(&tiny[..5]).data_prefetch(&rig.stream), &["5.0 KiB"]);
        Ok(())
    });
}

#[test]
fn a_launch_over_the_budget_says_what_to_change_and_loses_nothing() {
    run(&[Memory::Spill], BYTES, |rig| {
        let (mut sums, terms) = (rig.column(1)?.with_name("sums"), rig.column(2)?);
        let parts = [
            "`add` needs 128.0 KiB",
            "budget is 64.0 KiB: it takes 64.0 KiB of `sums`, an unnamed column of 64.0 KiB;",
            "chunks",
            "CUDF_SPILL_DEVICE_LIMIT",
        ];
        assert_fails(rig.add(&rig.stream, sums.view_mut(), terms.view()), &parts);
        rig.add(&rig.stream, sums.slice_mut(..2), terms.slice(..2))?;
        assert_eq!(sums.slice(..3).to_vec(&rig.stream)?, [3, 5, 3]);
        Ok(())
    });
}

#[test]
fn device_memory_runs_out_instead_of_spilling() {
    run(&[Memory::Device], 2 * BYTES, |rig| {
        let (first, second) = (rig.column(1)?, rig.column(2)?);
        assert_fails(rig.column(3), &["out of device memory", "`spill`"]);
        drop(second);
        assert_eq!(rig.column(3)?.to_vec(&rig.stream)?, count_from(3, ROWS));
        assert_eq!(first.to_vec(&rig.stream)?, count_from(1, ROWS));
        assert_eq!(rig.manager.stats().peak_host_bytes, 0);
        Ok(())
    });
}

#[test]
#[prefetch_core::prefetch(column)]
fn a_failed_launch_unpins_and_marks_nothing_written() {
    oversubscribed(BYTES, |rig| {
        let (mut column, fill) = (rig.column(3)?, rig.kernel("fill"));
        rig.spill_all()?;
        let mut empty_grid = grid(1);
        empty_grid.grid_dim.0 = 0;
        let mut launch = rig.stream.launch_builder(&fill);
        launch.arg(column.overwrite()).arg(&0u32).arg(&1u32);
        // SAFETY: these are the kernel's parameters.
        assert!(unsafe { launch.launch(empty_grid) }.is_err());
        assert_eq!(rig.moved(|| rig.spill_all())?, (0, 0));
        assert_eq!(column.to_vec(&rig.stream)?, count_from(3, ROWS));
        Ok(())
    });
}

#[test]
fn columns_of_two_managers_cannot_share_a_launch() {
    on_each_memory(BYTES, |rig| {
        let other = Manager::builder(&rig.context).memory(Memory::Spill).budget(BYTES).build()?;
        let foreign = Column::zeros(&other, &rig.stream, ROWS)?;
        assert_fails(
            rig.add(&rig.stream, rig.column(0)?.view_mut(), foreign.view()),
            &["two managers"],
        );
        assert_fails(rig.manager.will_need(&foreign), &["two managers"]);
        Ok(())
    });
}
