//! What launches, guards and hints accept: a column or view, or several of them.

use std::sync::Arc;

use cudarc::driver::CudaStream;

use super::{Guard, View};
use crate::buffer::mode::{Mode, Read, Writable, Write};
use crate::buffer::{ByteBuffer, ByteSlice, check_same};
use crate::column::{Column, DataType, Region};
use crate::manager::{Hold, Site};
use crate::planner::{Access, PerUse, Use};
use crate::{Manager, Result};

/// Something that has rows of a column. Public only to appear in sealed traits.
pub trait Rows {
    type Data: DataType;
    /// What `&mut Self` allows.
    type Mode: Mode;

    fn rows(&self) -> Region<'_>;
}

/// `&mut` to a read-only view is no operand, since it would look like a write and be none.
pub trait WritableRows: Rows<Mode: Writable> {}

impl<R: Rows<Mode: Writable>> WritableRows for R {}

impl<T: DataType> Rows for Column<T> {
    type Data = T;
    type Mode = Write;

    fn rows(&self) -> Region<'_> {
        self.region()
    }
}

impl<T: DataType, M: Mode> Rows for View<'_, T, M> {
    type Data = T;
    type Mode = M;

    fn rows(&self) -> Region<'_> {
        self.region
    }
}

impl Rows for ByteBuffer {
    type Data = u8;
    type Mode = Write;

    fn rows(&self) -> Region<'_> {
        Region::of_bytes(self.slice(..))
    }
}

impl Rows for ByteSlice<'_> {
    type Data = u8;
    type Mode = Read;

    fn rows(&self) -> Region<'_> {
        Region::of_bytes(*self)
    }
}

impl<R: Rows> Rows for &R {
    type Data = R::Data;
    type Mode = Read;

    fn rows(&self) -> Region<'_> {
        R::rows(self)
    }
}

impl<R: Rows> Rows for &mut R {
    type Data = R::Data;
    type Mode = R::Mode;

    fn rows(&self) -> Region<'_> {
        R::rows(self)
    }
}

/// A borrowed column, or a view. `&` reads; `&mut` reads and writes; a view by value does as its
/// [mode](crate::mode) says.
pub trait Operand<'a>: Rows + Sized {
    /// The view that it stands for.
    #[doc(hidden)]
    fn into_view(self) -> View<'a, Self::Data, Self::Mode>;
}

impl<'a, T: DataType, M: Mode> Operand<'a> for View<'a, T, M> {
    fn into_view(self) -> Self {
        self
    }
}

impl<'a> Operand<'a> for ByteSlice<'a> {
    fn into_view(self) -> View<'a, u8> {
        View::new(Region::of_bytes(self))
    }
}

impl<'a, R: Rows> Operand<'a> for &'a R {
    fn into_view(self) -> View<'a, R::Data> {
        View::new(R::rows(self))
    }
}

impl<'a, R: WritableRows> Operand<'a> for &'a mut R {
    fn into_view(self) -> View<'a, R::Data, R::Mode> {
        View::new(R::rows(self))
    }
}

/// One [`Operand`], a borrowed [`ChunkedColumn`](crate::ChunkedColumn), which stands for all of its
/// chunks, or a tuple or `Vec` of those, as in `(&a, b.slice(..10), &mut c)`.
pub trait Operands: Sized {
    /// A [`Guard`] for each, in the same shape.
    type Guards;

    /// Lists the operands, and returns what makes their guards out of a hold for each.
    #[doc(hidden)]
    fn list<'l>(
        self,
        list: &mut OperandList<'l>,
    ) -> impl FnOnce(&mut Holds) -> Self::Guards + use<'l, Self>
    where
        Self: 'l;

    #[doc(hidden)]
    #[track_caller]
    fn hold(self, stream: &Arc<CudaStream>) -> Result<Self::Guards> {
        let mut list = OperandList(PerUse::new());
        let guards = self.list(&mut list);
        let (mut uses, mut counts) = (Uses::default(), PerUse::new());
        for &(region, access) in &list.0 {
            let before = uses.list.len();
            uses.add("data_prefetch", region, access)?;
            counts.push(uses.list.len() - before);
        }
        // A closure would hide the caller's line from the audit.
        let holds = match uses.manager {
            Some(manager) => Hold::take(manager, &uses.list, &counts, stream)?,
            None => Vec::new(),
        };
        Ok(guards(&mut Holds(holds.into_iter())))
    }
}

/// `data_prefetch` for a tuple or `Vec` of columns and views, and for all of a column's chunks.
pub trait DataPrefetch: Operands {
    /// Brings all of them to the device in the order of `stream`, and holds all or none. Taking
    /// guards one by one can instead leave two threads with half of the room each.
    ///
    /// # Errors
    /// If they do not fit the budget beside what is pinned, belong to two managers, or the driver
    /// fails.
    ///
    /// # Examples
    /// ```
    /// use prefetch_core::{Column, DataPrefetch};
    ///
    /// # let sim = prefetch_sim::Simulator::new().unwrap();
    /// # let (ctx, stream) = (sim.context(), sim.context().new_stream()?);
    /// # let manager = prefetch_core::Manager::builder(&ctx).budget(1 << 20).build()?;
    /// let source = Column::from_slice(&manager, &stream, &[1, 2, 3])?;
    /// let mut target = Column::<i32>::zeros(&manager, &stream, 2)?;
    /// let (from, mut to) = (source.slice(1..), target.overwrite()).data_prefetch(&stream)?;
    /// stream.memcpy_dtod(&from, &mut to)?;
    /// drop(to);
    /// assert_eq!(target.to_vec(&stream)?, [2, 3]);
    /// # sim.check().unwrap();
    /// # Ok::<(), prefetch_core::Error>(())
    /// ```
    #[track_caller]
    fn data_prefetch(self, stream: &Arc<CudaStream>) -> Result<Self::Guards> {
        self.hold(stream)
    }
}

impl<O: Operands> DataPrefetch for Vec<O> {}

/// Cannot be named outside this crate, which seals [`Operands`].
#[expect(missing_debug_implementations)]
pub struct OperandList<'a>(PerUse<(Region<'a>, Access)>);

#[expect(missing_debug_implementations)]
pub struct Holds(std::vec::IntoIter<Hold>);

/// Each operand has its own lifetime, so dropping one guard of a tuple ends that one borrow.
macro_rules! single {
    ([$($parameter:ident: $bound:path),+] $operand:ty) => {
        impl<'a, $($parameter: $bound),+> Operands for $operand {
            type Guards = Guard<'a, <Self as Rows>::Data, <Self as Rows>::Mode>;

            fn list<'l>(
                self,
                list: &mut OperandList<'l>,
            ) -> impl FnOnce(&mut Holds) -> Self::Guards + use<'l, 'a, $($parameter),+>
            where
                Self: 'l,
            {
                let view = self.into_view();
                list.0.push((view.region, view.access()));
                move |holds| Guard::new(view, holds.0.next().expect("each operand has a hold"))
            }
        }
    };
}
single!([T: DataType, M: Mode] View<'a, T, M>);
single!([R: Rows] &'a R);
single!([R: WritableRows] &'a mut R);

impl<O: Operands> Operands for Vec<O> {
    type Guards = Vec<O::Guards>;

    fn list<'l>(
        self,
        list: &mut OperandList<'l>,
    ) -> impl FnOnce(&mut Holds) -> Self::Guards + use<'l, O>
    where
        Self: 'l,
    {
        let each: Vec<_> = self.into_iter().map(|operand| operand.list(list)).collect();
        move |holds| each.into_iter().map(|guards| guards(holds)).collect()
    }
}

/// Calls a macro for each tuple of 1 to 12 members, with a type and an index for each member.
macro_rules! for_tuples {
    ($apply:ident) => {
        for_tuples!($apply [] A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7 I 8 J 9 K 10 L 11);
    };
    ($apply:ident [$($done:tt)*] $member:ident $index:tt $($rest:tt)*) => {
        $apply!($($done)* $member $index);
        for_tuples!($apply [$($done)* $member $index] $($rest)*);
    };
    ($apply:ident [$($done:tt)*]) => {};
}
pub(crate) use for_tuples;

macro_rules! tuple {
    ($($member:ident $index:tt)+) => {
        impl<$($member: Operands),+> Operands for ($($member,)+) {
            type Guards = ($($member::Guards,)+);

            fn list<'l>(
                self,
                list: &mut OperandList<'l>,
            ) -> impl FnOnce(&mut Holds) -> Self::Guards + use<'l, $($member),+>
            where
                Self: 'l,
            {
                let each = ($(self.$index.list(list),)+);
                move |holds| ($(each.$index(holds),)+)
            }
        }

        impl<$($member: Operands),+> DataPrefetch for ($($member,)+) {}
    };
}
for_tuples!(tuple);

/// The bytes that some operands cover, and the one manager that they all belong to.
#[derive(Default)]
pub(crate) struct Uses<'a> {
    pub manager: Option<&'a Manager>,
    pub list: PerUse<Use>,
    /// The part of them that is dead afterwards.
    pub dead: Vec<Use>,
}

impl<'a> Uses<'a> {
    pub fn of(site: Site, operands: impl Operands + 'a) -> Result<Self> {
        let (mut list, mut uses) = (OperandList(PerUse::new()), Self::default());
        let _ = operands.list(&mut list);
        list.0.into_iter().try_for_each(|(region, access)| uses.add(site, region, access))?;
        Ok(uses)
    }

    #[inline(always)]
    pub fn add(&mut self, site: Site, region: Region<'a>, access: Access) -> Result<()> {
        if let Some(bytes) = region.plain_bytes()
            && self.manager.get_or_insert(bytes.buffer.manager()).is(bytes.buffer.manager())
        {
            if let Some(used) = bytes.using(access) {
                self.list.push(used);
            }
            return Ok(());
        }
        self.add_parts(site, region, access)
    }

    fn add_parts(&mut self, site: Site, region: Region<'a>, access: Access) -> Result<()> {
        let manager = region.manager();
        check_same(site, self.manager.get_or_insert(manager), manager)?;
        region.prepare()?;
        region.visit(access, &mut |used| self.list.push(used));
        if let Some(dead) = region.dead() {
            self.dead.push(dead);
        }
        Ok(())
    }
}
