//! The types of a tensor's elements.

use std::fmt;

use bytemuck::Pod;
use prefetch_core::Element;

/// A number that DLPack has a name for: an integer of up to 64 bits, `f16`, `bf16`, `f32` or `f64`.
/// It cannot be implemented elsewhere.
pub trait Scalar: Element + Pod + Sealed {}

/// Public only to seal [`Scalar`].
pub trait Sealed {
    const TYPE: ElementType;
}

/// DLPack's `DLDataType`. Public only to appear in a sealed trait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
#[expect(missing_docs, reason = "they are named as in DLPack")]
pub struct ElementType {
    pub code: u8,
    pub bits: u8,
    pub lanes: u16,
}

const INT: u8 = 0;
const UINT: u8 = 1;
const FLOAT: u8 = 2;
const BFLOAT: u8 = 4;

macro_rules! scalars {
    ($code:expr => $($number:ty),+) => {$(
        impl Scalar for $number {}

        impl Sealed for $number {
            const TYPE: ElementType =
                ElementType { code: $code, bits: 8 * size_of::<$number>() as u8, lanes: 1 };
        }
    )+};
}

scalars!(INT => i8, i16, i32, i64);
scalars!(UINT => u8, u16, u32, u64);
scalars!(FLOAT => half::f16, f32, f64);
scalars!(BFLOAT => half::bf16);

impl ElementType {
    /// Its bytes, if it is a whole number of them.
    pub(super) fn width(self) -> Option<usize> {
        let bits = usize::from(self.bits) * usize::from(self.lanes);
        (bits > 0 && bits.is_multiple_of(8)).then_some(bits / 8)
    }
}

impl fmt::Display for ElementType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { code, bits, lanes } = *self;
        match (code, lanes) {
            (INT, 1) => write!(f, "i{bits}"),
            (UINT, 1) => write!(f, "u{bits}"),
            (FLOAT, 1) => write!(f, "f{bits}"),
            (BFLOAT, 1) => write!(f, "bf{bits}"),
            _ => write!(f, "DLPack's type {code} of {lanes} x {bits} bits"),
        }
    }
}
