//! `prefetch run`: load once, run some passes, and report.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use prefetch_cli::tpch::{Answer, Query, Source};
use prefetch_core::{Manager, Memory, Settings};

use crate::args::{RunArgs, Workload};
use crate::device::Target;
use crate::meter::{Meter, Pass};
use crate::report::Report;
use crate::{Result, budget, output};

pub fn run(args: &RunArgs) -> Result<()> {
    let settings = Settings::from_env()?;
    let target = Target::open(args.shared.device)?;
    let report = run_on(&target, args, settings);
    // A fault comes first, because it is the cause of any error that followed it.
    target.check()?;
    output::print(&report?, args.shared.json)
}

fn run_on(target: &Target, args: &RunArgs, settings: &Settings) -> Result<Report> {
    let query = match args.workload {
        Workload::Q1 => Query::Q1,
        Workload::Q6 => Query::Q6,
    };
    let source = match &args.input {
        Some(path) => Source::parquet(path, query)?,
        None => Source::generated(args.scale, query)?,
    };
    let manager = build_manager(target, args, settings, source.data_bytes())?;
    let stream = target.context.new_stream().map_err(prefetch_core::Error::from)?;

    let loading = progress_bar("loading rows", source.rows());
    let lineitem = source.load(&manager, &stream, |rows| loading.inc(rows))?;
    let mut prepared = lineitem.prepare(query, &manager, &stream)?;
    // Copies still queued belong to loading, not to the first pass.
    target.context.synchronize().map_err(prefetch_core::Error::from)?;
    drop(loading);

    let meter = Meter::start(&manager, target.simulator.as_ref());
    let (passes, result) = run_passes(args.passes, meter, || Ok(prepared.run(&stream)?))?;

    let (stats, pool) = (manager.stats(), manager.pool_usage()?);
    Ok(Report {
        device: target.name().to_owned(),
        modelled: target.simulator.is_some(),
        memory: manager.memory().to_string(),
        policy: args.policy.to_string(),
        rows: source.rows(),
        data_bytes: lineitem.table().size_bytes(),
        budget_bytes: manager.budget(),
        peak_device_bytes: stats.peak_device_bytes,
        peak_host_bytes: stats.peak_host_bytes,
        pool_peak_used_bytes: pool.as_ref().map(|pool| pool.peak_used_bytes),
        pool_peak_reserved_bytes: pool.as_ref().map(|pool| pool.peak_reserved_bytes),
        passes,
        result,
    })
}

fn build_manager(
    target: &Target,
    args: &RunArgs,
    settings: &Settings,
    data_bytes: usize,
) -> Result<Manager> {
    let memory = args.memory.unwrap_or(settings.memory());
    let mut builder = Manager::builder(&target.context).memory(memory).policy(args.policy);
    if let Some(bytes) = budget::choose(args, settings, memory, &target.device, data_bytes) {
        builder = builder.budget(bytes);
    }
    let manager = builder.build()?;
    // The driver pages only when the card is full, so a larger one would hide all the paging.
    if let (Some(simulator), Memory::Managed) = (&target.simulator, memory) {
        simulator.set_capacity(manager.budget());
    }
    Ok(manager)
}

fn run_passes(
    count: u32,
    mut meter: Meter<'_>,
    mut pass: impl FnMut() -> Result<Answer>,
) -> Result<(Vec<Pass>, Answer)> {
    let progress = progress_bar("running passes", count.into());
    let answer = pass()?;
    let mut passes = vec![meter.end_pass()];
    for number in 2..=count {
        progress.inc(1);
        if pass()? != answer {
            return Err(format!(
                "pass {number} gave a different answer from pass 1; this is a bug in prefetch or a \
                 fault of the device, so please report it"
            )
            .into());
        }
        passes.push(meter.end_pass());
    }
    Ok((passes, answer))
}

/// A bar on standard error, if that is a terminal. It is erased when it is dropped.
fn progress_bar(label: &'static str, steps: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {human_pos}/{human_len} {elapsed}");
    ProgressBar::new(steps)
        .with_style(style.expect("the template is well formed"))
        .with_message(label)
        .with_finish(ProgressFinish::AndClear)
}
