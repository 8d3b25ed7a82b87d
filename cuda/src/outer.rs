//! Tiles that are spilled to global memory, from which a pass of its own (outer.cu) sums the gradients of weights.

use hashfield_core::kernel::{Kernel, Step, Tile};

use crate::kernels;
use crate::matrix::{UNIT_WORDS, units};
use crate::rows::{Tiles, matrix_literal};

/// The side of outer.cu's pieces, in units.
const PIECE_UNITS: usize = 8;

/// The tiles that the gradients of weights are made of.
pub fn operands(kernel: &Kernel) -> Vec<Tile> {
    let is_operand = |tile: &Tile| {
        kernel.steps.iter().any(|step| matches!(step, Step::Outer { .. }) && step.tiles_read().contains(tile))
    };
    (0..kernel.tiles.len() as u32).map(Tile).filter(is_operand).collect()
}

/// None of the [`operands`] or all of them, in the order of their scratch columns.
#[derive(Clone, Copy)]
pub struct Spilled<'k> {
    pub kernel: &'k Kernel,
    pub tiles: &'k [Tile],
}

impl Spilled<'_> {
    pub fn contains(self, tile: Tile) -> bool {
        self.tiles.contains(&tile)
    }

    /// An expression for where this warp's rows of `tile` are.
    pub fn address(self, tile: Tile) -> String {
        format!("scratch_at(spilled, {}, warp_row, {})", self.first_column(tile), self.columns(tile))
    }

    /// Gives `tiles` their scratch columns, and the pass that reads those.
    pub fn add_to(self, tiles: &mut Tiles) {
        if self.tiles.is_empty() {
            return;
        }
        let (mut pieces, mut has_bias) = (Vec::new(), false);
        for step in &self.kernel.steps {
            let &Step::Outer { matrix, left, right } = step else { continue };
            let ([left, right], literal) = ([left, right].map(|tile| self.first_column(tile)), matrix_literal(matrix));
            has_bias |= matrix.bias.is_some();
            for top in (0..units(matrix.rows)).step_by(PIECE_UNITS) {
                for edge in (0..units(matrix.columns)).step_by(PIECE_UNITS) {
                    pieces.push(format!("{{{literal}, {left}, {right}, {top}, {edge}}}"));
                }
            }
        }
        tiles.row_scratch = self.tiles.iter().map(|&tile| self.columns(tile)).sum();
        emit!(tiles.library, "constexpr bool PIECES_HAVE_BIAS = {has_bias};");
        emit!(tiles.library, "{}__constant__ Piece PIECES[] = {{{}}};", kernels::OUTER, pieces.join(", "));
        let body = "outer_piece(gradients, PIECES[blockIdx.y], spilled, count);\n";
        tiles.outer_pass = Some((body.into(), pieces.len() as u32));
    }

    fn first_column(self, tile: Tile) -> u32 {
        self.tiles.iter().take_while(|&&other| other != tile).map(|&other| self.columns(other)).sum()
    }

    fn columns(self, tile: Tile) -> u32 {
        units(self.kernel.tiles[tile.0 as usize]) * UNIT_WORDS / 32
    }
}
