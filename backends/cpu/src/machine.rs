//! The interpreter: runs a plan on one batch after another.

use hashfield_core::kernel::{Expr, Reduction, Type, Value};
use hashfield_core::op::Call;

use crate::batch::{self, Batch};
use crate::grid::{CACHE_WORDS, Corners};
use crate::plan::{Instruction, LANES, Plan, ROWS, Register, Uniform};
use crate::port::Port;
use crate::prefetch::Prefetcher;
use crate::simd::Isa;

/// The bits of an expression that reads only `values`.
pub fn evaluate(expr: &Expr, values: &[u32]) -> u32 {
    let bits = |value: Value| values[value.0 as usize];
    match *expr {
        Expr::Constant(bits) => bits,
        Expr::Unary(op, a) => op.apply(bits(a)),
        Expr::Binary(op, a, b) => op.apply(bits(a), bits(b)),
        Expr::Select(flag, a, b) => bits(if bits(flag) != 0 { a } else { b }),
        Expr::Load(..) | Expr::Row | Expr::Argument(_) | Expr::Uniform(_) => unreachable!("these read more"),
    }
}

/// What is computed once per run, and read by all its tasks.
pub struct Constants<'a> {
    plan: &'a Plan,
    /// The bits of the prologue's values, by their numbers.
    values: Vec<u32>,
    layers: Vec<&'a [u32]>,
}

impl<'a> Constants<'a> {
    /// The words of scratch space that `new` takes: whole cache lines.
    pub fn words(plan: &Plan) -> usize {
        plan.layers.iter().map(|layer| layer.packed_words()).sum::<usize>().next_multiple_of(16)
    }

    pub fn new(call: &Call, plan: &'a Plan, slots: &[&[u32]], mut scratch: &'a mut [u32]) -> Self {
        let mut values = vec![0; call.kernel.values as usize];
        for binding in &plan.prologue {
            values[binding.value.0 as usize] = match binding.expr {
                Expr::Load(slot, _, column) => slots[slot.0 as usize][column as usize],
                Expr::Uniform(index) => call.uniforms[index as usize],
                ref expr => evaluate(expr, &values),
            };
        }
        let layers = plan.layers.iter().map(|layer| {
            let packed = scratch.split_off_mut(..layer.packed_words()).expect("`words` counted it");
            layer.pack(slots[layer.matrix.slot.0 as usize], packed);
            &*packed
        });
        Self { plan, values, layers: layers.collect() }
    }

    fn bits(&self, uniform: Uniform) -> u32 {
        match uniform {
            Uniform::Bits(bits) => bits,
            Uniform::Value(value, Type::Flag) => self.values[value.0 as usize].wrapping_neg(),
            Uniform::Value(value, _) => self.values[value.0 as usize],
        }
    }
}

/// A reduction so far.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    real: f64,
    int: u32,
}

impl Tally {
    #[inline(always)]
    fn add_ints(&mut self, how: Reduction, ints: &[u32]) {
        self.int = match how {
            Reduction::Sum => self.int,
            Reduction::IntSum => ints.iter().fold(self.int, |all, &int| all.wrapping_add(int)),
            Reduction::IntMax => ints.iter().fold(self.int, |all, &int| all.max(int)),
            Reduction::IntOr => ints.iter().fold(self.int, |all, &int| all | int),
        };
    }

    /// What `cell` becomes with all of `tallies` in it.
    pub fn total(how: Reduction, cell: u32, tallies: impl Iterator<Item = Self>) -> u32 {
        let mut total = Self { real: f32::from_bits(cell).into(), int: cell };
        for tally in tallies {
            total.real += tally.real;
            total.add_ints(how, &[tally.int]);
        }
        if how == Reduction::Sum { (total.real as f32).to_bits() } else { total.int }
    }
}

/// One task's interpreter.
pub struct Machine<'a, I> {
    constants: &'a Constants<'a>,
    ports: Vec<Port<'a>>,
    pub batch: Batch<'a, I>,
    corners: Corners,
    prefetcher: Prefetcher,
    sums: &'a mut [u32],
    pub tallies: Vec<Tally>,
}

impl<'a, I: Isa> Machine<'a, I> {
    /// The words of scratch space that `new` takes. The weights' gradients are summed in the first [`Plan::sums`].
    pub fn words(plan: &Plan) -> usize {
        plan.sums + plan.registers * LANES
    }

    pub fn new(isa: I, constants: &'a Constants<'a>, ports: Vec<Port<'a>>, scratch: &'a mut [u32]) -> Self {
        let plan = constants.plan;
        let (sums, registers) = scratch.split_at_mut(plan.sums);
        let registers: &mut [Register] = registers.as_chunks_mut().0;
        sums.fill(0);
        plan.uniforms.iter().for_each(|&(reg, uniform)| registers[reg].fill(constants.bits(uniform)));
        let batch = Batch { isa, registers, rows: 0, first: None };
        let tallies = vec![Tally::default(); plan.reductions.len()];
        Self { constants, ports, batch, corners: Corners::new(), prefetcher: Prefetcher::default(), sums, tallies }
    }

    /// Begins a batch of `rows` rows, at most [`LANES`], from `first` on.
    pub fn start(&mut self, first: u32, rows: usize) {
        // If the guards left few rows of the last batch, they will want little of the next.
        self.prefetcher.clear();
        if self.batch.rows >= LANES / 16 {
            for &(slot, stride) in self.constants.plan.streams.iter().rev() {
                self.prefetcher.stream(self.ports[slot].pointer(first + LANES as u32, stride), LANES * stride);
            }
        }
        (self.batch.rows, self.batch.first) = (rows, Some(first));
        self.batch.registers[ROWS] = std::array::from_fn(|lane| first + lane as u32);
    }

    pub fn execute(&mut self, instructions: &[Instruction], stash: &mut [Register]) {
        let Self { constants, ports, batch, corners, prefetcher, sums, tallies } = self;
        let (isa, plan) = (batch.isa, constants.plan);
        for instruction in instructions {
            prefetcher.advance(batch);
            match *instruction {
                Instruction::Copy(out, a) => batch.map(
                    out,
                    [a],
                    #[inline(always)]
                    |[a]| a,
                ),
                Instruction::Unary(op, out, a) => batch.unary(op, out, a),
                Instruction::Binary(op, out, a, b) => batch.binary(op, out, a, b),
                Instruction::Select(out, flag, a, b) => batch.map(
                    out,
                    [flag, a, b],
                    #[inline(always)]
                    |[flag, a, b]| flag.select(a, b),
                ),
                Instruction::Locate(ref locate) => {
                    batch.locate(locate, corners);
                    if locate.table.layout.parameters() > CACHE_WORDS {
                        prefetcher.lookup(ports[locate.address.slot].table().as_ptr(), locate.address, batch.rows);
                    }
                }
                Instruction::Load(address, ref regs) => {
                    prefetcher.catch_up(batch, address.rows);
                    batch.load(&ports[address.slot], address, regs)
                }
                Instruction::Store(address, ref regs) => batch.store(&mut ports[address.slot], address, regs),
                Instruction::Guard(flag, ref needed) => {
                    batch.guard(flag, needed);
                    if batch.rows == 0 {
                        return;
                    }
                }
                Instruction::Reduce(index, a) => match plan.reductions[index].1 {
                    Reduction::Sum => {
                        tallies[index].real += f64::from(batch::sum(isa, &batch.registers[a], batch.rows))
                    }
                    how => tallies[index].add_ints(how, &batch.registers[a][..batch.rows]),
                },
                Instruction::Stash(place, a) => {
                    stash[place] = batch.registers[a];
                    stash[place][batch.rows..].fill(0);
                }
                Instruction::Gather(ref gather) => {
                    batch.gather(gather, ports[gather.table.slot.0 as usize].table(), corners)
                }
                Instruction::Dense(ref dense) => {
                    batch.dense(dense, &plan.layers[dense.layer], constants.layers[dense.layer])
                }
                Instruction::Outer { index, left, right } => {
                    let (matrix, place) = &plan.outers[index];
                    batch.outer(matrix, left, right, &mut sums[*place..]);
                }
            }
        }
    }
}
