//! Groups loads and stores of neighbouring columns, so that rows move whole.

use hashfield_core::grid::Interpolation;
use hashfield_core::kernel::{Expr, Index, Kernel, Let, Slot, Step, Table, Value};

use super::{Selection, find_or_add};
use crate::plan::{Address, Instruction, Locate, QUAD, ROWS, Reg, Sharing, UNUSED};

pub fn sharing(kernel: &Kernel, slot: Slot) -> Sharing {
    let (mut stored, mut foreign, mut table) = (false, false, false);
    for step in &kernel.steps {
        match *step {
            Step::Store(to, index, ..) if to == slot => {
                stored = true;
                foreign |= index != Index::This;
            }
            Step::Let(Let { expr: Expr::Load(from, Index::At(_), _), .. }) => foreign |= from == slot,
            Step::Gather(ref lookup) => table |= lookup.table.slot == slot,
            _ => {}
        }
    }
    match (stored, table, foreign) {
        (false, ..) => Sharing::Read,
        (_, true, _) => Sharing::Exclusive,
        (.., true) => Sharing::Atomic,
        _ => Sharing::Split,
    }
}

/// Whether a lookup in `table` is the load of one row. It then has no derivatives.
pub fn is_one_row(Table { layout, half, .. }: &Table) -> bool {
    !half && layout.levels.len() == 1 && layout.interpolation == Interpolation::Nearest
}

impl Selection<'_> {
    fn address(&mut self, slot: Slot, index: Index, column: u32) -> Address {
        let (slot, column) = (slot.0 as usize, column as usize);
        let stride = self.kernel.slots[slot].stride as usize;
        match index {
            Index::This => Address { slot, rows: ROWS, stride, column },
            Index::First => Address { slot, rows: ROWS, stride: 0, column },
            Index::At(rows) => Address { slot, rows: self.reg(rows), stride, column },
        }
    }

    /// Loads a column, together with the neighbours that `section` will want.
    pub(super) fn load(&mut self, slot: Slot, index: Index, column: u32, section: &[Step]) {
        let stride = self.kernel.slots[slot.0 as usize].stride;
        let window = |width: u32| column / width * width..column / width * width + width;
        let wanted: Vec<_> = (section.iter())
            .filter_map(|step| match *step {
                Step::Let(Let { value, expr: Expr::Load(s, i, c), .. }) if (s, i) == (slot, index) => Some((c, value)),
                _ => None,
            })
            .collect();
        let count = |width| wanted.iter().filter(|(c, _)| window(width).contains(c)).count();
        let worthwhile = |&width: &u32| window(width).end <= stride && count(width) > count(width / 2);
        let window = window([4, 2].into_iter().find(worthwhile).unwrap_or(1));
        let mut regs = vec![UNUSED; window.len()];
        for (column, value) in wanted {
            if window.contains(&column) && self.homes[value.0 as usize].is_none() {
                let reg = &mut regs[(column - window.start) as usize];
                if *reg == UNUSED {
                    *reg = self.scalar();
                }
                self.define(value, *reg);
            }
        }
        let address = self.address(slot, index, window.start);
        if index == Index::This {
            find_or_add(&mut self.plan.streams, (address.slot, address.stride));
        }
        self.emit(Instruction::Load(address, regs));
    }

    /// A lookup that [`is_one_row`].
    pub(super) fn load_vertex(&mut self, table: &Table, position: Vec<Reg>, columns: &[Option<Value>]) {
        let address = Address { slot: table.slot.0 as usize, rows: self.scalar(), stride: columns.len(), column: 0 };
        self.emit(Instruction::Locate(Box::new(Locate { address, table: table.clone(), position })));
        for (columns, column) in columns.chunks(QUAD).zip((0..).step_by(QUAD)) {
            let regs: Vec<_> = columns.iter().map(|_| self.scalar()).collect();
            self.define_columns(columns, regs[0]);
            self.emit(Instruction::Load(Address { column, ..address }, regs));
        }
    }

    /// Does the stores of `section`. They can wait until its end because a kernel never loads what it has stored.
    pub(super) fn stores(&mut self, section: &[Step]) {
        let mut stores: Vec<_> = (section.iter())
            .filter_map(|step| match *step {
                Step::Store(slot, index, column, value) => Some((slot, index, column, value)),
                _ => None,
            })
            .collect();
        // The sorts are stable, so stores that may meet stay in order.
        stores.sort_by_key(|store| store.0);
        for row in stores.chunk_by_mut(|a, b| (a.0, a.1) == (b.0, b.1)) {
            row.sort_by_key(|store| store.2);
            for mut run in row.chunk_by(|a, b| a.2 + 1 == b.2) {
                while let Some(&(slot, index, column, _)) = run.first() {
                    let group;
                    (group, run) = run.split_at(1 << run.len().min(QUAD).ilog2());
                    let address = self.address(slot, index, column);
                    let regs = group.iter().map(|store| self.reg(store.3)).collect();
                    self.emit(Instruction::Store(address, regs));
                }
            }
        }
    }
}
