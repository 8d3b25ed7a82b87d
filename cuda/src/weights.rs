//! Lays matrices out for tensor cores, each on its first use: in shared memory, or in scratch memory by an earlier pass.

use hashfield_core::kernel::{Kernel, Matrix};

use crate::matrix::{FRAGMENT_WORDS, units};
use crate::rows::{Frame, Tiles, matrix_literal};
use crate::scalars::pointer;

pub struct Weights<'k> {
    kernel: &'k Kernel,
    frame: Frame,
    /// Whether they are in shared memory.
    resident: bool,
    /// Each matrix and direction that has been laid out, and where.
    offsets: Vec<((Matrix, bool), u32)>,
    words: u32,
}

impl<'k> Weights<'k> {
    pub fn new(kernel: &'k Kernel, frame: Frame, resident: bool) -> Self {
        Self { kernel, frame, resident, offsets: Vec::new(), words: 0 }
    }

    /// What they take at the start of shared memory.
    pub fn resident_words(&self) -> u32 {
        if self.resident { self.words } else { 0 }
    }

    /// The arguments that describe a layer to matrix.cu: its fragments, the parameters and the matrix. `tiles` gets the
    /// code and the memory that lay it out.
    pub fn layer(&mut self, tiles: &mut Tiles, matrix: Matrix, transposed: bool) -> String {
        let Matrix { rows, columns, .. } = matrix;
        let key = (Matrix { bias: None, ..matrix }, transposed && !self.resident);
        let known = self.offsets.iter().find(|(other, _)| *other == key).map(|&(_, offset)| offset);
        let offset = known.unwrap_or(self.words);
        let at = match self.resident {
            true => format!("dynamic_shared + {offset}"),
            false => format!("scratch + {}", self.frame.scratch_words() + offset),
        };
        let from = format!("{}, {}", pointer(self.kernel, matrix.slot), matrix_literal(matrix));
        if known.is_none() {
            self.offsets.push((key, offset));
            self.words += units(rows) * units(columns) * FRAGMENT_WORDS;
            if self.resident {
                emit!(tiles.before_loop, "make_resident<{rows}, {columns}, {}>({at}, {from});", tiles.threads);
            } else {
                let (pass, matrices) = tiles.weights_pass.get_or_insert_default();
                emit!(pass, "if (blockIdx.y == {matrices}) make_streamed({at}, {from}, {transposed});");
                *matrices += 1;
                tiles.fixed_scratch = self.words;
            }
        }
        match self.resident {
            true => format!("Resident<{rows}, {transposed}>{{{{{at}}}}}, {from}"),
            false => format!("Streamed<{}>{{{at}}}, {from}", if transposed { rows } else { columns }),
        }
    }
}
