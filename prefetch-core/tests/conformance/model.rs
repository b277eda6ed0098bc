//! Random work on several threads and streams, against plain vectors.
//!
//! The long forms are `#[ignore]`d: run them by name, with `--ignored`.

use std::ops::Range;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use cudarc::driver::CudaStream;
use fastrand::Rng;
use prefetch_core::{
    Column, Compression, DataPrefetch, Error, ManagerBuilder, Memory, Policy, Result, Tier,
    WriteBack,
};
use tempfile::NamedTempFile;

use crate::rig::{Change, Rig, count_from, lenient, on_gpu, plus, run_leniently};

const BUDGET: usize = 64 << 10;
const HOST_LIMIT: usize = 128 << 10;
/// Two views of this many rows, padded, fit the lowest budget that is set.
const MOST_ROWS: usize = 4000;

struct Twin {
    column: Column<u32>,
    values: Vec<u32>,
    _file: Option<NamedTempFile>,
}

impl Twin {
    /// Some are larger than the budget.
    fn new(rig: &Rig, stream: &Arc<CudaStream>, rng: &mut Rng) -> Result<Self> {
        let len = [700, 3000, MOST_ROWS, 20_000][rng.usize(..4)];
        let mut values = count_from(rng.u32(..1000), len);
        // They compress well, fairly, or not at all.
        let noise = [0, 0xFFF, u32::MAX][rng.usize(..3)];
        values.iter_mut().for_each(|value| *value ^= rng.u32(..) & noise);
        let (manager, mut file) = (&rig.manager, None);
        let column = match rng.u8(..16) {
            0..5 => {
                values.fill(0);
                Column::zeros(manager, stream, len)?
            }
            5..10 if len <= MOST_ROWS => Column::adopt(manager, stream.clone_htod(&values)?)?,
            10..13 => {
                let file = file.insert(NamedTempFile::new().unwrap());
                std::fs::write(&file, bytemuck::cast_slice(&values)).unwrap();
                // A file that is new would be waited for.
                file.as_file().set_modified(std::time::UNIX_EPOCH).unwrap();
                Column::from_file(manager, stream, file, 0, len)?
            }
            _ => Column::from_slice(manager, stream, &values)?,
        };
        Ok(Self { column, values, _file: file })
    }

    fn some_rows(&self, len: usize, rng: &mut Rng) -> Range<usize> {
        let start = if rng.bool() { 0 } else { rng.usize(..=self.values.len() - len) };
        start..start + len
    }
}

/// One thread, with columns and streams of its own, and a column that all of them read.
struct Player<'a> {
    rig: &'a Rig,
    shared: &'a Twin,
    streams: [Arc<CudaStream>; 3],
    twins: Vec<Twin>,
    rng: Rng,
}

impl Player<'_> {
    fn step(&mut self) -> Result<()> {
        let Self { rig, streams, twins, rng, .. } = self;
        let (manager, stream) = (&rig.manager, &streams[rng.usize(..3)]);
        rng.shuffle(twins);
        let [a, b, ..] = &mut twins[..] else { unreachable!() };
        let b = if rng.bool() { b } else { self.shared };
        let most = a.values.len().min(b.values.len()).min(MOST_ROWS);
        let len = if rng.bool() { most } else { rng.usize(..most) };
        let (rows, other_rows) = (a.some_rows(len, rng), b.some_rows(len, rng));
        let tier = [Tier::Device, Tier::Host, Tier::Disk][rng.usize(..3)];
        let (source, terms) = (b.column.slice(other_rows.clone()), &b.values[other_rows]);
        match rng.u8(..20) {
            0..=3 => {
                rig.add(stream, a.column.slice_mut(rows.clone()), source)?;
                let sums = plus(&a.values[rows.clone()], terms);
                a.values[rows].copy_from_slice(&sums);
            }
            4 => {
                let first = rng.u32(..1000);
                rig.fill(stream, a.column.slice_mut(rows.clone()).overwrite(), first)?;
                a.values[rows].copy_from_slice(&count_from(first, len));
            }
            5 if len > 0 => {
                let (source, mut target) =
                    (source, a.column.slice_mut(rows.clone())).data_prefetch(stream)?;
                streams[rng.usize(..3)].memcpy_dtod(&source, &mut target)?;
                a.values[rows].copy_from_slice(terms);
            }
            6 => manager.will_need(a.column.slice(rows))?,
            7 => manager.wont_need(a.column.slice(rows))?,
            8 => *a = Twin::new(rig, stream, rng)?,
            9 => may_be_refused(manager.move_to(a.column.slice(rows), tier))?,
            10 => {
                // Any thread's, which its owner may be using or dropping just now.
                let buffers = manager.buffers();
                may_be_refused(buffers[rng.usize(..buffers.len())].move_to(tier))?;
            }
            11 => match rng.u8(..3) {
                0 => manager.set_budget(rng.usize(BUDGET * 3 / 4..=BUDGET))?,
                1 => drop(manager.spill_bytes(rng.usize(..BUDGET))?),
                _ => {
                    let _room = manager.reserve(4 * MOST_ROWS, Duration::MAX)?;
                    drop(Column::<u32>::zeros(manager, stream, len)?);
                }
            },
            12 => assert!(source.to_vec(stream)? == terms),
            13 | 14 if len > 0 => {
                // Such a write is not ordered against the reads of other streams.
                join(streams)?;
                let (view, change) = (a.column.slice(rows.clone()), Change::any(len, rng));
                if rng.bool() {
                    rig.tamper(stream, view, change)?;
                } else {
                    rig.tamper_through(stream, &view.data_prefetch(stream)?, change)?;
                }
                change.apply(&mut a.values[rows]);
                join(streams)?;
            }
            15 => {
                let mut dead = a.column.slice_mut(rows.clone());
                if rng.bool() {
                    dead.discard()?;
                } else {
                    let last = dead.reborrow().last_use().data_prefetch(stream)?;
                    assert!(len == 0 || stream.clone_dtoh(&last)? == a.values[rows.clone()]);
                }
                rig.fill(&streams[rng.usize(..3)], dead, 7)?;
                a.values[rows].copy_from_slice(&count_from(7, len));
            }
            _ => assert!(a.column.slice(rows.clone()).to_vec(stream)? == a.values[rows]),
        }
        let stats = manager.stats();
        assert!(stats.peak_device_bytes <= BUDGET as u64, "{stats}");
        rig.check_spill_limits();
        Ok(())
    }
}

/// Has each stream wait for the others, on the GPU.
fn join([first, others @ ..]: &[Arc<CudaStream>; 3]) -> Result<()> {
    others.iter().try_for_each(|other| first.join(other))?;
    Ok(others.iter().try_for_each(|other| other.join(first))?)
}

/// A move is refused if the column is pinned or too large, or if there is no such tier.
fn may_be_refused(outcome: Result<()>) -> Result<()> {
    match outcome {
        Err(Error::InvalidArgument(_) | Error::OverBudget { .. } | Error::Unsupported(_)) => Ok(()),
        Err(Error::OutOfMemory { advice, .. }) if advice.contains("move_to") => Ok(()),
        outcome => outcome,
    }
}

/// Each thread goes on while `goes_on` says so of the number of its steps. Returns the sum of those.
fn play(rig: &Rig, seed: u64, threads: u64, goes_on: impl Fn(u64) -> bool + Sync) -> Result<u64> {
    let shared = &Twin::new(rig, &rig.stream, &mut Rng::with_seed(seed))?;
    let play = |thread| -> Result<u64> {
        let mut rng = Rng::with_seed(seed << 8 | thread);
        let streams = [rig.stream.clone(), rig.context.new_stream()?, rig.context.default_stream()];
        let twins = (0..6).map(|_| Twin::new(rig, &streams[1], &mut rng)).collect::<Result<_>>()?;
        let (mut player, mut steps) = (Player { rig, shared, streams, twins, rng }, 0);
        while goes_on(steps) {
            player.step().inspect_err(|_| rig.check_simulator())?;
            steps += 1;
        }
        for twin in player.twins.iter().chain([shared]) {
            assert!(twin.column.to_vec(&rig.stream)? == twin.values);
        }
        Ok(steps)
    };
    println!("seed {seed}");
    let steps = thread::scope(|scope| {
        let players: Vec<_> =
            (0..threads).map(|thread| scope.spawn(move || play(thread))).collect();
        players.into_iter().map(|player| player.join().unwrap()).sum()
    });
    rig.manager.set_budget(BUDGET).and(steps)
}

fn settings(builder: ManagerBuilder, seed: u64) -> ManagerBuilder {
    let write_back = [WriteBack::Optimistic, WriteBack::Watermark, WriteBack::Pessimistic];
    let policy = [Policy::Auto, Policy::Lru][seed as usize % 2];
    let builder = builder.budget(BUDGET).host_limit(HOST_LIMIT).spill_dir(std::env::temp_dir());
    let compression = if seed == 6 { Compression::Off } else { Compression::Auto };
    builder.compression(compression).policy(policy).write_back(write_back[seed as usize % 3])
}

#[test]
fn random_work_gives_what_plain_vectors_give() {
    for (seed, threads) in [(0, 1), (1, 1), (2, 4), (3, 4), (4, 4), (6, 8), (8, 1), (12, 8)] {
        run_leniently(
            &[Memory::Spill, Memory::Managed],
            |builder| settings(builder, seed),
            |rig| {
                play(rig, seed, threads, |steps| steps < 600 / threads)?;
                let has_disk = rig.manager.memory() == Memory::Spill;
                let (stats, compresses) =
                    (rig.manager.stats(), rig.manager.compression() == Compression::Auto);
                assert_eq!(stats.from_disk_bytes > 0, has_disk);
                assert_eq!(stats.decompressed_bytes > 0, compresses);
                Ok(())
            },
        );
    }
}

fn play_long(threads: u64, goes_on: impl Fn(u64) -> bool + Sync) -> Result<()> {
    let rig = if on_gpu() {
        Rig::real(Memory::Spill, |builder| settings(builder, 0))
    } else {
        Rig::simulated(lenient().build().unwrap(), Memory::Spill, |builder| settings(builder, 0))
    };
    println!("{} operations\n{}", play(&rig, 0, threads, goes_on)?, rig.manager.stats());
    rig.finish();
    Ok(())
}

#[test]
#[ignore = "it takes minutes"]
fn a_million_operations() -> Result<()> {
    play_long(4, |steps| steps < 250_000)
}

#[test]
#[ignore = "it takes a minute"]
fn sixteen_threads_for_a_minute() -> Result<()> {
    let end = Instant::now() + Duration::from_secs(60);
    play_long(16, |_| Instant::now() < end)
}
