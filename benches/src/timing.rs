//! How a pass is timed, and how passes become one figure.

use std::time::Instant;

use anyhow::Result;
use cudarc::driver::CudaContext;

/// The seconds that `work` takes from an idle device to an idle device, and what it returns.
pub fn time<R>(context: &CudaContext, work: impl FnOnce() -> Result<R>) -> Result<(f64, R)> {
    context.synchronize()?;
    let start = Instant::now();
    let result = work()?;
    context.synchronize()?;
    Ok((start.elapsed().as_secs_f64(), result))
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    f64::midpoint(values[(values.len() - 1) / 2], values[values.len() / 2])
}

/// The median of the passes after the first.
pub fn later_median(passes: impl IntoIterator<Item = f64>) -> f64 {
    median(passes.into_iter().skip(1))
}
