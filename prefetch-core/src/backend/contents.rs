//! A new buffer's first contents, and their copy into memory that the GPU reads next.
//!
//! With every core at work, a copy is bound by the lines that it waits for. An ordinary store first
//! fetches its line, so these go past the caches, and the source is asked for well ahead.

use std::mem::MaybeUninit;

use cudarc::driver::sys::CUdeviceptr;

use crate::file_range::FileRange;
use crate::planner::Span;

/// A smaller copy stays in the cache, where the link can read it too.
const LEAST_BYTES: usize = 256 << 10;
const LINE: usize = 64;

/// What a new buffer holds.
#[derive(Clone, Copy)]
pub enum Contents<'a> {
    Unspecified,
    Zeros,
    /// These bytes, which may include a type's padding.
    Copy(&'a [MaybeUninit<u8>]),
    /// The same, to be left off the device even if there is room.
    Spilled(&'a [MaybeUninit<u8>]),
    /// These bytes of a file. Only for memory that [has pages](super::Properties::has_pages).
    File(&'a FileRange),
    /// This device memory of cudarc's, ready in the order of the stream. If the allocation is made,
    /// the manager owns it. Only for memory that [can adopt](super::Properties::can_adopt).
    Adopted(CUdeviceptr),
}

impl Contents<'_> {
    /// Afterwards every byte of the target is initialised, so that checksums and the disk can read it.
    ///
    /// # Safety
    /// `target` must be valid for writing the length of `span`, which lies in the contents.
    pub(super) unsafe fn write(self, span: Span, target: *mut u8) {
        // SAFETY: the caller vouches for the target. The compiler must assume that the assembly,
        // which is empty, has stored values in it, so padding is no longer undefined.
        unsafe {
            match self {
                Self::Copy(bytes) | Self::Spilled(bytes) => fill(target, &bytes[span.range()]),
                _ => target.write_bytes(0, span.len()),
            }
            std::arch::asm!("/* {} */", in(reg) target, options(nostack, preserves_flags));
        }
    }
}

/// # Safety
/// `target` must be valid for writing all of `source`, and lie apart from it.
unsafe fn fill(target: *mut u8, source: &[MaybeUninit<u8>]) {
    let (from, len) = (source.as_ptr().cast::<u8>(), source.len());
    // SAFETY: the head, the lines and the tail together are the caller's bytes.
    unsafe {
        if len < LEAST_BYTES {
            return target.copy_from_nonoverlapping(from, len);
        }
        let head = target.addr().wrapping_neg() % LINE;
        let tail = len - (len - head) % LINE;
        target.copy_from_nonoverlapping(from, head);
        copy_lines(target.add(head), from.add(head), tail - head);
        target.add(tail).copy_from_nonoverlapping(from.add(tail), len - tail);
    }
}

/// This is assembly because the intrinsics may not be given a type's padding.
///
/// # Safety
/// As for [`fill`], with whole lines of `target`, and at least one.
#[cfg(target_arch = "x86_64")]
unsafe fn copy_lines(target: *mut u8, from: *const u8, len: usize) {
    // SAFETY: it touches only those bytes, since a prefetch cannot fault, and the fence orders its
    // stores like any others.
    unsafe {
        std::arch::asm!(
            "2:",
            "prefetcht1 [{from} + 2048]",
            ".irp at, 0, 16, 32, 48",
            "movdqu {bytes}, [{from} + \\at]",
            "movntdq [{target} + \\at], {bytes}",
            ".endr",
            "add {from}, 64",
            "add {target}, 64",
            "sub {len}, 64",
            "jnz 2b",
            "sfence",
            target = inout(reg) target => _,
            from = inout(reg) from => _,
            len = inout(reg) len => _,
            bytes = out(xmm_reg) _,
            options(nostack),
        );
    }
}

/// # Safety
/// As for [`fill`].
#[cfg(not(target_arch = "x86_64"))]
unsafe fn copy_lines(target: *mut u8, from: *const u8, len: usize) {
    // SAFETY: the caller's promise is the same.
    unsafe { target.copy_from_nonoverlapping(from, len) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_alignment_gets_its_bytes_and_leaves_its_neighbours() {
        let mut rng = fastrand::Rng::with_seed(1);
        let bytes = Vec::from_iter((0..LEAST_BYTES + 2 * LINE).map(|_| rng.u8(1..)));
        let source = Vec::from_iter(bytes.iter().copied().map(MaybeUninit::new));
        for start in 0..=LINE {
            let rows = start % 5..LEAST_BYTES + rng.usize(..2 * LINE);
            let (mut target, mut expected) = (vec![0; 2 * LEAST_BYTES], vec![0; 2 * LEAST_BYTES]);
            expected[start..][..rows.len()].copy_from_slice(&bytes[rows.clone()]);
            // SAFETY: the target is far longer.
            unsafe { fill(target[start..].as_mut_ptr(), &source[rows.clone()]) };
            assert!(target == expected, "{rows:?} to {start}");
        }
    }
}
