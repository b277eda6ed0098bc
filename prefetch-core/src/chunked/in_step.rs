//! Walks several chunked columns together.

use std::fmt;
use std::marker::PhantomData;

use super::ChunkedColumn;
use super::steps::Steps;
use crate::column::for_tuples;
use crate::planner::Access;
use crate::{DataType, Declaration, Result, View, ViewMut, mode};

/// Iterates over chunked columns of equal length, giving each step's row offset and a view of those
/// rows in each column. Where the columns' chunks end at different rows, a step ends at the first.
///
/// Under [`Policy::Planned`](crate::Policy::Planned) the steps are declared as a plan.
///
/// # Errors
/// If the columns differ in length, the steps would cut a writable column inside a byte of a bitmap,
/// or one side of a halo lies in several chunks.
///
/// # Examples
/// ```
/// use prefetch_core::{ChunkedColumn, DataPrefetch, in_step};
///
/// # let sim = prefetch_sim::Simulator::new().unwrap();
/// # let (ctx, stream) = (sim.context(), sim.context().new_stream()?);
/// # let manager = prefetch_core::Manager::builder(&ctx).budget(1 << 20).build()?;
/// let source = ChunkedColumn::<u32>::from_values(&manager, &stream, 0..1 << 19)?;
/// let mut target = ChunkedColumn::<u32>::zeros(&manager, &stream, source.len())?;
/// for (_offset, views) in in_step((&source, target.overwrite()))? {
///     let (from, mut to) = views.data_prefetch(&stream)?; // or give the views to a launch
///     stream.memcpy_dtod(&from, &mut to)?;
/// }
/// assert!(target.to_vec(&stream)?.into_iter().eq(0..1 << 19));
/// # sim.check().unwrap();
/// # Ok::<(), prefetch_core::Error>(())
/// ```
pub fn in_step<'a, C: Chunked<'a>>(columns: C) -> Result<InStep<'a, C>> {
    let mut steps = Steps::new();
    columns.list(&mut steps);
    steps.check()?;
    Ok(InStep { _plan: steps.declare()?, steps, columns: PhantomData })
}

/// The iterator of [`in_step()`].
#[must_use]
pub struct InStep<'a, C> {
    steps: Steps<'a>,
    _plan: Option<Declaration>,
    columns: PhantomData<fn() -> C>,
}

impl<'a, C: Chunked<'a>> Iterator for InStep<'a, C> {
    type Item = (usize, C::Views);

    fn next(&mut self) -> Option<Self::Item> {
        Some((self.steps.advance()?, C::views(&mut self.steps)))
    }
}

impl<C> fmt::Debug for InStep<'_, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("InStep").finish_non_exhaustive()
    }
}

/// What [`in_step()`] takes: `&ChunkedColumn`, `&mut ChunkedColumn`, `Option<&ChunkedColumn>`,
/// [`Overwritten`], [`LastUse`](super::LastUse), [`WithHalo`](super::WithHalo), or a tuple of those.
pub trait Chunked<'a> {
    /// One step's views, in the same shape.
    type Views;

    #[doc(hidden)]
    fn list(self, steps: &mut Steps<'a>);

    #[doc(hidden)]
    fn views(steps: &mut Steps<'a>) -> Self::Views;
}

impl<'a, T: DataType> Chunked<'a> for &'a ChunkedColumn<T> {
    type Views = View<'a, T>;

    fn list(self, steps: &mut Steps<'a>) {
        Some(self).list(steps);
    }

    fn views(steps: &mut Steps<'a>) -> Self::Views {
        View::new(steps.take().expect("the column is there"))
    }
}

impl<'a, T: DataType> Chunked<'a> for &'a mut ChunkedColumn<T> {
    type Views = ViewMut<'a, T>;

    fn list(self, steps: &mut Steps<'a>) {
        steps.add(Some(self), Access::Write);
    }

    fn views(steps: &mut Steps<'a>) -> Self::Views {
        View::new(steps.take().expect("the column is there"))
    }
}

/// A chunked column to be written without being read; see [`ChunkedColumn::overwrite`].
#[derive(Debug)]
#[must_use = "this does nothing until `in_step` takes it"]
pub struct Overwritten<'a, T: DataType>(pub(super) &'a mut ChunkedColumn<T>);

impl<'a, T: DataType> Chunked<'a> for Overwritten<'a, T> {
    type Views = View<'a, T, mode::Overwrite>;

    fn list(self, steps: &mut Steps<'a>) {
        steps.add(Some(self.0), Access::Overwrite);
    }

    fn views(steps: &mut Steps<'a>) -> Self::Views {
        View::new(steps.take().expect("the column is there"))
    }
}

impl<'a, T: DataType> Chunked<'a> for Option<&'a ChunkedColumn<T>> {
    type Views = Option<View<'a, T>>;

    fn list(self, steps: &mut Steps<'a>) {
        steps.add(self, Access::Read);
    }

    fn views(steps: &mut Steps<'a>) -> Self::Views {
        steps.take().map(View::new)
    }
}

macro_rules! tuple {
    ($($member:ident $index:tt)+) => {
        impl<'a, $($member: Chunked<'a>),+> Chunked<'a> for ($($member,)+) {
            type Views = ($($member::Views,)+);

            fn list(self, steps: &mut Steps<'a>) {
                $(self.$index.list(steps);)+
            }

            fn views(steps: &mut Steps<'a>) -> Self::Views {
                ($($member::views(steps),)+)
            }
        }
    };
}
for_tuples!(tuple);
