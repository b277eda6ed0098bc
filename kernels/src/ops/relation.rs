//! Rows that can be read as records, a range at a time: a user's columns, or a partition of those.

use std::any::type_name;
use std::fmt;
use std::ops::Range;

use prefetch_core::{View, ViewMut, prefetch};

use super::job::{Job, cut};
use super::record::{Field, MOST_FIELDS, Pack, Records, Role, Shape};
use super::scalar::Type;
use super::{Input, MaybeNull, check_lengths, invalid};
use crate::Result;

pub(super) trait Relation {
    fn shape(&self) -> Shape;

    fn len(&self) -> usize;

    /// Fills `records` with the rows from `first` on.
    fn read_into(&self, job: Job<'_>, first: usize, records: &mut Records) -> Result<()>;

    /// Copies some rows into one new buffer.
    fn read(&self, job: Job<'_>, rows: Range<usize>) -> Result<Records> {
        let mut records = Records::uninit(job, self.shape(), rows.len())?;
        self.read_into(job, rows.start, &mut records)?;
        Ok(records)
    }

    fn batches(&self, job: Job<'_>) -> Vec<Range<usize>> {
        cut(0..self.len(), job.batch_rows(self.shape().bytes())).collect()
    }

    /// Shows each batch to `visit`. The full ones share one buffer, which stays resident.
    fn scan(&self, job: Job<'_>, visit: &mut dyn FnMut(&mut Records) -> Result<()>) -> Result<()> {
        for alike in self.batches(job).chunk_by(|a, b| a.len() == b.len()) {
            let mut batch = Records::uninit(job, self.shape(), alike[0].len())?.kept(job)?;
            for rows in alike {
                self.read_into(job, rows.start, &mut batch)?;
                visit(&mut batch)?;
            }
        }
        Ok(())
    }
}

/// A column of any type, and the role that it has in a record.
pub(super) struct Member<'a> {
    pub(super) column: Box<dyn Pack + 'a>,
    pub(super) role: Role,
    pub(super) of_type: Type,
    pub(super) type_name: &'static str,
}

impl<'a> Member<'a> {
    pub(super) fn new<F: MaybeNull>(column: Input<'a, F>, role: Role) -> Self {
        let (of_type, type_name) = (Type::of::<F::Scalar>(), type_name::<F::Scalar>());
        Self { column: Box::new(column), role, of_type, type_name }
    }
}

impl fmt::Debug for Member<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} of {} rows of {}", self.role, self.column.rows(), self.type_name)
    }
}

/// Columns of one length, each of which is a field.
pub(super) struct Columns<'a> {
    members: Vec<Member<'a>>,
    pub(super) fields: Vec<Field>,
    shape: Shape,
}

impl<'a> Columns<'a> {
    /// There is at least one key, and the keys come first.
    pub(super) fn new(operation: &str, members: Vec<Member<'a>>) -> Result<Self> {
        if members.len() > MOST_FIELDS {
            return Err(invalid(format!(
                "`{operation}` takes at most {MOST_FIELDS} keys and aggregates, but got {}",
                members.len()
            )));
        }
        let lengths: Vec<_> = members.iter().map(|member| member.column.rows()).collect();
        check_lengths(operation, &lengths)?;

        let (mut fields, mut shape) = (Vec::new(), Shape { words: 1, keys: 0 });
        for (index, &Member { role, of_type, .. }) in (0..).zip(&members) {
            fields.push(Field { index, word: shape.words, role, of_type });
            shape.words += role.words();
            shape.keys += u32::from(matches!(role, Role::Key | Role::Wide));
        }
        Ok(Self { members, fields, shape })
    }
}

impl Relation for Columns<'_> {
    fn shape(&self) -> Shape {
        self.shape
    }

    fn len(&self) -> usize {
        self.members[0].column.rows()
    }

    fn read_into(&self, job: Job<'_>, first: usize, records: &mut Records) -> Result<()> {
        let mut fields = self.members.iter().zip(&self.fields);
        fields.try_for_each(|(member, &field)| member.column.pack(job, first, records, field))
    }
}

/// Runs of records from several buffers, one after another. Only those runs' bytes are loaded.
pub(super) struct Segments<'a> {
    shape: Shape,
    segments: Vec<Segment<'a>>,
}

struct Segment<'a> {
    /// Its rows in the relation.
    rows: Range<usize>,
    records: &'a Records,
    first_record: usize,
}

impl<'a> Segments<'a> {
    pub(super) fn new(
        shape: Shape,
        runs: impl Iterator<Item = (&'a Records, Range<usize>)>,
    ) -> Self {
        let mut end = 0;
        let segments = runs.filter(|(_, run)| !run.is_empty()).map(|(records, run)| {
            end += run.len();
            Segment { rows: end - run.len()..end, records, first_record: run.start }
        });
        Self { shape, segments: segments.collect() }
    }
}

impl Relation for Segments<'_> {
    fn shape(&self) -> Shape {
        self.shape
    }

    fn len(&self) -> usize {
        self.segments.last().map_or(0, |segment| segment.rows.end)
    }

    fn read_into(&self, job: Job<'_>, first: usize, records: &mut Records) -> Result<()> {
        let rows = first..first + records.len();
        let passed = self.segments.partition_point(|segment| segment.rows.end <= rows.start);
        for segment in self.segments[passed..].iter().take_while(|next| next.rows.start < rows.end)
        {
            let (start, end) = (rows.start.max(segment.rows.start), rows.end.min(segment.rows.end));
            let from = segment.first_record + start - segment.rows.start;
            let to = records.slice_mut(start - rows.start..end - rows.start);
            let run = segment.records.slice(from..from + end - start);
            record_copy(job, run, to)?;
            // It is read once, so its room should go before that of a result.
            job.manager.wont_need(run)?;
        }
        Ok(())
    }
}

/// A kernel, where a copy between guards would do, so that it answers to the job's key.
#[prefetch(from, to, key = job.key)]
fn record_copy(job: Job<'_>, from: View<'_, u64>, to: ViewMut<'_, u64>) -> Result<()> {
    let (kernel, words) = (&job.kernels.record_copy, from.len() as u32);
    let mut launch = job.stream.launch_builder(&kernel.function);
    launch.arg(from).arg(&words).arg(to.overwrite());
    // SAFETY: these are the kernel's parameters, and the two views are equally long.
    unsafe { launch.launch(kernel.config(from.len())) }?;
    Ok(())
}
