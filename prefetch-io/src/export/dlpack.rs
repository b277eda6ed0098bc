//! DLPack's C structures, in their current form and their legacy one. The Python module shares
//! them, and they are not part of the API.

#![expect(missing_debug_implementations)]

use std::ffi::c_void;
use std::ptr::NonNull;

pub use super::scalar::ElementType;

/// The version whose rules we follow. Only a new major one changes the layout.
const VERSION: [u32; 2] = [1, 0];
pub const READ_ONLY: u64 = 1;

/// `DLTensor`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Description {
    pub data: *mut c_void,
    pub device_type: i32,
    pub device_id: i32,
    pub ndim: i32,
    pub element: ElementType,
    pub shape: *const i64,
    /// In elements. Null means row-major.
    pub strides: *const i64,
    pub byte_offset: u64,
}

type Deleter<T> = Option<unsafe extern "C" fn(*mut T)>;

/// `DLManagedTensorVersioned`.
#[repr(C)]
pub struct Versioned {
    version: [u32; 2],
    context: *mut c_void,
    deleter: Deleter<Self>,
    flags: u64,
    tensor: Description,
}

/// `DLManagedTensor`, which cannot say that it is read-only.
#[repr(C)]
pub struct Legacy {
    tensor: Description,
    context: *mut c_void,
    deleter: Deleter<Self>,
}

/// Either form of a tensor that has an owner.
pub trait Managed: Sized + 'static {
    fn new(tensor: Description, flags: u64, deleter: Deleter<Self>) -> Self;

    /// The tensor, or else the major version that hides it.
    ///
    /// # Safety
    /// `this` must be valid, in any version.
    unsafe fn tensor(this: *const Self) -> Result<Description, u32>;

    /// # Safety
    /// As for [`tensor`](Self::tensor).
    unsafe fn deleter(this: *const Self) -> Deleter<Self>;
}

impl Managed for Versioned {
    fn new(tensor: Description, flags: u64, deleter: Deleter<Self>) -> Self {
        Self { version: VERSION, context: std::ptr::null_mut(), deleter, flags, tensor }
    }

    unsafe fn tensor(this: *const Self) -> Result<Description, u32> {
        // SAFETY: every version starts with its number, and ours has the rest.
        unsafe {
            let major = (*this).version[0];
            if major == VERSION[0] { Ok((*this).tensor) } else { Err(major) }
        }
    }

    unsafe fn deleter(this: *const Self) -> Deleter<Self> {
        // SAFETY: every version has it in this place.
        unsafe { (*this).deleter }
    }
}

impl Managed for Legacy {
    fn new(tensor: Description, _: u64, deleter: Deleter<Self>) -> Self {
        Self { tensor, context: std::ptr::null_mut(), deleter }
    }

    unsafe fn tensor(this: *const Self) -> Result<Description, u32> {
        // SAFETY: the caller vouches for the pointer.
        Ok(unsafe { (*this).tensor })
    }

    unsafe fn deleter(this: *const Self) -> Deleter<Self> {
        // SAFETY: the caller vouches for the pointer.
        unsafe { (*this).deleter }
    }
}

/// Makes a tensor for a consumer. `owner` keeps what it points to, until its deleter is called.
pub fn give<M: Managed, O: Send>(tensor: Description, flags: u64, owner: O) -> *mut c_void {
    #[repr(C)]
    struct Given<M, O>(M, O);

    unsafe extern "C" fn delete<M, O>(managed: *mut M) {
        // SAFETY: a consumer calls this once, with the first member of the box below.
        drop(unsafe { Box::from_raw(managed.cast::<Given<M, O>>()) });
    }
    Box::into_raw(Box::new(Given(M::new(tensor, flags, Some(delete::<M, O>)), owner))).cast()
}

/// A producer's tensor, whose deleter is called when this is dropped. It must be valid.
pub struct Taken<M: Managed>(pub(super) NonNull<M>);

impl<M: Managed> Taken<M> {
    /// # Safety
    /// `tensor` must be valid, and yours to take.
    pub unsafe fn new(tensor: NonNull<M>) -> Self {
        Self(tensor)
    }
}

// SAFETY: DLPack lets any thread call the deleter.
unsafe impl<M: Managed> Send for Taken<M> {}
// SAFETY: nothing is done with it through a shared reference.
unsafe impl<M: Managed> Sync for Taken<M> {}

impl<M: Managed> Drop for Taken<M> {
    fn drop(&mut self) {
        // SAFETY: it is valid and ours, and is not used again.
        unsafe {
            if let Some(deleter) = M::deleter(self.0.as_ptr()) {
                deleter(self.0.as_ptr());
            }
        }
    }
}
