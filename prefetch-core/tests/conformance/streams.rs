//! Launches on several streams are ordered by the columns that they share.

use cudarc::driver::CudaStream;
use prefetch_core::{Column, Result, prefetch};

use crate::rig::{BYTES, ROWS, Rig, count_from, grid, on_each_memory, oversubscribed, plus};

#[test]
fn a_read_waits_for_a_write_and_the_next_write_for_the_read() {
    on_each_memory(2 * BYTES, |rig| {
        let (mut terms, mut sums) = (rig.column(0)?, rig.column(0)?);
        let (writer, reader) = (rig.context.new_stream()?, rig.context.default_stream());
        rig.dawdle(&writer)?;
        rig.fill(&writer, terms.overwrite(), 100)?;
        rig.dawdle(&reader)?;
        rig.dawdle(&reader)?;
        rig.add(&reader, sums.view_mut(), terms.view())?;
        rig.fill(&writer, terms.overwrite(), 5000)?;
        assert_eq!(sums.to_vec(&rig.stream)?, plus(&count_from(0, ROWS), &count_from(100, ROWS)));
        assert_eq!(terms.to_vec(&rig.stream)?, count_from(5000, ROWS));
        Ok(())
    });
}

#[test]
fn an_eviction_waits_for_a_kernel_on_a_stream_that_is_gone() {
    oversubscribed(BYTES, |rig| {
        let mut column = rig.column(0)?;
        let brief = rig.context.new_stream()?;
        rig.dawdle(&brief)?;
        rig.fill(&brief, column.view_mut(), 9)?;
        drop(brief);
        rig.spill_all()?;
        assert_eq!(column.to_vec(&rig.stream)?, count_from(9, ROWS));
        Ok(())
    });
}

#[prefetch(sums, terms)]
fn add_on_borrowed(
    rig: &Rig,
    stream: &CudaStream,
    sums: &mut Column<u32>,
    terms: &Column<u32>,
) -> Result<()> {
    let n = ROWS as u32;
    // SAFETY: these are the kernel's parameters.
    unsafe {
        stream.launch_builder(&rig.kernel("add")).arg(sums).arg(terms).arg(&n).launch(grid(n))
    }?;
    Ok(())
}

#[test]
fn streams_that_cannot_be_kept_are_ordered_too() {
    oversubscribed(2 * BYTES, |rig| {
        let (mut sums, terms) = (rig.column(0)?, rig.column(1)?);
        for _ in 0..12 {
            let brief = rig.context.new_stream()?;
            rig.dawdle(&brief)?;
            add_on_borrowed(rig, &brief, &mut sums, &terms)?;
        }
        let per_thread = rig.context.per_thread_stream();
        for _ in 0..2 {
            let add =
                || rig.dawdle(&per_thread).and(rig.add(&per_thread, sums.view_mut(), terms.view()));
            std::thread::scope(|scope| scope.spawn(add).join().unwrap())?;
        }
        rig.spill_all()?;
        assert_eq!(sums.slice(..2).to_vec(&rig.stream)?, [14, 29]);
        Ok(())
    });
}

#[test]
#[prefetch(column)]
fn plain_slices_keep_their_event_tracking_beside_columns() {
    on_each_memory(BYTES, |rig| {
        let (column, other) = (rig.column(1)?, rig.context.new_stream()?);
        let (add, fill, n) = (rig.kernel("add"), rig.kernel("fill"), ROWS as u32);
        let mut slice = other.alloc_zeros::<u32>(ROWS)?;
        rig.dawdle(&other)?;
        // SAFETY: these are the kernels' parameters.
        unsafe {
            other.launch_builder(&fill).arg(&mut slice).arg(&10u32).arg(&n).launch(grid(n))?;
            rig.stream.launch_builder(&add).arg(&mut slice).arg(&column).arg(&n).launch(grid(n))?;
        }
        assert_eq!(other.clone_dtoh(&slice)?, plus(&count_from(10, ROWS), &count_from(1, ROWS)));
        Ok(())
    });
}
