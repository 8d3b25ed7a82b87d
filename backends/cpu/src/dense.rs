//! Dense layers and their weights' gradients.
//!
//! Both are products `C += A · B` in which a block of `C` stays in the processor's registers while, term by term,
//! scalars of `A` multiply vectors of `B`. For a layer, `A` is the weights and `B`'s vectors run along the batch. For a
//! gradient, the terms are the batch's rows, so `B` is transposed first.

use bytemuck::cast;
use hashfield_core::kernel::Matrix;

use crate::batch::{self, Batch, LINE, LINES, lines, lines_mut, vector_count, vectors};
use crate::plan::{Dense, LANES, Layer, QUAD, Reg, Register, Then};
use crate::simd::{Isa, Lanes, Octet, WIDTH, array};

/// `M` rows of `C`, `N` cache lines wide. Six rows of one line and their operands fill AVX2's sixteen registers but for
/// one. AVX-512 has room for three lines.
type Block<I, const M: usize, const N: usize> = [[<I as Isa>::Line; N]; M];

/// Cuts `rows`, padded to whole quads, into blocks of six and then of four. Returns where the sixes end.
fn sixes(rows: usize) -> usize {
    rows.next_multiple_of(QUAD) / 12 * 12
}

#[inline(always)]
fn add_term<I: Isa, const M: usize, const N: usize>(
    isa: I,
    block: Block<I, M, N>,
    a: [u32; M],
    b: &[[Octet; 2]; N],
) -> Block<I, M, N> {
    let b = *b;
    array(
        #[inline(always)]
        |m| {
            array(
                #[inline(always)]
                |n| isa.mul_add_line(f32::from_bits(a[m]), cast(b[n]), block[m][n]),
            )
        },
    )
}

impl Layer {
    fn outputs(&self) -> usize {
        (if self.transposed { self.matrix.columns } else { self.matrix.rows }) as usize
    }

    fn inputs(&self) -> usize {
        (if self.transposed { self.matrix.rows } else { self.matrix.columns }) as usize
    }

    pub fn packed_words(&self) -> usize {
        self.outputs().next_multiple_of(QUAD) * (1 + self.inputs())
    }

    /// Puts the weights in the order in which they are used: for each block of outputs, their biases and then their
    /// weights input by input.
    pub fn pack(&self, parameters: &[u32], mut packed: &mut [u32]) {
        let (weights, columns) = (&parameters[self.matrix.offset as usize..], self.matrix.columns as usize);
        let (across, along) = if self.transposed { (1, columns) } else { (columns, 1) };
        let bias = self.matrix.bias.filter(|_| !self.transposed);
        let mut first = 0;
        while first < self.outputs() {
            let height = if first < sixes(self.outputs()) { 6 } else { 4 };
            let block;
            (block, packed) = packed.split_at_mut(height * (1 + self.inputs()));
            for m in 0..height {
                let output = (first + m).min(self.outputs() - 1);
                block[m] = bias.map_or(0, |bias| parameters[bias as usize + output]);
                for input in 0..self.inputs() {
                    block[(1 + input) * height + m] = weights[output * across + input * along];
                }
            }
            first += height;
        }
    }
}

/// Words in the sums for a matrix's gradient: whole quads of rows and then its biases, each padded to whole lines.
pub fn sum_words(matrix: &Matrix) -> usize {
    (matrix.rows as usize).next_multiple_of(QUAD) * pitch(matrix) + (matrix.rows as usize).next_multiple_of(LINE)
}

fn pitch(matrix: &Matrix) -> usize {
    (matrix.columns as usize).next_multiple_of(LINE)
}

/// Adds `sums · factor` to the matrix's place in `gradients`, and tells whether all of it was finite.
pub fn add_sums(matrix: &Matrix, sums: &[f32], factor: f32, gradients: &mut [f32]) -> bool {
    let (rows, columns) = (matrix.rows as usize, matrix.columns as usize);
    let mut finite = true;
    let mut add = |sums: &[f32], offset: usize| {
        for (gradient, sum) in gradients[offset..].iter_mut().zip(sums) {
            finite &= (sum * factor).is_finite();
            *gradient += sum * factor;
        }
    };
    for row in 0..rows {
        add(&sums[row * pitch(matrix)..][..columns], matrix.offset as usize + row * columns);
    }
    if let Some(bias) = matrix.bias {
        add(&sums[rows.next_multiple_of(QUAD) * pitch(matrix)..][..rows], bias as usize);
    }
    finite
}

impl<I: Isa> Batch<'_, I> {
    pub fn dense(&mut self, dense: &Dense, layer: &Layer, packed: &[u32]) {
        if I::WIDE { self.dense_by::<3>(dense, layer, packed) } else { self.dense_by::<1>(dense, layer, packed) }
    }

    /// Goes through the batch in spans of `N` lines.
    fn dense_by<const N: usize>(&mut self, dense: &Dense, layer: &Layer, packed: &[u32]) {
        const { assert!(LINES.is_multiple_of(N)) };
        let (inputs, sixes) = (layer.inputs(), sixes(layer.outputs()));
        let (tall, short) = packed.split_at(sixes * (1 + inputs));
        self.isa.enable(
            #[inline(always)]
            move || {
                for span in 0..self.rows.min(LANES).div_ceil(N * LINE) {
                    self.blocks::<6, N>(dense, inputs, tall, 0, span);
                    self.blocks::<4, N>(dense, inputs, short, sixes, span);
                }
            },
        )
    }

    /// Computes one span of the outputs from `first` on, `M` at a time.
    #[inline(always)]
    fn blocks<const M: usize, const N: usize>(
        &mut self,
        dense: &Dense,
        inputs: usize,
        packed: &[u32],
        mut first: usize,
        span: usize,
    ) {
        let (isa, registers, mut rest) = (self.isa, &mut *self.registers, packed.as_chunks::<M>().0);
        while let Some([biases, terms @ ..]) = rest.split_off(..1 + inputs) {
            let mut block: Block<I, M, N> = array(
                #[inline(always)]
                |m| [cast([biases[m]; LINE]); N],
            );
            for (&weights, column) in terms.iter().zip(&registers[dense.input..][..inputs]) {
                block = add_term(isa, block, weights, &lines(column).as_chunks().0[span]);
            }
            let results: [[[Octet; 2]; N]; M] = match dense.then {
                Then::Nothing => finish(
                    isa,
                    block,
                    #[inline(always)]
                    |x, _, _| x,
                ),
                Then::Relu => finish(
                    isa,
                    block,
                    #[inline(always)]
                    |x, _, _| x.max(0.0),
                ),
                Then::ReluSlope(gate) => {
                    let gates = &registers[gate + first..][..M];
                    finish(
                        isa,
                        block,
                        #[inline(always)]
                        |x, m, index| x * (isa.real(0.0).lt(isa.load(&vectors(&gates[m])[2 * N * span + index])) & 1.0),
                    )
                }
            };
            for (output, result) in registers[dense.output + first..][..M].iter_mut().zip(results) {
                lines_mut(output).as_chunks_mut().0[span] = result;
            }
            first += M;
        }
    }

    pub fn outer(&self, matrix: &Matrix, left: Reg, right: Reg, sums: &mut [u32]) {
        let (isa, rows, pitch) = (self.isa, self.rows.min(LANES), pitch(matrix));
        let [left, right] = [(left, matrix.rows), (right, matrix.columns)]
            .map(|(block, width)| &self.registers[block..][..(width as usize).next_multiple_of(QUAD)]);
        let (weights, biases) = sums.split_at_mut(left.len() * pitch);
        let (tall, short) = left.split_at(sixes(left.len()));
        isa.enable(
            #[inline(always)]
            move || {
                let mut panel = Panel([[0; LINE]; LANES]);
                for (index, columns) in right.chunks(LINE).enumerate() {
                    panel.transpose(isa, columns, rows);
                    let mut sums = weights.chunks_exact_mut(pitch).map(|row| &mut row.as_chunks_mut().0[index]);
                    panel.multiply::<I, 6>(isa, tall, rows, &mut sums);
                    panel.multiply::<I, 4>(isa, short, rows, &mut sums);
                }
                if matrix.bias.is_some() {
                    for (bias, column) in bytemuck::cast_slice_mut::<_, f32>(biases).iter_mut().zip(left) {
                        *bias += batch::sum(isa, column, rows);
                    }
                }
            },
        )
    }
}

/// `function` of each vector of `block`, its row and its place in that.
#[inline(always)]
fn finish<I: Isa, const M: usize, const N: usize>(
    isa: I,
    block: Block<I, M, N>,
    function: impl Fn(Lanes<I>, usize, usize) -> Lanes<I>,
) -> [[[Octet; 2]; N]; M] {
    array(
        #[inline(always)]
        |m| {
            array(
                #[inline(always)]
                |n| {
                    let [low, high]: [Octet; 2] = cast(block[m][n]);
                    [function(isa.load(&low), m, 2 * n).words(), function(isa.load(&high), m, 2 * n + 1).words()]
                },
            )
        },
    )
}

/// Some columns of a tile, row by row.
#[repr(align(64))]
struct Panel([[u32; LINE]; LANES]);

impl Panel {
    #[inline(always)]
    fn transpose<I: Isa>(&mut self, isa: I, columns: &[Register], rows: usize) {
        for (quad, columns) in (0..LINE / QUAD).zip(columns.as_chunks::<QUAD>().0) {
            for index in 0..vector_count(rows) {
                let values = isa.to_rows::<QUAD>(array(
                    #[inline(always)]
                    |k| isa.load(&vectors(&columns[k])[index]),
                ));
                for (lane, value) in values.into_iter().enumerate() {
                    self.0[index * WIDTH + lane].as_chunks_mut().0[quad] = value;
                }
            }
        }
    }

    /// Adds to the next of `sums` for each of `left`, `M` at a time.
    #[inline(always)]
    fn multiply<'a, I: Isa, const M: usize>(
        &self,
        isa: I,
        left: &[Register],
        rows: usize,
        sums: &mut impl Iterator<Item = &'a mut [u32; LINE]>,
    ) {
        for columns in left.as_chunks::<M>().0 {
            let mut block = [[cast([0u32; LINE])]; M];
            for (lane, row) in self.0[..rows].iter().enumerate() {
                block = add_term(isa, block, array(|m| columns[m][lane]), &[cast(*row)]);
            }
            for (products, sums) in block.into_iter().zip(&mut *sums) {
                let (sums, products): (&mut [Octet; 2], [Octet; 2]) = (bytemuck::cast_mut(sums), cast(products));
                *sums = array(
                    #[inline(always)]
                    |half| (isa.load(&sums[half]) + isa.load(&products[half])).words(),
                );
            }
        }
    }
}
