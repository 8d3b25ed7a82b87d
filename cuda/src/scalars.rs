//! Prints a kernel's scalar steps. Neighbouring columns of a row are loaded and stored together.

use std::collections::HashMap;

use hashfield_core::kernel::print::Dialect;
use hashfield_core::kernel::{Cell, Expr, Index, Kernel, Let, Reduction, Slot, Step, Type, Value};

use crate::template::blank;

/// The name of a slot's pointer.
pub fn pointer(kernel: &Kernel, slot: Slot) -> String {
    format!("s_{}", kernel.slots[slot.0 as usize].name)
}

/// As many neighbouring words of a row as one instruction can move, starting at this column.
type Group = (Slot, Index, u32);

pub struct Scalars<'k> {
    kernel: &'k Kernel,
    types: HashMap<Value, Type>,
    loaded: HashMap<Group, String>,
    /// Stores that wait for the rest of their group.
    waiting: Vec<(Group, Vec<Option<String>>)>,
    reductions: Vec<(Cell, Reduction)>,
}

impl<'k> Scalars<'k> {
    pub fn new(kernel: &'k Kernel) -> Self {
        Self { kernel, types: HashMap::new(), loaded: HashMap::new(), waiting: Vec::new(), reductions: Vec::new() }
    }

    /// Prints a `Let`, `Guard`, `Store` or `Reduce`.
    pub fn step(&mut self, code: &mut String, step: &Step) {
        match *step {
            Step::Let(ref binding) => self.define(code, binding),
            Step::Guard(flag) => {
                self.flush(code);
                emit!(code, "if (!{flag}) return;");
            }
            Step::Store(slot, index, column, value) => self.store(code, slot, index, column, value),
            Step::Reduce(cell, how, value) => {
                let total = format!("total{}", self.reductions.len());
                self.reductions.push((cell, how));
                match how {
                    Reduction::Sum | Reduction::IntSum => {
                        emit!(code, "if (alive) {total} += {value};")
                    }
                    Reduction::IntMax => emit!(code, "if (alive) {total} = max({total}, {value});"),
                    Reduction::IntOr => emit!(code, "if (alive) {total} |= {value};"),
                }
            }
            _ => unreachable!("not a scalar step"),
        }
    }

    /// Prints the stores that still wait.
    pub fn flush(&mut self, code: &mut String) {
        for ((slot, index, first), words) in std::mem::take(&mut self.waiting) {
            for (word, column) in words.into_iter().zip(first..) {
                word.into_iter().for_each(|word| self.write(code, (slot, index, column), &[word]));
            }
        }
    }

    /// Prints what the reductions need before and after the loop over rows.
    pub fn reductions(&self, before: &mut String, after: &mut String) {
        for (number, &(cell, how)) in self.reductions.iter().enumerate() {
            let (ty, function) = match how {
                Reduction::Sum => ("float", "reduce_sum"),
                Reduction::IntSum => ("u32", "reduce_int_sum"),
                Reduction::IntMax => ("u32", "reduce_int_max"),
                Reduction::IntOr => ("u32", "reduce_int_or"),
            };
            emit!(before, "{ty} total{number} = 0;");
            emit!(after, "{function}({} + {}, total{number});", pointer(self.kernel, cell.slot), blank(cell.column));
        }
    }

    fn define(&mut self, code: &mut String, binding: &Let) {
        self.types.insert(binding.value, binding.ty);
        let statement = Dialect::Cuda.statement(binding, |binding| match binding.expr {
            Expr::Load(slot, index, column) => {
                let word = self.load(code, slot, index, column);
                if binding.ty == Type::Real { format!("from_bits({word})") } else { word }
            }
            Expr::Argument(index) => format!("arguments[{index}]"),
            Expr::Uniform(index) => format!("uniform{index}"),
            _ => "row".into(),
        });
        emit!(code, "{statement}");
    }

    fn load(&mut self, code: &mut String, slot: Slot, index: Index, column: u32) -> String {
        let (group, size) = self.group(slot, index, column);
        if !self.loaded.contains_key(&group) {
            let name = format!("words{}", self.loaded.len());
            emit!(code, "const auto {name} = load<{size}>({});", self.address(group));
            self.loaded.insert(group, name);
        }
        format!("{}.at[{}]", self.loaded[&group], column % size)
    }

    fn store(&mut self, code: &mut String, slot: Slot, index: Index, column: u32, value: Value) {
        // Rows of one slot may coincide, so stores to different ones keep their order.
        if self.waiting.iter().any(|&((other, at, _), _)| other == slot && at != index) {
            self.flush(code);
        }
        let (group, size) = self.group(slot, index, column);
        let position = self.waiting.iter().position(|(waiting, _)| *waiting == group).unwrap_or_else(|| {
            self.waiting.push((group, vec![None; size as usize]));
            self.waiting.len() - 1
        });
        let is_int = self.types.get(&value) == Some(&Type::Int);
        let words = &mut self.waiting[position].1;
        words[(column % size) as usize] = Some(if is_int { value.to_string() } else { format!("to_bits({value})") });
        if let Some(words) = words.iter().cloned().collect::<Option<Vec<_>>>() {
            self.waiting.remove(position);
            self.write(code, group, &words);
        }
    }

    fn write(&self, code: &mut String, group @ (slot, index, _): Group, words: &[String]) {
        let inside = match index {
            Index::At(row) => format!(" && {row} < {}_rows", pointer(self.kernel, slot)),
            Index::This | Index::First => String::new(),
        };
        emit!(code, "if (alive{inside}) store<{}>({}, {{{}}});", words.len(), self.address(group), words.join(", "));
    }

    /// The group that holds a column, and its size.
    fn group(&self, slot: Slot, index: Index, column: u32) -> (Group, u32) {
        let stride = self.kernel.slots[slot.0 as usize].stride;
        let size = if index == Index::First { 1 } else { 1 << stride.trailing_zeros().min(2) };
        ((slot, index, column / size * size), size)
    }

    /// A view has fewer than 2³¹ words, so 32 bits index it.
    fn address(&self, (slot, index, column): Group) -> String {
        let (name, stride) = (pointer(self.kernel, slot), self.kernel.slots[slot.0 as usize].stride);
        match index {
            Index::This => format!("{name} + row * {stride} + {column}"),
            Index::First => format!("{name} + {}", blank(column)),
            Index::At(row) => format!("{name} + min({row}, {name}_rows - 1) * {stride} + {column}"),
        }
    }
}
