//! What every resource, and every stack of them, promises.

use std::sync::Arc;
use std::{io, thread};

use cudarc::driver::CudaContext;
use cudarc::driver::sys::CUresult::CUDA_ERROR_OUT_OF_MEMORY;
use prefetch_core::resource::*;
use prefetch_core::{Error, Result};

use crate::{Block, Gpu, MIB};

type Make = fn(&Arc<CudaContext>) -> Result<Box<dyn Resource>>;

const RESOURCES: [Make; 12] = [
    |_| Ok(Box::new(Plain::new())),
    |_| Ok(Box::new(Pinned::new())),
    |ctx| Ok(Box::new(DriverPool::new(ctx)?)),
    |ctx| Ok(Box::new(Managed::new(ctx)?)),
    |ctx| Ok(Box::new(Pool::new(ctx, Plain::new())?)),
    |ctx| Ok(Box::new(Pool::new(ctx, Pinned::new())?)),
    |ctx| Ok(Box::new(Pool::new(ctx, DriverPool::new(ctx)?)?)),
    |ctx| Ok(Box::new(Pool::new(ctx, Managed::new(ctx)?)?)),
    |ctx| Ok(Box::new(Prefetching::new(Managed::new(ctx)?))),
    |ctx| Ok(every_adaptor(DriverPool::new(ctx)?)),
    |ctx| Ok(every_adaptor(Pool::new(ctx, Managed::new(ctx)?)?)),
    |ctx| Ok(Box::new(Pool::new(ctx, every_adaptor(Pool::new(ctx, Pinned::new())?))?)),
];

fn every_adaptor(upstream: impl Resource + 'static) -> Box<dyn Resource> {
    let limited = OnFailure::new(Limiting::new(Prefetching::new(upstream), 256 * MIB), |_| false);
    Box::new(Arc::new(Logging::new(Tracking::new(Statistics::new(limited)), io::sink())))
}

fn on_each_resource(test: impl Fn(&Gpu, &dyn Resource) -> Result<()>) {
    for make in RESOURCES {
        let gpu = Gpu::new(256 * MIB);
        let resource = make(&gpu.context).unwrap();
        println!("{resource:?}");
        test(&gpu, &*resource).unwrap();
        drop(resource);
        gpu.finish();
    }
}

#[test]
fn live_allocations_are_aligned_and_keep_their_own_contents() {
    on_each_resource(|gpu, resource| {
        let sizes = [1, 255, 256, 257, 4097, MIB, 3 * MIB + 1, 7];
        let blocks = sizes.map(|bytes| Block::new(resource, bytes, &gpu.stream).unwrap());
        blocks.iter().zip(1..).try_for_each(|(block, value)| block.fill(value))?;
        for (block, value) in blocks.iter().zip(1..) {
            assert_eq!(block.address % ALIGNMENT as u64, 0);
            assert!(block.holds_only(value)?);
        }
        Ok(())
    });
}

#[test]
fn zero_bytes_take_no_memory() {
    on_each_resource(|gpu, resource| {
        assert_eq!(Block::new(resource, 0, &gpu.stream)?.address, 0);
        let counters = gpu.simulator.counters();
        assert_eq!((counters.system_allocations, counters.prefetch_calls), (0, 0));
        Ok(())
    });
}

#[test]
fn memory_that_is_freed_with_work_queued_goes_to_another_stream_only_after_it() {
    on_each_resource(|gpu, resource| {
        Block::new(resource, MIB, &gpu.stream)?.fill(1)?;
        // The second of these gets what is left of the first one's memory, on a third stream.
        let null = gpu.context.default_stream();
        let blocks =
            [&gpu.other, &null].map(|stream| Block::new(resource, MIB / 4, stream).unwrap());
        blocks.iter().try_for_each(|block| block.fill(2))?;
        gpu.simulator.check().unwrap();
        assert!(blocks[0].holds_only(2)? && blocks[1].holds_only(2)?);
        Ok(())
    });
}

#[test]
fn threads_with_a_stream_each_never_share_memory() {
    on_each_resource(|gpu, resource| {
        let churn = |value: u8| -> Result<()> {
            let (stream, mut random) =
                (gpu.context.new_stream()?, fastrand::Rng::with_seed(value.into()));
            let mut live = Vec::new();
            for _ in 0..30 {
                let block = Block::new(resource, random.usize(1..MIB / 4), &stream)?;
                block.fill(value)?;
                live.push(block);
                if random.bool() {
                    live.swap_remove(random.usize(..live.len()));
                }
            }
            for block in &live {
                assert!(block.holds_only(value)?);
            }
            Ok(())
        };
        thread::scope(|scope| {
            let threads = [1, 2, 3].map(|value| scope.spawn(move || churn(value)));
            threads.into_iter().try_for_each(|thread| thread.join().unwrap())
        })
    });
}

#[test]
fn running_out_names_the_kind_of_memory_and_a_later_try_works() {
    on_each_resource(|gpu, resource| {
        for call in ["cuMemAlloc", "cuMemAllocFromPoolAsync", "cuMemAllocManaged", "cuMemHostAlloc"]
        {
            gpu.simulator.fail_next(call, CUDA_ERROR_OUT_OF_MEMORY);
        }
        let error = resource.allocate(2 * MIB, &gpu.stream).unwrap_err();
        assert!(matches!(error, Error::OutOfMemory { memory, .. } if memory == resource.kind()));
        Block::new(resource, 2 * MIB, &gpu.stream)?.fill(1)
    });
}
