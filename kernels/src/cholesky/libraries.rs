//! The tile steps as calls of cuBLAS and cuSOLVER, on the pointers of guards.
//!
//! Each step takes its guards together, on the stream that the library's handle has. They can be
//! dropped as soon as the call is queued: no tile moves before that stream is done with it.

use std::ffi::c_int;
use std::ops::Range;
use std::sync::Arc;

use cudarc::driver::{CudaStream, DevicePtr, DevicePtrMut, result};
use prefetch_core::{Column, DataPrefetch, DeviceVec};

use super::TiledMatrix;
use super::bindings::{AS_IS, Api, LOWER, NON_UNIT, RIGHT, TRANSPOSED};
use super::handle::{Handle, check};
use super::step::{Operation, Step};
use crate::{Error, Result};

#[derive(Debug)]
pub(super) struct Libraries {
    api: &'static Api,
    /// One for each stream, since a handle has one workspace.
    blas: Vec<Handle>,
    solver: Handle,
}

/// What cuSOLVER needs beside a tile. Diagonal tiles are factored in turn, so they share it.
pub(super) struct Scratch {
    workspace: DeviceVec<f64>,
    /// For the latest tile: 0, or its first pivot that is not positive, counted from 1.
    info: Column<c_int>,
    /// The matrix's rows that the latest tile covers.
    rows: Range<usize>,
}

impl Libraries {
    pub fn start(api: &'static Api, streams: &[Arc<CudaStream>]) -> Result<Self> {
        let blas = (api.cublasCreate_v2, api.cublasSetStream_v2, api.cublasDestroy_v2);
        let blas = streams.iter().map(|stream| Handle::new("cublasCreate", blas, stream.clone()));
        let blas = blas.collect::<Result<_>>()?;

        // A whole column waits for its diagonal tile, whose many small kernels would otherwise each
        // queue behind a large one.
        let (_, most_urgent) = result::stream::get_priority_range()?;
        let stream = streams[0].context().new_stream_with_priority(most_urgent)?;
        let solver = (api.cusolverDnCreate, api.cusolverDnSetStream, api.cusolverDnDestroy);
        Ok(Self { api, blas, solver: Handle::new("cusolverDnCreate", solver, stream)? })
    }

    pub fn scratch(&self, matrix: &TiledMatrix) -> Result<Scratch> {
        let (manager, tiling) = (matrix.manager(), matrix.tiling());
        let Handle { raw, ref stream, .. } = self.solver;
        stream.context().bind_to_thread()?;
        let mut longest = 1;
        for index in 0..tiling.across() {
            let (n, mut len) = (tiling.span(index).len() as c_int, 0);
            // SAFETY: the handle is live, and the query does not read the matrix.
            let status =
                unsafe { (self.api.cusolverDnDpotrf_bufferSize)(raw, LOWER, n, 0, n, &mut len) };
            check("cusolverDnDpotrf_bufferSize", status)?;
            longest = longest.max(len);
        }
        let workspace = DeviceVec::uninit(manager, stream, longest as usize)?;
        let info = Column::zeros(manager, stream, 1)?;
        manager.keep_resident((&workspace, &info))?;
        Ok(Scratch { workspace, info, rows: 0..0 })
    }

    pub fn call(&self, step: Step<'_>, scratch: &mut Scratch) -> Result<()> {
        let (api, Handle { raw, stream, .. }) = (self.api, &self.blas[step.lane()]);
        let [m, n, k] = step.shape.map(|length| length as c_int);
        match step.operation {
            Operation::Factor => self.factor(step, scratch),
            Operation::Solve { l } => {
                let (l, mut c) = (l, step.target).data_prefetch(stream)?;
                let ((l, _l), (c, _c)) = (l.device_ptr(stream), c.device_ptr_mut(stream));
                // SAFETY: the guards hold tiles of the step's shape, on the handle's stream.
                check("cublasDtrsm", unsafe {
                    (api.cublasDtrsm_v2)(
                        *raw, RIGHT, LOWER, TRANSPOSED, NON_UNIT, m, n, &1.0, l, n, c, m,
                    )
                })
            }
            Operation::UpdateDiagonal { a } => {
                let (a, mut c) = (a, step.target).data_prefetch(stream)?;
                let ((a, _a), (c, _c)) = (a.device_ptr(stream), c.device_ptr_mut(stream));
                // SAFETY: as above.
                check("cublasDsyrk", unsafe {
                    (api.cublasDsyrk_v2)(*raw, LOWER, AS_IS, n, k, &-1.0, a, n, &1.0, c, n)
                })
            }
            Operation::Update { a, b } => {
                let (a, b, mut c) = (a, b, step.target).data_prefetch(stream)?;
                let ((a, _a), (b, _b)) = (a.device_ptr(stream), b.device_ptr(stream));
                let (c, _c) = c.device_ptr_mut(stream);
                // SAFETY: as above.
                check("cublasDgemm", unsafe {
                    (api.cublasDgemm_v2)(
                        *raw, AS_IS, TRANSPOSED, m, n, k, &-1.0, a, m, b, n, &1.0, c, m,
                    )
                })
            }
        }
    }

    fn factor(&self, step: Step<'_>, scratch: &mut Scratch) -> Result<()> {
        let Handle { raw, ref stream, .. } = self.solver;
        let (n, len) = (step.shape[0] as c_int, scratch.workspace.len() as c_int);
        scratch.check(stream)?;
        scratch.rows = scratch.rows.end..scratch.rows.end + step.shape[0];
        let (mut c, mut work, mut info) =
            (step.target, scratch.workspace.overwrite(), &mut scratch.info)
                .data_prefetch(stream)?;
        let ((c, _c), (work, _work)) = (c.device_ptr_mut(stream), work.device_ptr_mut(stream));
        let (info, _info) = info.device_ptr_mut(stream);
        // SAFETY: the guards hold a square tile and the workspace for it, on the handle's stream.
        let status = unsafe { (self.api.cusolverDnDpotrf)(raw, LOWER, n, c, n, work, len, info) };
        check("cusolverDnDpotrf", status)
    }
}

impl Scratch {
    /// Waits for the latest diagonal tile, and fails if cuSOLVER could not factor it.
    pub fn check(&self, stream: &Arc<CudaStream>) -> Result<()> {
        match self.info.to_vec(stream)?[0] {
            row @ 1.. => {
                Err(Error::NotPositiveDefinite { pivot: self.rows.start + row as usize - 1 })
            }
            status => check("cusolverDnDpotrf", status),
        }
    }
}
