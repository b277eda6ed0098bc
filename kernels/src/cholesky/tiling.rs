//! How a triangle is cut into tiles.

use std::ops::Range;

use prefetch_core::Error::InvalidArgument;

use crate::Result;

/// The number of tasks grows with the cube of this.
const MOST_TILES_ACROSS: usize = 1024;

/// cuSOLVER counts a tile's elements in 32 bits.
const LARGEST_TILE: usize = 1 << 15;

/// The lower triangle of a square matrix, cut into square tiles. Those at the far edges are smaller
/// if the size is not a multiple of the tile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tiling {
    size: usize,
    tile: usize,
}

impl Tiling {
    /// For a matrix of `size` rows, in tiles of `tile` rows.
    ///
    /// # Errors
    ///
    /// If `tile` is 0, a tile would have over 32,768 rows, or over 1,024 tiles would lie across.
    pub fn new(size: usize, tile: usize) -> Result<Self> {
        let (least, most) = (size.div_ceil(MOST_TILES_ACROSS).max(1), LARGEST_TILE);
        let message = if least > most {
            format!("a matrix cannot have {size} rows; the most is {}", most * MOST_TILES_ACROSS)
        } else if tile < least || tile.min(size) > most {
            format!("a matrix of {size} rows cannot have tiles of {tile}; choose {least} to {most}")
        } else {
            return Ok(Self { size, tile });
        };
        Err(InvalidArgument(message).into())
    }

    /// The rows of the matrix, which are as many as its columns.
    pub fn size(self) -> usize {
        self.size
    }

    /// The rows of a tile that is not at an edge.
    pub fn tile(self) -> usize {
        self.tile
    }

    /// The number of tiles along one side.
    pub fn across(self) -> usize {
        self.size.div_ceil(self.tile)
    }

    /// The matrix's rows that a row of tiles covers, or likewise its columns. Past the last tile
    /// that is none.
    pub fn span(self, index: usize) -> Range<usize> {
        let edge = |index: usize| index.saturating_mul(self.tile).min(self.size);
        edge(index)..edge(index.saturating_add(1))
    }

    /// The row and the column of each tile on or below the diagonal, row by row.
    pub fn tiles(self) -> impl Iterator<Item = (usize, usize)> {
        (0..self.across()).flat_map(|row| (0..=row).map(move |column| (row, column)))
    }

    /// The size of the largest tile. A factorisation needs room for three.
    pub fn tile_bytes(self) -> usize {
        self.bytes_of((0, 0))
    }

    /// The size of all the tiles.
    pub fn size_bytes(self) -> usize {
        self.tiles().map(|tile| self.bytes_of(tile)).sum()
    }

    fn bytes_of(self, (row, column): (usize, usize)) -> usize {
        self.span(row).len() * self.span(column).len() * size_of::<f64>()
    }
}
