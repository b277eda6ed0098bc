//! Tables and structs of pointers.

use cudarc::driver::{DevicePtr, DeviceSlice, PushKernelArg};
use prefetch_core::{Column, Memory, Pointers, Result, View, prefetch};

use crate::rig::{
    BYTES, ROWS, Rig, assert_fails, count_from, grid, on_each_memory, oversubscribed, run,
};

#[prefetch(sums, terms)]
fn add_batched(rig: &Rig, sums: &Pointers, terms: &Pointers, count: u32) -> Result<()> {
    let (kernel, n) = (rig.kernel("add_batched"), ROWS as u32);
    let mut launch = rig.stream.launch_builder(&kernel);
    // SAFETY: these are the kernel's parameters, and each table has `count` test columns.
    unsafe { launch.arg(sums).arg(terms).arg(&count).arg(&n).launch(grid(n)) }.map(drop)
}

fn doubled(first: u32) -> Vec<u32> {
    count_from(first, ROWS).iter().map(|value| 2 * value).collect()
}

#[test]
fn a_table_follows_its_columns_when_they_move() {
    oversubscribed(7 * BYTES, |rig| {
        let zeros = || Column::<u32>::zeros(&rig.manager, &rig.stream, ROWS);
        let (mut sums, terms) = ([zeros()?, zeros()?, zeros()?], rig.columns(3)?);
        let tables = (Pointers::from_iter(&mut sums), Pointers::from_iter(&terms));
        for _ in 0..2 {
            add_batched(rig, &tables.0, &tables.1, 3)?;
            rig.spill_all()?;
        }
        add_batched(rig, &Pointers::new(), &Pointers::new(), 0)?;
        drop(tables);
        for (first, sums) in (0..).zip(&sums) {
            assert!(sums.to_vec(&rig.stream)? == doubled(first));
        }
        Ok(())
    });
}

#[test]
fn a_guard_gives_a_table_to_code_that_knows_no_columns() {
    on_each_memory(5 * BYTES, |rig| {
        let (mut sums, terms) = (rig.columns(2)?, rig.columns(2)?);
        let mut both = Pointers::from_iter(&mut sums);
        both.extend(&terms);
        let (guard, other) = (both.data_prefetch(&rig.stream)?, rig.context.new_stream()?);
        assert_eq!(guard.len(), 4);
        let ((first, in_use), kernel) = (guard.device_ptr(&other), rig.kernel("add_batched"));
        let (second, n) = (first + 16, ROWS as u32);
        let mut launch = other.launch_builder(&kernel);
        // SAFETY: these are the kernel's parameters, and each half of the table has two columns.
        unsafe { launch.arg(&first).arg(&second).arg(&2u32).arg(&n).launch(grid(n)) }?;
        drop(in_use);
        drop(guard);
        drop(both);
        assert!(sums[1].to_vec(&rig.stream)? == doubled(1));
        Ok(())
    });
}

#[test]
#[prefetch(sums, first, rest)]
fn structs_are_laid_out_as_in_c_and_go_by_value_or_in_a_table() {
    fn push<'a>(to: &mut Pointers<'a>, factor: u8, rows: Option<View<'a, u32>>, addend: u16) {
        to.value(factor).pointer(rows).value(addend).end_struct();
    }
    on_each_memory(4 * BYTES, |rig| {
        let (mut sums, terms) = (rig.column(0)?, rig.columns(2)?);
        let (mut first, mut rest) = (Pointers::new(), Pointers::new());
        push(&mut first, 2, Some(terms[0].view()), 100);
        push(&mut rest, 9, None, 1000);
        push(&mut rest, 3, Some(terms[1].slice(5..)), 10_000);
        first.by_value();
        let (kernel, n) = (rig.kernel("add_scaled"), 100u32);
        let mut launch = rig.stream.launch_builder(&kernel);
        launch.arg(&mut sums).arg(&first).arg(&rest).arg(&2u32).arg(&n);
        // SAFETY: these are the kernel's parameters, and each column has over `n` rows.
        unsafe { launch.launch(grid(n)) }?;
        let expected = (0..n).map(|row| row + 2 * row + 3 * (row + 6) + 11_100);
        assert!(sums.slice(..100).to_vec(&rig.stream)?.into_iter().eq(expected));
        Ok(())
    });
}

#[test]
fn a_table_that_cannot_be_made_is_a_clear_error() {
    run(&[Memory::Spill], 8 * BYTES, |rig| {
        let named = |(index, column): (usize, Column<u32>)| column.with_name(format!("c{index}"));
        let columns = Vec::from_iter(rig.columns(9)?.into_iter().enumerate().map(named));
        let (all, one) = (Pointers::from_iter(&columns), Pointers::from_iter(&columns[..1]));
        let words = ["`add_batched` needs", "64.0 KiB of `c0`, 64.0 KiB of `c1`", "and 4 more"];
        assert_fails(add_batched(rig, &Pointers::new(), &all, 0), &words);
        assert_fails(Pointers::new().value(1u8).data_prefetch(&rig.stream), &["no column"]);
        let captured = rig
            .manager
            .capture(|stream| Pointers::from_iter(&columns[..1]).data_prefetch(stream).map(drop));
        assert_fails(captured, &["graph", "by_value"]);
        add_batched(rig, &Pointers::new(), &one, 0)
    });
}
