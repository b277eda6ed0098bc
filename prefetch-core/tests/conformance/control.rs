//! What users of cuDF's spilling know: locks, exposed buffers, and memory that comes and goes.

use cudarc::driver::{DevicePtr, result};
use prefetch_core::{Column, Error, Memory, Tier};

use crate::rig::{BYTES, ROWS, assert_fails, count_from, on_each_memory, oversubscribed, run};

#[test]
fn locked_columns_stay_resident_and_can_still_be_written_and_dropped() {
    oversubscribed(4 * BYTES, |rig| {
        let (mut written, dropped) = (rig.column(0)?.with_name("written"), rig.column(0)?);
        rig.spill_all()?;
        let lock = rig.manager.spill_lock((written.slice(..1), &dropped))?;
        rig.scan(&rig.columns(6)?)?;
        assert_eq!(rig.moved(|| rig.fill(&rig.stream, written.view_mut(), 3))?, (0, 0));
        assert_eq!(rig.manager.tier_of(&dropped)?, Tier::Device);
        assert_fails(rig.spill_all(), &["2 spill locks of this thread", "`written`"]);
        drop(dropped);
        drop(lock);
        rig.spill_all()?;
        assert!(written.to_vec(&rig.stream)? == count_from(3, ROWS));
        Ok(())
    });
}

#[test]
fn a_lock_that_does_not_fit_pins_nothing() {
    oversubscribed(2 * BYTES, |rig| {
        let columns = rig.columns(3)?;
        assert_fails(rig.manager.spill_lock(Vec::from_iter(&columns)), &["`spill_lock`", "budget"]);
        rig.spill_all()
    });
}

#[test]
fn a_lock_does_not_take_bytes_from_under_a_guard_that_is_writing_them() {
    oversubscribed(2 * BYTES, |rig| {
        let mut column = rig.column(0)?;
        rig.spill_all()?;
        let (low, high) = column.view_mut().split_at(1024);
        let _writing = low.data_prefetch(&rig.stream)?;
        assert_fails(rig.manager.spill_lock(high), &["being written"]);
        Ok(())
    });
}

#[test]
fn an_exposed_column_keeps_its_address_and_what_is_written_there() {
    oversubscribed(3 * BYTES, |rig| {
        let mut column = rig.column(1)?.with_name("raw");
        rig.spill_all()?;
        assert_fails(column.expose(&rig.context.per_thread_stream()), &["per-thread"]);
        let address = column.expose(&rig.stream)?;
        rig.scan(&rig.columns(5)?)?;
        assert_fails(rig.spill_all(), &["1 exposed column", "`raw`"]);
        rig.dawdle(&rig.stream)?;
        // SAFETY: the address is the column's, and this is the stream that exposed it.
        unsafe { result::memset_d8_async(address, 0, 8, rig.stream.cu_stream()) }?;
        assert_eq!(column.slice(..3).to_vec(&rig.context.new_stream()?)?, [0, 0, 3]);
        assert_eq!(column.expose(&rig.stream)?, address);
        assert_eq!(rig.manager.stats().exposed_bytes, BYTES as u64);
        drop(column);
        assert_eq!(rig.manager.stats().exposed_bytes, 0);
        rig.spill_all()
    });
}

#[test]
fn an_adopted_slice_is_a_column_like_any_other() {
    on_each_memory(2 * BYTES, |rig| {
        let other = rig.context.new_stream()?;
        rig.dawdle(&other)?;
        let slice = other.clone_htod(&count_from(5, ROWS - 1))?;
        let address = slice.device_ptr(&other).0;
        let column = Column::adopt(&rig.manager, slice)?;
        let guard = column.data_prefetch(&rig.stream)?;
        let is_in_place = guard.device_ptr(&rig.stream).0 == address;
        assert_eq!(is_in_place, rig.manager.memory() != Memory::Managed);
        assert!(rig.stream.clone_dtoh(&guard)? == count_from(5, ROWS - 1));
        drop(guard);
        if rig.manager.memory() != Memory::Device {
            rig.spill_all()?;
        }
        assert!(column.to_vec(&rig.stream)? == count_from(5, ROWS - 1));
        assert!(Column::adopt(&rig.manager, rig.stream.alloc_zeros::<u8>(0)?)?.is_empty());
        Ok(())
    });
}

#[test]
fn a_slice_that_cannot_be_adopted_comes_back() {
    run(&[Memory::Spill, Memory::Device], BYTES / 2, |rig| {
        let slice = rig.stream.clone_htod(&count_from(5, ROWS))?;
        let (error, slice) = Column::adopt(&rig.manager, slice).unwrap_err().into_parts();
        assert!(error.to_string().contains("budget"), "{error}");
        assert!(rig.stream.clone_dtoh(&slice)? == count_from(5, ROWS));
        Ok(())
    });
}

#[test]
fn the_budget_changes_while_running_but_never_below_what_is_pinned() {
    oversubscribed(9 * BYTES, |rig| {
        let columns = rig.columns(8)?;
        rig.manager.move_to(Vec::from_iter(&columns), Tier::Device)?;
        rig.manager.set_budget(3 * BYTES)?;
        assert_eq!(rig.manager.stats().device_bytes, 3 * BYTES as u64);
        assert!(rig.moved(|| rig.scan(&columns))?.0 >= 5 * BYTES);
        assert!(rig.manager.stats().device_bytes <= 3 * BYTES as u64);

        let guard = columns[0].data_prefetch(&rig.stream)?;
        assert!(matches!(rig.manager.set_budget(BYTES / 2), Err(Error::Pinned { .. })));
        assert_eq!(rig.manager.budget(), 3 * BYTES);
        drop(guard);

        rig.manager.set_budget(9 * BYTES)?;
        rig.scan(&columns)?;
        assert_eq!(rig.moved(|| rig.scan(&columns))?, (0, 0));
        Ok(())
    });
}

#[test]
fn asked_for_bytes_it_spills_so_many_and_nothing_that_is_pinned() {
    run(&[Memory::Spill], 4 * BYTES, |rig| {
        let columns = rig.columns(4)?;
        let guard = columns[0].data_prefetch(&rig.stream)?;
        assert_eq!(rig.manager.spill_bytes(BYTES + 1)?, 2 * BYTES);
        assert_eq!(rig.manager.spill_bytes(usize::MAX)?, BYTES);
        assert_eq!(rig.manager.spill_bytes(1)?, 0);
        drop(guard);
        rig.scan(&columns)
    });
}
