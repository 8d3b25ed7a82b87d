//! From steps to instructions, with a new register for every value.

mod memory;

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use hashfield_core::kernel::{
    Binary, Expr, Features, Formula, Index, Kernel, Let, Lookup, Rectifier, Slot, Step, Tile, Type, Unary, Value,
};

use super::{Columns, Dense, Gather, Instruction, Layer, Plan, QUAD, ROWS, Reg, Scatter, Then, UNUSED, Uniform};
use crate::dense;

/// The plan, and for each of its registers the block that it is in.
pub fn instructions(kernel: &Kernel) -> (Plan, Vec<Range<Reg>>) {
    let mut this = Selection {
        kernel,
        plan: Plan::default(),
        blocks: vec![ROWS..ROWS + 1, UNUSED..UNUSED + 1],
        homes: vec![None; kernel.values as usize],
        tiles: vec![UNUSED; kernel.tiles.len()],
        uniforms: HashMap::new(),
    };
    for section in kernel.steps.split_inclusive(|step| matches!(step, Step::Guard(_))) {
        section.iter().for_each(|step| this.step(step, section));
        this.stores(section);
        if let Some(&Step::Guard(flag)) = section.last() {
            let flag = this.reg(flag);
            this.emit(Instruction::Guard(flag, Vec::new()));
        }
    }
    this.plan.results = kernel.results.iter().map(|&value| this.reg(value)).collect();
    this.plan.sharing = (0..kernel.slots.len()).map(|slot| memory::sharing(kernel, Slot(slot as u32))).collect();
    (this.plan, this.blocks)
}

#[derive(Clone, Copy)]
enum Home {
    Register(Reg),
    /// Gets a register only if a row's own maths reads it.
    Prologue(Uniform),
}

struct Selection<'k> {
    kernel: &'k Kernel,
    plan: Plan,
    blocks: Vec<Range<Reg>>,
    homes: Vec<Option<Home>>,
    tiles: Vec<Reg>,
    uniforms: HashMap<Uniform, Reg>,
}

impl Selection<'_> {
    fn emit(&mut self, instruction: Instruction) {
        self.plan.instructions.push(instruction);
    }

    fn scalar(&mut self) -> Reg {
        self.blocks.push(self.blocks.len()..self.blocks.len() + 1);
        self.blocks.len() - 1
    }

    fn block(&mut self, width: usize) -> Reg {
        let block = self.blocks.len()..self.blocks.len() + width.next_multiple_of(QUAD);
        self.blocks.resize(block.end, block.clone());
        block.start
    }

    fn new_tile(&mut self, tile: Tile) -> Reg {
        self.tiles[tile.0 as usize] = self.block(self.kernel.tiles[tile.0 as usize] as usize);
        self.tile(tile)
    }

    fn tile(&self, tile: Tile) -> Reg {
        self.tiles[tile.0 as usize]
    }

    fn uniform(&mut self, uniform: Uniform) -> Reg {
        if !self.uniforms.contains_key(&uniform) {
            let reg = self.scalar();
            self.uniforms.insert(uniform, reg);
            self.plan.uniforms.push((reg, uniform));
        }
        self.uniforms[&uniform]
    }

    fn reg(&mut self, value: Value) -> Reg {
        match self.homes[value.0 as usize].expect("values are defined before they are used") {
            Home::Register(reg) => reg,
            Home::Prologue(uniform) => self.uniform(uniform),
        }
    }

    fn define(&mut self, value: Value, reg: Reg) {
        self.homes[value.0 as usize] = Some(Home::Register(reg));
    }

    fn define_columns(&mut self, columns: &[Option<Value>], block: Reg) {
        for (reg, column) in (block..).zip(columns) {
            if let Some(value) = *column {
                self.define(value, reg);
            }
        }
    }

    /// `section` is the steps between the guards around `step`.
    fn step(&mut self, step: &Step, section: &[Step]) {
        match *step {
            Step::Let(ref binding) => self.binding(binding, section),
            Step::Guard(_) | Step::Store(..) => {}
            Step::Reduce(cell, how, value) => {
                let reg = self.reg(value);
                self.emit(Instruction::Reduce(self.plan.reductions.len(), reg));
                self.plan.reductions.push((cell, how));
            }
            Step::Gather(ref lookup) => self.gather(lookup),
            Step::Scatter(ref lookup) => self.scatter(lookup),
            Step::Pack(tile, ref columns) => self.pack(tile, columns),
            Step::Unpack(tile, ref columns) => self.define_columns(columns, self.tile(tile)),
            Step::Dense { output: tile, matrix, transposed, input, ref then } => {
                let (input, output) = (self.tile(input), self.new_tile(tile));
                let fused = then.as_ref().and_then(|formula| self.fused(formula));
                let layer = find_or_add(&mut self.plan.layers, Layer { matrix, transposed });
                self.emit(Instruction::Dense(Dense { layer, output, input, then: fused.unwrap_or(Then::Nothing) }));
                if let (Some(formula), None) = (then, fused) {
                    self.formula(tile, formula);
                }
            }
            Step::Map(tile, ref formula) => {
                self.new_tile(tile);
                self.formula(tile, formula);
            }
            Step::Outer { matrix, left, right } => {
                let Plan { outers, sums, .. } = &mut self.plan;
                let index = outers.iter().position(|outer| outer.0 == matrix).unwrap_or_else(|| {
                    outers.push((matrix, *sums));
                    *sums += dense::sum_words(&matrix);
                    outers.len() - 1
                });
                self.emit(Instruction::Outer { index, left: self.tile(left), right: self.tile(right) });
            }
        }
    }

    fn binding(&mut self, binding @ &Let { value, ty, ref expr }: &Let, section: &[Step]) {
        let in_prologue = |value: &Value| matches!(self.homes[value.0 as usize], Some(Home::Prologue(_)));
        let reg = match *expr {
            Expr::Row => ROWS,
            Expr::Argument(number) => {
                let reg = self.scalar();
                self.plan.arguments.push((number, reg));
                reg
            }
            Expr::Load(slot, index @ (Index::This | Index::At(_)), column) => {
                if self.homes[value.0 as usize].is_none() {
                    self.load(slot, index, column, section);
                }
                return;
            }
            _ if expr.operands().iter().all(in_prologue) => {
                self.plan.prologue.push(binding.clone());
                self.homes[value.0 as usize] = Some(Home::Prologue(Uniform::Value(value, ty)));
                return;
            }
            Expr::Unary(Unary::ToBits | Unary::FromBits, a) => self.reg(a),
            // No instruction set divides vectors of integers.
            Expr::Binary(Binary::IntDiv, a, b) if let Some(power) = self.power_of_two(b) => {
                let (a, power, reg) = (self.reg(a), self.uniform(Uniform::Bits(power)), self.scalar());
                self.emit(Instruction::Binary(Binary::ShiftRight, reg, a, power));
                reg
            }
            _ => {
                let operands: Vec<_> = expr.operands().into_iter().map(|a| self.reg(a)).collect();
                let reg = self.scalar();
                self.maths(expr, reg, &operands);
                reg
            }
        };
        self.define(value, reg);
    }

    /// The exponent, if `value` is a constant that is a power of two.
    fn power_of_two(&self, value: Value) -> Option<u32> {
        match self.plan.prologue.iter().find(|binding| binding.value == value)?.expr {
            Expr::Constant(bits) if bits.is_power_of_two() => Some(bits.ilog2()),
            _ => None,
        }
    }

    fn maths(&mut self, expr: &Expr, out: Reg, operands: &[Reg]) {
        self.emit(match (expr, operands) {
            (&Expr::Unary(op, _), &[a]) => Instruction::Unary(op, out, a),
            (&Expr::Binary(op, ..), &[a, b]) => Instruction::Binary(op, out, a, b),
            (Expr::Select(..), &[flag, a, b]) => Instruction::Select(out, flag, a, b),
            _ => unreachable!("{expr:?} is not maths"),
        });
    }

    /// `formula` as the last step of its product, if there is one like it.
    fn fused(&self, formula: &Formula) -> Option<Then> {
        Some(match formula.rectifier()? {
            Rectifier::Forward => Then::Relu,
            Rectifier::Backward => Then::ReluSlope(self.tile(formula.inputs[1])),
        })
    }

    fn formula(&mut self, tile: Tile, formula: &Formula) {
        let mut regs = BTreeMap::new();
        for column in 0..self.kernel.tiles[tile.0 as usize] as usize {
            for (index, Let { value, ty, expr }) in formula.lets.iter().enumerate() {
                let reg = match *expr {
                    Expr::Constant(1) if *ty == Type::Flag => self.uniform(Uniform::Bits(u32::MAX)),
                    Expr::Constant(bits) => self.uniform(Uniform::Bits(bits)),
                    Expr::Argument(number) => self.tile(formula.inputs[number as usize]) + column,
                    _ => {
                        let is_result = index + 1 == formula.lets.len();
                        let out = if is_result { self.tile(tile) + column } else { self.scalar() };
                        let operands: Vec<_> = expr.operands().iter().map(|a| regs[a]).collect();
                        self.maths(expr, out, &operands);
                        out
                    }
                };
                regs.insert(*value, reg);
            }
        }
    }

    /// Copies the columns into a block, unless they already are the start of one.
    fn pack(&mut self, tile: Tile, columns: &[Value]) {
        let regs: Vec<_> = columns.iter().map(|&value| self.reg(value)).collect();
        let block = self.blocks[regs[0]].clone();
        if block.len() >= QUAD && block.take(regs.len()).eq(regs.iter().copied()) {
            self.tiles[tile.0 as usize] = regs[0];
        } else {
            let block = self.new_tile(tile);
            (block..).zip(regs).for_each(|(out, reg)| self.emit(Instruction::Copy(out, reg)));
        }
    }

    fn gather(&mut self, lookup: &Lookup) {
        for features in &lookup.features {
            let position = lookup.position.iter().map(|&value| self.reg(value)).collect();
            if memory::is_one_row(&lookup.table) {
                return self.load_vertex(&lookup.table, position, &features.columns);
            }
            let block = self.block(features.columns.len());
            self.define_columns(&features.columns, block);
            let (table, columns) = (lookup.table.clone(), columns(lookup, features, block));
            self.emit(Instruction::Gather(Box::new(Gather { table, position, columns })));
        }
    }

    fn scatter(&mut self, lookup: &Lookup) {
        let position = self.stash(lookup.position.iter().copied().map(Some));
        let terms = (lookup.features.iter())
            .map(|features| columns(lookup, features, self.stash(features.columns.iter().copied())))
            .collect();
        self.plan.scatters.push(Scatter { table: lookup.table.clone(), position, terms });
    }

    /// Stashes a block, with zeros for what is missing, and returns its place.
    fn stash(&mut self, values: impl Iterator<Item = Option<Value>>) -> usize {
        let start = self.plan.stash;
        for value in values {
            let reg = match value {
                Some(value) => self.reg(value),
                None => self.uniform(Uniform::Bits(0)),
            };
            self.emit(Instruction::Stash(self.plan.stash, reg));
            self.plan.stash += 1;
        }
        start
    }
}

fn columns(lookup: &Lookup, features: &Features, block: usize) -> Columns {
    let levels = features.columns.chunks(lookup.table.layout.features as usize);
    let levels = levels.map(|level| level.iter().any(Option::is_some)).collect();
    Columns { derivative: features.derivative, block, levels }
}

fn find_or_add<T: PartialEq>(list: &mut Vec<T>, item: T) -> usize {
    list.iter().position(|known| *known == item).unwrap_or_else(|| {
        list.push(item);
        list.len() - 1
    })
}
