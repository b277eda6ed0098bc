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
use prefetch_kernels::tpch::column::{self, DISCOUNT, GROUP, PRICE, QUANTITY, SHIP_DATE, TAX};
use prefetch_kernels::tpch::{Q1, Q6};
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
        let simulator = Simulator::new().unwrap();
        prefetch_kernels::register(&simulator);
        let context = simulator.context();
        assert!(Device::query(&context)?.simulated);
        let builder = Manager::builder(&context).memory(Memory::Managed).budget(1 << 30);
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
