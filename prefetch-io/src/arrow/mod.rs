//! Arrow's arrays and record batches in a manager's memory.
//!
//! A file's types are known only when it is read, so these have theirs at run time. A launch takes
//! their buffers as they are, or the typed columns that they turn into without a copy.

mod array;
mod batch;
mod by_name;
mod common;
mod fit;
mod host;
mod layout;
mod loader;
mod table;
mod trim;
mod typed;
mod widen;

pub use self::array::{ArrayParts, DeviceArray};
pub use self::batch::DeviceBatch;
pub(crate) use self::batch::record_batch;
pub(crate) use self::by_name::by_name;
pub(crate) use self::common::common;
pub(crate) use self::layout::{
    check_sizes, child_fields, child_types, innermost, offset_width, type_of, with_item,
};
pub use self::loader::Loader;
pub use self::table::TableSchema;
pub(crate) use self::trim::{Dictionaries, trim, trimmed_bytes};
pub use self::typed::ArrowType;
pub(crate) use self::widen::{fixed_bytes, is_laid_out_as, widen};
