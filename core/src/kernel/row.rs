//! The rows of buffers, as a kernel reads and writes them.

use std::ops::Range;

use super::tape::{Effect, Node};
use super::{Cell, Expr, Index, Int, Lift, Read, Real, Reduction, Slot, Tape, Type, Unary, Value};

/// What an array's values are stored as. Kernels compute in `f32` and `u32` whichever it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Element {
    /// `f32`.
    F32,
    /// IEEE half precision. A row is padded to an even number of values.
    F16,
    /// `u32`, or words whose meaning the kernels know. They have no gradient.
    U32,
}

impl Element {
    /// The 32-bit words that hold `count` values.
    pub fn words(self, count: u32) -> u32 {
        if self == Self::F16 { count.div_ceil(2) } else { count }
    }
}

/// Where an array's values lie in each row of its memory. Kernels are compiled for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Columns {
    pub(crate) first: u32,
    pub(crate) count: u32,
    /// In words.
    pub(crate) stride: u32,
    pub(crate) element: Element,
}

impl Columns {
    /// All of rows of `count` values.
    pub fn dense(element: Element, count: u32) -> Self {
        Self { first: 0, count, stride: element.words(count), element }
    }

    /// Which of a row's values they are.
    pub fn range(self) -> Range<u32> {
        self.first..self.first + self.count
    }

    /// The words from one row to the next.
    pub fn stride(self) -> u32 {
        self.stride
    }

    pub(crate) fn is_dense(self) -> bool {
        self == Self::dense(self.element, self.count)
    }
}

/// One row of an array, in a kernel.
///
/// [`real`](Self::real) and [`int`](Self::int) take a 32-bit column's bits as they are, so a row can be a struct of both.
/// A column is read before it is written, and what is read is its value from before the kernel. A column that the array
/// lacks is an error when the kernel is finished.
#[derive(Clone, Copy)]
pub struct Row<'t> {
    tape: &'t Tape,
    slot: Slot,
    index: Index,
    columns: Columns,
    /// Whether what is read passes its gradient on to the array. Plain words have no say.
    has_gradient: Option<bool>,
}

impl<'t> Row<'t> {
    /// Words without an end: only the slot's stride and the view's length bound them.
    pub(crate) fn new(tape: &'t Tape, slot: Slot, index: Index) -> Self {
        Self { tape, slot, index, columns: Columns::dense(Element::F32, u32::MAX), has_gradient: None }
    }

    /// The part of this row that an array has.
    pub(crate) fn of_array(self, columns: Columns, has_gradient: bool) -> Self {
        Self { columns, has_gradient: (columns.element != Element::U32).then_some(has_gradient), ..self }
    }

    /// The real in `column`.
    pub fn real(self, column: u32) -> Real<'t> {
        let (Self { tape, slot, index, .. }, column) = (self, self.locate(column));
        let real = match self.columns.element {
            Element::F16 => (self.word(column / 2) >> (16 * (column % 2))).low_half(),
            Element::F32 | Element::U32 => Real { tape, value: tape.expr(Type::Real, Expr::Load(slot, index, column)) },
        };
        match self.has_gradient {
            Some(true) => tape.note_read(Read { slot, index, column, value: real.value }),
            // Another view may read the same value, with a gradient.
            Some(false) => return real.detach(),
            None => {}
        }
        real
    }

    /// The reals in the `N` columns from `first` on.
    pub fn reals<const N: usize>(self, first: u32) -> [Real<'t>; N] {
        std::array::from_fn(|offset| self.real(first + offset as u32))
    }

    /// The integer in `column`.
    pub fn int(self, column: u32) -> Int<'t> {
        self.word(self.whole_word(column))
    }

    /// All its values as reals. Integers become the nearest.
    pub fn values(self) -> Vec<Real<'t>> {
        let value = |column| match self.columns.element {
            Element::U32 => self.int(column).to_real(),
            Element::F32 | Element::F16 => self.real(column),
        };
        (0..self.columns.count).map(value).collect()
    }

    /// Writes a real to `column`.
    pub fn set_real(self, column: u32, value: impl Lift<'t, Real<'t>>) {
        self.store(self.whole_word(column), value.lift(self.tape).value);
    }

    /// Writes reals to the columns from `first` on. Those of f16 are written in pairs, from an even column.
    pub fn set_reals(self, first: u32, values: &[Real<'t>]) {
        if self.columns.element != Element::F16 {
            return values.iter().zip(first..).for_each(|(&value, column)| self.set_real(column, value));
        }
        let [start, end] = [0, values.len() as u32].map(|offset| self.columns.first + first + offset);
        if start % 2 == 1 || (end % 2 == 1 && !(self.columns.is_dense() && end == self.columns.count)) {
            self.tape.mistake(format!("f16 is written in pairs, which columns {start} to {end} are not"));
        }
        for (pair, column) in values.chunks(2).zip((first..).step_by(2)) {
            let high = pair.get(1).copied().unwrap_or(self.tape.real(0.0));
            self.store(self.locate(column) / 2, pair[0].pack_halves(high).value);
        }
    }

    /// Writes an integer to `column`.
    pub fn set_int(self, column: u32, value: impl Lift<'t, Int<'t>>) {
        self.store(self.whole_word(column), value.lift(self.tape).value);
    }

    /// Adds all threads' `value`s to `column` of an array's first row.
    pub fn add_real(self, column: u32, value: Real<'t>) {
        self.reduce(column, Reduction::Sum, value.value);
    }

    /// Adds all threads' `value`s to `column` of an array's first row.
    pub fn add_int(self, column: u32, value: Int<'t>) {
        self.reduce(column, Reduction::IntSum, value.value);
    }

    /// Raises `column` of an array's first row to the largest `value`. The bits of non-negative reals are ordered like
    /// them.
    pub fn max_int(self, column: u32, value: Int<'t>) {
        self.reduce(column, Reduction::IntMax, value.value);
    }

    /// Sets the bits of all threads' `value`s in `column` of an array's first row.
    pub fn or_int(self, column: u32, value: Int<'t>) {
        self.reduce(column, Reduction::IntOr, value.value);
    }

    /// Where a column is in the whole row.
    fn locate(self, column: u32) -> u32 {
        let Columns { first, count, .. } = self.columns;
        if column >= count {
            self.tape.mistake(format!("an array has {count} columns, so none is numbered {column}"));
        }
        first.saturating_add(column)
    }

    fn whole_word(self, column: u32) -> u32 {
        if self.columns.element == Element::F16 {
            self.tape.mistake("an array of f16 is read with `real` and written with `set_reals`".into());
        }
        self.locate(column)
    }

    fn word(self, word: u32) -> Int<'t> {
        Int { tape: self.tape, value: self.tape.expr(Type::Int, Expr::Load(self.slot, self.index, word)) }
    }

    fn store(self, word: u32, mut value: Value) {
        // Bits that are no number must not pass through a real, which a GPU may flush or canonicalise.
        if let Node::Expr(Expr::Unary(Unary::FromBits, bits)) = self.tape.0.borrow().entry(value).node {
            value = bits;
        }
        self.tape.effect(Effect::Store(self.slot, self.index, word, value));
    }

    fn reduce(self, column: u32, how: Reduction, value: Value) {
        if self.index != Index::First {
            self.tape.mistake("rows can be reduced only into the first row of an array".into());
        }
        self.tape.effect(Effect::Reduce(Cell { slot: self.slot, column: self.whole_word(column) }, how, value));
    }
}
