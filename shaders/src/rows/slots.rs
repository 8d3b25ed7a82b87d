//! How a kernel's steps reach its slots: the type of each buffer, and the expressions that load and store words.

use std::collections::{BTreeMap, BTreeSet};

use hashfield_core::kernel::{Cell, Expr, Index, Kernel, Let, Reduction, Slot, Step, Table};

use crate::shader::{Buffer, Element};

pub(super) struct Slots {
    /// For each slot, its buffer, unless only other launches use it.
    pub buffers: Vec<Option<Buffer>>,
    /// What rows reduce into, in the order of their steps.
    pub reductions: Vec<(Cell, Reduction)>,
    strides: Vec<u32>,
    /// The slots of which a row may use more than its own.
    shared: BTreeSet<Slot>,
}

/// How many words up to four features of a table's entry take.
pub(super) fn entry_words(table: &Table) -> u32 {
    table.layout.features.min(4).div_ceil(if table.half { 2 } else { 1 })
}

impl Slots {
    /// For those of the kernel's `steps` that its own launch takes. A buffer's elements are as wide as all its rows and
    /// entries allow, so that they are moved whole.
    pub fn new<'s>(kernel: &Kernel, steps: impl Iterator<Item = &'s Step>) -> Self {
        let mut widths = BTreeMap::new();
        let mut reductions = Vec::new();
        let mut shared = BTreeSet::new();
        let mut allow = |slot: Slot, words: u32, is_own_row: bool| {
            shared.extend((!is_own_row).then_some(slot));
            let width = widths.entry(slot).or_insert(kernel.slots[slot.0 as usize].alignment.min(4));
            *width = words.min(*width);
        };
        for step in steps {
            match *step {
                Step::Let(Let { expr: Expr::Load(slot, index, _), .. }) | Step::Store(slot, index, ..) => {
                    let stride = kernel.slots[slot.0 as usize].stride;
                    allow(
                        slot,
                        if index == Index::First { 4 } else { 1 << stride.trailing_zeros() },
                        index == Index::This,
                    );
                }
                Step::Gather(ref lookup) => allow(lookup.table.slot, entry_words(&lookup.table), false),
                Step::Scatter(_) => kernel.gradients.iter().for_each(|sums| allow(sums.factor.slot, 4, false)),
                Step::Reduce(cell, how, _) => {
                    allow(cell.slot, 1, false);
                    reductions.push((cell, how));
                }
                _ => {}
            }
        }
        let mut buffers = vec![None; kernel.slots.len()];
        for (slot, width) in widths {
            let used = &kernel.slots[slot.0 as usize];
            let atomic = reductions.iter().any(|(cell, _)| cell.slot == slot);
            let element = if atomic { Element::AtomicWord } else { Element::Words(width) };
            let name = format!("slot_{}", used.name);
            buffers[slot.0 as usize] = Some(Buffer { name, element, written: used.written });
        }
        Self { buffers, reductions, strides: kernel.slots.iter().map(|slot| slot.stride).collect(), shared }
    }

    /// Each slot's stride, if it has a buffer of which each row uses only its own words.
    pub fn own_strides(&self) -> impl Iterator<Item = Option<u32>> {
        let is_own = |slot: usize| self.buffers[slot].is_some() && !self.shared.contains(&Slot(slot as u32));
        self.strides.iter().enumerate().map(move |(slot, &stride)| is_own(slot).then_some(stride))
    }

    pub fn buffer(&self, slot: Slot) -> &Buffer {
        self.buffers[slot.0 as usize].as_ref().expect("the steps use the slot")
    }

    /// Words in an element.
    pub fn width(&self, slot: Slot) -> u32 {
        self.buffer(slot).element.words()
    }

    pub fn is_atomic(&self, slot: Slot) -> bool {
        self.buffer(slot).element == Element::AtomicWord
    }

    /// How many rows the view has.
    pub fn rows(&self, slot: Slot) -> String {
        format!("params.{}_words / {}u", self.buffer(slot).name, self.strides[slot.0 as usize])
    }

    /// The number, within the view, of a row's `element`th element.
    pub fn position(&self, slot: Slot, index: Index, element: u32) -> String {
        let stride = self.strides[slot.0 as usize] / self.width(slot);
        match index {
            Index::First => format!("{element}u"),
            Index::This => format!("row * {stride}u + {element}u"),
            Index::At(row) => {
                format!("min({row}, {} - 1u) * {stride}u + {element}u", self.rows(slot))
            }
        }
    }

    /// A reference to the view's element with the number `position`.
    pub fn element(&self, slot: Slot, position: &str) -> String {
        format!("{0}[params.{0}_at + {position}]", self.buffer(slot).name)
    }

    pub fn load(&self, slot: Slot, position: &str) -> String {
        let element = self.element(slot, position);
        if self.is_atomic(slot) { format!("atomicLoad(&{element})") } else { element }
    }

    /// The suffix that picks a column from its element.
    pub fn component(&self, slot: Slot, column: u32) -> &'static str {
        match self.width(slot) {
            1 => "",
            width => [".x", ".y", ".z", ".w"][(column % width) as usize],
        }
    }

    /// The statements that store `words`, by column, in a row. Whole elements are stored at once.
    pub fn store(&self, slot: Slot, index: Index, words: &BTreeMap<u32, String>) -> Vec<String> {
        let width = self.width(slot);
        let words: Vec<_> = words.iter().collect();
        let mut statements = Vec::new();
        for words in words.chunk_by(|(a, _), (b, _)| *a / width == *b / width) {
            let element = self.element(slot, &self.position(slot, index, words[0].0 / width));
            if self.is_atomic(slot) {
                statements.push(format!("atomicStore(&{element}, {});", words[0].1));
            } else if width > 1 && words.len() == width as usize {
                let words: Vec<_> = words.iter().map(|(_, word)| word.as_str()).collect();
                statements.push(format!("{element} = vec{width}u({});", words.join(", ")));
            } else {
                let store = |&(&column, word)| format!("{element}{} = {word};", self.component(slot, column));
                statements.extend(words.iter().map(store));
            }
        }
        statements
    }
}
