//! The audit catches a write through `&` on any device.

use prefetch_core::prefetch;

use crate::rig::{BYTES, assert_fails, grid, on_each_memory};

#[test]
#[prefetch(prices)]
fn a_kernel_that_changes_what_it_was_given_for_reading_fails_by_line_and_column() {
    on_each_memory(2 * BYTES, |rig| {
        rig.manager.start_audit();
        let (mut sums, prices) = (rig.column(0)?, rig.column(1)?.with_name("prices"));
        rig.add(&rig.stream, sums.view_mut(), prices.view())?;
        assert_eq!(rig.manager.findings(), []);

        let fill = rig.kernel("fill");
        let mut launch = rig.stream.launch_builder(&fill);
        launch.arg(prices.slice(700..)).arg(&0u32).arg(&1u32);
        // SAFETY: the write is within the column, whose values are not relied on afterwards.
        let (outcome, line) = (unsafe { launch.launch(grid(1)) }, line!());
        assert_fails(outcome, &[&format!("audit.rs:{line}:"), "`prices`", "`&mut`"]);
        assert_eq!(rig.manager.findings().len(), 1);
        Ok(())
    });
}
