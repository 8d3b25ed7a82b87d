//! Finds what a kernel needs of each buffer, and drops the buffers that it does not use.

use crate::kernel::{Cell, Expr, Index, Kernel, Let, Matrix, Slot, SlotUse, Step, exact};

/// Renumbers the slots of `kernel`, which index `declared` (names and strides), and describes them.
pub(super) fn assign(kernel: &mut Kernel, declared: &[(String, u32)]) -> Result<(), String> {
    let mut uses = Uses { declared, slots: Vec::new(), mistake: None, gradient_reach: 0 };
    kernel.steps.iter_mut().for_each(|step| uses.step(step));
    for (gradients, is_exact) in [(&mut kernel.gradients, kernel.exact), (&mut kernel.settled, false)] {
        let Some(gradients) = gradients else { continue };
        let (header, words) = if is_exact { (exact::HEADER_WORDS, exact::WORDS) } else { (0, 1) };
        uses.flat(&mut gradients.sums, u64::from(header) + u64::from(words) * uses.gradient_reach).written = true;
        uses.slots[gradients.sums.0 as usize].alignment = 8;
        uses.cell(&mut gradients.factor);
        uses.cell(&mut gradients.fault).written = true;
    }
    kernel.slots = uses.slots;
    uses.mistake.map_or(Ok(()), Err)
}

struct Uses<'a> {
    declared: &'a [(String, u32)],
    slots: Vec<SlotUse>,
    mistake: Option<String>,
    gradient_reach: u64,
}

impl Uses<'_> {
    fn step(&mut self, step: &mut Step) {
        match step {
            Step::Let(Let { expr: Expr::Load(slot, index, column), .. }) => _ = self.row(slot, *index, *column),
            Step::Store(slot, index, column, _) => self.row(slot, *index, *column).written = true,
            Step::Reduce(cell, ..) => self.cell(cell).written = true,
            Step::Gather(lookup) => {
                let table = &mut lookup.table;
                let end = u64::from(table.offset) + u64::from(table.layout.parameters());
                self.flat(&mut table.slot, if table.half { end.div_ceil(2) } else { end }).alignment = 8;
            }
            // A gradient goes where its parameter is, and the parameters' own slot is not read.
            Step::Scatter(lookup) => {
                let table = &mut lookup.table;
                let end = u64::from(table.offset) + u64::from(table.layout.parameters());
                self.gradient_reach = self.gradient_reach.max(end);
                table.slot = Slot(0);
            }
            Step::Outer { matrix, .. } => {
                self.gradient_reach = self.gradient_reach.max(end_of(matrix));
                matrix.slot = Slot(0);
            }
            Step::Dense { matrix, .. } => {
                let end = end_of(matrix);
                self.flat(&mut matrix.slot, end);
            }
            Step::Let(_) | Step::Guard(_) | Step::Pack(..) | Step::Unpack(..) | Step::Map(..) => {}
        }
    }

    fn row(&mut self, slot: &mut Slot, index: Index, column: u32) -> &mut SlotUse {
        if index == Index::First {
            return self.flat(slot, u64::from(column) + 1);
        }
        let (name, stride) = &self.declared[slot.0 as usize];
        if column >= *stride {
            self.mistake = Some(format!("the rows of {name} have {stride} columns, so none is numbered {column}"));
        }
        let used = self.flat(slot, if index == Index::This { 0 } else { u64::from(*stride) });
        used.per_row |= index == Index::This;
        used.alignment = used.alignment.max(1 << stride.trailing_zeros().min(2));
        used
    }

    fn cell(&mut self, cell: &mut Cell) -> &mut SlotUse {
        self.row(&mut cell.slot, Index::First, cell.column)
    }

    /// Renumbers `slot`, which needs `reach` words.
    fn flat(&mut self, slot: &mut Slot, reach: u64) -> &mut SlotUse {
        let (name, stride) = self.declared[slot.0 as usize].clone();
        let index = self.slots.iter().position(|used| used.name == name).unwrap_or_else(|| {
            let name = name.clone();
            self.slots.push(SlotUse { name, stride, per_row: false, reach: 0, alignment: 1, written: false });
            self.slots.len() - 1
        });
        *slot = Slot(index as u32);
        let used = &mut self.slots[index];
        if used.stride != stride {
            self.mistake = Some(format!("{name} has two strides, {} and {stride}", used.stride));
        }
        if !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
            self.mistake = Some(format!("a slot's name is an identifier, which {name:?} is not"));
        }
        used.reach = used.reach.max(u32::try_from(reach).unwrap_or(u32::MAX));
        used
    }
}

fn end_of(matrix: &Matrix) -> u64 {
    let rows = u64::from(matrix.rows);
    let weights = u64::from(matrix.offset) + rows * u64::from(matrix.columns);
    weights.max(matrix.bias.map_or(0, |bias| u64::from(bias) + rows))
}
