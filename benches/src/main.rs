//! The GPU benchmark: one workload's link, floor, library and peers, all in one run.

mod cholesky;
mod heap;
mod kernel;
mod launch;
mod link;
mod ops;
mod parquet;
mod peer;
mod pread;
mod race;
mod tiers;
mod timing;
mod workload;

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Parser, ValueEnum};
use cudarc::driver::CudaContext;
use prefetch_core::{Device, Size};
use prefetch_kernels::cholesky::Tiling;
use serde_json::json;

use self::race::Race;
use self::tiers::Tiers;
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
    /// The passes over the data, the first included: by default 10, or 4 where one takes a second.
    #[arg(long, value_parser = clap::value_parser!(u16).range(2..))]
    passes: Option<u16>,
    /// Leaves out the peers that take long to set up: PyTorch, and blocking LRU.
    #[arg(long)]
    quick: bool,
    /// The rows of cholesky's matrix.
    #[arg(long, default_value_t = 65_536)]
    size: usize,
    /// The rows of one of its tiles.
    #[arg(long, default_value_t = 2048)]
    tile: usize,
    /// The scale factor of q3's tables.
    #[arg(long, default_value_t = 30.0)]
    scale: f64,
    /// The rows of each of parquet's files.
    #[arg(long, default_value_t = 12_000_000)]
    rows: usize,
    /// Where to write WORKLOAD.json.
    #[arg(long, default_value = "benches/results")]
    out: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Name {
    /// Sums a chunked column.
    Scan,
    /// TPC-H Q1.
    Q1,
    /// Adds 1 to a chunked column in place.
    Update,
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
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    Device::probe()?;
    let context = CudaContext::new(0)?;
    // SAFETY: every peer orders its own streams, and is spared the cost of cudarc's events.
    unsafe { context.disable_event_tracking() };
    let device = Device::query(&context)?;
    let budget = arguments.budget.resolve(device.total_bytes);
    fs::create_dir_all(&arguments.out).with_context(|| arguments.out.display().to_string())?;

    for &name in &arguments.workloads {
        let label = format!("{name:?}").to_lowercase();
        let ratios = match (&arguments.ratios[..], name) {
            ([], Name::Scan) => &[0.9, 1.1, 1.3, 1.5, 2.0, 4.0][..],
            ([], _) => &[0.9, 1.3, 1.5, 2.0],
            (given, _) => given,
        };
        let is_slow =
            matches!(name, Name::Disk | Name::Card | Name::Parquet | Name::Join | Name::Cholesky);
        let race = Race {
            context: &context,
            budget,
            ratios,
            passes: arguments.passes.unwrap_or(if is_slow { 4 } else { 10 }).into(),
            with_torch: !arguments.quick,
            with_lru: !arguments.quick && name == Name::Scan,
        };
        eprintln!("{label}, on {}", device.name);
        let words = |kind| race.run(&mut Words::new(kind, race.most_bytes())).map(|run| json!(run));
        let tiers = Tiers { context: &context, budget, passes: race.passes };
        let mut report = match name {
            Name::Scan => words(WordsKind::Scan)?,
            Name::Update => words(WordsKind::Update)?,
            Name::Balanced => words(WordsKind::Balanced)?,
            Name::Column => words(WordsKind::OneColumn)?,
            Name::Q1 => json!(race.run(&mut Lineitem::generate(race.most_bytes()))?),
            Name::Launch => json!(launch::measure(&context)?),
            Name::Parquet => {
                let Race { context, passes, with_torch, .. } = race;
                let rows = arguments.rows;
                json!(parquet::Setup { context, budget, rows, passes, with_torch }.measure()?)
            }
            Name::Spill => tiers.spill()?,
            Name::Disk => tiers.disk()?,
            Name::Crowded => tiers.crowded()?,
            Name::Card => tiers.card()?,
            Name::Pread => json!(pread::measure(&context, budget)?),
            Name::Q3 => json!(ops::q3::measure(&context, arguments.scale, race.passes)?),
            Name::Join => json!(ops::join::measure(&context, budget, race.passes)?),
            Name::Cholesky => {
                let tiling = Tiling::new(arguments.size, arguments.tile)?;
                json!(cholesky::measure(&context, tiling, race.passes)?)
            }
        };
        report["workload"] = json!(label);
        report["device"] = json!(device.name);
        let path = arguments.out.join(label).with_extension("json");
        fs::write(&path, format!("{report}\n")).with_context(|| path.display().to_string())?;
    }
    Ok(())
}
