//! Hints change what moves, and when.

use prefetch_core::{Column, Memory, Result};

use crate::rig::{BYTES, ROWS, Rig, count_from, oversubscribed, run};

fn loaded_by_use(rig: &Rig, column: &Column<u32>) -> Result<usize> {
    Ok(rig.moved(|| column.data_prefetch(&rig.stream).map(drop))?.0)
}

#[test]
fn will_need_loads_ahead_unless_it_is_off_or_would_push_out_what_is_needed_sooner() {
    oversubscribed(BYTES, |rig| {
        let (first, second) = (rig.column(1)?, rig.column(2)?);
        rig.spill_all()?;
        let hint = |column| rig.moved(|| rig.manager.will_need(column)).map(|moved| moved.0);
        let expected = if rig.hints { [BYTES, 0, 0] } else { [0, 0, BYTES] };
        assert_eq!([hint(&first)?, hint(&second)?, loaded_by_use(rig, &first)?], expected);
        Ok(())
    });
}

#[test]
fn what_is_kept_outlasts_a_scan_but_yields_to_a_launch_that_needs_its_room() {
    oversubscribed(2 * BYTES, |rig| {
        let kept = rig.column(1)?;
        rig.manager.keep_resident(&kept)?;
        let others = [rig.column(2)?, rig.column(3)?, rig.column(4)?];
        others.iter().try_for_each(|other| loaded_by_use(rig, other).map(drop))?;
        assert_eq!(loaded_by_use(rig, &kept)?, 0);
        rig.spill_all()?;
        assert_eq!(loaded_by_use(rig, &kept)?, BYTES);
        Ok(())
    });
}

#[test]
fn what_is_not_needed_goes_first() {
    run(&[Memory::Spill], 2 * BYTES, |rig| {
        for unwanted in 0..2 {
            let pair = [rig.column(1)?, rig.column(2)?];
            rig.manager.wont_need(&pair[unwanted])?;
            let _newcomer = Column::<u32>::zeros(&rig.manager, &rig.stream, ROWS)?;
            assert_eq!(loaded_by_use(rig, &pair[1 - unwanted])?, 0);
        }
        Ok(())
    });
}

#[test]
fn discarded_contents_are_neither_written_back_nor_loaded() {
    oversubscribed(BYTES, |rig| {
        let mut column = rig.column(0)?;
        rig.fill(&rig.stream, column.view_mut(), 1)?;
        rig.manager.discard(&mut column)?;
        assert_eq!(
            rig.moved(|| rig.spill_all().and(rig.fill(&rig.stream, column.view_mut(), 4)))?,
            (0, 0)
        );
        assert_eq!(column.to_vec(&rig.stream)?, count_from(4, ROWS));
        Ok(())
    });
}
