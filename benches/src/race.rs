//! Runs one workload at each size, for the library and for every peer, and checks each answer.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, ensure};
use cudarc::driver::CudaContext;
use prefetch_core::{Manager, Memory, Policy, PoolUsage, Switch};
use serde::Serialize;

use crate::link::Link;
use crate::peer::{self, Course, Pinned, Torch};
use crate::timing::later_median;
use crate::workload::{Answer, Chunks, Passes, Workload};

/// A kernel that can take any time is given the link's time at this ratio when the data fits.
const NOMINAL_RATIO: f64 = 1.3;
/// Blocking LRU takes seconds for each.
const LRU_PASSES: usize = 2;

pub struct Race<'a> {
    pub context: &'a Arc<CudaContext>,
    pub budget: usize,
    pub ratios: &'a [f64],
    pub passes: usize,
    pub with_torch: bool,
    pub with_lru: bool,
}

#[derive(Debug, Serialize)]
pub struct Report {
    budget_bytes: usize,
    link: Link,
    sizes: Vec<Size>,
    pool_peak_used_bytes: u64,
    pool_peak_reserved_bytes: u64,
}

#[derive(Debug, Serialize)]
struct Size {
    ratio: f64,
    data_bytes: usize,
    chunk_bytes: usize,
    /// The link's time for what exceeds the budget, or the time with all resident if that is longer.
    floor_seconds: f64,
    contenders: Vec<Contender>,
}

#[derive(Debug, Serialize)]
struct Contender {
    name: String,
    /// The median of the passes after the first.
    later_seconds: f64,
    pass_seconds: Vec<f64>,
    /// For the library: the bytes to the device and to the host in each pass.
    moved_bytes: Vec<(u64, u64)>,
}

impl Race<'_> {
    pub fn most_bytes(&self) -> usize {
        (self.ratios.iter().copied().fold(0.0, f64::max) * self.budget as f64) as usize
    }

    pub fn run(&self, workload: &mut dyn Workload) -> Result<Report> {
        let (context, budget) = (self.context, self.budget);
        let mut torch = self.with_torch.then(|| Torch::start(workload)).transpose()?;
        let lens = workload.columns().into_iter().map(|column| column.bytes.len());
        let mut pinned = lens.map(|len| Pinned::new(context, len)).collect::<Result<Vec<_>>>()?;
        fill(&mut pinned, workload);
        let manager = |policy| {
            let builder = Manager::builder(context).memory(Memory::Spill).switch(Switch::default());
            // The peers' memory would lower the default limit, and bring the disk into it.
            let builder = builder.host_limit(usize::MAX);
            builder.budget(budget).policy(policy).build()
        };
        // They last through all the sizes, which spares pinning their host memory again.
        let managers = [manager(Policy::Planned)?, manager(Policy::Auto)?];
        let link = Link::measure(context, (budget / 4).next_power_of_two())?;
        eprintln!("  {link:.3?}");

        let mut sizes = Vec::new();
        // The largest first, so that its host memory serves the rest.
        for &ratio in self.ratios.iter().rev() {
            let size =
                self.run_size(workload, ratio, &link, &mut pinned, &managers, torch.as_mut())?;
            for Contender { name, later_seconds, pass_seconds, .. } in &size.contenders {
                let (first, later) = (pass_seconds[0] * 1e3, later_seconds * 1e3);
                let multiple = later_seconds / size.floor_seconds;
                eprintln!(
                    "  {ratio:3} {name:12} first {first:8.2} ms, later {later:8.2} ms, {multiple:6.3} x floor"
                );
            }
            sizes.insert(0, size);
        }
        let pools = managers.iter().map(Manager::pool_usage).collect::<Result<Vec<_>, _>>()?;
        let peak = |of: fn(&PoolUsage) -> u64| pools.iter().flatten().map(of).max().unwrap_or(0);
        let (used, reserved) =
            (peak(|pool| pool.peak_used_bytes), peak(|pool| pool.peak_reserved_bytes));
        ensure!(used <= budget as u64, "the pool used {used} bytes of a budget of {budget}");
        Ok(Report {
            budget_bytes: budget,
            link,
            sizes,
            pool_peak_used_bytes: used,
            pool_peak_reserved_bytes: reserved,
        })
    }

    fn run_size(
        &self,
        workload: &mut dyn Workload,
        ratio: f64,
        link: &Link,
        pinned: &mut [Pinned],
        managers: &[Manager],
        torch: Option<&mut Torch>,
    ) -> Result<Size> {
        let (context, budget, writes) = (self.context, self.budget, workload.kernel().writes);
        let row_bytes: usize = workload.columns().iter().map(|column| column.width).sum();
        let rows = managers[0].chunk_rows(row_bytes);
        let chunks = Chunks { rows, count: (ratio * budget as f64) as usize / (rows * row_bytes) };
        let data_bytes = chunks.total_rows() * row_bytes;
        let link_seconds = link.seconds(data_bytes.saturating_sub(budget), writes);

        let mut run_peer = |workload: &dyn Workload,
                            name: &str,
                            peer: fn(Course<'_>) -> Result<Passes<'_>>,
                            passes| {
            if writes {
                fill(pinned, workload);
            }
            let timed = time(peer(Course { context, workload, pinned, chunks, budget })?, passes)?;
            Contender::checked(name, timed, workload, chunks)
        };

        let nominal = link.seconds(((NOMINAL_RATIO - 1.0) * budget as f64) as usize, writes);
        let should = if data_bytes > budget { link_seconds } else { nominal };
        let mut resident = run_peer(workload, "resident", peer::resident, self.passes)?;
        for _ in 0..5 {
            if workload.calibrate(resident.later_seconds, should) {
                resident = run_peer(workload, "resident", peer::resident, self.passes)?;
            }
        }
        let floor_seconds = link_seconds.max(resident.later_seconds);
        let mut contenders = vec![resident];

        for manager in managers {
            let mut pass = workload.with_library(manager, &context.new_stream()?, chunks)?;
            context.synchronize()?;
            let mut stats = vec![manager.stats()];
            let counted = || pass().inspect(|_| stats.push(manager.stats()));
            let timed = time(Box::new(counted), self.passes)?;
            let moved = stats.windows(2).map(|pair| {
                (
                    pair[1].to_device_bytes - pair[0].to_device_bytes,
                    pair[1].to_host_bytes - pair[0].to_host_bytes,
                )
            });
            let contender =
                Contender::checked(&manager.policy().to_string(), timed, workload, chunks)?;
            contenders.push(Contender { moved_bytes: moved.collect(), ..contender });
        }
        contenders.push(run_peer(workload, "keep_most", peer::keep_most, self.passes)?);
        if !writes {
            contenders.push(run_peer(workload, "in_place", peer::in_place, self.passes)?);
        }
        if self.with_lru {
            contenders.push(run_peer(workload, "blocking_lru", peer::blocking_lru, LRU_PASSES)?);
        }
        if let Some(torch) = torch {
            let timed = torch.run(workload, chunks.total_rows(), self.passes)?;
            contenders.push(Contender::checked("pytorch", timed, workload, chunks)?);
        }
        Ok(Size { ratio, data_bytes, chunk_bytes: rows * row_bytes, floor_seconds, contenders })
    }
}

impl Contender {
    fn checked(
        name: &str,
        timed: Vec<(f64, Answer)>,
        workload: &dyn Workload,
        chunks: Chunks,
    ) -> Result<Self> {
        let (pass_seconds, answers): (Vec<_>, Vec<_>) = timed.into_iter().unzip();
        let expected = workload.expected(chunks.total_rows(), answers.len());
        ensure!(answers == expected, "{name} gave {answers:?}, and not {expected:?}");
        let later_seconds = later_median(pass_seconds.iter().copied());
        Ok(Self { name: name.to_owned(), later_seconds, pass_seconds, moved_bytes: Vec::new() })
    }
}

fn fill(pinned: &mut [Pinned], workload: &dyn Workload) {
    for (pinned, column) in pinned.iter_mut().zip(workload.columns()) {
        pinned.fill_from(column.bytes);
    }
}

/// Passes run back to back, so what one loads for the next is paid for by one of them.
fn time(mut pass: Passes<'_>, passes: usize) -> Result<Vec<(f64, Answer)>> {
    let mut last = Instant::now();
    let timed = |_| {
        let answer = pass()?;
        let began = std::mem::replace(&mut last, Instant::now());
        Ok(((last - began).as_secs_f64(), answer))
    };
    (0..passes).map(timed).collect()
}

#[cfg(test)]
mod tests {
    use prefetch_sim::Simulator;

    use super::*;
    use crate::workload::{Lineitem, Words, WordsKind};

    #[test]
    fn every_contender_gets_the_right_answers_with_no_fault() -> Result<()> {
        let simulator = Simulator::new()?;
        simulator.register_source(include_str!("../cuda/words.cu"))?;
        prefetch_kernels::register(&simulator);
        let context = simulator.context();
        // SAFETY: as in `main`.
        unsafe { context.disable_event_tracking() };
        let race = Race {
            context: &context,
            budget: 1 << 20,
            ratios: &[0.9, 1.5],
            passes: 3,
            with_torch: false,
            with_lru: false,
        };

        let contenders = |report: Report| report.sizes[1].contenders.len();
        assert_eq!(contenders(race.run(&mut Lineitem::generate(race.most_bytes()))?), 5);
        for (kind, count) in
            [(WordsKind::Update, 4), (WordsKind::Balanced, 5), (WordsKind::OneColumn, 5)]
        {
            assert_eq!(contenders(race.run(&mut Words::new(kind, race.most_bytes()))?), count);
        }
        let race = Race { with_lru: true, ..race };
        assert_eq!(contenders(race.run(&mut Words::new(WordsKind::Scan, race.most_bytes()))?), 6);
        Ok(simulator.check()?)
    }
}
