//! Kernels written as Rust closures.

use std::panic::{self, AssertUnwindSafe};

use super::{Argument, Body, Closure, Grid, Kernel};

/// A kernel's parameters: a tuple of up to 24 `Copy` types, such as `(f32, *const f32, u32)`.
///
/// The types tell the simulator how many bytes to copy from each argument at the launch. As on a GPU,
/// the `unsafe` launch is what promises that the arguments match.
pub trait Params: sealed::Decode {}

mod sealed {
    pub trait Decode {
        const SIZES: &'static [usize];

        /// # Safety
        ///
        /// Each argument must be a value of its parameter's type.
        unsafe fn decode(arguments: &[Box<[u8]>]) -> Self;
    }
}

macro_rules! tuples {
    () => { tuples!(@one); };
    ($first:ident $($rest:ident)*) => {
        tuples!(@one $first $($rest)*);
        tuples!($($rest)*);
    };
    (@one $($T:ident)*) => {
        impl<$($T: Copy),*> Params for ($($T,)*) {}

        impl<$($T: Copy),*> sealed::Decode for ($($T,)*) {
            const SIZES: &'static [usize] = &[$(size_of::<$T>()),*];

            #[allow(non_snake_case, clippy::unused_unit)]
            unsafe fn decode(arguments: &[Argument]) -> Self {
                let [$($T),*] = arguments else { unreachable!("a launch copies one argument for each size") };
                // SAFETY: the caller promises that the bytes are a value of this type.
                ($(unsafe { $T.as_ptr().cast::<$T>().read_unaligned() },)*)
            }
        }
    };
}
tuples!(A B C D E F G H I J K L M N O P Q R S T U V W X);

impl Kernel {
    pub fn from_closure<P: Params>(
        name: &str,
        body: impl Fn(Grid, P) + Send + Sync + 'static,
    ) -> Self {
        // SAFETY: whoever launches a kernel promises that the arguments match its parameters.
        let body = move |grid, arguments: &[Argument]| body(grid, unsafe { P::decode(arguments) });
        Self { name: name.into(), param_sizes: P::SIZES, body: Body::Closure(Box::new(body)) }
    }
}

/// Fails with the message of a panic, which must not unwind into the driver's caller.
pub(super) fn run(closure: &Closure, grid: Grid, arguments: &[Argument]) -> Result<(), String> {
    panic::catch_unwind(AssertUnwindSafe(|| closure(grid, arguments))).map_err(|payload| {
        let formatted = payload.downcast_ref::<String>().map(String::as_str);
        let message = formatted.or(payload.downcast_ref::<&str>().copied());
        format!("it panicked with `{}`", message.unwrap_or("no message"))
    })
}
