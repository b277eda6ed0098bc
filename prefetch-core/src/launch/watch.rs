//! Has the simulator or the audit catch a kernel that does more with a column than its view allows.

use std::fmt::Write;
use std::panic::Location;
use std::sync::Arc;

use arrayvec::ArrayString;
use cudarc::driver::result;
use parking_lot::{Mutex, MutexGuard};

use super::Launch;
use super::arg::Arg;
use crate::column::Region;
use crate::driver::{self, simulator};
use crate::label::Label;
use crate::manager::{Fingerprint, Pin};
use crate::planner::Access;
use crate::{Finding, FindingKind, Manager, Result};

/// The bytes that an audited kernel is to leave alone, as they were before it.
pub(super) struct Watch {
    kept: Vec<Kept>,
    /// Another thread's kernel could be writing the rows beside this one's.
    _alone: MutexGuard<'static, ()>,
}

struct Kept {
    before: Fingerprint,
    pin: Pin,
    column: String,
    is_margin: bool,
}

impl Launch<'_> {
    /// Tells the simulator of the coming kernel's views. There is a label for each pin.
    pub(super) fn declare_views(&self, pins: &[Pin], labels: &[Arc<Label>]) {
        self.each_named(|index, name| {
            simulator::declare_view(&pins[index].view(labels[index].bytes), name)
        });
    }

    /// Starts the audit of the coming kernel. If the driver `will_launch` it, its write-only views
    /// lose their values, as they would after a spill, so that reading them is wrong in a small test too.
    pub(super) fn watch(
        &self,
        manager: &Manager,
        pins: &[Pin],
        will_launch: bool,
    ) -> Result<Watch> {
        static AUDITED_LAUNCH: Mutex<()> = Mutex::new(());
        let (stream, alone) = (self.stream.get(), AUDITED_LAUNCH.lock());
        let mut ranges = Vec::new();
        self.each_named(|index, name| {
            let pin = pins[index];
            let own = (pin.used.access == Access::Read).then(|| (pin.used.span.range(), false));
            let margins = manager.margins(pin, pins).into_iter().map(|margin| (margin, true));
            ranges
                .extend(own.into_iter().chain(margins).map(|range| (pin, name.to_owned(), range)));
        });
        if ranges.iter().any(|(_, _, (_, is_margin))| *is_margin) {
            // No stream has waited for the work on those.
            driver::wait_until_idle(stream.context())?;
        }
        let mut kept = Vec::new();
        for (pin, column, (bytes, is_margin)) in ranges {
            kept.push(Kept {
                before: Fingerprint::take(pin, bytes, stream)?,
                pin,
                column,
                is_margin,
            });
        }
        for pin in pins.iter().filter(|pin| will_launch && pin.used.access == Access::Overwrite) {
            // SAFETY: the bytes are pinned for writing, and any bits are valid in a write-only view.
            unsafe {
                result::memset_d8_async(pin.start(), 0xFF, pin.used.span.len(), stream.cu_stream())
            }?;
        }
        Ok(Watch { kept, _alone: alone })
    }

    /// Calls `visit` with the index of each pin, and the name of its column.
    fn each_named(&self, mut visit: impl FnMut(usize, &str)) {
        for (index, slot) in self.slots.iter().enumerate() {
            // A site's name that does not fit is left out.
            let mut unnamed = ArrayString::<128>::new();
            let _ = write!(unnamed, "argument {index} of {}", self.site);
            let mut pin = slot.pin;
            let mut visit_all = |(region, access): (Region<'_>, Access)| {
                region.visit(access, &mut |_| {
                    visit(pin, region.name.as_deref().unwrap_or(&unnamed));
                    pin += 1;
                });
            };
            match slot.arg {
                Arg::Column(region, access) => visit_all((region, access)),
                Arg::Table(pointers) => pointers.regions().for_each(visit_all),
                Arg::Null | Arg::Value(..) | Arg::Slice(..) => {}
            }
        }
    }
}

impl Watch {
    /// The first change, once the kernel has run.
    pub fn finding(
        self,
        launch: &Launch,
        manager: &Manager,
        pins: &[Pin],
        location: &'static Location<'static>,
    ) -> Result<Option<Finding>> {
        let site = launch.site;
        for Kept { before, pin, column, is_margin } in self.kept {
            if !before.has_changed(launch.stream.get())? {
                continue;
            }
            if !is_margin {
                return Ok(Some(Finding {
                    kind: FindingKind::ReadOnlyWrite { site },
                    location,
                    column,
                }));
            }
            // Someone may have pinned the block meanwhile, and had its other rows loaded.
            if !manager.margins(pin, pins).is_empty() {
                return Ok(Some(Finding {
                    kind: FindingKind::WriteOutsideView { site },
                    location,
                    column,
                }));
            }
        }
        Ok(None)
    }
}
