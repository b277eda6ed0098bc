//! The order of the tasks, which decides the traffic.
//!
//! The textbook order applies each finished column to all that is right of it, and so rewrites most
//! of the matrix for every column. Here a square *block* of tiles gets all of its updates together
//! and is then finished, so a tile is written back at most once if the block stays resident.

/// One change to the tile at `row` and `column`.
///
/// While `stage` is left of `column`, it subtracts the product of the tiles (`row`, `stage`) and
/// (`column`, `stage`). The stage that equals `column` finishes the tile.
#[derive(Clone, Copy, Debug)]
pub(super) struct Task {
    pub row: usize,
    pub column: usize,
    pub stage: usize,
}

/// Every task for a triangle of `across` tiles a side, of which `room` fit on the device.
///
/// A tile's stages rise whatever the room, so the factor is the same to the last bit.
pub(super) fn tasks(across: usize, room: usize) -> impl Iterator<Item = Task> {
    let side = block_side(across, room);
    let starts = move |first| (first..across).step_by(side);
    let corners = starts(0).flat_map(move |left| starts(left).map(move |top| (top, left)));
    corners.flat_map(move |(top, left)| {
        let (bottom, right) = (across.min(top + side), across.min(left + side));
        (0..right).flat_map(move |stage| {
            (left.max(stage)..right).flat_map(move |column| {
                (top.max(column)..bottom).map(move |row| Task { row, column, stage })
            })
        })
    })
}

/// The tile that no task reads after this one, if there is one.
pub(super) fn retired_by(task: Task, across: usize) -> Option<(usize, usize)> {
    (task.row + 1 == across).then_some((task.column, task.stage))
}

fn block_side(across: usize, room: usize) -> usize {
    // Blocks of one tile are the left-looking order. What that still needs of the finished tiles is
    // a rectangle, at its largest a quarter of the square. If that fits, hardly a tile loads twice.
    if room >= across * across / 4 {
        return 1;
    }
    // Otherwise finished tiles stream past the block, and each serves a whole row or column of it.
    // The block leaves room for the two sides that a stage reads.
    ((room + 1).isqrt() - 1).max(1)
}
