//! Halos, last uses, and columns that grow.

use fastrand::Rng;
use prefetch_core::mode::Overwrite;
use prefetch_core::{
    ChunkedColumn, Column, DataPrefetch, Memory, Result, View, WriteBack, in_step, prefetch,
};

use crate::rig::{
    BYTES, ROWS, Rig, assert_fails, count_from, grid, on_each_memory, oversubscribed, run, run_with,
};

#[prefetch(before, rows, after, out)]
fn sum_neighbours(
    rig: &Rig,
    [before, rows, after]: [View<u32>; 3],
    out: View<u32, Overwrite>,
    halo: usize,
) -> Result<()> {
    let [before_rows, after_rows, halo, n] =
        [before.len(), after.len(), halo, rows.len()].map(|len| len as u32);
    let kernel = rig.kernel("sum_neighbours");
    let mut launch = rig.stream.launch_builder(&kernel);
    launch.arg(before).arg(&before_rows).arg(rows).arg(after).arg(&after_rows).arg(out);
    // SAFETY: these are the kernel's parameters, with each view's length.
    unsafe { launch.arg(&halo).arg(&n).launch(grid(n)) }.map(drop)
}

fn sum_on_host(values: &[u32], halo: usize) -> Vec<u32> {
    let at = |row: usize| values.get(row).copied().unwrap_or(0);
    let sum =
        |row: usize| at(row).wrapping_add(at(row + halo)).wrapping_add(at(row.wrapping_sub(halo)));
    (0..values.len()).map(sum).collect()
}

fn chunked(rig: &Rig, values: &[u32], rows: usize) -> Result<ChunkedColumn<u32>> {
    values.chunks(rows).map(|chunk| Column::from_slice(&rig.manager, &rig.stream, chunk)).collect()
}

/// Takes `steps` steps between two grids, checks the last, and returns what the later half moved.
fn ping_pong(rig: &Rig, [len, rows, halo]: [usize; 3], steps: usize, marks: bool) -> Result<usize> {
    let mut rng = Rng::with_seed(len as u64);
    let mut values = Vec::from_iter((0..len).map(|_| rng.u32(..)));
    let (mut old, mut new) = (chunked(rig, &values, rows)?, chunked(rig, &values, rows)?);
    let mut total = 0;
    for step in 0..steps {
        let (loaded, written_back) = rig.moved(|| {
            let from = if marks { old.last_use().with_halo(halo) } else { old.with_halo(halo) };
            let mut steps = in_step((from, new.overwrite()))?;
            steps.try_for_each(|(_, (from, to))| sum_neighbours(rig, from, to, halo))
        })?;
        total += if step < steps / 2 { 0 } else { loaded + written_back };
        std::mem::swap(&mut old, &mut new);
        values = sum_on_host(&values, halo);
    }
    assert!(old.to_vec(&rig.stream)? == values, "{len} rows in {rows}s, with a halo of {halo}");
    Ok(total)
}

#[test]
fn a_stencil_with_halos_is_right_whatever_its_chunks() {
    oversubscribed(BYTES, |rig| {
        for shape in [[9000, 1000, 1], [9001, 1000, 100], [9030, 1000, 1000], [500, 1000, 600]] {
            ping_pong(rig, shape, 3, false)?;
            ping_pong(rig, shape, 3, true)?;
        }
        Ok(())
    });
}

#[test]
fn a_stencil_of_twice_the_budget_moves_a_fifth_as_much_with_its_last_uses_marked() {
    run(&[Memory::Spill], 4 * BYTES, |rig| {
        let shape = [4 * ROWS, 1024, 128];
        let [plain, marked] = [ping_pong(rig, shape, 8, false)?, ping_pong(rig, shape, 8, true)?];
        assert!(plain <= 4 * 4 * BYTES * 5 / 4 && marked <= plain / 5, "{marked} of {plain}");
        Ok(())
    });
}

#[test]
fn a_halo_in_several_chunks_is_refused() {
    on_each_memory(BYTES, |rig| {
        let values = count_from(0, 100);
        let (tens, elevens) = (chunked(rig, &values, 10)?, chunked(rig, &values, 11)?);
        assert_fails(in_step(tens.with_halo(11)), &["halo of 11 rows", "several chunks"]);
        assert_fails(in_step((tens.with_halo(2), &elevens)), &["at row 11"]);
        for (offset, ([before, rows, after], _)) in in_step((tens.with_halo(1), &elevens))? {
            let found =
                [before, rows, after].map(|view| view.to_vec(&rig.stream).unwrap()).concat();
            assert_eq!(found, values[offset.saturating_sub(1)..100.min(offset + rows.len() + 1)]);
        }
        Ok(())
    });
}

#[test]
fn a_grids_chunks_hold_whole_rows() {
    on_each_memory(4 * BYTES, |rig| {
        let (manager, stream, values) = (&rig.manager, &rig.stream, count_from(0, 30_000));
        let lens =
            |grid: &ChunkedColumn<u32>| Vec::from_iter(grid.chunks().iter().map(Column::len));
        for width in [1, 300, 10_000] {
            let grid = ChunkedColumn::grid_from_slice(manager, stream, &values, width)?;
            let zeros = ChunkedColumn::grid_zeros(manager, stream, values.len(), width)?;
            assert!(lens(&grid).len() > 1 && lens(&grid).iter().all(|len| len % width == 0));
            assert_eq!((lens(&zeros), grid.to_vec(stream)?), (lens(&grid), values.clone()));
        }
        for width in [0, 7] {
            let grid = ChunkedColumn::grid_from_slice(manager, stream, &values, width);
            assert_fails(grid, &["30000 values", "whole number of rows"]);
        }
        Ok(())
    });
}

#[test]
fn only_the_dead_rows_of_a_column_are_spared_their_write_back() {
    type Kill = fn(&Rig, &mut Column<u32>) -> Result<()>;
    let by_launch: Kill = |rig, column| {
        let dead = column.slice_mut(..ROWS / 2);
        let mut sums = Column::zeros(&rig.manager, &rig.stream, ROWS / 2)?;
        rig.add(&rig.stream, sums.view_mut(), dead.last_use())?;
        assert_eq!(sums.to_vec(&rig.stream)?, count_from(1, ROWS / 2));
        Ok(())
    };
    let by_guard: Kill =
        |rig, column| column.slice_mut(..ROWS / 2).last_use().data_prefetch(&rig.stream).map(drop);
    let by_hand: Kill = |_, column| column.slice_mut(..ROWS / 2).discard();
    for kill in [by_launch, by_guard, by_hand] {
        oversubscribed(2 * BYTES, |rig| {
            let mut column = rig.column(0)?;
            rig.fill(&rig.stream, column.view_mut(), 1)?;
            assert_eq!(rig.moved(|| kill(rig, &mut column).and(rig.spill_all()))?.1, BYTES / 2);
            let kept = column.slice(ROWS / 2..).to_vec(&rig.stream)?;
            assert_eq!(kept, count_from(1 + ROWS as u32 / 2, ROWS / 2));
            Ok(())
        });
    }
}

#[test]
fn a_last_use_that_fails_keeps_its_values() {
    let settings = |builder: prefetch_core::ManagerBuilder| {
        builder.budget(BYTES).write_back(WriteBack::Pessimistic)
    };
    run_with(&[Memory::Spill], settings, |rig| {
        let (mut column, mut sums) = (rig.column(1)?, rig.column(0)?);
        assert_fails(rig.add(&rig.stream, sums.view_mut(), column.last_use()), &["at once"]);
        drop(column.last_use().view().data_prefetch(&rig.stream)?);
        assert_eq!(column.to_vec(&rig.stream)?, count_from(1, ROWS));
        Ok(())
    });
}

#[test]
fn a_column_grows_past_the_budget_and_each_row_is_written_back_once() {
    const TOKEN: usize = 300;
    oversubscribed(BYTES, |rig| {
        let (mut cache, tokens) = (ChunkedColumn::<u32>::new(), 4 * ROWS / TOKEN);
        let (_, written_back) = rig.moved(|| {
            (0..tokens).try_for_each(|token| {
                let rows = cache.append(&rig.manager, &rig.stream, TOKEN)?;
                rig.fill(&rig.stream, rows, (token * TOKEN) as u32)?;
                let mut recent = cache.chunks().iter().rev().step_by(7);
                recent.try_for_each(|chunk| (chunk,).data_prefetch(&rig.stream).map(drop))
            })
        })?;
        assert!(cache.append(&rig.manager, &rig.stream, 0)?.is_empty());
        assert!(cache.to_vec(&rig.stream)? == count_from(0, tokens * TOKEN));
        assert!(cache.chunks().len() < tokens / 2);
        assert!(rig.manager.memory() != Memory::Spill || written_back <= cache.size_bytes());
        Ok(())
    });
}
