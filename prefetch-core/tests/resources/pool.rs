//! What a pool asks of the resource beneath it.

use prefetch_core::Result;
use prefetch_core::resource::{Limiting, Managed, Plain, Pool, Resource};

use crate::rig::assert_fails;
use crate::{Block, Gpu, MIB};

#[test]
fn a_steady_loop_takes_one_slab_and_trimming_returns_it() -> Result<()> {
    let gpu = Gpu::new(64 * MIB);
    let pool = Pool::new(&gpu.context, Plain::new())?;
    for stream in [&gpu.stream, &gpu.other].repeat(20) {
        Block::new(&pool, MIB / 4, stream)?.fill(1)?;
    }
    assert_eq!((gpu.simulator.counters().system_allocations, pool.reserved_bytes()), (1, MIB));
    pool.trim(&gpu.stream)?;
    gpu.finish();
    Ok(())
}

#[test]
fn managed_neighbours_share_no_page() -> Result<()> {
    let gpu = Gpu::new(64 * MIB);
    let pool = Pool::new(&gpu.context, Managed::new(&gpu.context)?)?;
    let blocks = [1, 300, 4097, 1].map(|bytes| Block::new(&pool, bytes, &gpu.stream).unwrap());
    assert!(blocks.iter().all(|block| block.address % 4096 == 0));
    Ok(())
}

#[test]
fn a_pool_uses_all_that_a_small_upstream_has() -> Result<()> {
    let gpu = Gpu::new(64 * MIB);
    let pool = Pool::new(&gpu.context, Limiting::new(Plain::new(), 4096))?;
    drop(Block::new(&pool, 1024, &gpu.stream)?);
    let _all = Block::new(&pool, 4096, &gpu.stream)?;
    assert_fails(pool.allocate(1, &gpu.stream), &["limit"]);
    assert_fails(pool.allocate(usize::MAX, &gpu.stream), &["address space"]);
    Ok(())
}

#[test]
fn a_stream_of_another_device_is_refused() -> Result<()> {
    let (gpu, second) = (Gpu::new(MIB), Gpu::new(MIB));
    let pool = Pool::new(&gpu.context, Plain::new())?;
    assert_fails(pool.allocate(1, &second.stream), &["another context"]);
    Ok(())
}
