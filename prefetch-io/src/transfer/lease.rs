//! The types whose bytes can be moved, and how each keeps them in place meanwhile.

use std::sync::Arc;

use bytemuck::Pod;
use cudarc::driver::sys::CUdeviceptr;
use cudarc::driver::{CudaSlice, CudaStream, DevicePtr, DevicePtrMut};
use prefetch_core::{Column, DeviceVec, Element, Manager, Memory, View, ViewMut, mode};

use super::{Extent, Place};
use crate::Result;

/// Memory that a [`File`](crate::File) can write out: a slice or `Vec`, a
/// [`Buffer`](crate::device::Buffer), a `Column`, `DeviceVec` or view of plain values, a
/// `CudaSlice`, or an `Arc` of one of those. It cannot be implemented elsewhere.
pub trait Contents: Lend {}

/// Memory that a [`File`](crate::File) can read into: any [`Contents`] that may be written.
pub trait Target: Contents + LendMut {}

impl<T: Lend + ?Sized> Contents for T {}
impl<T: LendMut + ?Sized> Target for T {}

/// Public only to seal [`Contents`]. The bytes stay valid, and in place, while the lease lasts.
pub trait Lend {
    fn byte_len(&self) -> usize;

    fn lend(&self) -> Result<Lease<'_>>;
}

/// Public only to seal [`Target`]. The old bytes need not be kept.
pub trait LendMut: Lend {
    fn lend_mut(&mut self) -> Result<Lease<'_>>;
}

/// Whoever takes one finishes with the bytes, on the GPU too, before it is dropped.
#[expect(missing_debug_implementations)]
pub struct Lease<'a> {
    pub(crate) extent: Arc<Extent>,
    _guard: Option<Box<dyn Send + 'a>>,
}

impl<'a> Lease<'a> {
    /// Of memory that is in use until `stream`, if there is one, has done what it has queued.
    pub(crate) fn new(
        address: CUdeviceptr,
        len: usize,
        place: Place,
        stream: Option<&CudaStream>,
    ) -> Result<Self> {
        let ready = stream.map(|stream| stream.record_event(None)).transpose()?;
        Ok(Self { extent: Arc::new(Extent { address, len, place, ready }), _guard: None })
    }

    fn of_rows<T: Element, M: mode::Mode>(rows: View<'a, T, M>) -> Result<Self> {
        let (len, manager) = (rows.size_bytes(), rows.manager());
        // The manager makes this stream wait for each use that conflicts, whatever stream has it.
        let (stream, place) = (manager.context().new_stream()?, place_of(manager));
        let guard = rows.data_prefetch(&stream)?;
        let address = guard.device_ptr(&stream).0;
        Ok(Self { _guard: Some(Box::new(guard)), ..Self::new(address, len, place, Some(&stream))? })
    }
}

fn place_of(manager: &Manager) -> Place {
    let place = if manager.memory() == Memory::Managed { Place::Managed } else { Place::Device };
    place(manager.context().clone())
}

impl<T: Pod> Lend for [T] {
    fn byte_len(&self) -> usize {
        size_of_val(self)
    }

    fn lend(&self) -> Result<Lease<'_>> {
        Lease::new(self.as_ptr() as CUdeviceptr, self.byte_len(), Place::Host, None)
    }
}

impl<T: Pod> LendMut for [T] {
    fn lend_mut(&mut self) -> Result<Lease<'_>> {
        let len = self.byte_len();
        Lease::new(self.as_mut_ptr() as CUdeviceptr, len, Place::Host, None)
    }
}

impl<T: Element + Pod, M: mode::Mode> Lend for View<'_, T, M> {
    fn byte_len(&self) -> usize {
        self.size_bytes()
    }

    fn lend(&self) -> Result<Lease<'_>> {
        Lease::of_rows(self.view())
    }
}

impl<T: Element + Pod> LendMut for ViewMut<'_, T> {
    fn lend_mut(&mut self) -> Result<Lease<'_>> {
        Lease::of_rows(self.reborrow().overwrite())
    }
}

impl<T: Element + Pod> Lend for Column<T> {
    fn byte_len(&self) -> usize {
        self.size_bytes()
    }

    fn lend(&self) -> Result<Lease<'_>> {
        Lease::of_rows(self.view())
    }
}

impl<T: Element + Pod> LendMut for Column<T> {
    fn lend_mut(&mut self) -> Result<Lease<'_>> {
        Lease::of_rows(self.overwrite())
    }
}

impl<T: Pod> Lend for CudaSlice<T> {
    fn byte_len(&self) -> usize {
        self.num_bytes()
    }

    fn lend(&self) -> Result<Lease<'_>> {
        let (stream, place) = (self.stream(), Place::Device(self.context().clone()));
        let address = self.device_ptr(stream).0;
        Lease::new(address, self.num_bytes(), place, Some(stream))
    }
}

impl<T: Pod> LendMut for CudaSlice<T> {
    fn lend_mut(&mut self) -> Result<Lease<'_>> {
        let (stream, place) = (self.stream().clone(), Place::Device(self.context().clone()));
        let address = self.device_ptr_mut(&stream).0;
        Lease::new(address, self.num_bytes(), place, Some(&stream))
    }
}

/// Lends what a type dereferences to.
macro_rules! through {
    ([$($bound:tt)+] $owner:ty $(, $mutably:ident)?) => {
        impl<T: $($bound)+> Lend for $owner {
            fn byte_len(&self) -> usize {
                (**self).byte_len()
            }

            fn lend(&self) -> Result<Lease<'_>> {
                (**self).lend()
            }
        }
        through!(@[$($bound)+] $owner $(, $mutably)?);
    };
    (@[$($bound:tt)+] $owner:ty) => {};
    (@[$($bound:tt)+] $owner:ty, mutably) => {
        impl<T: $($bound)+> LendMut for $owner {
            fn lend_mut(&mut self) -> Result<Lease<'_>> {
                (**self).lend_mut()
            }
        }
    };
}

through!([Pod] Vec<T>, mutably);
through!([Element + Pod] DeviceVec<T>, mutably);
through!([Lend + ?Sized] Arc<T>);
