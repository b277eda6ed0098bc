//! Plain cudarc slices with no budget: the time when nothing has to move.

use anyhow::Result;

use super::Course;
use crate::workload::Passes;

pub fn resident(course: Course<'_>) -> Result<Passes<'_>> {
    let launcher = course.launcher()?;
    let slots = (0..course.chunks.count).map(|index| course.load(index, &launcher.stream));
    let slots = slots.collect::<Result<Vec<_>>>()?;
    Ok(course.passes(launcher, move |launcher| {
        // SAFETY: each slot holds a whole chunk.
        slots
            .iter()
            .try_for_each(|slot| unsafe { launcher.launch(&slot.addresses, course.chunks.rows) })
    }))
}
