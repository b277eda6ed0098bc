//! Prefetches that are tied to no launch and no guard, for code that has no attribute yet.
//!
//! They answer to [`Key::Explicit`], and do nothing for memory that cannot be prefetched.

use std::io::{Write, stderr};
use std::sync::Arc;

use cudarc::driver::sys::CUdeviceptr;
use cudarc::driver::{CudaStream, DevicePtr, UnifiedSlice};

use crate::buffer::ByteBuffer;
use crate::column::{Region, Rows, Uses};
pub use crate::driver::Toward;
use crate::planner::Access;
use crate::{
    Bytes, ChunkedColumn, Column, DataType, DeviceVec, Element, Key, Result, Switch, Table, View,
    driver, mode,
};

/// Moves data toward the device or the host, in the order of `stream`, and pins nothing.
///
/// Toward the device, only as much of a manager's data is taken as fits its budget, from the front.
/// Toward the host, what is pinned stays.
///
/// # Errors
/// If `stream` is of another device or is capturing a graph, memory runs out, or the driver fails.
pub fn prefetch(
    data: &(impl Prefetchable + ?Sized),
    toward: Toward,
    stream: &Arc<CudaStream>,
) -> Result<()> {
    let mut parts = Parts { regions: Vec::new(), toward, stream };
    data.add_to(&mut parts)?;
    let same_manager = |a: &Region<'_>, b: &Region<'_>| a.manager().is(b.manager());
    parts.regions.chunk_by(same_manager).try_for_each(|run| {
        let mut uses = Uses::default();
        run.iter().try_for_each(|&region| uses.add("hint::prefetch", region, Access::Read))?;
        run[0].manager().prefetch(&uses.list, toward, stream)
    })
}

/// As [`prefetch`], for `bytes` at a raw address. Null, empty and plain device ranges are skipped.
///
/// # Errors
/// If the range leaves its managed allocation, or the driver fails.
///
/// # Safety
/// Managed memory at `address` must stay allocated until the stream has passed this call.
pub unsafe fn prefetch_raw(
    address: CUdeviceptr,
    bytes: usize,
    toward: Toward,
    stream: &CudaStream,
) -> Result<()> {
    let switch = Switch::current();
    if !switch.has(Key::Explicit) || address == 0 || bytes == 0 {
        return Ok(());
    }
    stream.context().bind_to_thread()?;
    if driver::can_prefetch(address, stream)? {
        if switch.has(Key::Debug) {
            let (bytes, place) =
                (Bytes(bytes), if toward == Toward::Device { "device" } else { "host" });
            let _ =
                writeln!(stderr(), "prefetch: `prefetch_raw` prefetches {bytes} to the {place}");
        }
        // SAFETY: it is managed memory, and the caller keeps it allocated.
        unsafe { driver::prefetch(address, bytes, toward, stream) }?;
    }
    Ok(())
}

/// What [`prefetch`] takes: a column, view, vector, byte buffer, chunked column or table; cudarc's
/// [`UnifiedSlice`]; and slices, arrays and `Vec`s of those, or of references to them.
pub trait Prefetchable {
    #[doc(hidden)]
    fn add_to<'a>(&'a self, parts: &mut Parts<'a>) -> Result<()>;
}

use self::private::Parts;
mod private {
    /// Cannot be named outside this crate, which seals `Prefetchable`.
    #[expect(missing_debug_implementations)]
    pub struct Parts<'a> {
        pub(super) regions: Vec<super::Region<'a>>,
        pub(super) toward: super::Toward,
        pub(super) stream: &'a super::CudaStream,
    }
}

impl<T> Prefetchable for UnifiedSlice<T> {
    fn add_to<'a>(&'a self, parts: &mut Parts<'a>) -> Result<()> {
        let (address, _record) = self.device_ptr(parts.stream);
        // SAFETY: the slice's event is recorded after this, and freeing it waits for that event.
        unsafe { prefetch_raw(address, self.num_bytes(), parts.toward, parts.stream) }
    }
}

macro_rules! of_regions {
    ($([$($parameters:tt)*] $data:ty => $regions:expr,)+) => {$(
        impl<$($parameters)*> Prefetchable for $data {
            fn add_to<'a>(&'a self, parts: &mut Parts<'a>) -> Result<()> {
                let regions: fn(&'a Self) -> _ = $regions;
                parts.regions.extend(regions(self));
                Ok(())
            }
        }
    )+};
}

of_regions! {
    [T: DataType, M: mode::Mode] View<'_, T, M> => |view| [view.rows()],
    [T: DataType] Column<T> => |column| [column.rows()],
    [T: Element] DeviceVec<T> => |vector| [vector.rows()],
    [] ByteBuffer => |buffer| [buffer.rows()],
    [T: DataType] ChunkedColumn<T> => |column| column.chunks().iter().map(Column::region),
    [] Table => Table::regions,
}

impl<P: Prefetchable> Prefetchable for [P] {
    fn add_to<'a>(&'a self, parts: &mut Parts<'a>) -> Result<()> {
        self.iter().try_for_each(|item| item.add_to(parts))
    }
}

impl<P: Prefetchable, const N: usize> Prefetchable for [P; N] {
    fn add_to<'a>(&'a self, parts: &mut Parts<'a>) -> Result<()> {
        self.as_slice().add_to(parts)
    }
}

impl<P: Prefetchable> Prefetchable for Vec<P> {
    fn add_to<'a>(&'a self, parts: &mut Parts<'a>) -> Result<()> {
        self.as_slice().add_to(parts)
    }
}

impl<P: Prefetchable + ?Sized> Prefetchable for &P {
    fn add_to<'a>(&'a self, parts: &mut Parts<'a>) -> Result<()> {
        P::add_to(self, parts)
    }
}
