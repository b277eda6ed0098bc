//! A task with its tiles borrowed: what the plan, the kernels and the libraries each take.

use prefetch_core::Column;

/// The streams that tasks are spread over. While one runs a task that cannot fill the device, or
/// waits for a tile, the others have work.
pub(super) const STREAMS: usize = 4;

pub(super) struct Step<'a> {
    /// The target's row of tiles.
    pub row: usize,
    pub operation: Operation<'a>,
    pub target: &'a mut Column<f64>,
    /// BLAS's `m`, `n` and `k`: the target's rows and columns, and the columns of what is read.
    pub shape: [usize; 3],
}

/// What becomes of the target, `C`.
#[derive(Clone, Copy)]
pub(super) enum Operation<'a> {
    /// `C` becomes its own factor: LAPACK's `potrf`.
    Factor,
    /// `C = C L⁻ᵀ`, where `L` is `n` by `n`: `trsm`.
    Solve { l: &'a Column<f64> },
    /// `C -= A Aᵀ` in the lower triangle, where `A` is `m` by `k`: `syrk`.
    UpdateDiagonal { a: &'a Column<f64> },
    /// `C -= A Bᵀ`, where `A` is `m` by `k` and `B` is `n` by `k`: `gemm`.
    Update { a: &'a Column<f64>, b: &'a Column<f64> },
}

impl<'a> Step<'a> {
    /// Which stream it goes on. Of a task's three tiles, two are in its row and need no wait.
    pub fn lane(&self) -> usize {
        self.row % STREAMS
    }

    pub fn reads(&self) -> Vec<&'a Column<f64>> {
        match self.operation {
            Operation::Factor => Vec::new(),
            Operation::Solve { l: tile } | Operation::UpdateDiagonal { a: tile } => vec![tile],
            Operation::Update { a, b } => vec![a, b],
        }
    }
}
