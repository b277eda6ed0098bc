//! A launch's arguments, off the heap and with no destructor that would prolong their borrows.

use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};

use arrayvec::ArrayVec;
use cudarc::driver::sys::CUdeviceptr;

use super::arg::Arg;
use crate::manager::Pin;

/// A launch with up to this many arguments does not allocate.
pub const INLINE: usize = 32;

/// An argument, and what a launch works out about it.
#[derive(Clone, Copy)]
pub struct Slot<'a> {
    pub arg: Arg<'a>,
    /// What the kernel gets, for any but a plain value. For a struct of pointers, where that is.
    pub pointer: CUdeviceptr,
    /// For a column or a table, where its pins start among the launch's.
    pub pin: usize,
}

impl Slot<'_> {
    /// Where the driver is to read the argument from.
    #[inline]
    pub fn resolve(&mut self, pins: &[Pin]) -> *mut c_void {
        match &self.arg {
            Arg::Value(value, _) => return *value,
            Arg::Column(region, _) => self.pointer = region.pointer(&pins[self.pin..]),
            Arg::Table(pointers) if !pointers.needs_table() && self.pointer != 0 => {
                return self.pointer as *mut c_void;
            }
            Arg::Null | Arg::Table(_) | Arg::Slice(..) => {}
        }
        (&raw mut self.pointer).cast()
    }
}

/// Not a `SmallVec`, whose destructor, unlike `Vec`'s, counts as a use of its elements.
#[derive(Default)]
pub struct Slots<'a> {
    few: ManuallyDrop<ArrayVec<Slot<'a>, INLINE>>,
    /// All of them, once they are too many.
    many: Vec<Slot<'a>>,
}

impl<'a> Slots<'a> {
    #[inline]
    pub fn push(&mut self, arg: Arg<'a>) {
        let slot = Slot { arg, pointer: 0, pin: 0 };
        if self.few.try_push(slot).is_err() {
            if self.many.is_empty() {
                self.many.extend_from_slice(&self.few);
            }
            self.many.push(slot);
        }
    }
}

impl<'a> Deref for Slots<'a> {
    type Target = [Slot<'a>];

    #[inline]
    fn deref(&self) -> &Self::Target {
        if self.many.is_empty() { &self.few } else { &self.many }
    }
}

impl DerefMut for Slots<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Self::Target {
        if self.many.is_empty() { &mut self.few } else { &mut self.many }
    }
}
