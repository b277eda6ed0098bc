//! The bytes of a table of pointers, and their way to the kernel.

use std::cell::OnceCell;

use cudarc::driver::CudaStream;
use cudarc::driver::sys::CUdeviceptr;

use crate::buffer::ByteBuffer;
use crate::column::{Region, Uses};
use crate::driver::{self, Toward};
use crate::manager::{Pin, Site};
use crate::planner::Access;
use crate::{Error, Manager, Result};

/// Public only to appear in a hidden method.
#[derive(Default)]
#[expect(missing_debug_implementations)]
pub struct Table<'a> {
    /// With null in place of each address.
    pub(super) bytes: Vec<u8>,
    /// Each with the offset of its address.
    pub(super) columns: Vec<(usize, Region<'a>, Access)>,
    pub(super) is_by_value: bool,
    /// Where kernels read it. It is made at the first use, and written again at each.
    pub(super) memory: OnceCell<ByteBuffer>,
}

impl Table<'_> {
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
            .memory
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

    pub(super) fn list_columns<'u>(&'u self, site: Site, uses: &mut Uses<'u>) -> Result<()> {
        self.columns.iter().try_for_each(|&(_, region, access)| uses.add(site, region, access))
    }

    pub(super) fn list_table<'u>(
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
        if self.memory.get().is_none() {
            let table = ByteBuffer::uninit(manager, manager.own_stream()?, self.bytes.len())?;
            table.allocation.name("a table of pointers");
            self.memory.get_or_init(|| table);
        }
        let table = self.memory.get().expect("it has just been made");
        uses.add(site, Region::of_bytes(table.slice(..)), Access::Write).map(|()| manager)
    }

    /// Its bytes, given the pins of its columns, and the pins that follow those.
    pub(super) fn resolve<'p>(&self, mut pins: &'p [Pin]) -> (Vec<u8>, &'p [Pin]) {
        let mut bytes = self.bytes.clone();
        for &(offset, region, access) in &self.columns {
            let address = region.pointer(pins).to_ne_bytes();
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
