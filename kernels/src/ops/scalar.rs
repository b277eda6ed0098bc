//! The types of value that the operations take, and how a kernel is told of one.

use bytemuck::NoUninit;
use cudarc::driver::DeviceRepr;
use prefetch_core::{
    Boolean, Column, DataType, Date32, Decimal64, Decimal128, Nullable, Result, View,
};

pub(super) use self::private::{Kind, Type};

mod private {
    /// `Kind` in `cuda/ops/column.cuh`.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    #[repr(u32)]
    pub enum Kind {
        Signed,
        Unsigned,
        Float,
    }

    /// `Type` in `cuda/ops/column.cuh`.
    #[derive(Clone, Copy, Debug)]
    #[repr(C)]
    pub struct Type {
        pub width: u32,
        pub kind: Kind,
    }

    pub trait Sealed {}
}

// SAFETY: it is `repr(C)`, and holds only integers.
unsafe impl DeviceRepr for Type {}

impl Type {
    pub(super) fn of<T: Scalar>() -> Self {
        Self { width: size_of::<T>() as u32, kind: T::KIND }
    }
}

/// An integer, a float, a date, a decimal or a Boolean.
///
/// Floats compare as in SQL: the two zeros are equal, and NaN equals itself and is the greatest.
pub trait Scalar: DataType<Value: NoUninit> + Copy + private::Sealed {
    #[doc(hidden)]
    const KIND: Kind;

    #[doc(hidden)]
    fn from_bytes(bytes: Column<u8>, rows: usize) -> Result<Column<Self>>;

    #[doc(hidden)]
    fn bit_offset(_: View<'_, Self>) -> u32 {
        0
    }
}

/// A [`Scalar`] of at most 8 bytes, which can be a key, and has a minimum and a maximum.
pub trait Narrow: Scalar {}

/// A [`Scalar`] that has a sum.
pub trait Summable: Scalar {
    /// `i128` for integers, a `Decimal128` for decimals, and `f64` for floats.
    type Sum: Scalar;
}

macro_rules! scalars {
    ($kind:ident, $extra:ident: $($type:ident$(<$scale:ident>)? $(=> $sum:ty)?),+) => {$(
        scalars!(@one $kind, $extra, [$(const $scale: u32)?], $type$(<$scale>)? $(, $sum)?);
    )+};
    (@one $kind:ident, narrow, [$($generics:tt)*], $type:ty $(, $sum:ty)?) => {
        impl<$($generics)*> Narrow for $type {}
        scalars!(@one $kind, wide, [$($generics)*], $type $(, $sum)?);
    };
    (@one $kind:ident, wide, [$($generics:tt)*], $type:ty, $sum:ty) => {
        impl<$($generics)*> Summable for $type {
            type Sum = $sum;
        }
        scalars!(@one $kind, wide, [$($generics)*], $type);
    };
    (@one $kind:ident, wide, [$($generics:tt)*], $type:ty) => {
        impl<$($generics)*> private::Sealed for $type {}
        impl<$($generics)*> Scalar for $type {
            const KIND: Kind = Kind::$kind;

            fn from_bytes(bytes: Column<u8>, rows: usize) -> Result<Column<Self>> {
                bytes.into_values(rows)
            }
        }
    };
}

scalars!(Signed, narrow: i8 => i128, i16 => i128, i32 => i128, i64 => i128);
scalars!(Unsigned, narrow: u8 => i128, u16 => i128, u32 => i128, u64 => i128);
scalars!(Float, narrow: f32 => f64, f64 => f64);
scalars!(Signed, narrow: Date32, Decimal64<SCALE> => Decimal128<SCALE>);
scalars!(Signed, wide: i128 => i128, Decimal128<SCALE> => Decimal128<SCALE>);

// Kernels know a Boolean by its width.
const _: () = assert!(size_of::<Boolean>() == 0);

impl private::Sealed for Boolean {}
impl Narrow for Boolean {}

impl Scalar for Boolean {
    const KIND: Kind = Kind::Unsigned;

    fn from_bytes(bytes: Column<u8>, rows: usize) -> Result<Column<Self>> {
        bytes.into_bits(rows)
    }

    fn bit_offset(values: View<'_, Self>) -> u32 {
        values.bit_offset()
    }
}

/// The type of a column: a [`Scalar`], or a [`Nullable`] one.
pub trait MaybeNull: DataType + private::Sealed + Sized {
    /// The type of its values.
    type Scalar: Scalar;
    /// `Other`, but nullable if this is.
    type Nulling<Other: MaybeNull>: MaybeNull<Scalar = Other::Scalar>;

    #[doc(hidden)]
    const NULLABLE: bool;

    #[doc(hidden)]
    fn split(view: View<'_, Self>) -> (View<'_, Self::Scalar>, Option<View<'_, Boolean>>);

    /// There is a validity just if the type is nullable.
    #[doc(hidden)]
    fn join(values: Column<Self::Scalar>, valid: Option<Column<Boolean>>) -> Result<Column<Self>>;
}

impl<T: Scalar> MaybeNull for T {
    type Scalar = T;
    type Nulling<Other: MaybeNull> = Other;
    const NULLABLE: bool = false;

    fn split(view: View<'_, T>) -> (View<'_, T>, Option<View<'_, Boolean>>) {
        (view, None)
    }

    fn join(values: Column<T>, _: Option<Column<Boolean>>) -> Result<Column<T>> {
        Ok(values)
    }
}

impl<T: Scalar> private::Sealed for Nullable<T> {}

impl<T: Scalar> MaybeNull for Nullable<T> {
    type Scalar = T;
    type Nulling<Other: MaybeNull> = Nullable<Other::Scalar>;
    const NULLABLE: bool = true;

    fn split(view: View<'_, Self>) -> (View<'_, T>, Option<View<'_, Boolean>>) {
        (view.values(), Some(view.validity()))
    }

    fn join(values: Column<T>, valid: Option<Column<Boolean>>) -> Result<Column<Self>> {
        Column::nullable(values, valid.expect("a nullable output has a validity"))
    }
}
