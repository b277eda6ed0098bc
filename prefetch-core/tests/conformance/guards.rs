//! Guards pin what they cover, and order whichever streams take their pointer.

use cudarc::cublas::sys::cublasOperation_t;
use cudarc::cublas::{CudaBlas, Gemv, GemvConfig};
use prefetch_core::{
    Column, DataPrefetch, Error, GuardMut, Manager, Memory, PrefetchLaunch, Table, Tier, ViewMut,
};

use crate::rig::{
    BYTES, ROWS, assert_fails, count_from, grid, on_each_memory, oversubscribed, plus, run,
};

#[test]
fn cudarcs_copies_take_guards() {
    on_each_memory(2 * BYTES, |rig| {
        let (from, mut to) = (rig.column(5)?, rig.column(0)?);
        let (source, mut target) =
            (from.slice(10..13), to.slice_mut(1..4)).data_prefetch(&rig.stream)?;
        rig.stream.memcpy_dtod(&source, &mut target)?;
        assert_eq!(rig.stream.clone_dtoh(&target)?, [15, 16, 17]);
        drop(target);
        assert_eq!(to.slice(..5).to_vec(&rig.stream)?, [0, 15, 16, 17, 4]);
        Ok(())
    });
}

#[test]
#[ignore = "needs a GPU, with cuBLAS"]
fn cublas_on_its_own_stream_comes_after_the_restore_and_before_the_eviction() {
    oversubscribed(2 * BYTES, |rig| {
        let blas_stream = rig.context.new_stream()?;
        let blas = CudaBlas::new(blas_stream.clone()).unwrap();
        let values: Vec<f32> = (0..128 * 128).map(|index| (index % 7) as f32).collect();
        let matrix = Column::from_slice(&rig.manager, &rig.stream, &values)?;
        let mut product = Column::<f32>::zeros(&rig.manager, &rig.stream, 128)?;
        rig.spill_all()?;
        rig.dawdle(&blas_stream)?;

        let (a, x, mut y) =
            (&matrix, matrix.slice(..128), &mut product).data_prefetch(&rig.stream)?;
        let trans = cublasOperation_t::CUBLAS_OP_T;
        let config =
            GemvConfig { trans, m: 128, n: 128, alpha: 1.0, lda: 128, incx: 1, beta: 0.0, incy: 1 };
        // SAFETY: the sizes are those of the three guards.
        unsafe { blas.gemv(config, &a, &x, &mut y) }.unwrap();
        drop((a, x, y));
        rig.spill_all()?;

        let dot = |row: &[f32]| row.iter().zip(&values).map(|(a, x)| a * x).sum();
        assert_eq!(product.to_vec(&rig.stream)?, values.chunks(128).map(dot).collect::<Vec<f32>>());
        Ok(())
    });
}

#[test]
fn a_guard_orders_every_stream_that_takes_its_pointer() {
    oversubscribed(2 * BYTES, |rig| {
        let (mut sums, terms) = (rig.column(0)?, rig.column(1)?);
        rig.spill_all()?;
        let (mut sums_guard, terms_guard) = (&mut sums, &terms).data_prefetch(&rig.stream)?;
        let (second, third) = (rig.context.new_stream()?, rig.context.per_thread_stream());
        let (add, n) = (rig.kernel("add"), ROWS as u32);
        for stream in [&second, &rig.stream, &third, &second] {
            rig.dawdle(stream)?;
            let mut launch = stream.prefetch_launch("add", &add);
            // SAFETY: these are the kernel's parameters.
            unsafe { launch.arg(&mut sums_guard).arg(&terms_guard).arg(&n).launch(grid(n)) }?;
        }
        drop((sums_guard, terms_guard));
        rig.spill_all()?;
        assert!(sums.to_vec(&rig.stream)?.into_iter().eq((0..n).map(|row| row + 4 * (row + 1))));
        Ok(())
    });
}

#[test]
fn memory_is_not_reused_before_the_work_of_a_dropped_guard_has_run() {
    on_each_memory(BYTES, |rig| {
        let (column, slow) = (rig.column(1)?, rig.context.new_stream()?);
        let mut copy = slow.alloc_zeros::<u32>(ROWS)?;
        rig.dawdle(&slow)?;
        slow.memcpy_dtod(&column.data_prefetch(&slow)?, &mut copy)?;
        drop(column);
        let successor = Column::<u32>::zeros(&rig.manager, &rig.stream, ROWS)?;
        assert_eq!(successor.to_vec(&rig.stream)?, [0; ROWS]);
        assert_eq!(slow.clone_dtoh(&copy)?, count_from(1, ROWS));
        Ok(())
    });
}

#[test]
fn a_forgotten_guard_leaks_its_pin_but_not_its_ordering() {
    oversubscribed(2 * BYTES, |rig| {
        let (mut column, slow) = (rig.column(1)?, rig.context.new_stream()?);
        let mut guard = column.data_prefetch_mut(&slow)?;
        rig.dawdle(&slow)?;
        slow.memset_zeros(&mut guard)?;
        std::mem::forget(guard);
        assert_eq!(column.to_vec(&rig.stream)?, [0; ROWS]);
        assert_fails(rig.spill_all(), &["pinned by 1 guard of this thread"]);
        drop(column);
        rig.spill_all()
    });
}

#[test]
fn several_are_pinned_all_or_none() {
    oversubscribed(2 * BYTES, |rig| {
        let (a, b, c) = (rig.column(1)?, rig.column(2)?, rig.column(3)?);
        let held = a.data_prefetch(&rig.stream)?;
        assert_fails(
            (&b, &c).data_prefetch(&rig.stream),
            &["64.0 KiB of the 128.0 KiB", "this thread"],
        );
        drop(c.data_prefetch(&rig.stream)?);
        drop(b.data_prefetch(&rig.stream)?);
        drop(held);
        let (_, c) = (&b, &c).data_prefetch(&rig.stream)?;
        assert_eq!(rig.stream.clone_dtoh(&c)?, count_from(3, ROWS));
        Ok(())
    });
}

#[test]
fn a_guard_on_a_view_stays_valid_while_the_whole_column_is_used() {
    oversubscribed(3 * BYTES, |rig| {
        let (column, mut sums) = (rig.column(0)?, rig.column(0)?);
        rig.spill_all()?;
        let window = column.slice(200..203).data_prefetch(&rig.stream)?;
        rig.add(&rig.stream, sums.view_mut(), column.view())?;
        assert_eq!(rig.stream.clone_dtoh(&window)?, [200, 201, 202]);
        assert_eq!(sums.slice(200..203).to_vec(&rig.stream)?, [400, 402, 404]);
        Ok(())
    });
}

#[test]
fn a_write_through_a_guard_survives_a_launch_that_reads_the_guards_view() {
    oversubscribed(4 * BYTES, |rig| {
        let (mut column, mut sums) = (rig.column(0)?, rig.column(0)?);
        rig.spill_all()?;
        let (head, rest) = column.view_mut().split_at(128);
        let mut guard = head.data_prefetch(&rig.stream)?;
        rig.fill(&rig.stream, rest, 0)?;
        let reader = rig.context.new_stream()?;
        rig.dawdle(&reader)?;
        rig.add(&reader, sums.slice_mut(..128), guard.view())?;
        rig.stream.memset_zeros(&mut guard)?;
        drop(guard);
        assert_eq!(column.slice(..3).to_vec(&rig.stream)?, [0, 0, 0]);
        assert_eq!(sums.slice(..3).to_vec(&rig.stream)?, [0, 2, 4]);
        Ok(())
    });
}

#[test]
fn bytes_that_a_guard_is_reading_are_not_copied_over_when_their_window_gets_them_back() {
    run(&[Memory::Spill], 3 * BYTES, |rig| {
        let large = Column::from_slice(&rig.manager, &rig.stream, &count_from(0, 8 * ROWS))?;
        let (mut sums, other) = (rig.column(0)?, rig.context.new_stream()?);
        let guard = large.slice(..ROWS).data_prefetch(&rig.stream)?;
        for start in [ROWS / 2, 0] {
            rig.add(&other, sums.view_mut(), large.slice(start..start + ROWS))?;
        }
        assert!(rig.stream.clone_dtoh(&guard)? == count_from(0, ROWS));
        assert_eq!(sums.to_vec(&other)?[ROWS - 1] as usize, 3 * (ROWS - 1) + ROWS / 2);
        Ok(())
    });
}

#[test]
fn a_guard_that_is_forgotten_on_a_few_rows_leaves_no_stale_copy_of_them() {
    for writes in [false, true] {
        oversubscribed(4 * BYTES, |rig| {
            let (mut column, ones) = (rig.column(0)?, rig.column(1)?);
            let mut expected = count_from(0, ROWS);
            rig.manager.move_to(&column, Tier::Host)?;
            if writes {
                let mut guard = column.slice_mut(200..203).data_prefetch(&rig.stream)?;
                rig.stream.memset_zeros(&mut guard)?;
                expected[200..203].fill(0);
                std::mem::forget(guard);
            } else {
                std::mem::forget(column.slice(200..203).data_prefetch(&rig.stream)?);
            }
            rig.add(&rig.context.new_stream()?, column.view_mut(), ones.view())?;
            let expected = plus(&expected, &count_from(1, ROWS));
            let rows = column.slice(200..203).data_prefetch(&rig.stream)?;
            assert_eq!(rig.stream.clone_dtoh(&rows)?, expected[200..203]);
            assert_eq!(column.to_vec(&rig.stream)?, expected);
            Ok(())
        });
    }
}

#[test]
fn discarded_values_do_not_come_back_from_under_a_forgotten_guard() {
    run(&[Memory::Spill], BYTES + BYTES / 2, |rig| {
        let (mut column, other) = (rig.column(7)?, rig.column(0)?);
        rig.manager.move_to(&column, Tier::Host)?;
        std::mem::forget(column.slice(..128).data_prefetch(&rig.stream)?);
        column.data_prefetch(&rig.stream).map(drop)?;
        rig.manager.discard(&mut column)?;
        other.data_prefetch(&rig.stream).map(drop)?;

        // They are unspecified, but a shared borrow must see the same ones each time.
        let first = rig.stream.clone_dtoh(&column.data_prefetch(&rig.stream)?)?;
        other.data_prefetch(&rig.stream).map(drop)?;
        let again = rig.stream.clone_dtoh(&column.slice(..128).data_prefetch(&rig.stream)?)?;
        assert_eq!(again, first[..128]);
        Ok(())
    });
}

#[test]
fn columns_views_and_guards_can_cross_threads() {
    fn shared<T: Send + Sync>() {}
    shared::<(Manager, Table, Column<f32>, ViewMut<'_, f32>, GuardMut<'_, f32>, Error)>();
}
