//! Chooses a run's budget from its flags, the settings and the size of its data.

use prefetch_core::{Device, Memory, Settings};

use crate::args::RunArgs;

/// Generated data is there to show spilling, so by default it does not fit.
const DEFAULT_RATIO: f64 = 1.5;

/// Room for one launch: the shortest chunk of every column, and the totals.
const ONE_LAUNCH_BYTES: usize = 64 << 10;

/// `None` leaves the choice to the library.
pub fn choose(
    args: &RunArgs,
    settings: &Settings,
    memory: Memory,
    device: &Device,
    data_bytes: usize,
) -> Option<usize> {
    if let Some(size) = args.budget {
        return Some(size.resolve(device.total_bytes));
    }
    let spills_by_default =
        args.input.is_none() && settings.device_limit().is_none() && memory != Memory::Device;
    let ratio = args.oversubscribe.or(spills_by_default.then_some(DEFAULT_RATIO))?;
    let share = (data_bytes as f64 / ratio) as usize;
    Some(share.max(ONE_LAUNCH_BYTES).min(device.default_budget()))
}
