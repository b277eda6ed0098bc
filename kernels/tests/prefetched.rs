//! No launch site of this crate forgets a prefetch.
//!
//! This binary holds managed memory, so it runs only on the simulator.

use std::sync::Arc;

use cudarc::driver::CudaStream;
use prefetch_core::{
    Boolean, ChunkedColumn, Date32, Decimal64, Decimal128, Device, Manager, Memory, Table,
};
use prefetch_kernels::Result;
use prefetch_kernels::cholesky::{Cholesky, TiledMatrix, Tiling};
use prefetch_kernels::ops::{GroupBy, Input, Ops};
use prefetch_kernels::tpch::column::{self, *};
use prefetch_kernels::tpch::{Q1, Q3, Q6};
use prefetch_sim::Simulator;

const ROWS: usize = 1 << 16;

/// A table that starts on the host, with every column that a query can take, and that both select.
struct Rig {
    simulator: Simulator,
    manager: Manager,
    stream: Arc<CudaStream>,
    table: Table,
}

impl Rig {
    fn with_switch(keys: &str) -> Result<Self> {
        Self::new(keys, 1 << 30)
    }

    fn new(keys: &str, budget: usize) -> Result<Self> {
        let simulator = Simulator::new().unwrap();
        prefetch_kernels::register(&simulator);
        let context = simulator.context();
        assert!(Device::query(&context)?.simulated);
        let builder = Manager::builder(&context).memory(Memory::Managed).budget(budget);
        let manager = builder.switch(keys.parse().unwrap()).build()?;
        let stream = context.new_stream()?;

        let mut table = Table::new();
        table.insert(GROUP, ChunkedColumn::from_slice(&manager, &stream, &vec![0u16; ROWS])?)?;
        let dates = vec![Date32(9000); ROWS];
        table.insert(SHIP_DATE, ChunkedColumn::from_slice(&manager, &stream, &dates)?)?;
        let decimals = vec![Decimal64::<2>(6); ROWS];
        for name in [QUANTITY, PRICE, DISCOUNT, TAX] {
            table.insert(name, ChunkedColumn::from_slice(&manager, &stream, &decimals)?)?;
        }
        for name in [SHIP_DATE, QUANTITY, PRICE, DISCOUNT, TAX] {
            let valid = ChunkedColumn::<Boolean>::from_values(&manager, &stream, vec![true; ROWS])?;
            table.insert(&column::validity(name), valid)?;
        }
        Ok(Self { simulator, manager, stream, table })
    }

    fn q1_count(&self) -> Result<u64> {
        Ok(Q1::new(&self.manager, &self.stream, 1)?.run(&self.stream, &self.table)?[0].count_order)
    }

    /// Returns a tile of the factor, which is all ones.
    fn cholesky(&self) -> Result<Vec<f64>> {
        let (tiling, element) = (Tiling::new(100, 32)?, |_, column| (column + 1) as f64);
        let mut matrix = TiledMatrix::from_fn(&self.manager, &self.stream, tiling, element)?;
        Cholesky::new(self.stream.context())?.factor(&mut matrix)?;
        Ok(matrix.tile(3, 2).to_vec(&self.stream)?)
    }

    /// Row numbers that repeat, as a column, and a mask that leaves out a few.
    fn keys(&self) -> Result<(ChunkedColumn<u64>, ChunkedColumn<Boolean>)> {
        let (manager, stream, rows) = (&self.manager, &self.stream, 0..ROWS as u64);
        let keys = ChunkedColumn::from_values(manager, stream, rows.clone().map(|row| row / 2))?;
        Ok((keys, ChunkedColumn::from_values(manager, stream, rows.map(|row| row >= 2))?))
    }

    /// These three return the rows of their results.
    fn gather(&self) -> Result<usize> {
        let (keys, mask) = self.keys()?;
        let masked = Input::masked(&keys, Some(&mask))?;
        Ok(Ops::new(&self.manager)?.gather(&self.stream, masked.clone(), masked)?.len())
    }

    fn join(&self) -> Result<usize> {
        let (keys, mask) = self.keys()?;
        let masked = Input::masked(&keys, Some(&mask))?;
        Ok(Ops::new(&self.manager)?.left_join(&self.stream, &keys, masked)?.left.len())
    }

    fn filter_and_group(&self) -> Result<usize> {
        let (ops, stream, (keys, mask)) = (Ops::new(&self.manager)?, &self.stream, self.keys()?);
        let masked = Input::masked(&keys, Some(&mask))?;
        let mask = ops.and(stream, &ops.between(stream, masked.clone(), ..)?, &mask)?;
        let keys = ops.filter(stream, masked, &mask)?;
        let wanted = GroupBy::new("key", &keys).count_rows("rows").sum("sum", &keys);
        Ok(ops.group_by(stream, wanted)?.len())
    }

    /// Three tables of one row, which is selected.
    fn q3(&self) -> Result<Option<Decimal128<4>>> {
        let (manager, stream, mut table) = (&self.manager, &self.stream, Table::new());
        for name in [CUSTOMER_KEY, ORDER_KEY, ORDER_CUSTOMER, SHIP_PRIORITY, LINE_ORDER] {
            table.insert(name, ChunkedColumn::from_slice(manager, stream, &[1_i64])?)?;
        }
        for (name, day) in [(ORDER_DATE, 0), (SHIP_DATE, 10_000)] {
            table.insert(name, ChunkedColumn::from_slice(manager, stream, &[Date32(day)])?)?;
        }
        for name in [PRICE, DISCOUNT] {
            table
                .insert(name, ChunkedColumn::from_slice(manager, stream, &[Decimal64::<2>(6)])?)?;
        }
        table.insert(SEGMENT, ChunkedColumn::from_slice(manager, stream, &[1_u8])?)?;
        Ok(Q3::new(manager)?.run(stream, &table, &table, &table)?[0].revenue)
    }

    fn q6(&self) -> Result<Option<Decimal128<4>>> {
        Q6::new(&self.manager, &self.stream)?.run(&self.stream, &self.table)
    }
}

#[test]
fn q1_prefetches_all_that_it_touches() -> Result<()> {
    let rig = Rig::with_switch("launch")?;
    assert_eq!(rig.simulator.assert_prefetched(|| rig.q1_count())?, ROWS as u64);
    Ok(())
}

#[test]
fn q3_prefetches_all_that_it_touches() -> Result<()> {
    let rig = Rig::with_switch("launch,gather,hash_join")?;
    assert_eq!(rig.simulator.assert_prefetched(|| rig.q3())?, Some(Decimal128(6 * 94)));
    Ok(())
}

#[test]
fn each_operation_prefetches_all_that_it_touches_under_its_own_key_alone() -> Result<()> {
    let cases: [(_, fn(&Rig) -> _, _); _] = [
        ("gather", Rig::gather, ROWS),
        ("hash_join", Rig::join, 2 * ROWS - 2),
        ("launch", Rig::filter_and_group, ROWS / 2 - 1),
    ];
    for (key, operation, rows) in cases {
        // The small budget makes it partition, which has launch sites of its own.
        for budget in [1 << 30, 1 << 19] {
            let rig = Rig::new(key, budget)?;
            assert_eq!(rig.simulator.assert_prefetched(|| operation(&rig))?, rows, "{key}");
        }
    }
    Ok(())
}

#[test]
#[should_panic = "kernel `record_pack` faulted in"]
fn a_gather_prefetches_nothing_without_its_key() {
    let rig = Rig::with_switch("launch,hash_join").unwrap();
    rig.simulator.assert_prefetched(|| rig.gather()).unwrap();
}

#[test]
#[should_panic = "kernel `record_pack` faulted in"]
fn a_join_prefetches_nothing_without_its_key() {
    let rig = Rig::with_switch("launch,gather").unwrap();
    rig.simulator.assert_prefetched(|| rig.join()).unwrap();
}

#[test]
fn q6_prefetches_all_that_it_touches() -> Result<()> {
    let rig = Rig::with_switch("launch")?;
    assert_eq!(rig.simulator.assert_prefetched(|| rig.q6())?, Some(Decimal128(36 * ROWS as i128)));
    Ok(())
}

#[test]
fn cholesky_prefetches_all_that_it_touches() -> Result<()> {
    let rig = Rig::with_switch("launch")?;
    assert_eq!(rig.simulator.assert_prefetched(|| rig.cholesky())?, [1.0; 4 * 32]);
    Ok(())
}

#[test]
#[should_panic = "bytes of `tile (0, 0)`"]
fn a_tile_with_no_prefetch_is_reported_by_its_place() {
    let rig = Rig::with_switch("off").unwrap();
    rig.simulator.assert_prefetched(|| rig.cholesky()).unwrap();
}

#[test]
#[should_panic = "524288 bytes of `l_extendedprice`"]
fn a_launch_with_no_prefetch_is_reported_with_its_columns_and_their_bytes() {
    let rig = Rig::with_switch("off").unwrap();
    rig.simulator.assert_prefetched(|| rig.q6()).unwrap();
}

#[test]
#[should_panic = "kernel `tpch_q1` faulted in"]
fn pages_that_faulted_before_the_closure_are_not_reported() {
    let rig = Rig::with_switch("off").unwrap();
    rig.q6().unwrap();
    rig.simulator.assert_prefetched(|| rig.q1_count()).unwrap();
}
