//! Graphs keep their columns in place, and are ordered like launches.

use prefetch_core::{Error, Tier};

use crate::rig::{BYTES, ROWS, assert_fails, count_from, oversubscribed};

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
