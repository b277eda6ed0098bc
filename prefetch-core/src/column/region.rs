//! Which bytes of a column's buffers some of its rows cover.

use std::ops::Range;
use std::sync::Arc;

use cudarc::driver::CudaStream;
use cudarc::driver::sys::CUdeviceptr;

use super::array::{Array, Type};
use crate::buffer::{ByteBuffer, ByteSlice, within};
use crate::manager::Pin;
use crate::planner::{Access, Span, Use};
use crate::{Manager, Result};

/// Some rows of a column, without their type. Public only to appear in sealed traits.
#[derive(Clone, Copy)]
#[expect(missing_debug_implementations)]
pub struct Region<'a> {
    part: Part<'a>,
    pub(crate) name: &'a Option<Box<str>>,
    pub(crate) start: usize,
    pub(crate) end: usize,
    /// The rows before this one are dead once a launch or a guard has had them.
    dead_end: usize,
}

/// What a region's rows are rows of.
#[derive(Clone, Copy)]
enum Part<'a> {
    Values {
        buffer: &'a ByteBuffer,
        width: usize,
    },
    Bits {
        buffer: &'a ByteBuffer,
        len: usize,
    },
    Nullable(&'a Array),
    /// Strings too. Kernels read the offsets, and never write them.
    List(&'a Array),
}

impl<'a> Part<'a> {
    #[inline]
    fn of(array: &'a Array) -> Self {
        if array.validity.is_some() { Self::Nullable(array) } else { Self::without_validity(array) }
    }

    #[inline]
    fn without_validity(array: &'a Array) -> Self {
        match (array.data_type.width(), array.data_type) {
            (Some(width), _) => Self::Values { buffer: &array.buffers[0], width },
            (_, Type::Boolean) => Self::Bits { buffer: &array.buffers[0], len: array.len },
            (_, Type::Other) => Self::Nullable(&array.children[0]),
            _ => Self::List(array),
        }
    }
}

/// The innermost values of a region.
pub(crate) struct Data<'a> {
    pub buffer: &'a ByteBuffer,
    pub span: Span,
    /// The byte that a kernel gets the address of: the span's first, or under a list the buffer's,
    /// since that is what offsets count from.
    pub origin: usize,
}

impl<'a> Data<'a> {
    pub fn bytes(&self) -> ByteSlice<'a> {
        ByteSlice { buffer: self.buffer, span: self.span }
    }

    /// The address of the first value, given the pins of its region. With no values it is null.
    pub fn start(&self, pins: &[Pin]) -> CUdeviceptr {
        if self.span.len() == 0 { 0 } else { pins[0].start() }
    }

    fn pointer(&self, pins: &[Pin]) -> CUdeviceptr {
        if self.span.len() == 0 { 0 } else { pins[0].address(self.origin) }
    }
}

impl<'a> Region<'a> {
    /// All of an array that is a column's.
    #[inline]
    pub(crate) fn of(array: &'a Array) -> Self {
        Self { part: Part::of(array), name: &array.name, start: 0, end: array.len, dead_end: 0 }
    }

    pub(crate) fn of_bytes(ByteSlice { buffer, span }: ByteSlice<'a>) -> Self {
        Self {
            part: Part::Values { buffer, width: 1 },
            name: &None,
            start: span.start,
            end: span.end,
            dead_end: 0,
        }
    }

    pub(crate) fn len(self) -> usize {
        self.end - self.start
    }

    #[inline]
    pub(crate) fn manager(self) -> &'a Manager {
        match self.part {
            Part::Values { buffer, .. } | Part::Bits { buffer, .. } => buffer.manager(),
            Part::Nullable(array) | Part::List(array) => array.manager().expect("it has a buffer"),
        }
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

    /// The same with all the rows of its column before it.
    pub(crate) fn back_to_start(self) -> Self {
        Self { start: 0, ..self }
    }

    /// The same rows, of which the next use is the last of the first `rows`.
    pub(crate) fn dying(self, rows: usize) -> Self {
        Self { dead_end: if rows == 0 { 0 } else { self.start + rows }, ..self }
    }

    /// Its bytes, if they are plain values with no last use, as most are. They are then all it has.
    #[inline]
    pub(crate) fn plain_bytes(&self) -> Option<ByteSlice<'a>> {
        let (Part::Values { buffer, width }, 0) = (self.part, self.dead_end) else { return None };
        Some(ByteSlice { buffer, span: (self.start * width..self.end * width).into() })
    }

    /// The address that a kernel gets, given its pins. With no values it is null.
    #[inline(always)]
    pub(crate) fn pointer(&self, pins: &[Pin]) -> CUdeviceptr {
        match self.plain_bytes() {
            Some(bytes) if bytes.span.len() > 0 => pins[0].start(),
            _ => self.data().pointer(pins),
        }
    }

    /// The bytes of which the next use is the last. Only plain values have any.
    #[inline]
    pub(crate) fn dead(self) -> Option<Use> {
        let rows = self.dead_end.min(self.end).checked_sub(self.start).filter(|&rows| rows > 0)?;
        self.rows(0, rows).data().bytes().using(Access::Write)
    }

    /// The values and the validity of a nullable region.
    pub(crate) fn nullable(self) -> (Self, Self) {
        let Part::Nullable(array @ Array { validity: Some(buffer), .. }) = self.part else {
            unreachable!("it is nullable")
        };
        let (values, bits) = (Part::without_validity(array), Part::Bits { buffer, len: array.len });
        (Self { part: values, ..self }, Self { part: bits, ..self })
    }

    fn list(self) -> &'a Array {
        if let Part::List(array) = self.part { array } else { unreachable!("it is a list") }
    }

    /// The offsets of a list region.
    pub(crate) fn offsets(self) -> Self {
        let part = Part::Values { buffer: &self.list().buffers[0], width: 4 };
        Self { part, end: self.end + 1, ..self }
    }

    /// Their values.
    pub(crate) fn host_offsets(self, stream: Option<&Arc<CudaStream>>) -> Result<&'a [i32]> {
        Ok(&self.list().host_offsets(stream)?[self.start..=self.end])
    }

    /// The bytes or the child's rows that a list region covers.
    pub(crate) fn child(self) -> Self {
        self.try_child()
            .unwrap_or_else(|cause| panic!("{} cannot be sliced: {cause}", self.label()))
    }

    fn try_child(self) -> Result<Self> {
        let array = self.list();
        let Range { start, end } = if array.covers_items && self.len() == array.len.max(1) {
            0..array.items()
        } else {
            let offsets = self.host_offsets(None)?;
            within(offsets[0] as usize..offsets[self.len()] as usize, array.items(), "items")
        };
        let bytes = || Part::Values { buffer: &array.buffers[1], width: 1 };
        Ok(Self { part: array.children.first().map_or_else(bytes, Part::of), start, end, ..self })
    }

    /// Reads any offsets that these rows need on the host, after which no other method can panic.
    #[inline]
    pub(crate) fn prepare(mut self) -> Result<()> {
        loop {
            self = match self.part {
                Part::Values { .. } | Part::Bits { .. } => return Ok(()),
                Part::Nullable(_) => self.nullable().0,
                Part::List(_) => self.try_child()?,
            };
        }
    }

    /// Has the offsets of every level on the host, where they are checked.
    pub(crate) fn check_offsets(self, stream: &Arc<CudaStream>) -> Result<()> {
        let (Part::Nullable(array) | Part::List(array)) = self.part else { return Ok(()) };
        let mut lists = array.levels().filter(|it| matches!(it.data_type, Type::Utf8 | Type::List));
        lists.try_for_each(|list| list.host_offsets(Some(stream)).map(drop))
    }

    pub(crate) fn data(mut self) -> Data<'a> {
        let mut in_list = false;
        let (buffer, span) = loop {
            match self.part {
                Part::Values { buffer, width } => {
                    break (buffer, self.start * width..self.end * width);
                }
                Part::Bits { buffer, .. } if self.len() == 0 => break (buffer, 0..0),
                Part::Bits { buffer, .. } => break (buffer, self.start / 8..self.end.div_ceil(8)),
                Part::Nullable(_) => self = self.nullable().0,
                Part::List(_) => (self, in_list) = (self.child(), true),
            }
        };
        Data { buffer, origin: if in_list { 0 } else { span.start }, span: span.into() }
    }

    /// Gives each span of bytes that these rows cover, and none that is empty. The innermost
    /// values come first.
    #[inline]
    pub(crate) fn visit(self, access: Access, visitor: &mut impl FnMut(Use)) {
        match self.part {
            Part::Values { width: 0, .. } => {}
            _ if self.len() == 0 => {}
            Part::Values { buffer, width } => {
                visitor(
                    buffer.allocation.using((self.start * width..self.end * width).into(), access),
                );
            }
            _ => self.visit_parts(access, visitor),
        }
    }

    fn visit_parts(self, access: Access, visitor: &mut impl FnMut(Use)) {
        match self.part {
            Part::Nullable(_) => {
                let (values, validity) = self.nullable();
                values.visit(access, visitor);
                // A kernel that is given just the values leaves the validity as it is.
                validity.visit(if access.writes() { Access::Write } else { access }, visitor);
            }
            Part::List(_) => {
                self.child().visit(access, visitor);
                self.offsets().visit(Access::Read, visitor);
            }
            Part::Values { buffer, .. } | Part::Bits { buffer, .. } => {
                // The bits of other rows, in its first and last byte, must keep their values.
                let keeps = access == Access::Overwrite
                    && !(self.is_cut_at(0) && self.is_cut_at(self.len()));
                visitor(
                    buffer
                        .allocation
                        .using(self.data().span, if keeps { Access::Write } else { access }),
                );
            }
        }
    }

    /// Whether the rows before `row` share no byte that kernels write with the rows from it on.
    pub(crate) fn is_cut_at(self, row: usize) -> bool {
        let rest = self.rows(row, self.len());
        match self.part {
            Part::Values { .. } => true,
            Part::Bits { len, .. } => rest.start.is_multiple_of(8) || rest.start == len,
            Part::Nullable(_) => rest.nullable().0.is_cut_at(0) && rest.nullable().1.is_cut_at(0),
            Part::List(_) => rest.child().is_cut_at(0),
        }
    }

    /// The bytes that these rows cover.
    pub(crate) fn size_bytes(self) -> usize {
        let mut bytes = 0;
        self.visit(Access::Read, &mut |used| bytes += used.span.len());
        bytes
    }
}
