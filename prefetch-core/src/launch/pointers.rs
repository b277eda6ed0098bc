//! Tables and structs with the addresses of columns in them.

use std::cell::OnceCell;
use std::fmt;
use std::sync::Arc;

use bytemuck::NoUninit;
use cudarc::driver::sys::CUdeviceptr;
use cudarc::driver::{CudaStream, DevicePtr, DeviceSlice, SyncOnDrop};

use super::arg::{Arg, KernelArg, kind};
use crate::buffer::ByteBuffer;
use crate::column::{Region, Uses};
use crate::driver::{self, Toward};
use crate::manager::{Hold, Pin, Site};
use crate::planner::Access;
use crate::{Error, Manager, Operand, Result};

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
    /// With null in place of each address.
    bytes: Vec<u8>,
    /// Each with the offset of its address.
    columns: Vec<(usize, Region<'a>, Access)>,
    /// That of the most aligned field since the last struct ended.
    alignment: usize,
    is_by_value: bool,
    /// Where kernels read it. It is made at the first use, and written again at each.
    table: OnceCell<ByteBuffer>,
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
            self.columns.push((self.bytes.len() - size_of::<CUdeviceptr>(), region, access));
        }
        self
    }

    /// Adds a plain value, at the next multiple of its alignment.
    pub fn value<T: NoUninit>(&mut self, value: T) -> &mut Self {
        self.alignment = self.alignment.max(align_of::<T>());
        self.pad_to(align_of::<T>());
        self.bytes.extend_from_slice(bytemuck::bytes_of(&value));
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
        self.is_by_value = true;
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
        self.list_columns(SITE, &mut uses)?;
        let manager = self.list_table(SITE, &mut uses, stream)?;
        let mut hold = Hold::take(manager, &uses.list, &[uses.list.len()], stream)?.remove(0);
        let table = *hold.pins().last().expect("the table is pinned");
        let uploaded = self.upload(hold.pins(), stream).inspect(|_| hold.dead = uses.dead);
        let guard = PointersGuard { manager, hold, table };
        uploaded.map(|_| guard)
    }

    fn pad_to(&mut self, alignment: usize) {
        self.table.take();
        self.bytes.resize(self.bytes.len().next_multiple_of(alignment), 0);
    }

    /// The size of the parameter that it stands for.
    pub(super) fn parameter_bytes(&self) -> usize {
        if self.is_by_value { self.bytes.len() } else { size_of::<CUdeviceptr>() }
    }

    /// Whether a launch has to put it in device memory.
    pub(super) fn needs_table(&self) -> bool {
        !self.is_by_value && !self.bytes.is_empty()
    }

    /// Its columns, and then its own memory if it has any, in the order of their pins.
    pub(super) fn regions(&self) -> impl Iterator<Item = (Region<'_>, Access)> {
        let table = self
            .table
            .get()
            .filter(|_| self.needs_table())
            .map(|table| (Region::of_bytes(table.slice(..)), Access::Write));
        self.columns.iter().map(|&(_, region, access)| (region, access)).chain(table)
    }

    /// Adds what a launch has to pin for it.
    pub(super) fn list<'u>(
        &'u self,
        site: Site,
        uses: &mut Uses<'u>,
        stream: &CudaStream,
    ) -> Result<()> {
        self.list_columns(site, uses)?;
        if self.needs_table() { self.list_table(site, uses, stream).map(drop) } else { Ok(()) }
    }

    fn list_columns<'u>(&'u self, site: Site, uses: &mut Uses<'u>) -> Result<()> {
        self.columns.iter().try_for_each(|&(_, region, access)| uses.add(site, region, access))
    }

    fn list_table<'u>(
        &'u self,
        site: Site,
        uses: &mut Uses<'u>,
        stream: &CudaStream,
    ) -> Result<&'u Manager> {
        let Some(manager) = self.columns.first().map(|(_, region, _)| region.manager()) else {
            let message =
                format!("`{site}` was given a table of pointers that has no column in it");
            return Err(Error::InvalidArgument(message));
        };
        if driver::is_capturing(stream)? {
            return Err(Error::Unsupported(format!(
                "`{site}` has a table of pointers, whose upload a graph cannot capture; pass it \
                 `by_value`"
            )));
        }
        if self.table.get().is_none() {
            let table = ByteBuffer::uninit(manager, manager.own_stream()?, self.bytes.len())?;
            table.allocation.name("a table of pointers");
            self.table.get_or_init(|| table);
        }
        let table = self.table.get().expect("it has just been made");
        uses.add(site, Region::of_bytes(table.slice(..)), Access::Write).map(|()| manager)
    }

    /// Its bytes, given the pins of its columns, and the pins that follow those.
    pub(super) fn resolve<'p>(&self, mut pins: &'p [Pin]) -> (Vec<u8>, &'p [Pin]) {
        let mut bytes = self.bytes.clone();
        for &(offset, region, access) in &self.columns {
            let address = region.data().pointer(pins).to_ne_bytes();
            bytes[offset..][..address.len()].copy_from_slice(&address);
            region.visit(access, &mut |_| pins = &pins[1..]);
        }
        (bytes, pins)
    }

    /// Queues the writing of its table, given all of its pins. Returns the table's address.
    pub(super) fn upload(&self, pins: &[Pin], stream: &CudaStream) -> Result<CUdeviceptr> {
        let (mut bytes, rest) = self.resolve(pins);
        let table = rest[0].start();
        // SAFETY: the table is pinned for writing, and the driver reads pageable memory before it returns.
        unsafe { driver::copy(Toward::Device, table, bytes.as_mut_ptr(), bytes.len(), stream) }?;
        Ok(table)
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
        Arg::Table(self)
    }
}

impl fmt::Debug for Pointers<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (bytes, columns) = (self.bytes.len(), self.columns.len());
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
