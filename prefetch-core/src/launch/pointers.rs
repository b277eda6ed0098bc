//! Tables and structs with the addresses of columns in them.

use std::fmt;
use std::sync::Arc;

use bytemuck::NoUninit;
use cudarc::driver::sys::CUdeviceptr;
use cudarc::driver::{CudaStream, DevicePtr, DeviceSlice, SyncOnDrop};

use super::arg::{Arg, KernelArg, kind};
use super::table::Table;
use crate::column::Uses;
use crate::manager::{Hold, Pin, Site};
use crate::{Manager, Operand, Result};

/// The addresses of columns and views, and any plain values between them, laid out as C would.
///
/// A launch that takes `&pointers` pins, orders and checks each column as if it were an argument, and
/// gives the kernel the address of the table, in device memory. Collecting columns or views makes a
/// `T **`. [`pointer`](Self::pointer) and [`value`](Self::value) make structs, field by field.
///
/// # Examples
/// ```
/// use cudarc::driver::{CudaFunction, CudaStream, LaunchConfig};
/// use prefetch_core::{Column, Nullable, Pointers, Result, prefetch};
///
/// // struct ColumnView { const float *data; const uint8_t *validity; unsigned rows; };
/// // __global__ void summarise(const ColumnView *columns)
/// #[prefetch(views)]
/// fn summarise(stream: &CudaStream, f: &CudaFunction, table: &[Column<Nullable<f32>>]) -> Result<()> {
///     let mut views = Pointers::new();
///     for column in table {
///         views.pointer(column).pointer(column.view().validity());
///         views.value(column.len() as u32).end_struct();
///     }
///     let config = LaunchConfig::for_num_elems(table.len() as u32);
///     unsafe { stream.launch_builder(f).arg(&views).launch(config) }?;
///     Ok(())
/// }
/// ```
#[derive(Default)]
pub struct Pointers<'a> {
    table: Table<'a>,
    /// That of the most aligned field since the last struct ended.
    alignment: usize,
}

impl<'a> Pointers<'a> {
    /// An empty table.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds the pointer that a launch would give a kernel for a column, a view or an `Option` of one.
    pub fn pointer(&mut self, column: impl KernelArg<'a, kind::Column>) -> &mut Self {
        self.value::<CUdeviceptr>(0);
        if let Arg::Column(region, access) = column.into_arg() {
            self.table.columns.push((
                self.table.bytes.len() - size_of::<CUdeviceptr>(),
                region,
                access,
            ));
        }
        self
    }

    /// Adds a plain value, at the next multiple of its alignment.
    pub fn value<T: NoUninit>(&mut self, value: T) -> &mut Self {
        self.alignment = self.alignment.max(align_of::<T>());
        self.pad_to(align_of::<T>());
        self.table.bytes.extend_from_slice(bytemuck::bytes_of(&value));
        self
    }

    /// Adds the padding that a struct of the fields since the last call has at its end.
    pub fn end_struct(&mut self) -> &mut Self {
        let alignment = std::mem::take(&mut self.alignment);
        self.pad_to(alignment.max(1));
        self
    }

    /// Ends a struct that the kernel takes as its parameter, in place of a pointer to it. That needs
    /// no device memory, and a graph can capture it.
    pub fn by_value(&mut self) -> &mut Self {
        self.table.is_by_value = true;
        self.end_struct()
    }

    /// Brings the columns to the device in the order of `stream`, all or none, and holds them there
    /// with the table. That is what cuBLAS's batched calls take.
    ///
    /// # Errors
    /// If the table has no column, if they do not fit the budget beside what is pinned, or belong to
    /// two managers; if `stream` is capturing a graph, or the driver fails.
    #[track_caller]
    pub fn data_prefetch(&mut self, stream: &Arc<CudaStream>) -> Result<PointersGuard<'_>> {
        const SITE: Site = "data_prefetch";
        let mut uses = Uses::default();
        self.table.list_columns(SITE, &mut uses)?;
        let manager = self.table.list_table(SITE, &mut uses, stream)?;
        let mut hold = Hold::take(manager, &uses.list, &[uses.list.len()], stream)?.remove(0);
        let table = *hold.pins().last().expect("the table is pinned");
        let uploaded = self.table.upload(hold.pins(), stream).inspect(|_| hold.dead = uses.dead);
        let guard = PointersGuard { manager, hold, table };
        uploaded.map(|_| guard)
    }

    fn pad_to(&mut self, alignment: usize) {
        self.table.memory.take();
        self.table.bytes.resize(self.table.bytes.len().next_multiple_of(alignment), 0);
    }
}

impl<'a, O: Operand<'a>> Extend<O> for Pointers<'a> {
    fn extend<I: IntoIterator<Item = O>>(&mut self, columns: I) {
        for column in columns {
            self.pointer(column);
        }
    }
}

impl<'a, O: Operand<'a>> FromIterator<O> for Pointers<'a> {
    fn from_iter<I: IntoIterator<Item = O>>(columns: I) -> Self {
        let mut pointers = Self::new();
        pointers.extend(columns);
        pointers
    }
}

#[diagnostic::do_not_recommend]
impl<'a> KernelArg<'a, kind::Table> for &'a Pointers<'_> {
    fn into_arg(self) -> Arg<'a> {
        Arg::Table(&self.table)
    }
}

impl fmt::Debug for Pointers<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (bytes, columns) = (self.table.bytes.len(), self.table.columns.len());
        f.debug_struct("Pointers").field("bytes", &bytes).field("columns", &columns).finish()
    }
}

/// Holds a table of [`Pointers`] on the device, with its columns. Streams take its pointer as they
/// take a [`Guard`](crate::Guard)'s.
pub struct PointersGuard<'a> {
    manager: &'a Manager,
    hold: Hold,
    table: Pin,
}

impl DeviceSlice<CUdeviceptr> for PointersGuard<'_> {
    fn len(&self) -> usize {
        self.table.used.span.len() / size_of::<CUdeviceptr>()
    }

    fn stream(&self) -> &Arc<CudaStream> {
        self.hold.stream()
    }
}

impl DevicePtr<CUdeviceptr> for PointersGuard<'_> {
    fn device_ptr<'s>(&'s self, stream: &'s CudaStream) -> (CUdeviceptr, SyncOnDrop<'s>) {
        (self.table.start(), self.hold.use_on(self.manager, stream))
    }
}

impl Drop for PointersGuard<'_> {
    fn drop(&mut self) {
        self.hold.release(self.manager);
    }
}

impl fmt::Debug for PointersGuard<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PointersGuard").field("len", &self.len()).finish()
    }
}
