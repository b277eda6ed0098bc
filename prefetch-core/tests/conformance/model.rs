//! Random work on several streams, against plain vectors.

use std::ops::Range;

use fastrand::Rng;
use prefetch_core::{Column, Result};

use crate::rig::{Rig, count_from, oversubscribed, plus};

const BUDGET: usize = 48 << 10;
/// Two launches' views of this many rows, padded, always fit the budget.
const MOST_ROWS: usize = 4000;

struct Twin {
    column: Column<u32>,
    values: Vec<u32>,
}

impl Twin {
    /// Some are larger than the budget.
    fn new(rig: &Rig, rng: &mut Rng) -> Result<Self> {
        let len = [700, 3000, MOST_ROWS, 20_000][rng.usize(..4)];
        let (manager, stream) = (&rig.manager, &rig.stream);
        if rng.bool() {
            return Ok(Self { column: Column::zeros(manager, stream, len)?, values: vec![0; len] });
        }
        let values = count_from(rng.u32(..1000), len);
        Ok(Self { column: Column::from_slice(manager, stream, &values)?, values })
    }

    fn some_rows(&self, len: usize, rng: &mut Rng) -> Range<usize> {
        let start = if rng.bool() { 0 } else { rng.usize(..=self.values.len() - len) };
        start..start + len
    }
}

fn play(rig: &Rig, seed: u64) -> Result<()> {
    let rng = &mut Rng::with_seed(seed);
    let streams = [rig.stream.clone(), rig.context.new_stream()?, rig.context.default_stream()];
    let mut twins = (0..8).map(|_| Twin::new(rig, rng)).collect::<Result<Vec<_>>>()?;
    for _ in 0..400 {
        let stream = &streams[rng.usize(..3)];
        rng.shuffle(&mut twins);
        let [a, b, ..] = &mut twins[..] else { unreachable!() };
        let most = a.values.len().min(b.values.len()).min(MOST_ROWS);
        let len = if rng.bool() { most } else { rng.usize(..most) };
        let (rows, other_rows) = (a.some_rows(len, rng), b.some_rows(len, rng));
        match rng.u8(..9) {
            0..=2 => {
                rig.add(
                    stream,
                    a.column.slice_mut(rows.clone()),
                    b.column.slice(other_rows.clone()),
                )?;
                let sums = plus(&a.values[rows.clone()], &b.values[other_rows]);
                a.values[rows].copy_from_slice(&sums);
            }
            3 => {
                let first = rng.u32(..1000);
                rig.fill(stream, a.column.slice_mut(rows.clone()).overwrite(), first)?;
                a.values[rows].copy_from_slice(&count_from(first, len));
            }
            4 if len > 0 => {
                let source = b.column.slice(other_rows.clone()).data_prefetch(stream)?;
                let mut target = a.column.slice_mut(rows.clone()).data_prefetch(stream)?;
                streams[rng.usize(..3)].memcpy_dtod(&source, &mut target)?;
                a.values[rows].copy_from_slice(&b.values[other_rows]);
            }
            5 => rig.manager.will_need(a.column.slice(rows))?,
            6 => rig.manager.wont_need(a.column.slice(rows))?,
            7 => *a = Twin::new(rig, rng)?,
            _ => assert_eq!(
                a.column.slice(rows.clone()).to_vec(stream)?,
                a.values[rows],
                "seed {seed}"
            ),
        }
    }
    for twin in twins {
        assert_eq!(twin.column.to_vec(&rig.stream)?, twin.values, "seed {seed}");
    }
    Ok(())
}

#[test]
fn random_work_gives_what_plain_vectors_give() {
    oversubscribed(BUDGET, |rig| (0..6).try_for_each(|seed| play(rig, seed)));
}
