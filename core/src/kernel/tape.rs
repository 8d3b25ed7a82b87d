//! Recording a per-row program.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::binding::Bindings;
use super::values::{Flag, Int, Real, Vector};
use super::{Binary, Cell, Expr, Gradients, Index, Kernel, Matrix, Reduction, Row, Slot, Table, Type, Value, lower};
use crate::Result;
use crate::grid::Derivative;

/// The derivative of a function, from its input and output.
pub(super) type Slope = Arc<dyn for<'t> Fn(Real<'t>, Real<'t>) -> Real<'t> + Send + Sync>;

/// A recorded value. Its operands were recorded before it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Node {
    /// Scalar maths, or the same on each element of vectors.
    Expr(Expr),
    /// A trainable scalar.
    Parameter(Cell),
    /// `value`, which is a function of `input` with the slope of this index, or else constant.
    Custom {
        input: Value,
        value: Value,
        slope: Option<usize>,
    },
    /// A position in a grid. It has no value of its own.
    Place(Table, Vec<Value>),
    Feature {
        place: Value,
        derivative: Derivative,
        column: u32,
    },
    Pack(Vec<Value>),
    Column(Value, u32),
    Dense {
        matrix: Matrix,
        transposed: bool,
        input: Value,
    },
}

/// What a row does to memory.
#[derive(Clone, Debug)]
pub(super) enum Effect {
    Guard(Value),
    Store(Slot, Index, u32, Value),
    Reduce(Cell, Reduction, Value),
    Scatter { place: Value, terms: Vec<(Derivative, u32, Value)> },
    Outer { matrix: Matrix, left: Value, right: Value },
}

#[derive(Clone)]
pub(super) struct Entry {
    pub node: Node,
    pub ty: Type,
    /// 0 for a scalar.
    pub width: u32,
}

#[derive(Clone, Default)]
pub(super) struct Recording {
    pub entries: Vec<Entry>,
    /// Each with the number of entries before it.
    pub effects: Vec<(usize, Effect)>,
    pub results: Vec<Value>,
    /// Names and strides.
    pub slots: Vec<(String, u32)>,
    pub bindings: Bindings,
    pub slopes: Vec<Slope>,
    /// The places whose undifferentiated features are trained through other places.
    pub resampled: HashSet<Value>,
    /// What each row adds to the loss.
    pub losses: Vec<Value>,
    pub gradients: Option<Gradients>,
    /// Whether all models on the tape allow f16. None without any.
    pub half: Option<bool>,
    pub coherent: bool,
    /// The first misuse, which `finish` reports.
    pub mistake: Option<String>,
    pub known: HashMap<(Node, Type), Value>,
}

impl Recording {
    pub fn entry(&self, value: Value) -> &Entry {
        &self.entries[value.0 as usize]
    }

    pub fn constant(&self, value: Value) -> Option<u32> {
        match self.entry(value).node {
            Node::Expr(Expr::Constant(bits)) => Some(bits),
            _ => None,
        }
    }

    /// An existing value that equals `expr`, by an identity that holds for every operand.
    fn identity(&self, expr: &Expr) -> Option<Value> {
        let is = |value, real: f32| self.constant(value) == Some(real.to_bits());
        match *expr {
            Expr::Binary(Binary::Mul | Binary::Div, a, b) if is(b, 1.0) => Some(a),
            Expr::Binary(Binary::Mul, a, b) if is(a, 1.0) => Some(b),
            Expr::Binary(Binary::Add | Binary::Sub | Binary::IntAdd, a, b) if is(b, 0.0) => Some(a),
            Expr::Binary(Binary::Add | Binary::IntAdd, a, b) if is(a, 0.0) => Some(b),
            Expr::Select(_, a, b) if a == b => Some(a),
            Expr::Select(flag, a, b) => self.constant(flag).map(|flag| if flag != 0 { a } else { b }),
            _ => None,
        }
    }

    fn fold(&self, expr: &Expr) -> Option<u32> {
        match *expr {
            Expr::Unary(op, a) => Some(op.apply(self.constant(a)?)),
            Expr::Binary(op, a, b) => Some(op.apply(self.constant(a)?, self.constant(b)?)),
            _ => None,
        }
    }
}

/// Records what a kernel does for one row. Equal expressions are recorded once, and unused ones cost nothing.
///
/// ```
/// use hashfield_core::kernel::Tape;
///
/// let tape = Tape::new();
/// let x = tape.row(tape.slot("points", 1)).real(0);
/// let y = (x * x).sin();
/// let slope = tape.gradient(&[(y, tape.real(1.0))], &[x])[0];
/// tape.row(tape.slot("slopes", 1)).set_real(0, slope);
/// let kernel = tape.finish("slope")?;
/// assert_eq!(kernel.slots.len(), 2);
/// # Ok::<(), hashfield_core::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct Tape(pub(super) RefCell<Recording>);

impl Tape {
    /// An empty tape.
    pub fn new() -> Self {
        Self::default()
    }

    /// Lets backends round weights, vectors and features to f16, unless any call forbids it.
    pub fn allow_half(&self, allowed: bool) {
        *self.0.borrow_mut().half.get_or_insert(true) &= allowed;
    }

    /// Tells backends that consecutive rows tend to look up neighbouring positions, for them to pick their methods by.
    pub fn expect_coherent_rows(&self) {
        self.0.borrow_mut().coherent = true;
    }

    /// The buffer argument called `name`, whose rows are `stride` words apart. Asking again gives the same slot.
    pub fn slot(&self, name: &str, stride: u32) -> Slot {
        let slots = &mut self.0.borrow_mut().slots;
        let wanted = (name.to_owned(), stride.max(1));
        let index = slots.iter().position(|slot| *slot == wanted).unwrap_or_else(|| {
            slots.push(wanted);
            slots.len() - 1
        });
        Slot(index as u32)
    }

    /// The row of `slot` with the number of the row being computed.
    pub fn row(&self, slot: Slot) -> Row<'_> {
        Row::new(self, slot, Index::This)
    }

    /// The start of `slot`, for values that all rows share. Columns may pass the stride.
    pub fn first(&self, slot: Slot) -> Row<'_> {
        Row::new(self, slot, Index::First)
    }

    /// Any row of `slot`. Past its end, loads read the last row and stores do nothing.
    pub fn row_at<'t>(&'t self, slot: Slot, index: Int<'t>) -> Row<'t> {
        Row::new(self, slot, Index::At(index.value))
    }

    /// The number of the row being computed.
    pub fn row_number(&self) -> Int<'_> {
        Int { tape: self, value: self.expr(Type::Int, Expr::Row) }
    }

    /// A constant.
    pub fn real(&self, value: f32) -> Real<'_> {
        Real { tape: self, value: self.expr(Type::Real, Expr::Constant(value.to_bits())) }
    }

    /// A constant.
    pub fn int(&self, value: u32) -> Int<'_> {
        Int { tape: self, value: self.expr(Type::Int, Expr::Constant(value)) }
    }

    /// A constant.
    pub fn flag(&self, value: bool) -> Flag<'_> {
        Flag { tape: self, value: self.expr(Type::Flag, Expr::Constant(value.into())) }
    }

    /// A real that [`Op::Render`](crate::op::Op::Render) supplies.
    pub fn argument(&self, index: u32) -> Real<'_> {
        Real { tape: self, value: self.expr(Type::Real, Expr::Argument(index)) }
    }

    /// One of the call's [uniforms](crate::op::Call::uniforms).
    pub fn uniform(&self, index: u32) -> Int<'_> {
        Int { tape: self, value: self.expr(Type::Int, Expr::Uniform(index)) }
    }

    /// Hands `results` to [`Op::Render`](crate::op::Op::Render).
    pub fn set_results(&self, results: &[Real<'_>]) {
        self.0.borrow_mut().results = results.iter().map(|real| real.value).collect();
    }

    /// The f32 at `offset` in `slot`, as a scalar that [`backward`](Self::backward) trains.
    pub fn parameter(&self, slot: Slot, offset: u32) -> Real<'_> {
        Real { tape: self, value: self.record(Node::Parameter(Cell { slot, column: offset }), Type::Real, 0) }
    }

    /// A grid's features at `position`, level by level.
    pub fn grid<'t>(&'t self, table: &Table, position: &[Real<'t>]) -> Vec<Real<'t>> {
        if let Err(error) = table.layout.check() {
            self.mistake(error.to_string());
            return Vec::new();
        }
        if position.len() != table.layout.dimensions as usize || !table.offset.is_multiple_of(8) {
            self.mistake(format!(
                "{} coordinates or an offset of {} do not suit the grid",
                position.len(),
                table.offset
            ));
        }
        let place = self.record(Node::Place(table.clone(), self.scalars(position)), Type::Real, 0);
        (0..table.layout.columns()).map(|column| self.feature(place, Derivative::default(), column)).collect()
    }

    /// A vector of `columns`.
    pub fn vector<'t>(&'t self, columns: &[Real<'t>]) -> Vector<'t> {
        let node = Node::Pack(self.scalars(columns));
        Vector(Real { tape: self, value: self.record(node, Type::Real, columns.len() as u32) })
    }

    /// Rows where `proceed` is false do nothing that is recorded from here on. Not for kernels with grids or vectors.
    pub fn guard(&self, proceed: Flag<'_>) {
        self.effect(Effect::Guard(proceed.value));
    }

    /// The kernel that has the recorded effects. `label`, an identifier, names it in errors and profiles.
    ///
    /// # Errors
    /// If the tape was misused, or the kernel needs more buffers than the smallest device can bind.
    pub fn finish(&self, label: &'static str) -> Result<Arc<Kernel>> {
        lower::lower(&self.0.borrow(), label).map(Arc::new)
    }

    pub(super) fn feature(&self, place: Value, derivative: Derivative, column: u32) -> Real<'_> {
        Real { tape: self, value: self.record(Node::Feature { place, derivative, column }, Type::Real, 0) }
    }

    pub(super) fn width(&self, value: Value) -> u32 {
        self.0.borrow().entry(value).width
    }

    pub(crate) fn mistake(&self, mistake: String) {
        self.0.borrow_mut().mistake.get_or_insert(mistake);
    }

    pub(super) fn effect(&self, effect: Effect) {
        let mut recording = self.0.borrow_mut();
        let position = recording.entries.len();
        recording.effects.push((position, effect));
    }

    pub(super) fn record(&self, node: Node, ty: Type, width: u32) -> Value {
        let Recording { entries, known, .. } = &mut *self.0.borrow_mut();
        *known.entry((node, ty)).or_insert_with_key(|(node, _)| {
            entries.push(Entry { node: node.clone(), ty, width });
            Value(entries.len() as u32 - 1)
        })
    }

    /// Records scalar maths, simplified. It is as wide as its operands.
    pub(super) fn expr(&self, ty: Type, expr: Expr) -> Value {
        let recording = self.0.borrow();
        if let Some(value) = recording.identity(&expr) {
            return value;
        }
        let expr = recording.fold(&expr).map_or(expr, Expr::Constant);
        let mut widths =
            expr.operands().into_iter().filter(|&a| recording.constant(a).is_none()).map(|a| recording.entry(a).width);
        let width = widths.next().unwrap_or(0);
        let agree = widths.all(|other| other == width);
        drop(recording);
        if !agree {
            self.mistake("an element-wise formula may combine only constants and equally wide vectors".into());
        }
        self.record(Node::Expr(expr), ty, width)
    }

    fn scalars(&self, reals: &[Real<'_>]) -> Vec<Value> {
        reals.iter().map(|real| real.value).collect()
    }
}
