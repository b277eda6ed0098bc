//! Access patterns, each sized by the buffers that fit the budget and by how far it outgrows that.

use std::ops::Range;

use fastrand::Rng;

use crate::program::Program;

const PERIODS: usize = 20;

pub struct Scale {
    /// The buffers that fit the budget.
    pub capacity: usize,
    /// The buffers of the main data set.
    pub data: usize,
    pub rng: Rng,
}

pub type Pattern = (&'static str, fn(&mut Program, &mut Scale));

/// Patterns that repeat, which `auto` should learn.
pub const PERIODIC: &[Pattern] = &[
    ("loop", |p, s| repeat(|_| p.each(0..s.data))),
    ("sweeps in both directions", |p, s| repeat(|pass| sweep(p, s.data, pass))),
    ("shuffled loop", |p, s| {
        let order = shuffled(0..s.data, &mut s.rng);
        repeat(|_| p.each(order.iter().copied()));
    }),
    ("loop, 3 launches a chunk", |p, s| repeat(|_| p.each((0..3 * s.data).map(|i| i / 3)))),
    ("loop, 1 to 3 launches a chunk", |p, s| {
        repeat(|_| (0..s.data).for_each(|i| p.each(vec![i; s.rng.usize(1..=3)])));
    }),
    ("columns and a hot buffer", |p, s| columns(p, s, 1, |_, _| 0)),
    ("columns and a hot set in turn", |p, s| columns(p, s, s.capacity / 3, |step, _| step)),
    ("columns and a hot set at random", |p, s| {
        columns(p, s, (s.capacity / 16).max(2).min(s.capacity / 3), |_, rng| rng.usize(..));
    }),
    ("loop and a large hot set at random", |p, s| {
        let hot = s.capacity / 2;
        for step in 0..PERIODS * (s.data - hot) {
            p.each([hot + step % (s.data - hot)]);
            p.each((0..8).map(|_| s.rng.usize(..hot)));
        }
    }),
    ("phases of different widths", |p, s| {
        for phase in 0..PERIODS {
            let (width, size) = (1 + phase % 3, [s.capacity * 9 / 10, s.data][phase / 3 % 2]);
            let ids: Vec<_> = (phase * s.data..).take(size).collect();
            (0..3).for_each(|_| ids.chunks(width).for_each(|ids| p.read(ids.iter().copied())));
        }
    }),
    ("phases that return at random", |p, s| {
        phases(p, (0..PERIODS).map(|_| (set(s.rng.usize(..3), s.data), s.rng.usize(2..6))));
    }),
    ("loop that grows and shrinks", |p, s| {
        phases(p, (0..8).map(|i| (0..[s.data, s.capacity / 2, 2 * s.data][i % 3], 5)));
    }),
    ("loop in a new order each phase", |p, s| {
        for _ in 0..4 {
            let order = shuffled(0..s.data, &mut s.rng);
            (0..10).for_each(|_| p.each(order.iter().copied()));
        }
    }),
    ("long disjoint phases", |p, s| phases(p, (0..3).map(|i| (set(i, s.data), PERIODS)))),
    ("short disjoint phases", |p, s| phases(p, (0..PERIODS).map(|i| (set(i, s.data), 3)))),
    ("short phases that fit", |p, s| {
        let size = s.capacity * s.capacity / s.data;
        phases(p, (0..PERIODS).map(|i| (set(i, size), s.rng.usize(2..6))));
    }),
    ("phases that fit and do not", |p, s| {
        let size = |i: usize| [s.capacity * 3 / 4, s.data][i % 2];
        phases(p, (0..PERIODS).map(|i| (i * s.data..i * s.data + size(i), 4)));
    }),
    ("overlapping phases", |p, s| {
        phases(p, (0..8).map(|i| (i * s.data / 2..i * s.data / 2 + s.data, 5)));
    }),
    ("returning phases", |p, s| phases(p, (0..PERIODS).map(|i| (set(i % 2, s.data), 3)))),
    ("returning phases that fit", |p, s| {
        let sets = (s.data * 4).div_ceil(s.capacity * 3);
        let phase = |i| (set(i % sets, s.capacity * 3 / 4), s.rng.usize(2..5));
        phases(p, (0..PERIODS * sets).map(phase));
    }),
    ("loop and sweep phases", |p, s| {
        repeat(|_| p.each(0..s.data));
        repeat(|pass| sweep(p, s.data, pass + 1));
    }),
    ("two interleaved loops", |p, s| {
        let (short, long) = (s.data / 3, s.data - s.data / 3);
        (0..PERIODS * long).for_each(|i| p.each([i % long, long + i % short]));
    }),
    ("irregular period", |p, s| {
        let period: Vec<_> = (0..4 * s.data).map(|_| s.rng.usize(..s.data)).collect();
        repeat(|_| p.each(period.iter().copied()));
    }),
    ("stencil", |p, s| {
        let rows = s.data.div_ceil(2);
        repeat(|pass| {
            let (from, to) = (pass % 2 * rows, (pass + 1) % 2 * rows);
            (0..rows).for_each(|i| p.read([from + i, from + (i + 1) % rows, to + i]));
        });
    }),
    ("repeated matrix product", |p, s| repeat(|_| product(p, (s.data / 3).isqrt() + 1))),
    ("repeated Cholesky", |p, s| repeat(|_| cholesky(p, (2 * s.data).isqrt()))),
    ("loop with temporaries", |p, s| {
        for step in 0..PERIODS * s.data {
            let temporary = s.data + step;
            p.alloc_on_device(temporary);
            p.read([step % s.data, temporary]);
            p.read([temporary]);
            p.free(temporary);
        }
    }),
];

/// Patterns with little or nothing to learn, or made to mislead.
pub const APERIODIC: &[Pattern] = &[
    ("uniform", |p, s| p.each((0..PERIODS * s.data).map(|_| s.rng.usize(..s.data)))),
    ("Zipf", |p, s| {
        let range = 4.0 * s.data as f64;
        p.each((0..PERIODS * s.data).map(|_| range.powf(s.rng.f64()) as usize));
    }),
    ("sliding window", |p, s| {
        let width = s.capacity * s.capacity / s.data;
        p.each((0..PERIODS * s.data).map(|i| i / 4 + s.rng.usize(..width)));
    }),
    ("reshuffled epochs", |p, s| repeat(|_| p.each(shuffled(0..s.data, &mut s.rng)))),
    ("one-time scans past a hot set", |p, s| {
        let hot = s.capacity / 2;
        (0..PERIODS * s.data).for_each(|i| p.each([hot + i, s.rng.usize(..hot)]));
    }),
    ("loop and short-lived random hot sets", |p, s| {
        let hot = (s.capacity / 8).max(1);
        for step in 0..PERIODS * s.data {
            let first = s.data + step / (4 * s.data) * hot;
            p.read([step % s.data, first + s.rng.usize(..hot)]);
        }
    }),
    ("one matrix product", |p, s| product(p, (s.data / 3).isqrt() + 1)),
    ("one Cholesky", |p, s| cholesky(p, (2 * s.data).isqrt())),
    ("loops that turn once learnt", |p, s| repeat(|pass| sweep(p, s.data, pass / 3))),
    ("scans that break off", |p, s| {
        for _ in 0..PERIODS * s.data / 6 {
            let start = s.rng.usize(..s.data);
            p.each((start..start + 6).map(|i| i % s.data));
        }
    }),
    ("new data, each used twice", |p, s| {
        let lag = s.capacity * s.capacity / s.data / 2;
        (0..PERIODS * s.data).for_each(|i| p.each([i + lag, i]));
    }),
    ("allocations, frees and overwrites", |p, s| {
        let mut live: Vec<_> = (0..s.data).collect();
        p.each(0..s.data);
        for new in s.data..PERIODS * s.data {
            let (one, other) = (s.rng.usize(..s.data), s.rng.usize(1..s.data));
            p.launch([live[one]], s.rng.bool().then_some(live[(one + other) % s.data]));
            if s.rng.u8(..4) == 0 {
                p.free(std::mem::replace(&mut live[one], new));
                p.alloc_on_device(new);
            }
        }
    }),
];

fn repeat(period: impl FnMut(usize)) {
    (0..PERIODS).for_each(period);
}

fn set(index: usize, size: usize) -> Range<usize> {
    index * size..(index + 1) * size
}

fn shuffled(ids: Range<usize>, rng: &mut Rng) -> Vec<usize> {
    let mut ids: Vec<_> = ids.collect();
    rng.shuffle(&mut ids);
    ids
}

fn sweep(p: &mut Program, data: usize, turns: usize) {
    p.each((0..data).map(|i| if turns.is_multiple_of(2) { i } else { data - 1 - i }));
}

/// Loops over each set, so many times.
fn phases(p: &mut Program, phases: impl Iterator<Item = (Range<usize>, usize)>) {
    phases.for_each(|(set, passes)| (0..passes).for_each(|_| p.each(set.clone())));
}

/// Loops over columns in step. Each launch also has the one of `hot` buffers that `pick` chooses.
fn columns(p: &mut Program, s: &mut Scale, hot: usize, pick: fn(usize, &mut Rng) -> usize) {
    let width = (s.capacity / 2).min(4);
    let chunks = (s.data - hot).div_ceil(width);
    for step in 0..PERIODS * chunks {
        let row = (0..width).map(|column| hot + column * chunks + step % chunks);
        p.read(row.chain([pick(step, &mut s.rng) % hot]));
    }
}

fn product(p: &mut Program, n: usize) {
    for (i, j, k) in (0..n * n * n).map(|step| (step / n / n, step / n % n, step % n)) {
        p.read([i * n + k, (n + k) * n + j, (2 * n + i) * n + j]);
    }
}

fn cholesky(p: &mut Program, n: usize) {
    let tile = |row, column| row * n + column;
    for k in 0..n {
        p.read([tile(k, k)]);
        (k + 1..n).for_each(|i| p.read([tile(k, k), tile(i, k)]));
        for i in k + 1..n {
            (k + 1..i).for_each(|j| p.read([tile(i, k), tile(j, k), tile(i, j)]));
            p.read([tile(i, k), tile(i, i)]);
        }
    }
}
