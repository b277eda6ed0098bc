//! Loops over buffers of unequal sizes and views that overlap, against the best fixed choice of what
//! to keep. The long form is `#[ignore]`d, and `--nocapture` prints its worst ratios.

use std::fmt::Write;
use std::ops::Range;

use fastrand::Rng;
use prefetch_core::Policy;
use prefetch_core::trace::Trace;
use rangemap::RangeSet;

const MIB: usize = 1 << 20;
const PASSES: usize = 30;
const FIRST_PASSES: usize = 10;

/// A buffer, and the start and the end of some of its bytes.
type View = (usize, usize, usize);
type Pass = Vec<Vec<View>>;

/// What some passes load, over buffers that start on the host.
fn loaded<'a>(
    sizes: &[usize],
    passes: impl IntoIterator<Item = &'a Pass>,
    budget: usize,
    policy: Policy,
) -> usize {
    let mut text = String::new();
    for (id, bytes) in sizes.iter().enumerate() {
        writeln!(text, r#"{{"op":"alloc","id":{id},"bytes":{bytes},"on":"host"}}"#).unwrap();
    }
    let entry = |(id, start, end): &View| {
        format!(r#"{{"id":{id},"offset":{start},"bytes":{}}}"#, end - start)
    };
    for views in passes.into_iter().flatten() {
        let read = Vec::from_iter(views.iter().map(entry)).join(",");
        writeln!(text, r#"{{"op":"launch","read":[{read}]}}"#).unwrap();
    }
    let replay = Trace::read(text.as_bytes()).unwrap().replay(budget, policy).unwrap();
    assert!(replay.peak_device_bytes <= replay.budget_bytes);
    replay.to_device_bytes as usize
}

/// The bytes that some views cover together.
fn covered<'a>(views: impl IntoIterator<Item = &'a View>) -> usize {
    let ranges = views.into_iter().map(|(id, start, end)| (id << 40) + start..(id << 40) + end);
    RangeSet::from_iter(ranges).iter().map(Range::len).sum()
}

#[derive(Debug)]
struct Loop {
    sizes: Vec<usize>,
    pass: Pass,
    budget: usize,
}

impl Loop {
    /// The seed also chooses whether it takes whole buffers or views, and one at a time or not.
    fn new(seed: u64) -> Self {
        let (mut rng, has_views, is_irregular) = (Rng::with_seed(seed), seed & 1 > 0, seed & 2 > 0);
        let size = |rng: &mut Rng| match rng.bool() {
            true => (64f64.powf(rng.f64()) * MIB as f64) as usize,
            false => rng.usize(1..64) * MIB,
        };
        let buffers = rng.usize(2..=if has_views { 5 } else { 10 });
        let sizes = Vec::from_iter((0..buffers).map(|_| size(&mut rng)));
        let mut views = Vec::from_iter((0..).zip(&sizes).map(|(id, &bytes)| (id, 0, bytes)));
        if has_views {
            let part = |_| {
                let whole @ (id, _, bytes) = views[rng.usize(..buffers)];
                let start = rng.usize(..bytes);
                if rng.u8(..5) == 0 { whole } else { (id, start, rng.usize(start + 1..=bytes)) }
            };
            views = (0..3 + seed / 4 % 8).map(part).collect();
        }
        let mut pass = Vec::from_iter(views.iter().map(|&view| vec![view]));
        if is_irregular {
            pass.extend((0..rng.usize(..6)).map(|_| Vec::from_iter(rng.choice(&views).copied())));
            for launch in &mut pass {
                launch.extend(rng.choice(&views).filter(|_| rng.u8(..3) == 0));
            }
            rng.shuffle(&mut pass);
        }
        let (least, total) = (pass.iter().map(covered).max().unwrap(), covered(&views));
        let budget = match rng.u8(..4) {
            0 => rng.usize(total..=total * 9 / 8),
            1 => rng.usize(least.max(total * 9 / 10)..=total),
            _ => rng.usize(least..=total),
        };
        Self { sizes, pass, budget }
    }

    fn loaded(&self, passes: usize, policy: Policy) -> usize {
        loaded(&self.sizes, vec![&self.pass; passes], self.budget, policy)
    }

    /// The least that a pass loads if some views stay, and each launch loads the others that it takes.
    /// Those that overlap in one launch are one view, since a kernel may write through either.
    fn best_fixed_choice(&self) -> usize {
        let join = |views: &Vec<View>| match views[..] {
            [a, b] if a.0 == b.0 && a.1 < b.2 && b.1 < a.2 => {
                vec![(a.0, a.1.min(b.1), a.2.max(b.2))]
            }
            _ => views.clone(),
        };
        let pass = Vec::from_iter(self.pass.iter().map(join));
        let mut views = pass.concat();
        views.sort_unstable();
        views.dedup();
        let loads = |choice: u32| {
            let is_kept = |view: &&View| choice >> views.binary_search(view).unwrap() & 1 == 1;
            let room = self.budget.checked_sub(covered(views.iter().filter(is_kept)))?;
            let streamed = pass.iter().map(|it| covered(it.iter().filter(|it| !is_kept(it))));
            streamed.map(|bytes| (bytes <= room).then_some(bytes)).sum::<Option<usize>>()
        };
        (0..1 << views.len()).filter_map(loads).min().unwrap()
    }
}

fn check_loops(seeds: impl Iterator<Item = u64>) {
    let (mut of_best, mut of_data, mut over_lru) = (Vec::new(), Vec::new(), Vec::new());
    for seed in seeds {
        let case = Loop::new(seed);
        let (best, data) = (case.best_fixed_choice(), covered(&case.pass.concat()));
        for policy in [Policy::Auto, Policy::Planned] {
            let all = case.loaded(PASSES, policy);
            if best == 0 {
                of_data.push((all as f64 / data as f64, seed));
            } else {
                let later = (all - case.loaded(FIRST_PASSES, policy)) / (PASSES - FIRST_PASSES);
                of_best.push((later as f64 / best as f64, seed));
            }
            if policy == Policy::Auto {
                let excess = all as f64 - 1.125 * case.loaded(PASSES, Policy::Lru) as f64;
                over_lru.push((excess / case.budget as f64, seed));
            }
        }
    }
    let worst = |name, ratios: &mut Vec<(f64, u64)>| {
        ratios.sort_by(|a, b| b.0.total_cmp(&a.0));
        let (median, hundredth) = (ratios[ratios.len() / 2].0, ratios[ratios.len() / 100].0);
        let worst = &ratios[..4];
        println!("{name}: median {median:.2}, 99% {hundredth:.2}, worst seeds {worst:.2?}");
        ratios[0].0
    };
    let of_best = worst("later passes, over the best fixed choice", &mut of_best);
    let of_data = worst("loads of what fits, over its size", &mut of_data);
    let over_lru = worst("`auto`'s loads past 9/8 of LRU's, in budgets", &mut over_lru);
    assert!(of_best <= 1.25 && of_data <= 8.0 && over_lru <= 2.0);
}

#[test]
fn loops_load_about_what_the_best_fixed_choice_does() {
    // In the first of these LRU holds a wider block, and in the others `auto` cannot match LRU.
    check_loops([655, 10_681, 11_149].into_iter().chain(0..120));
}

#[test]
#[ignore = "it takes some minutes"]
fn thousands_of_loops_load_about_what_the_best_fixed_choice_does() {
    check_loops(0..4000);
}

#[test]
fn auto_keeps_up_with_lru_when_loops_keep_changing() {
    for seed in 0..24 {
        let (Loop { sizes, pass, budget }, mut rng) = (Loop::new(seed), Rng::with_seed(seed));
        let mut passes = Vec::new();
        while passes.len() < 100 {
            let mut part = pass.clone();
            rng.shuffle(&mut part);
            part.truncate(rng.usize(1..=pass.len()));
            passes.extend(vec![part; rng.usize(1..=6)]);
        }
        let [auto, lru] = [Policy::Auto, Policy::Lru].map(|it| loaded(&sizes, &passes, budget, it));
        assert!(auto <= lru * 9 / 8 + 2 * budget, "seed {seed}: {auto} against {lru}");
    }
}

#[test]
fn a_large_buffer_is_not_evicted_for_a_small_one_nor_a_window_for_its_own_bytes() {
    let whole = |sizes: &[usize]| Vec::from_iter((0..).zip(sizes).map(|(id, &size)| (id, 0, size)));
    let cases = [
        (vec![2, 35, 4], whole(&[2, 35, 4]), 40, 700),
        (vec![2, 1, 40], whole(&[2, 1, 40]), 42, 400),
        (vec![8, 8], vec![(0, 0, 4), (0, 2, 8), (1, 3, 8)], 16, 13),
    ];
    for (sizes, views, budget, most) in cases {
        let sizes = Vec::from_iter(sizes.iter().map(|size| size * MIB));
        let pass =
            views.iter().map(|(id, start, end)| vec![(*id, start * MIB, end * MIB)]).collect();
        let case = Loop { sizes, pass, budget: budget * MIB };
        for policy in [Policy::Auto, Policy::Planned] {
            let loaded = case.loaded(100, policy) / MIB;
            assert!(loaded <= most, "{policy} loads {loaded} MiB in {case:?}");
        }
    }
}

#[test]
fn scans_whose_views_shift_keep_most_of_their_column() {
    let scan = |number: usize| {
        let offsets = (number * 0x9E37 % 255 + 1) * 4096..120 * MIB;
        let cuts = Vec::from_iter([0].into_iter().chain(offsets.step_by(MIB)).chain([120 * MIB]));
        Vec::from_iter(cuts.windows(2).map(|cut| vec![(0, cut[0], cut[1])]))
    };
    let scans = Vec::from_iter((0..30).map(scan));
    for policy in [Policy::Auto, Policy::Planned] {
        let loaded = loaded(&[120 * MIB], &scans, 110 * MIB, policy) / MIB;
        assert!(loaded <= 120 + 29 * 14, "{policy} loads {loaded} MiB");
    }
}
