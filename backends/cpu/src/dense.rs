//! Dense layers and their weights' gradients.
//!
//! Both are products `C += A · B` in which a block of `C` stays in the processor's registers while, term by term,
//! scalars of `A` multiply vectors of `B`. For a layer, `A` is the weights and `B`'s vectors run along the batch. For a
//! gradient, the terms are the batch's rows, so `B` is transposed first.

use hashfield_core::kernel::Matrix;

use crate::batch::{self, Batch, vector_count, vectors, vectors_mut};
use crate::plan::{Dense, LANES, Layer, QUAD, Reg, Register, Then};
use crate::simd::{Isa, Lanes, Octet, WIDTH, array};

/// Vectors across a layer's block, whose 4 × 3 sums and 3 + 1 operands are all of AVX2's registers.
const GROUP: usize = 3;

/// Columns in a gradient's block.
const PANEL: usize = 2 * WIDTH;

/// Adds one term to a block.
#[inline(always)]
fn add_term<I: Isa, const M: usize, const N: usize>(
    isa: I,
    block: &mut [[Lanes<I>; N]; M],
    a: [u32; M],
    b: &[Octet; N],
) {
    let b: [_; N] = array(
        #[inline(always)]
        |n| isa.load(&b[n]),
    );
    for m in 0..M {
        let a = isa.int(a[m]);
        for n in 0..N {
            block[m][n] = a.mul_add(b[n], block[m][n]);
        }
    }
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

    /// Puts the weights in the order in which they are used: for each four outputs, their biases and then their weights
    /// input by input.
    pub fn pack(&self, parameters: &[u32], packed: &mut [u32]) {
        let (weights, columns) =
            (&parameters[self.matrix.offset as usize..], self.matrix.columns as usize);
        let (across, along) = if self.transposed { (1, columns) } else { (columns, 1) };
        let bias = self.matrix.bias.filter(|_| !self.transposed);
        for (quad, terms) in
            packed.as_chunks_mut::<QUAD>().0.chunks_mut(1 + self.inputs()).enumerate()
        {
            let outputs: [_; QUAD] = array(|k| (quad * QUAD + k).min(self.outputs() - 1));
            terms[0] =
                outputs.map(|output| bias.map_or(0, |bias| parameters[bias as usize + output]));
            for (input, term) in terms[1..].iter_mut().enumerate() {
                *term = outputs.map(|output| weights[output * across + input * along]);
            }
        }
    }
}

/// Words in the sums for a matrix's gradient: its rows, then its biases as one more, each padded to whole panels.
pub fn sum_words(matrix: &Matrix) -> usize {
    matrix.rows as usize * pitch(matrix) + (matrix.rows as usize).next_multiple_of(PANEL)
}

fn pitch(matrix: &Matrix) -> usize {
    (matrix.columns as usize).next_multiple_of(PANEL)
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
        add(&sums[rows * pitch(matrix)..][..rows], bias as usize);
    }
    finite
}

#[inline(always)]
fn group(register: &Register, index: usize) -> &[Octet; GROUP] {
    &vectors(register).as_chunks().0[index]
}

impl<I: Isa> Batch<'_, I> {
    pub fn dense(&mut self, dense: &Dense, layer: &Layer, packed: &[u32]) {
        let (isa, inputs, groups) =
            (self.isa, layer.inputs(), vector_count(self.rows).div_ceil(GROUP));
        let (registers, &Dense { output, input, then, .. }) = (&mut *self.registers, dense);
        isa.enable(
            #[inline(always)]
            move || {
                for index in 0..groups {
                    for (quad, terms) in
                        packed.as_chunks::<QUAD>().0.chunks_exact(1 + inputs).enumerate()
                    {
                        let mut block: [_; QUAD] = array(
                            #[inline(always)]
                            |k| [isa.int(terms[0][k]); GROUP],
                        );
                        for (&weights, column) in
                            terms[1..].iter().zip(&registers[input..input + inputs])
                        {
                            add_term(isa, &mut block, weights, group(column, index));
                        }
                        match then {
                            Then::Nothing => {}
                            Then::Relu => finish(
                                isa,
                                &mut block,
                                &registers[output..],
                                index,
                                #[inline(always)]
                                |x, _| x.max(0.0),
                            ),
                            Then::Select(gate) => finish(
                                isa,
                                &mut block,
                                &registers[gate + quad * QUAD..],
                                index,
                                #[inline(always)]
                                |x, open| x & open,
                            ),
                            Then::Multiply(gate) => finish(
                                isa,
                                &mut block,
                                &registers[gate + quad * QUAD..],
                                index,
                                #[inline(always)]
                                |x, open| x * (open & 1.0),
                            ),
                        }
                        let outputs = &mut registers[output + quad * QUAD..][..QUAD];
                        for k in 0..QUAD {
                            vectors_mut(&mut outputs[k]).as_chunks_mut::<GROUP>().0[index] = array(
                                #[inline(always)]
                                |n| block[k][n].words(),
                            );
                        }
                    }
                }
            },
        )
    }

    pub fn outer(&self, matrix: &Matrix, left: Reg, right: Reg, sums: &mut [u32]) {
        let (isa, rows, pitch) = (self.isa, self.rows.min(LANES), pitch(matrix));
        let left = &self.registers[left..][..matrix.rows as usize];
        let right = &self.registers[right..][..(matrix.columns as usize).next_multiple_of(QUAD)];
        let (weights, biases) = sums.split_at_mut(left.len() * pitch);
        isa.enable(
            #[inline(always)]
            move || {
                let mut panel = Panel([[0; PANEL]; LANES]);
                for (index, columns) in right.chunks(PANEL).enumerate() {
                    panel.transpose(isa, columns, rows);
                    let mut done = 0;
                    while done < left.len() {
                        let sums = &mut weights[done * pitch + index * PANEL..];
                        done += match left.len() - done {
                            ..=4 => panel.multiply::<I, 4>(isa, &left[done..], rows, sums, pitch),
                            _ => panel.multiply::<I, 6>(isa, &left[done..], rows, sums, pitch),
                        };
                    }
                }
                if matrix.bias.is_some() {
                    for (bias, column) in
                        bytemuck::cast_slice_mut::<_, f32>(biases).iter_mut().zip(left)
                    {
                        *bias += batch::sum(isa, column, rows);
                    }
                }
            },
        )
    }
}

/// Applies `function` to each vector of `block` and the mask of where `gates` are positive.
#[inline(always)]
fn finish<I: Isa>(
    isa: I,
    block: &mut [[Lanes<I>; GROUP]; QUAD],
    gates: &[Register],
    index: usize,
    function: impl Fn(Lanes<I>, Lanes<I>) -> Lanes<I>,
) {
    for (sums, gate) in block.iter_mut().zip(&gates[..QUAD]) {
        for (sum, gate) in sums.iter_mut().zip(group(gate, index)) {
            *sum = function(*sum, isa.real(0.0).lt(isa.load(gate)));
        }
    }
}

/// Some columns of a tile, row by row.
#[repr(align(64))]
struct Panel([[u32; PANEL]; LANES]);

impl Panel {
    #[inline(always)]
    fn transpose<I: Isa>(&mut self, isa: I, columns: &[Register], rows: usize) {
        for (quad, columns) in (0..PANEL / QUAD).zip(columns.as_chunks::<QUAD>().0) {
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

    /// Adds to as many as `M` rows of `sums`, and returns `M`.
    #[inline(always)]
    fn multiply<I: Isa, const M: usize>(
        &self,
        isa: I,
        left: &[Register],
        rows: usize,
        sums: &mut [u32],
        pitch: usize,
    ) -> usize {
        let columns: [_; M] = array(|m| &left[m.min(left.len() - 1)]);
        let mut block = [[isa.real(0.0); PANEL / WIDTH]; M];
        for (lane, row) in self.0[..rows].iter().enumerate() {
            add_term(isa, &mut block, array(|m| columns[m][lane]), bytemuck::cast_ref(row));
        }
        for (m, products) in block.into_iter().enumerate() {
            if m < left.len() {
                for (sum, product) in
                    sums[m * pitch..][..PANEL].as_chunks_mut().0.iter_mut().zip(products)
                {
                    *sum = (isa.load(sum) + product).words();
                }
            }
        }
        M
    }
}
