//! Some bytes of one page, for the CPU to read without the manager's lock.

use std::slice;
use std::sync::Arc;

use prefetch_codec::cpu;

use super::pool::Frame;
use crate::backend::spill::disk::{Disk, Extent, Scratch};
use crate::file_range::FileRange;
use crate::label::Label;
use crate::order::Waits;
use crate::planner::Span;
use crate::{Error, Result};

/// It keeps their frame or extent from being reused. No write-back to them may begin while it lives.
pub struct Saved {
    pub(super) label: Arc<Label>,
    /// The offset in the buffer of the page's first byte.
    pub(super) page_start: usize,
    pub span: Span,
    pub(super) place: Place,
    /// The stored length of the page, if that has to be decompressed.
    pub(super) compressed_size: Option<usize>,
    /// The write-backs that are under way.
    pub(super) after: Waits,
}

pub enum Place {
    Memory(Arc<Frame>),
    Disk(Arc<Extent>),
    /// A copy of what is on the device.
    Fetched(Vec<u8>),
    File(FileRange),
    Zeros,
}

impl Saved {
    /// A whole page as it is stored, to move between the tiers.
    pub(super) fn into_stored(self) -> Self {
        Self { span: self.stored_span(), compressed_size: None, ..self }
    }

    fn stored_span(&self) -> Span {
        self.compressed_size
            .map_or(self.span, |size| Span::from(self.page_start..self.page_start + size))
    }

    /// # Safety
    /// `target` must be valid for writing the span's length.
    pub unsafe fn read(&self, target: *mut u8, scratch: &mut Scratch) -> Result<()> {
        // SAFETY: each part lies in the span.
        self.visit(self.span, scratch, |offset, bytes| unsafe {
            target.add(offset - self.span.start).copy_from(bytes.as_ptr(), bytes.len());
        })
    }

    /// Reads a whole page into a frame that nothing else uses.
    pub(super) fn read_into(&self, frame: &Frame, scratch: &mut Scratch) -> Result<()> {
        if let Place::File(file) = &self.place {
            return frame.pieces(self.page_start, self.span).try_for_each(|(piece, target)| {
                // SAFETY: a frame's bytes are initialised, and nothing else uses these.
                file.read(piece.start, unsafe { slice::from_raw_parts_mut(target, piece.len()) })
            });
        }
        self.visit(self.span, scratch, |offset, bytes| {
            let part = Span::from(offset..offset + bytes.len());
            for (piece, target) in frame.pieces(self.page_start, part) {
                // SAFETY: the piece lies in both.
                unsafe { target.copy_from(bytes[piece.start - offset..].as_ptr(), piece.len()) };
            }
        })
    }

    /// Writes a whole page to the disk.
    pub(super) fn write_to(&self, disk: &Disk, scratch: &mut Scratch) -> Result<Extent> {
        disk.write(&self.label, self.span.len(), scratch, |slice, target| {
            let part = Span::from(self.page_start + slice.start..self.page_start + slice.end);
            self.visit(part, &mut Scratch::default(), |offset, bytes| {
                target[offset - part.start..][..bytes.len()].copy_from_slice(bytes);
            })
        })
    }

    pub(super) fn checksum(&self, scratch: &mut Scratch) -> Result<u128> {
        let mut sum = 0u128;
        self.visit(self.span, scratch, |offset, bytes| {
            sum = sum.wrapping_add(cpu::checksum(bytes, offset))
        })?;
        Ok(sum)
    }

    /// Calls `visit` with each run of bytes of `part`, and its offset in the buffer.
    fn visit(
        &self,
        part: Span,
        scratch: &mut Scratch,
        mut visit: impl FnMut(usize, &[u8]),
    ) -> Result<()> {
        self.after.block()?;
        let Some(size) = self.compressed_size else {
            return self.visit_stored(part, scratch, visit);
        };
        let range = part.start - self.page_start..part.end - self.page_start;
        let (mut raw, mut gathered, mut outcome) = (vec![0; part.len()], Vec::new(), Ok(()));
        self.visit_stored(self.stored_span(), scratch, |_, bytes| {
            if bytes.len() < size {
                gathered.extend_from_slice(bytes);
            }
            if let Some(whole) = [bytes, &gathered].into_iter().find(|it| it.len() == size) {
                outcome = cpu::unpack(whole, range.clone(), &mut raw);
            }
        })?;
        outcome.map_err(|cause| {
            let label = &self.label;
            Error::InvalidArgument(format!(
                "{label} is lost: {cause}; a kernel may have written out of bounds"
            ))
        })?;
        visit(part.start, &raw);
        Ok(())
    }

    /// The same for the bytes as they are stored, which are numbered from the page's start.
    fn visit_stored(
        &self,
        part: Span,
        scratch: &mut Scratch,
        mut visit: impl FnMut(usize, &[u8]),
    ) -> Result<()> {
        let start = self.page_start;
        match &self.place {
            Place::Fetched(bytes) => {
                visit(part.start, &bytes[part.start - start..part.end - start]);
                Ok(())
            }
            Place::Memory(frame) => {
                for (piece, address) in frame.pieces(start, part) {
                    // SAFETY: a frame's bytes are initialised, and nothing is writing these.
                    visit(piece.start, unsafe { slice::from_raw_parts(address, piece.len()) });
                }
                Ok(())
            }
            Place::File(_) | Place::Zeros => {
                let mut bytes = vec![0; part.len()];
                if let Place::File(file) = &self.place {
                    file.read(part.start, &mut bytes)?;
                }
                visit(part.start, &bytes);
                Ok(())
            }
            Place::Disk(extent) => {
                let within = Span::from(part.start - start..part.end - start);
                extent.read(&self.label, within, scratch, |offset, bytes| {
                    visit(start + offset, bytes)
                })
            }
        }
    }
}
