//! A column's buffers without its type, and which bytes of them some rows cover.

use std::mem::MaybeUninit;
use std::sync::Arc;

use cudarc::driver::CudaStream;
use cudarc::driver::sys::CUdeviceptr;

use super::Element;
use crate::manager::{Allocation, Contents, Pin};
use crate::planner::{Access, Span, Use};
use crate::{Error, Manager, Result};

/// Public only to appear in sealed traits.
#[expect(missing_debug_implementations, private_interfaces)]
pub enum Array {
    Values {
        buffer: Allocation,
        width: usize,
    },
    /// One bit a row, the least significant first.
    Bits {
        buffer: Allocation,
        len: usize,
    },
    Nullable {
        values: Box<Array>,
        validity: Box<Array>,
    },
    /// Row `i` is the child's rows `bounds[i]..bounds[i + 1]`. Kernels read those from `offsets`,
    /// and never write them; the host has them too, so that slicing needs no copy.
    List {
        offsets: Box<Array>,
        bounds: Box<[i32]>,
        child: Box<Array>,
    },
}

impl Array {
    pub(crate) fn values<T: Element>(
        manager: &Manager,
        stream: &Arc<CudaStream>,
        len: usize,
        contents: Contents<'_>,
    ) -> Result<Self> {
        let width = size_of::<T>();
        let bytes = std::alloc::Layout::array::<T>(len).map_err(|_| {
            Error::InvalidArgument(format!(
                "{len} values of {width} bytes are more than can be addressed"
            ))
        })?;
        Ok(Self::Values {
            buffer: Allocation::new(manager, stream, bytes.size(), contents)?,
            width,
        })
    }

    pub(crate) fn from_slice<T: Element>(
        manager: &Manager,
        stream: &Arc<CudaStream>,
        values: &[T],
    ) -> Result<Self> {
        Self::values::<T>(manager, stream, values.len(), Contents::Copy(bytes_of(values)))
    }

    pub(crate) fn from_slices<T: Element>(
        manager: &Manager,
        stream: &Arc<CudaStream>,
        slices: &[&[T]],
    ) -> Result<impl Iterator<Item = Self>> {
        let sources: Vec<_> = slices.iter().map(|values| bytes_of(values)).collect();
        let buffers = Allocation::copies(manager, stream, &sources)?;
        Ok(buffers.into_iter().map(|buffer| Self::Values { buffer, width: size_of::<T>() }))
    }

    /// The buffer that holds the innermost values.
    #[inline]
    pub(crate) fn data(&self) -> &Allocation {
        match self {
            Self::Values { buffer, .. } | Self::Bits { buffer, .. } => buffer,
            Self::Nullable { values: inner, .. } | Self::List { child: inner, .. } => inner.data(),
        }
    }

    /// Names each of its buffers.
    pub(crate) fn name(&self, name: &str) {
        match self {
            Self::Values { buffer, .. } | Self::Bits { buffer, .. } => buffer.name(name),
            Self::Nullable { values: inner, validity: outer }
            | Self::List { child: inner, offsets: outer, .. } => {
                inner.name(name);
                outer.name(name);
            }
        }
    }

    pub(crate) fn manager(&self) -> &Manager {
        self.data().manager()
    }
}

fn bytes_of<T>(values: &[T]) -> &[MaybeUninit<u8>] {
    // SAFETY: this is the same memory, as bytes that need not be initialised.
    unsafe { std::slice::from_raw_parts(values.as_ptr().cast(), size_of_val(values)) }
}

/// Some rows of an array. Public only to appear in sealed traits.
#[derive(Clone, Copy)]
#[expect(missing_debug_implementations)]
pub struct Region<'a> {
    pub(crate) array: &'a Array,
    pub(crate) name: &'a Option<Box<str>>,
    pub(crate) start: usize,
    pub(crate) end: usize,
}

/// The innermost values of a region.
pub(crate) struct Data<'a> {
    pub buffer: &'a Allocation,
    pub span: Span,
    /// The byte that a kernel gets the address of: the span's first, or under a list the buffer's,
    /// since that is what offsets count from.
    pub origin: usize,
}

impl Data<'_> {
    /// The address of the first value, given the pins of its region. With no values it is null.
    pub fn start(&self, pins: &[Pin]) -> CUdeviceptr {
        if self.span.len() == 0 { 0 } else { pins[0].start() }
    }

    /// The address that a kernel gets, given the pins of its region. With no values it is null.
    #[inline]
    pub fn pointer(&self, pins: &[Pin]) -> CUdeviceptr {
        if self.span.len() == 0 { 0 } else { pins[0].address(self.origin) }
    }
}

impl<'a> Region<'a> {
    pub(crate) fn len(self) -> usize {
        self.end - self.start
    }

    /// What to call its column in a message.
    pub(crate) fn label(self) -> String {
        self.name.as_deref().map_or_else(
            || format!("an unnamed column's rows {}..{}", self.start, self.end),
            String::from,
        )
    }

    /// The rows `start..end` of this region.
    pub(crate) fn rows(self, start: usize, end: usize) -> Self {
        Self { start: self.start + start, end: self.start + end, ..self }
    }

    /// The values and the validity of a nullable region.
    pub(crate) fn nullable(self) -> (Self, Self) {
        let Array::Nullable { values, validity } = self.array else { unreachable!("not nullable") };
        (Self { array: values, ..self }, Self { array: validity, ..self })
    }

    /// The offsets of a list region, their values, and the rows of its child that it covers.
    pub(crate) fn list(self) -> (Self, &'a [i32], Self) {
        let Array::List { offsets, bounds, child } = self.array else { unreachable!("not a list") };
        let (start, end) = (bounds[self.start] as usize, bounds[self.end] as usize);
        let offsets = Self { array: offsets, end: self.end + 1, ..self };
        (offsets, &bounds[self.start..=self.end], Self { array: child, start, end, ..self })
    }

    #[inline]
    pub(crate) fn data(mut self) -> Data<'a> {
        let mut in_list = false;
        let (buffer, span) = loop {
            match self.array {
                Array::Values { buffer, width } => {
                    break (buffer, self.start * width..self.end * width);
                }
                Array::Bits { buffer, .. } if self.len() == 0 => break (buffer, 0..0),
                Array::Bits { buffer, .. } => break (buffer, self.start / 8..self.end.div_ceil(8)),
                Array::Nullable { .. } => self = self.nullable().0,
                Array::List { .. } => (self, in_list) = (self.list().2, true),
            }
        };
        Data { buffer, origin: if in_list { 0 } else { span.start }, span: span.into() }
    }

    /// Gives each span of bytes that these rows cover, and none that is empty. The innermost
    /// values come first.
    #[inline]
    pub(crate) fn visit(self, access: Access, visitor: &mut impl FnMut(Use)) {
        match self.array {
            Array::Values { width: 0, .. } => {}
            _ if self.len() == 0 => {}
            Array::Values { buffer, width } => {
                visitor(buffer.using(Span::from(self.start * width..self.end * width), access));
            }
            _ => self.visit_parts(access, visitor),
        }
    }

    fn visit_parts(self, access: Access, visitor: &mut impl FnMut(Use)) {
        match self.array {
            Array::Nullable { .. } => {
                let (values, validity) = self.nullable();
                values.visit(access, visitor);
                // A kernel that is given just the values leaves the validity as it is.
                validity.visit(if access.writes() { Access::Write } else { access }, visitor);
            }
            Array::List { .. } => {
                let (offsets, _, child) = self.list();
                child.visit(access, visitor);
                offsets.visit(Access::Read, visitor);
            }
            Array::Values { buffer, .. } | Array::Bits { buffer, .. } => {
                // The bits of other rows, in its first and last byte, must keep their values.
                let keeps = access == Access::Overwrite
                    && !(self.is_cut_at(0) && self.is_cut_at(self.len()));
                visitor(buffer.using(self.data().span, if keeps { Access::Write } else { access }));
            }
        }
    }

    /// Whether the rows before `row` share no byte that kernels write with the rows from it on.
    pub(crate) fn is_cut_at(self, row: usize) -> bool {
        let rest = self.rows(row, self.len());
        match self.array {
            Array::Values { .. } => true,
            Array::Bits { len, .. } => rest.start.is_multiple_of(8) || rest.start == *len,
            Array::Nullable { .. } => {
                rest.nullable().0.is_cut_at(0) && rest.nullable().1.is_cut_at(0)
            }
            Array::List { .. } => rest.list().2.is_cut_at(0),
        }
    }

    /// The innermost values that these rows cover.
    pub(crate) fn read<T: Element>(self, stream: &Arc<CudaStream>) -> Result<Vec<T>> {
        let Data { buffer, span, .. } = self.data();
        let len = span.len().checked_div(size_of::<T>()).unwrap_or(self.len());
        let mut values = Box::<[T]>::new_zeroed_slice(len);
        // SAFETY: there is room for the span. It holds values of `T`, and only a type for which any
        // bits will do can have bytes that were never written.
        unsafe {
            buffer.read(span, values.as_mut_ptr().cast(), stream)?;
            Ok(values.assume_init().into_vec())
        }
    }
}
