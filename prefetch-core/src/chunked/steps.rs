//! Cuts several chunked columns at the same rows, whatever their types.

use super::ChunkedColumn;
use crate::column::{Region, Uses};
use crate::planner::Access;
use crate::{Column, DataType, Declaration, Error, Plan, Result};

/// Cannot be named outside this crate, which seals [`Chunked`](super::Chunked).
#[derive(Clone)]
#[expect(missing_debug_implementations)]
pub struct Steps<'a> {
    members: Vec<Member<'a>>,
    /// The rows of the current step.
    start: usize,
    end: usize,
    /// The members that have given their part of it.
    taken: usize,
}

#[derive(Clone)]
struct Member<'a> {
    /// The rows that are left, last first, or `None` for a column that is not there.
    chunks: Option<Vec<Region<'a>>>,
    /// The chunk of its latest part, up to that part's end.
    behind: Option<Region<'a>>,
    how: How,
}

/// How a step takes its part of a column.
#[derive(Clone, Copy, Debug)]
pub(super) struct How {
    pub access: Access,
    /// The rows on each side of it that it takes too.
    pub halo: usize,
    /// Whether the rows that no later step takes are dead afterwards.
    pub is_last_use: bool,
}

impl From<Access> for How {
    fn from(access: Access) -> Self {
        Self { access, halo: 0, is_last_use: false }
    }
}

impl<'a> Steps<'a> {
    /// Not `Default`, by which users could make one, and take a column's rows as another type.
    pub(super) fn new() -> Self {
        Self { members: Vec::new(), start: 0, end: 0, taken: 0 }
    }

    pub(super) fn add<T: DataType>(
        &mut self,
        column: Option<&'a ChunkedColumn<T>>,
        how: impl Into<How>,
    ) {
        let chunks = column.map(|column| {
            let mut chunks: Vec<_> = column.chunks().iter().rev().map(Column::region).collect();
            chunks.retain(|chunk| chunk.len() > 0);
            chunks
        });
        self.members.push(Member { chunks, behind: None, how: how.into() });
    }

    /// Starts the next step, and returns its row offset. Each member must then be taken in turn.
    pub(super) fn advance(&mut self) -> Option<usize> {
        let rows =
            self.present().filter_map(|chunks| chunks.last()).map(|chunk| chunk.len()).min()?;
        (self.start, self.end, self.taken) = (self.end, self.end + rows, 0);
        Some(self.start)
    }

    /// The next member's part of the step.
    pub(super) fn take(&mut self) -> Option<Region<'a>> {
        self.take_with_halo().map(|[_, part, _]| part)
    }

    /// The same, between the rows before and after it. Neither reaches past one chunk.
    pub(super) fn take_with_halo(&mut self) -> Option<[Region<'a>; 3]> {
        self.taken += 1;
        let Member { chunks, behind, how } = &mut self.members[self.taken - 1];
        let (chunks, rows) = (chunks.as_mut()?, self.end - self.start);
        let chunk = chunks.pop().expect("the members are equally long");
        if rows < chunk.len() {
            chunks.push(chunk.rows(rows, chunk.len()));
        }
        let (part, none) = (chunk.rows(0, rows), chunk.rows(0, 0));
        let before = behind.replace(part.back_to_start());
        let before = before.map_or(none, |it| it.rows(it.len().saturating_sub(how.halo), it.len()));
        let after = chunks.last().map_or(none, |next| next.rows(0, next.len().min(how.halo)));
        if !how.is_last_use {
            return Some([before, part, after]);
        }
        // What is left is the next step's halo.
        let dead =
            (before.len() + rows).saturating_sub(if chunks.is_empty() { 0 } else { how.halo });
        Some([before.dying(dead), part.dying(dead.saturating_sub(before.len())), after])
    }

    pub(super) fn check(&self) -> Result<()> {
        let rows = |chunks: &Vec<Region<'_>>| chunks.iter().map(|chunk| chunk.len()).sum::<usize>();
        let lengths: Vec<_> = self.present().map(rows).collect();
        if lengths.windows(2).any(|pair| pair[0] != pair[1]) {
            let message =
                format!("columns in step must be equally long, but have {lengths:?} rows");
            return Err(Error::InvalidArgument(message));
        }
        let has_halos = self.members.iter().any(|member| member.how.halo > 0);
        let has_writers = self.members.iter().any(|member| member.how.access.writes());
        if !has_halos && (lengths.len() == 1 || !has_writers) {
            return Ok(());
        }
        self.preview(|offset, step| {
            for &([before, part, after], How { access, halo, .. }) in step {
                [before, part, after].into_iter().try_for_each(Region::prepare)?;
                let left = lengths[0] - offset - part.len();
                let message = if access.writes() && !part.is_cut_at(0) {
                    format!(
                        "a chunk ends at row {offset}, inside a byte of a writable column's bitmap; \
                         give that column the same chunks as the others"
                    )
                } else if before.len() < halo.min(offset) || after.len() < halo.min(left) {
                    format!(
                        "at row {offset}, a halo of {halo} rows lies in several chunks; give all the \
                         columns the same chunks, none but the last shorter than the halo"
                    )
                } else {
                    continue;
                };
                return Err(Error::InvalidArgument(message));
            }
            Ok(())
        })
    }

    /// Declares the steps as a plan, if their manager has a use for one.
    pub(super) fn declare(&self) -> Result<Option<Declaration>> {
        let manager = self.present().flatten().next().map(|chunk| chunk.manager());
        let Some(manager) = manager.filter(|manager| manager.wants_plans()) else {
            return Ok(None);
        };
        let mut plan = Plan::new();
        self.preview(|_, step| {
            let mut uses = Uses::default();
            for (parts, how) in step {
                let mut parts = parts.iter().filter(|part| part.len() > 0);
                parts.try_for_each(|&part| uses.add("in_step", part, how.access))?;
            }
            plan.push(&uses)
        })?;
        manager.declare(&plan).map(Some)
    }

    /// Shows each coming step, with its row offset, and takes none.
    fn preview(
        &self,
        mut visit: impl FnMut(usize, &[([Region<'a>; 3], How)]) -> Result<()>,
    ) -> Result<()> {
        let (mut steps, mut step) = (self.clone(), Vec::new());
        while let Some(offset) = steps.advance() {
            step.clear();
            step.extend(
                self.members
                    .iter()
                    .filter_map(|member| Some((steps.take_with_halo()?, member.how))),
            );
            visit(offset, &step)?;
        }
        Ok(())
    }

    fn present(&self) -> impl Iterator<Item = &Vec<Region<'a>>> {
        self.members.iter().filter_map(|member| member.chunks.as_ref())
    }
}
