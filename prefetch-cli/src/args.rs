//! The command line. The doc comments are its `--help`.

use std::num::NonZero;
use std::path::PathBuf;

use clap::{Arg, CommandFactory, Parser, Subcommand, ValueEnum};
use prefetch_core::{Compression, Memory, Policy, Size};
use prefetch_io::Decode;
use prefetch_workloads::tpch::Generator;

const EXAMPLES: &str = "\
Examples:
  prefetch run q1                                  TPC-H Q1, on 1.5 times the budget
  prefetch run q3 --input tpch --budget 4GiB       Q3, from a folder of Parquet
  prefetch run stats --input s3://bucket/events    a summary of each column
  PREFETCH_TRACE=job.jsonl prefetch run cholesky   record a job, and then ask
  prefetch replay job.jsonl --budget 50%           what it would move with less room
  prefetch report job.jsonl --html job.html        or where its time went
  prefetch completions bash > ~/.local/share/bash-completion/completions/prefetch";

/// Runs GPU workloads on more data than the GPU holds.
#[derive(Debug, Parser)]
#[command(name = "prefetch", version, after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Run a workload under a budget, and show its result and what moved
    Run(RunArgs),
    /// Show what a traced job would move under other budgets, with no GPU
    Replay(ReplayArgs),
    /// Show where a job's time and memory went, from its trace or an nsys capture
    Report(ReportArgs),
    /// Show the device, what it can do, and the settings in force
    Doctor(SharedArgs),
    /// Check results and speed on this GPU, and print a report
    Verify(VerifyArgs),
    /// Print a script that completes this command's words in a shell
    Completions { shell: clap_complete::Shell },
}

#[derive(Debug, clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct RunArgs {
    /// What to run
    pub workload: Workload,

    /// A Parquet file, or a folder with lineitem.parquet or lineitem/ (for q3, also orders and customer); for stats, any Parquet or Arrow IPC; for cholesky, a .npy file. Several make a list of files, as does a quoted pattern with *, ? or ** [default: generate the data]
    #[arg(long, value_name = "FILE|DIR|URL", required_if_eq("workload", "stats"))]
    input: Vec<PathBuf>,

    /// The rest of a list after one --input. Were they that flag's values, the workload could not follow it
    #[arg(hide = true, requires = "input")]
    more_inputs: Vec<PathBuf>,

    /// The columns for stats, or fields inside them such as jets.pt [default: all]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub columns: Vec<String>,

    /// The scale factor of generated data; 1 is about six million rows [default: 1]
    #[arg(long, value_name = "SF", value_parser = parse_scale)]
    scale: Option<f64>,

    /// The rows of cholesky's generated matrix [default: 2048]
    #[arg(long, value_name = "N")]
    pub size: Option<NonZero<usize>>,

    /// The rows of one of cholesky's tiles [default: to suit the size and the budget]
    #[arg(long, value_name = "N")]
    pub tile: Option<NonZero<usize>>,

    /// The most device memory to use, such as 512MiB, 4g, "1.5 GB" or 80%
    #[arg(long, value_name = "SIZE", conflicts_with = "oversubscribe")]
    pub budget: Option<Size>,

    /// Set the budget to the size of the data over this [default: 1.5 for generated data]
    #[arg(long, value_name = "RATIO", value_parser = parse_ratio)]
    pub oversubscribe: Option<f64>,

    /// The kind of memory [default: PREFETCH_MEMORY, or else spill]
    #[arg(long, value_name = "spill|managed|device")]
    pub memory: Option<Memory>,

    /// How to choose what leaves the device
    #[arg(long, value_name = "auto|lru|planned", default_value = "auto")]
    pub policy: Policy,

    /// Whether to compress what leaves the device [default: PREFETCH_COMPRESSION, or else auto]
    #[arg(long, value_name = "auto|off")]
    pub compression: Option<Compression>,

    /// Where to decode Parquet [default: PREFETCH_DECODE, or else auto]
    #[arg(long, value_name = "auto|cpu|gpu")]
    pub decode: Option<Decode>,

    /// How many times to run over the loaded data [default: 3 for a query, or else 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    passes: Option<u32>,

    #[command(flatten)]
    pub shared: SharedArgs,
}

impl Args {
    pub fn completions(shell: clap_complete::Shell) -> Vec<u8> {
        // The library parses these, so clap does not know their words.
        let with_words = |arg: Arg| match arg.get_id().as_str() {
            "decode" => arg.value_parser(["auto", "cpu", "gpu"]),
            "memory" => arg.value_parser(["spill", "managed", "device"]),
            "compression" => arg.value_parser(["auto", "off"]),
            "policy" => arg.value_parser(["auto", "lru", "planned"]),
            _ => arg,
        };
        let mut command = Self::command().mut_subcommands(|command| command.mut_args(with_words));
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut command, "prefetch", &mut script);
        script
    }
}

impl RunArgs {
    pub fn inputs(&self) -> Vec<&PathBuf> {
        self.input.iter().chain(&self.more_inputs).collect()
    }

    pub fn scale(&self) -> f64 {
        self.scale.unwrap_or(1.0)
    }

    /// The flags that were given and mean nothing to this run, each with what it is for.
    pub fn unused(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let is_cholesky = matches!(self.workload, Workload::Cholesky);
        let flags = [
            (
                "--scale",
                "generated TPC-H data",
                self.scale.is_some() && (is_cholesky || !self.input.is_empty()),
            ),
            (
                "--decode",
                "Parquet input",
                self.decode.is_some() && (is_cholesky || self.input.is_empty()),
            ),
            (
                "--columns",
                "stats",
                !self.columns.is_empty() && !matches!(self.workload, Workload::Stats),
            ),
            ("--size", "cholesky", self.size.is_some() && !is_cholesky),
            ("--tile", "cholesky", self.tile.is_some() && !is_cholesky),
        ];
        flags.into_iter().filter_map(|(flag, purpose, unused)| unused.then_some((flag, purpose)))
    }

    pub fn passes(&self) -> u32 {
        self.passes.unwrap_or(match self.workload {
            Workload::Q1 | Workload::Q6 | Workload::Q3 => 3,
            Workload::Stats | Workload::Cholesky => 1,
        })
    }
}

#[derive(Debug, clap::Args)]
pub struct ReplayArgs {
    /// A trace, as PREFETCH_TRACE writes it
    pub trace: PathBuf,

    /// A budget, such as 4GiB, or 50% of the most that the job holds; repeat it for a curve
    #[arg(long, value_name = "SIZE", required = true)]
    pub budget: Vec<Size>,

    /// How to choose what leaves the device; only planned sees the future
    #[arg(long, value_name = "auto|lru|planned", default_value = "auto")]
    pub policy: Policy,

    /// Whether to go by the compressed sizes that the trace has
    #[arg(long, value_name = "auto|off", default_value = "auto")]
    pub compression: Compression,

    /// Print a JSON object, or an array of them for several budgets, instead of a table
    #[arg(long)]
    pub json: bool,
}

#[derive(Debug, clap::Args)]
pub struct ReportArgs {
    /// A trace, as PREFETCH_TRACE writes it; an nsys SQLite export; or a .nsys-rep
    #[arg(value_name = "TRACE|NSYS_SQLITE")]
    pub input: PathBuf,

    /// Also write the report, with charts, as one page that needs no network
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,

    /// Print one JSON object instead of tables
    #[arg(long)]
    pub json: bool,
}

#[derive(Debug, clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct VerifyArgs {
    /// Check managed memory as well, which can stall a GPU that others share
    #[arg(long)]
    pub managed: bool,

    /// The data over the budget [default: 1.5]; with --managed, also over the GPU's free memory
    #[arg(long, value_name = "RATIO", value_parser = parse_ratio)]
    pub oversubscribe: Option<f64>,

    #[command(flatten)]
    pub shared: SharedArgs,
}

#[derive(Debug, clap::Args)]
pub struct SharedArgs {
    /// Where to run
    #[arg(long, default_value = "auto")]
    pub device: DeviceChoice,

    /// Print one JSON object instead of tables
    #[arg(long)]
    pub json: bool,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Workload {
    /// TPC-H Q1: eight aggregates for each pair of flags
    Q1,
    /// TPC-H Q6: one filtered sum
    Q6,
    /// TPC-H Q3: two joins, a group-by, and its top ten
    Q3,
    /// A summary of each column of Parquet or Arrow IPC, streamed
    Stats,
    /// The Cholesky factorisation of a matrix, in tiles
    Cholesky,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum DeviceChoice {
    /// The GPU if there is one, or else the simulator
    Auto,
    /// The first GPU
    Gpu,
    /// The simulator
    Sim,
}

fn parse_scale(text: &str) -> Result<f64, String> {
    let (least, most) = Generator::SCALES.into_inner();
    let scale = text.parse().ok().filter(|scale| Generator::SCALES.contains(scale));
    scale.ok_or_else(|| format!("expected a number from {least} to {most}"))
}

fn parse_ratio(text: &str) -> Result<f64, &'static str> {
    let ratio = text.parse().ok().filter(|ratio: &f64| ratio.is_finite() && *ratio > 0.0);
    ratio.ok_or("expected a number above 0, such as 1.5")
}
