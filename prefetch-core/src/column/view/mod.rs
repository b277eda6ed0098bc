//! Borrowed rows of a column, with what a kernel may do to them in their type.

mod flattened;
mod guard;
mod operand;

use std::fmt;
use std::marker::PhantomData;
use std::ops::RangeBounds;
use std::sync::Arc;

use bytemuck::{AnyBitPattern, Pod};
use cudarc::driver::CudaStream;
use cudarc::driver::sys::CUdeviceptr;

pub use self::flattened::FlatGuard;
pub use self::guard::{Guard, GuardMut};
pub use self::operand::{DataPrefetch, Operand, Operands};
pub(crate) use self::operand::{Holds, OperandList, Rows, Uses, for_tuples};
use super::{Column, DataType, Element, FromValues, Region};
use crate::buffer::mode::{Mode, Overwrite, Read, Writable, Write};
use crate::buffer::{ByteGuard, within};
use crate::order::StreamRef;
use crate::planner::Access;
use crate::settings::Key;
use crate::{Manager, Result};

/// Some rows of a [`Column`]. A launch or a guard moves and pins just the bytes that
/// they cover: data, validity, offsets and children. A read-only view is `Copy`.
#[must_use = "a view does nothing until a launch, a guard or a read takes it"]
pub struct View<'a, T, M = Read> {
    pub(crate) region: Region<'a>,
    marker: PhantomData<fn() -> (T, M)>,
}

/// A view that kernels may read and write.
pub type ViewMut<'a, T> = View<'a, T, Write>;

impl<'a, T: DataType, M: Mode> View<'a, T, M> {
    /// The caller has borrowed `region`, whose type is `T`, as `M` requires.
    pub(crate) fn new(region: Region<'a>) -> Self {
        Self { region, marker: PhantomData }
    }

    pub(crate) fn access(&self) -> Access {
        M::ACCESS
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.region.len()
    }

    /// Whether it has no rows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The bytes that it covers.
    pub fn size_bytes(&self) -> usize {
        self.region.size_bytes()
    }

    /// The manager that its column belongs to.
    pub fn manager(&self) -> &'a Manager {
        self.region.manager()
    }

    /// The same rows, read-only. Using the result is never their [last use](View::last_use).
    pub fn view(&self) -> View<'_, T> {
        View::new(self.region.dying(0))
    }

    /// The same view for a shorter time, so that a mutable one can be used again afterwards.
    pub fn reborrow(&mut self) -> View<'_, T, M> {
        View::new(self.region)
    }

    /// Some of its rows.
    ///
    /// # Panics
    /// If `rows` is out of bounds.
    #[track_caller]
    pub fn slice(self, rows: impl RangeBounds<usize>) -> Self {
        let rows = within(rows, self.len(), "rows");
        Self::new(self.region.rows(rows.start, rows.end))
    }

    /// The rows before `row`, and the rest.
    ///
    /// # Panics
    /// If `row` is out of bounds, or two writable views would share a byte of a bitmap.
    #[track_caller]
    pub fn split_at(self, row: usize) -> (Self, Self) {
        let head = Self::new(self.region).slice(..row);
        assert!(
            !M::ACCESS.writes() || self.region.is_cut_at(row),
            "row {row} is inside a byte of a bitmap, which two writable views cannot share"
        );
        (head, self.slice(row..))
    }

    /// Brings these rows to the device in the order of `stream`, and holds them there.
    ///
    /// # Errors
    /// If they do not fit the budget beside what is pinned, or the driver fails.
    #[track_caller]
    pub fn data_prefetch(self, stream: &Arc<CudaStream>) -> Result<Guard<'a, T, M>> {
        Operands::hold(self, stream)
    }

    /// The address that a launch would give a kernel, for code that has no attribute yet.
    ///
    /// It moves no data, unless the switch has the key `accessor`: then it prefetches managed
    /// memory, and waits for that. The manager does not see what is done with the address, so it is
    /// for you to order that, to finish it before the column is read or dropped, and to write only
    /// through the address of a writable view.
    ///
    /// # Errors
    /// For `spill` memory, which moves; or if the driver fails.
    #[track_caller]
    pub fn data(&self) -> Result<CUdeviceptr> {
        let (manager, mut uses) = (self.region.manager(), Uses::default());
        uses.add(
            "data",
            self.region,
            if M::ACCESS.writes() { Access::Write } else { Access::Read },
        )?;
        let data = self.region.data();
        if data.span.len() == 0 {
            return manager.address(&[], String::new);
        }
        Ok(manager.address(&uses.list, || self.region.label())? + data.origin as CUdeviceptr)
    }

    /// A copy of these rows in another manager, which may be on another GPU. It goes through host
    /// memory: `stream` is of this view's device, and `target_stream` of the target's.
    ///
    /// # Errors
    /// As for [`to_vec`](Self::to_vec) and [`Column::from_values`].
    pub fn copy_to(
        &self,
        stream: &Arc<CudaStream>,
        target: &Manager,
        target_stream: &Arc<CudaStream>,
    ) -> Result<Column<T>>
    where
        T: FromValues,
    {
        Column::from_values(target, target_stream, &self.to_vec(stream)?)
    }

    /// Its values, once every queued write to them has finished. Spilled data is read where it is.
    ///
    /// # Errors
    /// [`Error::Damaged`](crate::Error::Damaged) if the spill file cannot be read back; or if
    /// `stream` is of another context or is capturing, a string is not UTF-8, or the driver fails.
    pub fn to_vec(&self, stream: &Arc<CudaStream>) -> Result<Vec<T::Value>> {
        self.check_offsets(stream)?;
        // SAFETY: these are rows of `T`.
        unsafe { T::read(self.region, stream) }
    }

    /// Reads any offsets of its column that the host does not have yet, and checks them.
    ///
    /// # Errors
    /// If an offset falls or points outside its child, or as for [`to_vec`](Self::to_vec).
    pub fn check_offsets(&self, stream: &Arc<CudaStream>) -> Result<()> {
        self.region.check_offsets(stream)
    }
}

impl<'a, T: DataType> ViewMut<'a, T> {
    /// Makes it write-only, so that nothing is loaded. Bytes outside it keep their values. Bytes in
    /// it that the kernel skips are unspecified, which is why any bits must be a valid value.
    pub fn overwrite(self) -> View<'a, T, Overwrite>
    where
        T::Native: AnyBitPattern,
    {
        View::new(self.region)
    }
}

impl<'a, T: Element + AnyBitPattern> ViewMut<'a, T> {
    /// Makes it a read-only view whose values are dead once a launch or a guard has had it. They are
    /// then [discarded](Self::discard), so they are never written back.
    ///
    /// # Examples
    /// ```
    /// use prefetch_core::{Column, DataPrefetch};
    ///
    /// # let sim = prefetch_sim::Simulator::new().unwrap();
    /// # let (ctx, stream) = (sim.context(), sim.context().new_stream()?);
    /// # let manager = prefetch_core::Manager::builder(&ctx).budget(1 << 20).build()?;
    /// let mut old = Column::from_slice(&manager, &stream, &[1u8; 512])?;
    /// let mut new = Column::<u8>::zeros(&manager, &stream, 512)?;
    /// let (from, mut to) = (old.last_use(), new.overwrite()).data_prefetch(&stream)?;
    /// stream.memcpy_dtod(&from, &mut to)?;
    /// drop((from, to));
    /// assert_eq!(manager.stats().device_bytes, 512);
    /// # sim.check().unwrap();
    /// # Ok::<(), prefetch_core::Error>(())
    /// ```
    pub fn last_use(self) -> View<'a, T> {
        View::new(self.region.dying(self.len()))
    }
}

impl<T: Element + AnyBitPattern, M: Writable> View<'_, T, M> {
    /// As [`Manager::discard`], for these rows alone. Rows that a guard or a graph pins keep their values.
    ///
    /// # Errors
    /// If the driver fails.
    pub fn discard(&mut self) -> Result<()> {
        let dead = self.region.dying(self.len()).dead();
        self.manager().try_lock()?.discard(dead.as_slice())
    }

    /// Sets every value to zero, in the order of `stream`, without loading the old ones.
    ///
    /// # Errors
    /// If the rows do not fit the budget, or the driver fails. In managed memory the latter can leave
    /// them unspecified, which is why any bits must be a valid value.
    pub fn fill_zero(&mut self, stream: &Arc<CudaStream>) -> Result<()> {
        const SITE: &str = "fill_zero";
        let uses = Uses::of(SITE, View::<T, Overwrite>::new(self.region))?;
        self.region.manager().with_pinned(
            SITE,
            Key::Launch,
            &uses.list,
            StreamRef::of(stream),
            |pins| pins.iter().try_for_each(|pin| pin.zero(stream)),
        )
    }
}

impl<T: Element + Pod, M: Mode> View<'_, T, M> {
    /// As [`data_prefetch`](Self::data_prefetch), which has the errors, for a guard that borrows nothing.
    ///
    /// # Safety
    /// Until the guard is dropped, the column must be treated as if this view still borrowed it,
    /// except that it may be moved.
    #[track_caller]
    pub unsafe fn detach(self, stream: &Arc<CudaStream>) -> Result<ByteGuard<(), M>> {
        Ok(ByteGuard::of(self.region.data().bytes(), stream)?.discarding(self.region.dead()))
    }
}

impl<T> Clone for View<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for View<'_, T> {}

impl<T, M> fmt::Debug for View<'_, T, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Region { name, start, end, .. } = self.region;
        f.debug_struct("View").field("name", name).field("rows", &(start..end)).finish()
    }
}
