//! A chunked column as an operand of a guard or a hint, which takes all of its chunks.

use super::ChunkedColumn;
use crate::column::{Holds, OperandList};
use crate::mode::{Read, Write};
use crate::{DataPrefetch, DataType, Guard, Operands};

macro_rules! chunked {
    ($operand:ty, $mode:ty, $chunks:ident) => {
        impl<'a, T: DataType> Operands for $operand {
            type Guards = Vec<Guard<'a, T, $mode>>;

            fn list<'l>(
                self,
                list: &mut OperandList<'l>,
            ) -> impl FnOnce(&mut Holds) -> Self::Guards + use<'l, 'a, T>
            where
                Self: 'l,
            {
                Vec::from_iter(self.$chunks()).list(list)
            }
        }

        impl<'a, T: DataType> DataPrefetch for $operand {}
    };
}
chunked!(&'a ChunkedColumn<T>, Read, chunks);
chunked!(&'a mut ChunkedColumn<T>, Write, chunks_mut);
