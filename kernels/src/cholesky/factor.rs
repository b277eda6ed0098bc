//! The factorisation: declare the tasks, queue them, and look for a failed pivot.

use std::sync::Arc;

use cudarc::driver::{CudaContext, CudaStream};
use prefetch_core::Plan;

use super::libraries::Libraries;
use super::plain::Kernels;
use super::step::{STREAMS, Step};
use super::{TiledMatrix, bindings, order};
use crate::{Error, Result};

/// Bounds the memory that a plan takes. One plan covers a matrix of up to 115 tiles across.
const TASKS_PER_PLAN: usize = 1 << 18;

/// Factors [`TiledMatrix`]es, on streams of its own.
///
/// Nothing here records an event or copies a tile. The manager orders the streams by the tiles
/// that they share, and has each on the device in time.
#[derive(Debug)]
pub struct Cholesky {
    streams: Vec<Arc<CudaStream>>,
    /// For reads of pivots, which on the others would wait behind later tasks.
    checks: Arc<CudaStream>,
    engine: Engine,
}

#[derive(Debug)]
enum Engine {
    Libraries(Libraries),
    Kernels(Kernels),
}

impl Cholesky {
    /// Uses cuBLAS and cuSOLVER. Where either is missing, and on the simulator, it is as
    /// [`plain`](Self::plain).
    ///
    /// # Errors
    ///
    /// If the libraries are there but fail to start, or the driver fails.
    pub fn new(context: &Arc<CudaContext>) -> Result<Self> {
        let Some(api) = bindings::find(context)? else { return Self::plain(context) };
        let streams = new_streams(context)?;
        let engine = Engine::Libraries(Libraries::start(api, &streams)?);
        Ok(Self { engine, streams, checks: context.new_stream()? })
    }

    /// Uses this crate's own kernels, which need only a driver and are far slower.
    ///
    /// # Errors
    ///
    /// If the driver refuses the kernels.
    pub fn plain(context: &Arc<CudaContext>) -> Result<Self> {
        let engine = Engine::Kernels(Kernels::load(context)?);
        Ok(Self { engine, streams: new_streams(context)?, checks: context.new_stream()? })
    }

    /// Whether it uses cuBLAS and cuSOLVER.
    pub fn uses_libraries(&self) -> bool {
        matches!(self.engine, Engine::Libraries(_))
    }

    /// Replaces the symmetric matrix `A` with the lower triangular `L` for which `A = L Lᵀ`, and
    /// waits for that. It moves least under [`Policy::Planned`](prefetch_core::Policy::Planned).
    ///
    /// # Errors
    ///
    /// If the matrix is not positive definite, three tiles do not fit the budget, or the device
    /// fails. The matrix may then be partly factored.
    pub fn factor(&mut self, matrix: &mut TiledMatrix) -> Result<()> {
        match &self.engine {
            Engine::Libraries(libraries) => {
                let mut scratch = libraries.scratch(matrix)?;
                queue_tasks(matrix, &self.checks, |step| libraries.call(step, &mut scratch))?;
                scratch.check(&self.checks)?;
            }
            Engine::Kernels(kernels) => queue_tasks(matrix, &self.checks, |step| {
                kernels.cholesky_step(&self.streams[step.lane()], step)
            })?,
        }
        // The last tile depends on every task.
        check_tile_before(matrix.tiling().across(), matrix, &self.checks)
    }
}

fn new_streams(context: &Arc<CudaContext>) -> Result<Vec<Arc<CudaStream>>> {
    (0..STREAMS).map(|_| Ok(context.new_stream()?)).collect()
}

fn queue_tasks(
    matrix: &mut TiledMatrix,
    checks: &Arc<CudaStream>,
    mut queue: impl FnMut(Step<'_>) -> Result<()>,
) -> Result<()> {
    let (manager, tiling) = (matrix.manager().clone(), matrix.tiling());
    let room = manager.budget() / tiling.tile_bytes().max(1);
    let mut tasks = order::tasks(tiling.across(), room).peekable();
    while tasks.peek().is_some() {
        let batch: Vec<_> = tasks.by_ref().take(TASKS_PER_PLAN).collect();
        let mut plan = Plan::new();
        for &task in &batch {
            let step = matrix.step(task);
            plan.launch((step.reads(), step.target))?;
        }
        let _in_force = manager.declare(&plan)?;

        for task in batch {
            queue(matrix.step(task))?;
            // A tile is checked a column late, so that the device has work during the wait.
            if task.stage == task.row {
                check_tile_before(task.row, matrix, checks)?;
            }
            // A hint reaches the policies that take no notice of a plan.
            if let Some((row, column)) = order::retired_by(task, tiling.across()) {
                manager.wont_need(matrix.tile(row, column))?;
            }
        }
    }
    Ok(())
}

/// Waits for the diagonal tile before row `next`, and fails at its first pivot that is not positive.
///
/// A NaN anywhere in it reaches its last element, so a sound tile costs a read of eight bytes.
fn check_tile_before(next: usize, matrix: &TiledMatrix, stream: &Arc<CudaStream>) -> Result<()> {
    let Some(index) = next.checked_sub(1) else { return Ok(()) };
    let (tile, rows) = (matrix.tile(index, index), matrix.tiling().span(index));
    let is_sound = |root: &f64| *root > 0.0;
    if tile.slice(tile.len() - 1..).to_vec(stream)?.iter().all(is_sound) {
        return Ok(());
    }
    let diagonal = tile.to_vec(stream)?.into_iter().step_by(rows.len() + 1);
    Err(Error::NotPositiveDefinite { pivot: rows.start + diagonal.take_while(is_sound).count() })
}
