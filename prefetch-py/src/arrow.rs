//! Batches: their layout, and Arrow's capsules.

use std::ffi::CStr;
use std::ops::RangeFrom;
use std::sync::Arc;

use arrow_array::{Array as _, StructArray};
use arrow_data::ffi::FFI_ArrowArray;
use arrow_schema::ffi::FFI_ArrowSchema;
use arrow_schema::{DataType, Field, Schema};
use prefetch_core::Array;
use prefetch_io::DeviceBatch;
use prefetch_io::export::ArrowDeviceArray;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::buffer::{Buffer, Owner};
use crate::detached::Detached;
use crate::error::Result;
use crate::manager::Manager;

const SCHEMA: &CStr = c"arrow_schema";
const HOST_ARRAY: &CStr = c"arrow_array";
const DEVICE_ARRAY: &CStr = c"arrow_device_array";

type Capsules<'py> = (Bound<'py, PyCapsule>, Bound<'py, PyCapsule>);

#[pyclass(frozen, module = "cuda_prefetch._native")]
pub struct Batch(pub Detached<Arc<DeviceBatch>>);

/// An array, as Arrow's C data interface describes one.
#[derive(IntoPyObject)]
struct Layout {
    name: String,
    format: String,
    type_name: String,
    rows: usize,
    offset: usize,
    null_count: usize,
    validity: Option<Buffer>,
    buffers: Vec<Buffer>,
    /// A dictionary's values are its one child.
    children: Vec<Layout>,
}

impl Batch {
    /// `numbers` counts through all the buffers of the column.
    fn describe(
        &self,
        (array, schema): (&Array, &FFI_ArrowSchema),
        column: usize,
        numbers: &mut RangeFrom<usize>,
    ) -> Result<Layout> {
        let mut buffers = numbers
            .by_ref()
            .map(|buffer| Buffer::new(Owner::InBatch { batch: self.0.clone(), column, buffer }));
        let validity = array.validity.as_ref().and_then(|_| buffers.next());
        let buffers = buffers.take(array.buffers.len()).collect();
        let children = array.children.iter().zip(schema.children().chain(schema.dictionary()));
        let children = children.map(|child| self.describe(child, column, numbers));
        Ok(Layout {
            name: schema.name().unwrap_or_default().into(),
            format: schema.format().into(),
            type_name: DataType::try_from(schema)?.to_string(),
            rows: array.len,
            offset: array.offset,
            null_count: array.null_count.unwrap_or(0),
            validity,
            buffers,
            children: children.collect::<Result<_>>()?,
        })
    }
}

#[pymethods]
impl Batch {
    /// A batch whose one column is a copy of a producer's array.
    #[staticmethod]
    fn from_capsules(manager: &Manager, capsules: Capsules<'_>) -> Result<Self> {
        let (schema, array) = capsules;
        // SAFETY: capsules of these names hold these structures, which a consumer may move out.
        let (py, schema, array) = unsafe {
            let theirs = array.pointer_checked(Some(DEVICE_ARRAY))?.cast().as_ptr();
            let described = schema.pointer_checked(Some(SCHEMA))?.cast().as_ptr();
            (array.py(), FFI_ArrowSchema::from_raw(described), ArrowDeviceArray::from_raw(theirs))
        };
        manager.with(py, move |manager, stream| {
            // SAFETY: the producer made the two together.
            let column = unsafe { array.to_array(&schema, manager, stream) }?;
            let schema = Schema::new(vec![Field::new("", column.data_type().clone(), true)]);
            let rows = column.len();
            let batch = DeviceBatch::try_new(schema.into(), vec![column], rows)?;
            Ok(Self(Detached::new(batch.into())))
        })
    }

    fn __len__(&self) -> usize {
        self.0.len()
    }

    fn names(&self) -> Vec<&String> {
        self.0.schema().fields().iter().map(|field| field.name()).collect()
    }

    fn layout(&self, column: usize) -> Result<Layout> {
        let schema = FFI_ArrowSchema::try_from(self.0.schema().field(column))?;
        self.describe((self.0.columns()[column].as_ref(), &schema), column, &mut (0..))
    }

    /// It stays pinned until the consumer releases it.
    fn device_capsules<'py>(&self, py: Python<'py>, manager: &Manager) -> Result<Capsules<'py>> {
        let (array, schema) = manager
            .with(py, |_, stream| Ok(ArrowDeviceArray::from_batch(self.0.clone(), stream)?))?;
        capsules(py, schema, array, DEVICE_ARRAY)
    }

    fn host_capsules<'py>(&self, py: Python<'py>, manager: &Manager) -> Result<Capsules<'py>> {
        let copy = manager.with(py, |_, stream| Ok(self.0.to_arrow(stream)?))?;
        let schema = copy.schema().as_ref().try_into()?;
        capsules(py, schema, FFI_ArrowArray::new(&StructArray::from(copy).to_data()), HOST_ARRAY)
    }
}

/// Dropping either structure releases it, unless a consumer has moved it out.
fn capsules<'py>(
    py: Python<'py>,
    schema: FFI_ArrowSchema,
    array: impl Send + 'static,
    name: &'static CStr,
) -> Result<Capsules<'py>> {
    Ok((
        PyCapsule::new_with_value(py, schema, SCHEMA)?,
        PyCapsule::new_with_value(py, array, name)?,
    ))
}
