//! The GPU benchmark: one workload's link, floor, library and peers, all in one run.

mod cholesky;
mod heap;
mod kernel;
mod launch;
mod link;
mod ops;
mod parquet;
mod peer;
mod pinned;
mod pread;
mod race;
mod tiers;
mod timing;
mod turns;
mod workload;

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum};
use cudarc::driver::CudaContext;
use prefetch_core::{Device, Size};
use prefetch_kernels::cholesky::Tiling;
use serde_json::{Value, json};

use self::race::{Fixed, Race};
use self::tiers::Tiers;
use self::turns::Schedule;
use self::workload::{Lineitem, Words, WordsKind};

/// Measures a workload on the GPU with `spill` memory, checks every result, and writes JSON.
#[derive(Debug, Parser)]
struct Arguments {
    /// What to measure.
    #[arg(required = true)]
    workloads: Vec<Name>,
    /// The budget.
    #[arg(long, default_value = "4GiB")]
    budget: Size,
    /// The sizes of the data, as multiples of the budget, in place of the workload's own.
    #[arg(long, value_delimiter = ',')]
    ratios: Vec<f64>,
    /// The passes in each turn, of which the first does not count: by default 5, or 2 for join and
    /// cholesky.
    #[arg(long, value_parser = clap::value_parser!(u16).range(2..))]
    passes: Option<u16>,
    /// The turns that each contender gets.
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// Measures only these, beside the run with everything resident.
    #[arg(long, value_delimiter = ',', conflicts_with = "quick")]
    contenders: Vec<turns::Name>,
    /// Leaves out the peers that take long to set up: PyTorch, and blocking LRU.
    #[arg(long)]
    quick: bool,
    /// The rows of cholesky's matrix.
    #[arg(long, default_value_t = 65_536)]
    size: usize,
    /// The rows of one of its tiles.
    #[arg(long, default_value_t = 2048)]
    tile: usize,
    /// The scale factor of q1's and q3's tables.
    #[arg(long, default_value_t = 30.0)]
    scale: f64,
    /// The rows of each of parquet's files.
    #[arg(long, default_value_t = 12_000_000)]
    rows: usize,
    /// Files or folders for parquet to read instead. Each must start with a column of 64-bit integers.
    #[arg(long, num_args = 1..)]
    inputs: Vec<PathBuf>,
    /// Where to write WORKLOAD.json.
    #[arg(long, default_value = "benches/results")]
    out: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Name {
    /// The README's figures: launch, scan, q1, update, counters, parquet, q3, cholesky and card. The
    /// scan has fewer sizes, and no blocking LRU.
    Headline,
    /// Sums a chunked column of random words.
    Scan,
    /// TPC-H Q1, with a budget for each ratio.
    Q1,
    /// Adds 1 to a chunked column in place.
    Update,
    /// The same, on words that compress.
    Counters,
    /// A scan whose kernels take as long as the link needs.
    Balanced,
    /// Sums one allocation that is larger than the budget, through views.
    Column,
    /// The cost of launching an empty kernel.
    Launch,
    /// Spills and restores a quarter of the budget.
    Spill,
    /// A scan of which most comes from the disk.
    Disk,
    /// A scan on a card of which another library leaves only the budget.
    Crowded,
    /// A scan of 1.3 times the whole card.
    Card,
    /// Streams Parquet to the GPU: events with ragged lists, and lineitem.
    Parquet,
    /// Reads a cached file, as large as the budget, into a column.
    Pread,
    /// A Cholesky factorisation with half of its tiles fitting, whatever the budget.
    Cholesky,
    /// TPC-H Q3 with two thirds of its data fitting, whatever the budget.
    Q3,
    /// A join whose hash table is twice the budget.
    Join,
    /// A stencil between two grids, each as large as the budget, with and without last uses marked.
    Stencil,
}

const HEADLINE: [Name; 9] = {
    use Name::*;
    [Launch, Scan, Q1, Update, Counters, Parquet, Q3, Cholesky, Card]
};

fn main() -> Result<()> {
    let mut arguments = Arguments::parse();
    arguments.ratios.sort_by(f64::total_cmp);
    Device::probe()?;
    let context = CudaContext::new(0)?;
    // SAFETY: every peer orders its own streams, and is spared the cost of cudarc's events.
    unsafe { context.disable_event_tracking() };
    let device = Device::query(&context)?;
    let budget = arguments.budget.resolve(device.total_bytes);
    fs::create_dir_all(&arguments.out).with_context(|| arguments.out.display().to_string())?;

    let mut failed = Vec::new();
    for name in arguments.names() {
        let (label, start) = (format!("{name:?}").to_lowercase(), Instant::now());
        eprintln!("{label}, on {}", device.name);
        match arguments.measure(name, &context, budget) {
            Ok(mut report) => {
                (report["workload"], report["device"]) = (json!(label), json!(device.name));
                let path = arguments.out.join(label).with_extension("json");
                fs::write(&path, format!("{report}\n"))
                    .with_context(|| path.display().to_string())?;
            }
            Err(error) => {
                eprintln!("  failed: {error:#}");
                failed.push(label);
            }
        }
        eprintln!("  took {:.0?}, with its set-up", start.elapsed());
    }
    ensure!(failed.is_empty(), "these workloads failed: {}", failed.join(", "));
    Ok(())
}

impl Arguments {
    fn names(&self) -> Vec<Name> {
        let expand = |&name| if name == Name::Headline { HEADLINE.to_vec() } else { vec![name] };
        self.workloads.iter().flat_map(expand).collect()
    }

    fn measure(&self, name: Name, context: &Arc<CudaContext>, budget: usize) -> Result<Value> {
        use turns::Name::*;
        let is_full_scan = name == Name::Scan && self.workloads.contains(&name);
        let ratios = match &self.ratios[..] {
            [] if is_full_scan => &[0.9, 1.1, 1.3, 1.5, 2.0, 4.0][..],
            [] if name == Name::Q1 => &[0.9, 1.5, 2.0, 4.0, 10.0],
            [] => &[0.9, 1.5, 2.0],
            given => given,
        };
        let mut contenders = self.contenders.clone();
        if contenders.is_empty() {
            contenders = vec![Planned, Auto, Uncompressed, KeepMost, InPlace];
            contenders.extend((!self.quick).then_some(Pytorch));
            contenders.extend((!self.quick && is_full_scan).then_some(BlockingLru));
        }
        // That peer takes one column.
        contenders.retain(|&contender| contender != BlockingLru || name != Name::Q1);
        let is_slow = matches!(name, Name::Join | Name::Cholesky);
        let passes = self.passes.unwrap_or(if is_slow { 2 } else { 5 }).into();
        let schedule = &Schedule { contenders, rounds: self.rounds.into(), passes };

        let (race, tiers) = (
            Race { context, fixed: Fixed::Budget(budget), ratios, schedule },
            Tiers { context, budget, passes },
        );
        let words = |kind| race.run(&mut Words::new(kind, race.most_bytes())).map(|run| json!(run));
        Ok(match name {
            Name::Headline => unreachable!("`names` has expanded it"),
            Name::Scan => words(WordsKind::Scan)?,
            Name::Update => words(WordsKind::Update)?,
            Name::Counters => words(WordsKind::Counters)?,
            Name::Balanced => words(WordsKind::Balanced)?,
            Name::Column => words(WordsKind::OneColumn)?,
            Name::Q1 => {
                let race = Race { fixed: Fixed::Data(Lineitem::bytes_at(self.scale)), ..race };
                json!(race.run(&mut Lineitem::generate(race.most_bytes()))?)
            }
            Name::Launch => json!(launch::measure(context)?),
            Name::Parquet => {
                let (rows, with_torch) = (self.rows, schedule.has(Pytorch));
                json!(
                    parquet::Setup { context, budget, rows, passes, with_torch }
                        .measure(&self.inputs)?
                )
            }
            Name::Spill => tiers.spill()?,
            Name::Disk => tiers.disk()?,
            Name::Crowded => tiers.crowded()?,
            Name::Card => tiers.card()?,
            Name::Pread => json!(pread::measure(context, budget)?),
            Name::Q3 => json!(ops::q3::measure(context, self.scale, schedule)?),
            Name::Join => json!(ops::join::measure(context, budget, schedule)?),
            Name::Stencil => json!(ops::stencil::measure(context, budget, schedule)?),
            Name::Cholesky => {
                json!(cholesky::measure(context, Tiling::new(self.size, self.tile)?, passes)?)
            }
        })
    }
}
