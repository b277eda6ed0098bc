//! Stretches of time, in seconds on the capture's clock.

#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub start: f64,
    pub end: f64,
}

impl Span {
    /// One that ends before it starts is empty.
    pub fn from_ns(start: i64, end: i64) -> Self {
        Self { start: seconds(start), end: seconds(end.max(start)) }
    }

    pub fn seconds(self) -> f64 {
        self.end - self.start
    }
}

pub fn seconds(ns: i64) -> f64 {
    ns as f64 / 1e9
}

/// Adds up from 0, where `Iterator::sum` starts from -0.
pub fn sum(seconds: impl IntoIterator<Item = f64>) -> f64 {
    seconds.into_iter().fold(0.0, |sum, seconds| sum + seconds)
}

/// When at least one of several things was going on: spans that are sorted and apart.
#[derive(Debug, Default)]
pub struct Busy(Vec<Span>);

impl Busy {
    pub fn seconds(&self) -> f64 {
        sum(self.0.iter().map(|span| span.seconds()))
    }

    /// From its first moment to its last.
    pub fn extent(&self) -> Option<Span> {
        Some(Span { start: self.0.first()?.start, end: self.0.last()?.end })
    }

    pub fn seconds_within(&self, window: Span) -> f64 {
        let rest = &self.0[self.0.partition_point(|span| span.end <= window.start)..];
        let inside = rest.iter().take_while(|span| span.start < window.end);
        sum(inside.map(|span| (span.end.min(window.end) - span.start.max(window.start)).max(0.0)))
    }

    pub fn seconds_shared_with(&self, other: &Self) -> f64 {
        sum(self.0.iter().map(|&span| other.seconds_within(span)))
    }
}

impl FromIterator<Span> for Busy {
    fn from_iter<I: IntoIterator<Item = Span>>(spans: I) -> Self {
        let mut spans = Vec::from_iter(spans);
        spans.sort_unstable_by(|left, right| left.start.total_cmp(&right.start));
        spans.dedup_by(|next, union| {
            let joins = next.start <= union.end;
            if joins {
                union.end = union.end.max(next.end);
            }
            joins
        });
        Self(spans)
    }
}
