//! Chooses the bytes to keep resident through some launches, so that the rest loads least.
//!
//! What is kept has to fit beside the most that any one launch streams. That is a knapsack problem, so
//! this fills the room greedily, and then tries random exchanges for a bounded time.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use fastrand::Rng;
use rangemap::RangeSet;

use crate::planner::{BufferId, Span, Use};

/// About the most steps that a search takes, which is some milliseconds.
const EFFORT: usize = 60_000;
/// The exchanges that are tried for each view, if that is less.
const TRIES: usize = 48;

/// For each buffer, the ranges to keep.
#[derive(Clone, PartialEq)]
pub struct Choice(BTreeMap<BufferId, RangeSet<usize>>);

impl Choice {
    /// There is none if the launches overlap each other in too many ways to search.
    pub fn best(
        launches: &[Vec<Use>],
        room: usize,
        granule: usize,
        can_be_kept: impl Fn(BufferId) -> bool,
    ) -> Option<Self> {
        let mut search = Search::new(launches, room, granule, can_be_kept)?;
        let kept = search.run();
        let mut ranges = BTreeMap::<_, RangeSet<_>>::new();
        for (view, _) in search.views.iter().zip(kept).filter(|&(_, is_kept)| is_kept) {
            ranges.entry(view.buffer).or_default().insert(view.span.range());
        }
        Some(Self(ranges))
    }

    pub fn ranges(&self) -> impl Iterator<Item = (BufferId, Span)> {
        let ranges =
            self.0.iter().flat_map(|(&buffer, ranges)| ranges.iter().map(move |it| (buffer, it)));
        ranges.map(|(buffer, range)| (buffer, range.clone().into()))
    }

    pub fn range_of(&self, buffer: BufferId, span: Span) -> Option<Span> {
        let range = Span::from(self.0.get(&buffer)?.get(&span.start)?.clone());
        range.contains(span).then_some(range)
    }

    /// What other launches would load under it, unless one of them would not fit.
    pub fn loads(&self, launches: &[Vec<Use>], room: usize, granule: usize) -> Option<u64> {
        let size = |span: Span| span.len().next_multiple_of(granule);
        let is_streamed = |used: &Use| self.range_of(used.buffer, used.span).is_none();
        let take = |room: usize, span| room.checked_sub(size(span));
        let room = self.ranges().map(|(_, span)| span).try_fold(room, take)?;
        for uses in launches {
            uses.iter().filter(|it| is_streamed(it)).map(|it| it.span).try_fold(room, take)?;
        }
        let loads = with_loads(launches).filter(|(used, _)| is_streamed(used));
        Some(loads.map(|(_, bytes)| bytes).fold(0, u64::saturating_add))
    }
}

/// Each use, with what it loads if it is streamed: nothing, if the launch before took the same bytes.
fn with_loads(launches: &[Vec<Use>]) -> impl Iterator<Item = (Use, u64)> {
    let earlier = [&[][..]].into_iter().chain(launches.iter().map(Vec::as_slice));
    launches.iter().zip(earlier).flat_map(|(uses, before)| {
        uses.iter().map(move |&used| {
            let place = |used: &Use| (used.buffer, used.span);
            let is_there = before.binary_search_by_key(&place(&used), place).is_ok();
            (used, if used.access.reads() && !is_there { used.span.len() as u64 } else { 0 })
        })
    })
}

/// Some bytes that launches take.
struct View {
    buffer: BufferId,
    span: Span,
    bytes: u128,
    /// What it loads in all, if it is streamed.
    loads: u128,
    /// Those that it covers.
    segments: Range<usize>,
    /// Those that take it. Equal launches count as one.
    launches: Vec<usize>,
}

/// The bytes between two neighbouring edges of views.
struct Segment {
    bytes: u128,
    /// The kept views that cover it.
    keepers: u32,
}

struct Search {
    views: Vec<View>,
    /// Views to keep or to stream together: those that overlap in a chain, and each on its own.
    groups: Vec<Range<usize>>,
    segments: Vec<Segment>,
    room: u128,
    kept: Vec<bool>,
    kept_bytes: u128,
    /// What each launch streams, and the same in order of size.
    streamed: Vec<u128>,
    by_size: BTreeSet<(u128, usize)>,
    loads: u128,
}

impl Search {
    /// It starts with everything streamed.
    fn new(
        launches: &[Vec<Use>],
        room: usize,
        granule: usize,
        can_be_kept: impl Fn(BufferId) -> bool,
    ) -> Option<Self> {
        let mut loads = BTreeMap::<_, u128>::new();
        for (used, bytes) in with_loads(launches).filter(|(used, _)| can_be_kept(used.buffer)) {
            *loads.entry((used.buffer, used.span)).or_default() += u128::from(bytes);
        }
        let padded = |span: Span| (span.len() as u128).next_multiple_of(granule as u128);
        let edges = |&(buffer, span): &(BufferId, Span)| {
            [span.start as u128, span.start as u128 + padded(span)].map(|edge| (buffer, edge))
        };
        let cuts = Vec::from_iter(BTreeSet::from_iter(loads.keys().flat_map(edges)));
        let segment =
            |pair: &[(_, u128)]| Segment { bytes: pair[1].1.saturating_sub(pair[0].1), keepers: 0 };
        let view = |(key @ (buffer, span), loads)| {
            let [start, end] = edges(&key).map(|edge| cuts.partition_point(|&cut| cut < edge));
            View {
                buffer,
                span,
                bytes: padded(span),
                loads,
                segments: start..end,
                launches: vec![],
            }
        };
        let mut views: Vec<_> = loads.into_iter().map(view).collect();
        if views.iter().map(|view| view.segments.len()).sum::<usize>() > EFFORT {
            return None;
        }

        let places = |uses: &Vec<Use>| Vec::from_iter(uses.iter().map(|it| (it.buffer, it.span)));
        let mut streamed = Vec::new();
        for places in BTreeSet::from_iter(launches.iter().map(places)) {
            for place in &places {
                if let Ok(at) = views.binary_search_by_key(place, |it| (it.buffer, it.span)) {
                    views[at].launches.push(streamed.len());
                }
            }
            streamed.push(places.iter().map(|&(_, span)| padded(span)).sum());
        }
        let segments: Vec<_> = cuts.windows(2).map(segment).collect();
        Some(Self {
            groups: groups(&views, &segments),
            segments,
            room: room as u128,
            kept: vec![false; views.len()],
            kept_bytes: 0,
            by_size: streamed.iter().copied().zip(0..).collect(),
            streamed,
            loads: views.iter().map(|view| view.loads).sum(),
            views,
        })
    }

    /// Returns which views to keep.
    fn run(&mut self) -> Vec<bool> {
        let (mut order, mut rng) = (self.groups.clone(), Rng::with_seed(0));
        self.fill(&order);
        let (mut best, mut least) = (self.kept.clone(), self.loads);
        let steps: usize = self.views.iter().map(|it| it.segments.len() + it.launches.len()).sum();
        for _ in 0..(EFFORT / steps.max(1)).min(TRIES * self.views.len()) {
            if least == 0 {
                break;
            }
            let (before, loads) = (self.kept.clone(), self.loads);
            rng.shuffle(&mut order);
            self.exchange(&order, rng.usize(1..=3.min(order.len())));
            if !self.fits() || self.loads > loads + loads / 8 {
                before.into_iter().enumerate().for_each(|(view, was)| self.set(view, was));
            } else if self.loads < least - least / 64 {
                // A slight gain is not worth the greedy choice's few, long ranges.
                (best, least) = (self.kept.clone(), self.loads);
            }
        }
        best
    }

    /// Turns the first `count` groups from kept to streamed, or the reverse, and fits the others to that.
    fn exchange(&mut self, order: &[Range<usize>], count: usize) {
        let (turned, others) = order.split_at(count);
        for group in turned {
            let is_kept = group.clone().all(|view| self.kept[view]);
            group.clone().for_each(|view| self.set(view, !is_kept));
        }
        for view in others.iter().rev().flat_map(Range::clone) {
            if self.fits() {
                break;
            }
            if !turned.iter().any(|group| group.contains(&view)) {
                self.set(view, false);
            }
        }
        self.fill(others);
    }

    /// Keeps each group that still fits.
    fn fill(&mut self, groups: &[Range<usize>]) {
        let mut added = Vec::new();
        for group in groups {
            added.clear();
            added.extend(group.clone().filter(|&view| !self.kept[view]));
            added.iter().for_each(|&view| self.set(view, true));
            if !self.fits() {
                added.iter().for_each(|&view| self.set(view, false));
            }
        }
    }

    fn fits(&self) -> bool {
        self.kept_bytes + self.by_size.last().map_or(0, |&(bytes, _)| bytes) <= self.room
    }

    fn set(&mut self, index: usize, is_kept: bool) {
        if std::mem::replace(&mut self.kept[index], is_kept) == is_kept {
            return;
        }
        let view = &self.views[index];
        let if_streamed = |total: u128, own| if is_kept { total - own } else { total + own };
        self.loads = if_streamed(self.loads, view.loads);
        for segment in &mut self.segments[view.segments.clone()] {
            self.kept_bytes -= segment.bytes * u128::from(segment.keepers > 0);
            segment.keepers = if is_kept { segment.keepers + 1 } else { segment.keepers - 1 };
            self.kept_bytes += segment.bytes * u128::from(segment.keepers > 0);
        }
        for &launch in &view.launches {
            self.by_size.remove(&(self.streamed[launch], launch));
            self.streamed[launch] = if_streamed(self.streamed[launch], view.bytes);
            self.by_size.insert((self.streamed[launch], launch));
        }
    }
}

/// First the chains and lone views that save most for their room, and of those the largest. Each chain
/// is followed by its views, in order, of which a run may fit where all do not.
fn groups(views: &[View], segments: &[Segment]) -> Vec<Range<usize>> {
    let mut chains = Vec::<(Range<usize>, Range<usize>)>::new();
    for (index, view) in views.iter().enumerate() {
        match chains.last_mut() {
            Some((chain, covered)) if view.segments.start < covered.end => {
                (chain.end, covered.end) = (index + 1, covered.end.max(view.segments.end));
            }
            _ => chains.push((index..index + 1, view.segments.clone())),
        }
    }
    chains.sort_by_cached_key(|(chain, covered)| {
        let bytes: u128 = segments[covered.clone()].iter().map(|segment| segment.bytes).sum();
        let loads: u128 = views[chain.clone()].iter().map(|view| view.loads).sum();
        std::cmp::Reverse(((16 * loads + bytes / 2) / bytes, bytes))
    });
    let with_views = |(chain, _): (Range<usize>, _)| {
        let views = chain.clone().filter(|_| chain.len() > 1).map(|view| view..view + 1);
        Vec::from_iter([chain.clone()].into_iter().chain(views))
    };
    chains.into_iter().flat_map(with_views).collect()
}
