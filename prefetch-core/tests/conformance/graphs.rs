//! Graphs keep their columns in place, and are ordered like launches.

use prefetch_core::{Error, Memory, Tier};

use crate::rig::{BYTES, ROWS, assert_fails, count_from, oversubscribed, run};

#[test]
fn a_graph_runs_on_columns_that_were_spilled_and_pins_them_for_its_life() {
    oversubscribed(4 * BYTES, |rig| {
        let (mut sums, terms) = (rig.column(0)?, rig.column(1)?);
        rig.spill_all()?;
        let graph = rig.manager.capture(|stream| {
            rig.add(stream, sums.view_mut(), terms.view())?;
            let mut first = sums.slice_mut(..1).overwrite().data_prefetch(stream)?;
            Ok::<_, Error>(stream.memset_zeros(&mut first)?)
        })?;
        assert!(sums.to_vec(&rig.stream)? == count_from(0, ROWS), "capturing runs nothing");
        assert_fails(rig.spill_all(), &["captured column"]);

        for stream in [&rig.stream, &rig.context.new_stream()?, &rig.stream] {
            rig.dawdle(stream)?;
            // SAFETY: nothing else is using the columns.
            unsafe { graph.launch(stream) }?;
            rig.scan(&rig.columns(3)?)?;
            assert_eq!(rig.manager.tier_of((&sums, &terms))?, Tier::Device);
        }
        drop(graph);
        rig.spill_all()?;
        assert_eq!(sums.slice(..3).to_vec(&rig.stream)?, [0, 7, 11]);
        Ok(())
    });
}

#[test]
fn a_graph_whose_column_was_dropped_is_not_launched() {
    oversubscribed(BYTES, |rig| {
        let mut column = rig.column(0)?;
        let graph = rig.manager.capture(|stream| rig.fill(stream, column.view_mut(), 1))?;
        drop(column);
        // SAFETY: it is refused.
        assert_fails(unsafe { graph.launch(&rig.stream) }, &["dropped"]);
        Ok(())
    });
}

#[test]
fn a_capture_that_outgrows_the_budget_fails_and_leaves_nothing_pinned() {
    oversubscribed(2 * BYTES, |rig| {
        let mut columns = rig.columns(3)?;
        let captured = rig.manager.capture(|stream| {
            columns.iter_mut().try_for_each(|column| rig.fill(stream, column.view_mut(), 9))
        });
        assert_fails(captured, &["`fill`", "2 captured columns"]);
        rig.scan(&columns)
    });
}

#[test]
fn a_guard_that_leaves_its_capture_is_as_any_other() {
    oversubscribed(2 * BYTES, |rig| {
        let (mut column, mut escaped) = (rig.column(3)?, None);
        let graph = rig.manager.capture(|stream| {
            let guard = escaped.insert(column.data_prefetch_mut(stream)?);
            Ok::<_, Error>(stream.memset_zeros(guard)?)
        })?;
        drop(graph);
        assert_fails(rig.spill_all(), &["1 guard"]);
        rig.stream.memcpy_htod(&count_from(8, ROWS), escaped.as_mut().unwrap())?;
        drop(escaped);
        rig.spill_all()?;
        assert!(column.to_vec(&rig.stream)? == count_from(8, ROWS));
        Ok(())
    });
}

#[test]
fn a_guard_from_before_a_capture_is_pinned_by_the_graph_unless_its_address_would_not_last() {
    run(&[Memory::Spill], 3 * BYTES, |rig| {
        let (source, mut target) = (rig.column(3)?, rig.column(0)?);
        for rows in [1024, ROWS] {
            rig.spill_all()?;
            let guard = source.slice(..rows).data_prefetch(&rig.stream)?;
            let graph = rig.manager.capture(|stream| {
                Ok::<_, Error>(stream.memcpy_dtod(&guard, &mut target.data_prefetch_mut(stream)?)?)
            });
            drop(guard);
            if rows < ROWS {
                assert_fails(graph, &["take the guard inside"]);
                continue;
            }
            assert_fails(rig.scan(&rig.columns(1)?), &["captured column"]);
            // SAFETY: nothing else is using the columns.
            unsafe { graph?.launch(&rig.stream) }?;
        }
        assert!(target.to_vec(&rig.stream)? == count_from(3, ROWS));
        Ok(())
    });
}
