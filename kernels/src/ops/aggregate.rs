//! What a group-by is asked for: its keys and aggregates, and the column that each one makes.

use std::fmt;
use std::ops::Range;

use prefetch_core::{ChunkedColumn, Column, Table};

use super::job::Job;
use super::record::{Blank, Field, Records, Role};
use super::relation::Member;
use super::scalar::{Kind, Type};
use super::{Input, MaybeNull, Narrow, Scalar, Summable};
use crate::Result;

/// The keys and aggregates of [`Ops::group_by`](super::Ops::group_by), each with the name of its
/// column in the result.
///
/// As in SQL, NULL keys make a group, and aggregates skip NULLs. A sum, minimum or maximum of only
/// NULLs is NULL, so its column is nullable if the input is.
#[derive(Debug)]
#[must_use]
pub struct GroupBy<'a> {
    pub(super) keys: Vec<Wanted<'a>>,
    pub(super) aggregates: Vec<Wanted<'a>>,
}

#[derive(Debug)]
pub(super) struct Wanted<'a> {
    pub(super) name: &'a str,
    pub(super) member: Member<'a>,
    pub(super) result: Box<dyn Sink>,
}

impl<'a> Wanted<'a> {
    fn new<Out: MaybeNull>(name: &'a str, member: Member<'a>) -> Self {
        Self { name, member, result: Box::new(ChunkedColumn::<Out>::new()) }
    }
}

impl<'a> GroupBy<'a> {
    /// Groups by one key. With no aggregates, the result is the distinct keys.
    pub fn new<F: MaybeNull<Scalar: Narrow>>(name: &'a str, key: impl Into<Input<'a, F>>) -> Self {
        Self { keys: Vec::new(), aggregates: Vec::new() }.key(name, key)
    }

    /// Groups by one more key.
    pub fn key<F>(mut self, name: &'a str, key: impl Into<Input<'a, F>>) -> Self
    where
        F: MaybeNull<Scalar: Narrow>,
    {
        self.keys.push(Wanted::new::<F>(name, Member::new(key.into(), Role::Key)));
        self
    }

    /// The number of rows, as a `u64`.
    pub fn count_rows(self, name: &'a str) -> Self {
        let column = Box::new(Blank(self.keys[0].member.column.rows()));
        let (of_type, type_name) = (Type::of::<u64>(), "any type");
        self.with::<u64>(name, Member { column, role: Role::Count, of_type, type_name })
    }

    /// The number of values that are not NULL, as a `u64`.
    pub fn count<F: MaybeNull>(self, name: &'a str, column: impl Into<Input<'a, F>>) -> Self {
        let member = Member::new(column.into(), Role::Count);
        self.with::<u64>(name, Member { of_type: Type::of::<u64>(), ..member })
    }

    /// The sum, as a [`Summable::Sum`]. It is exact, but for floats, which are added in no fixed
    /// order.
    pub fn sum<F>(self, name: &'a str, column: impl Into<Input<'a, F>>) -> Self
    where
        F: MaybeNull<Scalar: Summable>,
    {
        let role = if F::Scalar::KIND == Kind::Float { Role::FloatSum } else { Role::Sum };
        let member = Member::new(column.into(), role);
        self.with::<F::Nulling<<F::Scalar as Summable>::Sum>>(name, member)
    }

    /// The least value.
    pub fn min<F>(self, name: &'a str, column: impl Into<Input<'a, F>>) -> Self
    where
        F: MaybeNull<Scalar: Narrow>,
    {
        let role = if F::Scalar::KIND == Kind::Unsigned { Role::UnsignedMin } else { Role::Min };
        self.with::<F>(name, Member::new(column.into(), role))
    }

    /// The greatest value.
    pub fn max<F>(self, name: &'a str, column: impl Into<Input<'a, F>>) -> Self
    where
        F: MaybeNull<Scalar: Narrow>,
    {
        let role = if F::Scalar::KIND == Kind::Unsigned { Role::UnsignedMax } else { Role::Max };
        self.with::<F>(name, Member::new(column.into(), role))
    }

    fn with<Out: MaybeNull>(mut self, name: &'a str, member: Member<'a>) -> Self {
        self.aggregates.push(Wanted::new::<Out>(name, member));
        self
    }
}

/// A column of the result, of any type.
pub(super) trait Sink: fmt::Debug {
    /// Adds a chunk, from one field of some groups.
    fn append(
        &mut self,
        job: Job<'_>,
        groups: (&Records, Range<usize>),
        field: Field,
        overflowed: &mut Column<u32>,
    ) -> Result<()>;

    fn insert_into(self: Box<Self>, table: &mut Table, name: &str) -> Result<()>;
}

impl<F: MaybeNull> Sink for ChunkedColumn<F> {
    fn append(
        &mut self,
        job: Job<'_>,
        (records, rows): (&Records, Range<usize>),
        field: Field,
        overflowed: &mut Column<u32>,
    ) -> Result<()> {
        self.push(records.unpack(job, rows, field, None, Some(overflowed))?);
        Ok(())
    }

    fn insert_into(self: Box<Self>, table: &mut Table, name: &str) -> Result<()> {
        Ok(table.insert(name, *self)?)
    }
}
