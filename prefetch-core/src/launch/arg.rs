//! What a kernel can be given.
//!
//! Rust lets only cudarc implement one trait for both `&T: DeviceRepr` and `&CudaSlice<T>`. The
//! parameter `K` keeps the implementations apart here, and is always inferred.

use std::ffi::c_void;
use std::marker::PhantomData;

use cudarc::driver::sys::CUdeviceptr;
use cudarc::driver::{CudaStream, DevicePtr, DevicePtrMut, DeviceRepr, SyncOnDrop};

use super::table::Table;
use crate::Operand;
use crate::column::Region;
use crate::planner::Access;

/// An argument of [`Launch::arg`](super::Launch::arg): a column or view (an [`Operand`]), an
/// `Option` of one, which is a null pointer if `None`, `&`[`Pointers`](crate::Pointers), or what cudarc takes: `&value`, `&slice` or
/// `&mut slice`, where a slice is any [`DevicePtr`], a guard included.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a kernel argument",
    note = "pass a column, a slice or a plain value by `&` or `&mut`, or pass a view"
)]
pub trait KernelArg<'a, K> {
    #[doc(hidden)]
    fn into_arg(self) -> Arg<'a>;
}

/// An argument that `#[prefetch]` need not list: any but a column or view.
#[diagnostic::on_unimplemented(
    message = "this argument is not listed in `#[prefetch(...)]`, and is not a plain value or slice",
    label = "a column must be listed",
    note = "add the column, or what it is reached from, to the attribute: `#[prefetch(.., column)]`",
    note = "a plain value is passed by reference, as in `.arg(&n)`"
)]
pub trait Unlisted<K> {}

/// What `#[prefetch]` wraps around each argument that it does not list.
#[inline(always)]
pub fn unlisted<K, A: Unlisted<K>>(argument: A) -> A {
    argument
}

/// The values of `K`.
pub mod kind {
    #![expect(missing_debug_implementations)]
    pub enum Value {}
    pub enum Column {}
    pub enum Table {}
    pub struct Slice<T>(super::PhantomData<T>);
}

/// Takes the pointer of a type-erased slice, with the waits and the record that cudarc would make.
pub(super) type TakePointer =
    for<'s> unsafe fn(*mut (), &'s CudaStream) -> (CUdeviceptr, SyncOnDrop<'s>);

/// A borrowed argument. It has no destructor, so a builder's borrows end with its last use.
#[derive(Clone, Copy)]
#[expect(missing_debug_implementations)]
pub enum Arg<'a> {
    Null,
    /// Its address and its size.
    Value(*mut c_void, usize),
    Column(Region<'a>, Access),
    Table(&'a Table<'a>),
    Slice(*mut (), TakePointer),
}

#[diagnostic::do_not_recommend]
impl<'a, O: Operand<'a>> KernelArg<'a, kind::Column> for O {
    #[inline]
    fn into_arg(self) -> Arg<'a> {
        let view = self.into_view();
        Arg::Column(view.region, view.access())
    }
}

#[diagnostic::do_not_recommend]
impl<'a, O: Operand<'a>> KernelArg<'a, kind::Column> for Option<O> {
    #[inline]
    fn into_arg(self) -> Arg<'a> {
        self.map_or(Arg::Null, KernelArg::into_arg)
    }
}

#[diagnostic::do_not_recommend]
impl<'a, T: DeviceRepr> KernelArg<'a, kind::Value> for &'a T {
    #[inline]
    fn into_arg(self) -> Arg<'a> {
        Arg::Value(std::ptr::from_ref(self).cast_mut().cast(), size_of::<T>())
    }
}

#[diagnostic::do_not_recommend]
impl<'a, T, P: DevicePtr<T>> KernelArg<'a, kind::Slice<T>> for &'a P {
    fn into_arg(self) -> Arg<'a> {
        /// # Safety
        /// `slice` must be a `&P` that outlives the result.
        unsafe fn take<T, P: DevicePtr<T>>(
            slice: *mut (),
            stream: &CudaStream,
        ) -> (CUdeviceptr, SyncOnDrop<'_>) {
            // SAFETY: the caller vouches for the type, and for the borrow lasting long enough.
            unsafe { extend((*slice.cast::<P>()).device_ptr(stream)) }
        }
        Arg::Slice(std::ptr::from_ref(self).cast_mut().cast(), take::<T, P>)
    }
}

#[diagnostic::do_not_recommend]
impl<'a, T, P: DevicePtrMut<T>> KernelArg<'a, kind::Slice<T>> for &'a mut P {
    fn into_arg(self) -> Arg<'a> {
        /// # Safety
        /// `slice` must be a `&mut P` that outlives the result, and is not otherwise in use.
        unsafe fn take<T, P: DevicePtrMut<T>>(
            slice: *mut (),
            stream: &CudaStream,
        ) -> (CUdeviceptr, SyncOnDrop<'_>) {
            // SAFETY: the caller vouches for the type, and for the borrow lasting long enough.
            unsafe { extend((*slice.cast::<P>()).device_ptr_mut(stream)) }
        }
        Arg::Slice(std::ptr::from_mut(self).cast(), take::<T, P>)
    }
}

/// Restores a lifetime that erasing the slice's type has lost.
///
/// # Safety
/// What `taken` borrows must outlive `'s`.
unsafe fn extend<'s>(taken: (CUdeviceptr, SyncOnDrop<'_>)) -> (CUdeviceptr, SyncOnDrop<'s>) {
    // SAFETY: only the lifetime changes, and the caller vouches for it.
    (taken.0, unsafe { std::mem::transmute::<SyncOnDrop<'_>, SyncOnDrop<'s>>(taken.1) })
}

#[diagnostic::do_not_recommend]
impl<T: DeviceRepr> Unlisted<kind::Value> for &T {}
#[diagnostic::do_not_recommend]
impl<T, P: DevicePtr<T>> Unlisted<kind::Slice<T>> for &P {}
#[diagnostic::do_not_recommend]
impl<T, P: DevicePtrMut<T>> Unlisted<kind::Slice<T>> for &mut P {}
