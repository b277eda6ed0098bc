//! Chooses a run's budget from its flags, the settings and the size of its data.

use prefetch_core::{Device, Memory, Settings};

use crate::args::RunArgs;

/// Generated data is there to show spilling, so by default it does not fit.
const DEFAULT_RATIO: f64 = 1.5;

/// What a workload knows of its size before it loads anything.
#[derive(Clone, Copy)]
pub struct Needs {
    pub data_bytes: usize,
    /// The least budget that it can run under.
    pub launch_bytes: usize,
}

/// `None` leaves the choice to the library.
pub fn choose(
    args: &RunArgs,
    settings: &Settings,
    memory: Memory,
    device: &Device,
    needs: Needs,
) -> Option<usize> {
    if let Some(size) = args.budget {
        return Some(size.resolve(device.total_bytes));
    }
    let spills_by_default =
        args.input.is_none() && settings.budget().is_none() && memory != Memory::Device;
    let ratio = args.oversubscribe.or(spills_by_default.then_some(DEFAULT_RATIO))?;
    let share = (needs.data_bytes as f64 / ratio) as usize;
    Some(share.max(needs.launch_bytes).min(device.default_budget()))
}
