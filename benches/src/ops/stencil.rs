//! A stencil between two grids of random words, each as large as the budget.

use std::cell::RefCell;
use std::sync::Arc;

use anyhow::{Result, ensure};
use cudarc::driver::{CudaContext, CudaFunction, CudaStream, LaunchConfig};
use cudarc::nvrtc::Ptx;
use prefetch_core::{ChunkedColumn, Manager, in_step, prefetch};
use rayon::prelude::*;
use serde::Serialize;

use super::{Managers, timed};
use crate::kernel::BLOCK_THREADS;
use crate::link::Link;
use crate::turns::{Results, Schedule, Times};
use crate::workload::WORDS_PTX;

#[derive(Debug, Serialize)]
pub struct Report {
    budget_bytes: usize,
    plain: Results,
    /// With the old grid's last uses marked.
    last_use: Results,
}

struct Grids<'a> {
    stream: &'a Arc<CudaStream>,
    function: &'a CudaFunction,
    width: usize,
    old: ChunkedColumn<u64>,
    new: ChunkedColumn<u64>,
}

impl Grids<'_> {
    #[prefetch(self.old, self.new)]
    fn step(&mut self, marks_last_uses: bool) -> Result<()> {
        let old = match marks_last_uses {
            true => self.old.last_use().with_halo(self.width),
            false => self.old.with_halo(self.width),
        };
        for (_, ([above, rows, below], out)) in in_step((old, self.new.overwrite()))? {
            let (width, n) = (self.width as u32, rows.len() as u32);
            let grid_dim = (n.div_ceil(4 * BLOCK_THREADS), 1, 1);
            let config =
                LaunchConfig { grid_dim, block_dim: (BLOCK_THREADS, 1, 1), shared_mem_bytes: 0 };
            let mut launch = self.stream.launch_builder(self.function);
            launch.arg(above).arg(rows).arg(below).arg(out).arg(&width).arg(&n);
            // SAFETY: these are the kernel's parameters, and both grids have `n` words here.
            unsafe { launch.launch(config) }?;
        }
        std::mem::swap(&mut self.old, &mut self.new);
        Ok(())
    }
}

pub fn measure(context: &Arc<CudaContext>, budget: usize, schedule: &Schedule) -> Result<Report> {
    let width = (budget / 8).isqrt().next_power_of_two() / 2;
    let mut first = vec![0; budget / 8 / width * width];
    first.par_chunks_mut(width).enumerate().for_each(|(seed, row)| {
        let mut rng = fastrand::Rng::with_seed(seed as u64);
        row.fill_with(|| rng.u64(..));
    });
    let last = on_host(&first, width, schedule.rounds * schedule.passes);
    let function = &context.load_module(Ptx::from_src(WORDS_PTX))?.load_function("stencil")?;
    let (stream, mut link) = (&context.new_stream()?, Link::new(context, budget, true)?);

    let mut run = |marks_last_uses| -> Result<Results> {
        let managers = Managers::new(context, schedule, budget, 3 * budget)?;
        let grids = |manager: &Manager| {
            let old = ChunkedColumn::grid_from_slice(manager, stream, &first, width)?;
            let new = ChunkedColumn::grid_zeros(manager, stream, first.len(), width)?;
            let (old, new) = (old.with_name("even grid"), new.with_name("odd grid"));
            Ok(RefCell::new(Grids { stream, function, width, old, new }))
        };
        let grids: Vec<_> = managers.iter().map(grids).collect::<Result<_>>()?;
        let turns = grids.iter().map(|grids| {
            timed(context, move || grids.borrow_mut().step(marks_last_uses), |()| Ok(()))
        });
        let results = schedule.run(&mut link, &mut managers.contenders(turns))?;
        for grids in &grids {
            let grid = &grids.borrow().old;
            Vec::from_iter(in_step(grid)?).into_par_iter().try_for_each(|(offset, rows)| {
                let is_right = rows.to_vec(stream)? == last[offset..][..rows.len()];
                ensure!(is_right, "the chunk at word {offset} differs from the host's");
                Ok(())
            })?;
        }
        results
            .contenders
            .iter()
            .for_each(|times| print(times, results.link_rate, schedule.passes));
        Ok(results)
    };
    Ok(Report { budget_bytes: budget, plain: run(false)?, last_use: run(true)? })
}

fn on_host(first: &[u64], width: usize, steps: usize) -> Vec<u64> {
    let (mut old, mut new, zeros) = (first.to_vec(), vec![0; first.len()], vec![0; width]);
    for _ in 0..steps {
        new.par_chunks_mut(width).enumerate().for_each(|(y, out)| {
            let row = |y: usize| old.chunks(width).nth(y).unwrap_or(&zeros);
            let (north, own, south) = (row(y.wrapping_sub(1)), row(y), row(y + 1));
            for (x, out) in out.iter_mut().enumerate() {
                let [west, east] =
                    [x.wrapping_sub(1), x + 1].map(|x| own.get(x).map_or(0, |&it| it));
                *out = [north[x], south[x], west, east].into_iter().fold(own[x], u64::wrapping_add);
            }
        });
        std::mem::swap(&mut old, &mut new);
    }
    old
}

/// The floor is the link's time for the bytes of the last turn, with both directions busy.
fn print(times: &Times, link_rate: f64, passes: usize) {
    let &(loaded, written_back) = times.moved_bytes.last().expect("each contender has had a turn");
    let [loaded, written_back] = [loaded, written_back].map(|bytes| bytes as f64 / passes as f64);
    let (name, floor) =
        (format!("{:?}", times.name), f64::midpoint(loaded, written_back) / link_rate);
    eprintln!(
        "    {name:12} {:8.2} ms, {:6.3} x floor, for {:.3} GB loaded and {:.3} GB written back",
        times.later_seconds * 1e3,
        times.later_seconds / floor,
        loaded / 1e9,
        written_back / 1e9
    );
}

#[cfg(test)]
mod tests {
    use prefetch_sim::Simulator;

    use super::*;
    use crate::turns::Name;

    #[test]
    fn every_grid_is_the_hosts_and_last_uses_save_most_of_the_traffic() -> Result<()> {
        let simulator = Simulator::new()?;
        simulator.register_source(include_str!("../../cuda/words.cu"))?;
        let schedule = Schedule { contenders: vec![Name::Auto], rounds: 2, passes: 2 };
        let Report { plain, last_use, .. } = measure(&simulator.context(), 256 << 10, &schedule)?;
        let [plain, last_use] = [plain, last_use].map(|it| it.contenders[1].moved_bytes[1].1);
        assert!(0 < last_use && last_use < plain, "{last_use} of {plain}");
        Ok(simulator.check()?)
    }
}
