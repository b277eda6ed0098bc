//! Copies and views between the kinds of memory.

use std::sync::Arc;

use cudarc::driver::result;
use cudarc::driver::sys::CUresult;
use prefetch_core::resource::{Limiting, Plain, Statistics};
use prefetch_core::{Column, Memory};
use prefetch_io::device::{Buffer, Device, MemoryManager};

use super::foreign::Scrambled;
use super::{Gpu, LARGE, bytes_of};
use crate::files::assert_fails_with;
use crate::sources::noise;

#[test]
fn bytes_survive_a_copy_between_any_two_kinds() {
    let gpu = Gpu::new();
    let kinds = gpu.kinds();
    for bytes in [noise(3), noise(1000), noise(LARGE)] {
        let original = Buffer::from(bytes.clone());
        for from in &kinds {
            let source = original.copy(from).unwrap().slice(3..);
            for to in &kinds {
                let copy = source.copy(to).unwrap();
                assert_eq!((copy.device(), copy.memory_manager().kind()), (to.device(), to.kind()));
                assert!(bytes_of(&copy) == bytes[3..], "{from} to {to}");
            }
        }
    }
}

#[test]
fn a_view_is_made_wherever_the_memory_can_be_used_and_moves_nothing() {
    let gpu = Gpu::new();
    let foreign = MemoryManager::foreign(Scrambled::default());
    let kinds = [MemoryManager::host(), gpu.pinned(), gpu.device(), foreign];
    let kinds: Vec<_> = kinds.into_iter().chain(gpu.managed()).collect();
    // A row for each source, and a column for each target, in that order.
    let views = ["v....", "vvv..", "..v..", "...v.", "v.v.v"];
    for (from, row) in kinds.iter().zip(views) {
        let source = Buffer::from(noise(100)).copy(from).unwrap();
        assert_eq!(source.as_host().is_some(), row.starts_with('v'), "{from}");
        for (to, is_view) in kinds.iter().zip(row.chars().map(|mark| mark == 'v')) {
            let either = source.view_or_copy(to).unwrap();
            assert_eq!(either.address() == source.address(), is_view, "{from} as {to}");
            assert_eq!(bytes_of(&either), noise(100));
            match source.view(to) {
                Ok(view) => assert!(is_view && view.address() == source.address()),
                refused => assert_fails_with(refused, &[&from.to_string(), "view_or_copy"]),
            }
        }
    }
}

#[test]
fn another_gpus_memory_is_copied_through_the_host() {
    let (first, second) = (Gpu::new(), Gpu::new());
    let source = Buffer::from(noise(LARGE)).copy(&first.device()).unwrap();
    let there = source.view_or_copy(&second.device()).unwrap();
    let ordinal = second.stream.context().ordinal();
    assert_eq!(there.device(), Device::Cuda(ordinal));
    assert!(Gpu::peek(&second.stream, there.address(), LARGE) == noise(LARGE));
}

#[test]
fn a_copy_follows_the_work_on_the_buffers_stream() {
    let gpu = Gpu::new();
    let stream = gpu.stream.context().new_stream().unwrap();
    let buffer = MemoryManager::new(Plain::new(), &stream).allocate(1000).unwrap();
    for (byte, to) in (1..).zip(gpu.kinds()) {
        // SAFETY: the buffer has these bytes, and outlives the work on its stream.
        unsafe { result::memset_d8_async(buffer.address(), byte, 1000, stream.cu_stream()) }
            .unwrap();
        assert_eq!(bytes_of(&buffer.copy(&to).unwrap()), [byte; 1000]);
    }
}

#[test]
fn only_a_buffer_that_nothing_shares_is_written() {
    let mut buffer = MemoryManager::host().allocate(4).unwrap();
    buffer.as_host_mut().unwrap().copy_from_slice(b"abcd");
    let arrow = buffer.slice(1..=2).to_arrow().unwrap();
    assert_eq!((arrow.as_slice(), arrow.as_ptr() as u64), (&b"bc"[..], buffer.address() + 1));
    assert!(buffer.as_host_mut().is_none());

    let mut back = Buffer::from(arrow);
    assert!(back.address() == buffer.address() + 1 && back.as_host_mut().is_none());
    drop(back);
    assert!(buffer.as_host_mut().is_some());
}

#[test]
fn a_resources_limits_and_statistics_apply() {
    let gpu = Gpu::new();
    let resource = Arc::new(Statistics::new(Limiting::new(Plain::new(), 4096)));
    let memory = MemoryManager::new(resource.clone(), &gpu.stream);
    let slice = memory.allocate(4096).unwrap().slice(..1);
    assert_eq!(resource.counts().current_bytes, 4096);
    assert_fails_with(memory.allocate(1), &["out of device memory"]);
    drop(slice);
    assert_eq!(resource.counts().current_bytes, 0);
    assert_fails_with(MemoryManager::host().allocate(usize::MAX), &["no room"]);
}

#[test]
fn a_column_is_a_buffer_while_it_is_pinned_and_a_buffer_copies_to_a_column() {
    let gpu = Gpu::new();
    let (manager, values) = (gpu.manager(Memory::Spill, 1 << 20), Vec::from_iter(0..1000u32));
    let column = Arc::new(Column::from_slice(&manager, &gpu.stream, &values).unwrap());
    gpu.fill_budget(&manager).unwrap();

    let buffer = Buffer::from_column(column, &gpu.stream).unwrap();
    assert!(gpu.fill_budget(&manager).is_err());
    for to in gpu.kinds() {
        let copy = buffer.copy(&to).unwrap().to_column::<u32>(&manager, &gpu.stream).unwrap();
        assert_eq!(copy.to_vec(&gpu.stream).unwrap(), values, "{to}");
    }
    assert_fails_with(buffer.slice(1..).to_column::<u32>(&manager, &gpu.stream), &["3999 bytes"]);
    drop(buffer);
    gpu.fill_budget(&manager).unwrap();
}

#[test]
fn a_buffer_of_the_per_thread_stream_is_loaded_before_another_thread_reads_it() {
    for _ in 0..8 {
        let gpu = Gpu::new();
        let (manager, stream) =
            (gpu.manager(Memory::Spill, 1 << 20), gpu.stream.context().per_thread_stream());
        let column = Column::from_slice(&manager, &stream, &noise(4096)).unwrap();
        let buffer = Buffer::from_column(Arc::new(column), &stream).unwrap();
        assert!(std::thread::spawn(move || bytes_of(&buffer)).join().unwrap() == noise(4096));
    }
}

#[test]
fn a_buffer_is_refused_in_a_capture_which_would_never_have_loaded_it() {
    let gpu = Gpu::new();
    // Another test's wait for a real GPU's context would break the capture.
    let Some(_) = gpu.simulator else { return };
    let manager = gpu.manager(Memory::Spill, 1 << 20);
    let column = Arc::new(Column::from_slice(&manager, &gpu.stream, &noise(4096)).unwrap());
    let graph = manager.capture(|stream| Buffer::from_column(column, stream).map(drop));
    assert_fails_with(graph, &["capturing", "before the capture"]);
    let graph = manager.capture(|on| MemoryManager::new(Plain::new(), on).allocate(64).map(drop));
    assert_fails_with(graph, &["capturing"]);
}

#[test]
fn a_copy_whose_wait_fails_has_ended_before_its_memory_is_used_again() {
    let gpu = Gpu::new();
    let Some(simulator) = &gpu.simulator else { return };
    let from = Buffer::from(noise(4096)).copy(&gpu.device()).unwrap();
    let (to, before) = (gpu.pinned(), simulator.counters().copied_to_host_bytes);
    simulator.fail_nth("cuStreamSynchronize", 2, CUresult::CUDA_ERROR_UNKNOWN);
    assert!(from.copy(&to).is_err());
    assert_eq!(simulator.counters().copied_to_host_bytes, before + 4096);
}
