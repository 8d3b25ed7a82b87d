//! Algebra on all of a model's matrices at once, for the rules that replace a matrix's gradient by a step.
//!
//! The matrices are padded with zeros to one square, and stacked. A thread owns one element, and sums a product's terms
//! itself, so the results are the same in every run. Kernels that are not due get no rows.

use std::sync::Arc;

use super::plan::Plan;
use super::state::{GRADIENTS, STATE, State, cell};
use crate::kernel::{Flag, Int, Kernel, Real, Row, Tape};
use crate::model::{PARAMETERS, Tensor};
use crate::op::{Call, Count, Op};
use crate::{Device, Error, Result, View};

/// A product's terms are written out in its kernel.
const MAX_SIDE: usize = 512;

/// When a kernel runs, and on how many matrices for each of the model's.
#[derive(Clone, Copy)]
pub(super) enum Pass {
    /// In every update, on one.
    Steps,
    /// In every update, on two: one for the rows and one for the columns.
    Factors,
    /// On two, in some updates: every tenth of the first hundred, and then every 200th.
    Roots,
}

impl Plan<'_> {
    /// The kernel of one row that says how many rows each [`Pass`] has in this step.
    pub(super) fn gate(&mut self) -> Result<Arc<Kernel>> {
        let tape = &Tape::new();
        let (state, live) = (State::on(tape), tape.first(tape.slot("live", 1)));
        let (updates, done) = (self.updates(state), state.cells.int(cell::UPDATES));
        let is_due = (done % done.lt(100).select_int(10, 200)).equals(0);
        for (pass, runs) in [(Pass::Steps, updates), (Pass::Factors, updates), (Pass::Roots, updates & is_due)] {
            live.set_int(pass as u32, runs.select_int(u32::MAX, 0));
        }
        tape.finish("matrix_gate")
    }
}

/// The ops on a stack, as they are recorded.
pub(super) struct Matrices {
    device: Device,
    count: u32,
    side: u32,
    /// Each matrix's offset, rows and columns.
    shapes: View,
    live: View,
    /// The parameters, the gradients and the state.
    run: [View; 3],
    pub ops: Vec<Op>,
    pub memories: Vec<(&'static str, View)>,
}

impl Matrices {
    /// For `tensors`, in a run that has these `views`.
    pub fn new(device: &Device, tensors: &[&Tensor], gate: &Arc<Kernel>, views: &[(&str, &View)]) -> Result<Self> {
        let side = tensors.iter().flat_map(|tensor| tensor.shape.iter().copied()).max().unwrap_or(1);
        if side > MAX_SIDE {
            let cause = format!("takes layers of up to {MAX_SIDE} inputs and outputs, and one has {side}");
            return Err(Error::config(super::OPTIMIZER, cause));
        }
        let shapes: Vec<_> = tensors.iter().map(|it| [it.offset, it.shape[0] as u32, it.shape[1] as u32]).collect();
        let (shapes, live) =
            (device.upload("the matrices' shapes", &shapes)?, device.zeros("the matrices' counts", 3)?);
        let ops = vec![Op::Rows(Count::fixed(1), Call::new(gate, &[views, &[("live", &live)]].concat())?)];
        let view = |name| views.iter().find(|view| view.0 == name).expect("every run has it").1.clone();
        let (count, side, run) = (tensors.len() as u32, side as u32, [PARAMETERS, GRADIENTS, STATE].map(view));
        Ok(Self { device: device.clone(), count, side, shapes, live, run, ops, memories: Vec::new() })
    }

    /// A stack of zeros for the kernels of a pass.
    pub fn zeros(&self, pass: Pass) -> Result<View> {
        self.device.zeros("the optimizer's matrices", self.elements(pass))
    }

    /// The same, which a checkpoint keeps.
    pub fn memory(&mut self, name: &'static str, pass: Pass) -> Result<View> {
        self.zeros(pass).inspect(|view| self.memories.push((name, view.clone())))
    }

    /// Adds a kernel with a thread for each element.
    pub fn each(&mut self, label: &'static str, pass: Pass, body: impl FnOnce(&Element)) -> Result<()> {
        let tape = &Tape::new();
        let (at, side) = (tape.row_number(), self.side);
        body(&Element { tape, stack: self, matrix: at / (side * side), i: at / side % side, j: at % side });
        let views = tape.views();
        let views: Vec<_> = views.iter().map(|(name, view)| (name.as_str(), view)).collect();
        let count = Count::live(&self.live, pass as u32, self.elements(pass) as u32);
        self.ops.push(Op::Rows(count, Call::new(&tape.finish(label)?, &views)?));
        Ok(())
    }

    /// Adds a kernel that sets `into`, for [`Element::norm`] to find the norms of `stack` in.
    pub fn measure(&mut self, pass: Pass, stack: &View, into: &View) -> Result<()> {
        self.each("matrix_squares", pass, |e| e.set(into, e.sum(|k| e.at(stack, e.i, k) * e.at(stack, e.i, k))))
    }

    fn elements(&self, pass: Pass) -> u64 {
        u64::from(self.count) * u64::from(self.side * self.side) * if matches!(pass, Pass::Steps) { 1 } else { 2 }
    }
}

/// A thread of a kernel on a stack.
#[derive(Clone, Copy)]
pub(super) struct Element<'t> {
    tape: &'t Tape,
    stack: &'t Matrices,
    pub matrix: Int<'t>,
    pub i: Int<'t>,
    pub j: Int<'t>,
}

impl<'t> Element<'t> {
    /// The same element of another matrix.
    pub fn of(&self, matrix: Int<'t>) -> Self {
        Self { matrix, ..*self }
    }

    pub fn get(&self, stack: &View) -> Real<'t> {
        self.tape.row(self.tape.bind("stack", stack, 1)).real(0)
    }

    pub fn set(&self, stack: &View, value: Real<'t>) {
        self.tape.row(self.tape.bind("stack", stack, 1)).set_real(0, value);
    }

    /// Another element of its matrix.
    pub fn at(&self, stack: &View, i: Int<'t>, j: Int<'t>) -> Real<'t> {
        let side = self.stack.side;
        self.tape.row_at(self.tape.bind("stack", stack, 1), (self.matrix * side + i) * side + j).real(0)
    }

    /// The sum of a term for each index.
    pub fn sum(&self, term: impl Fn(Int<'t>) -> Real<'t>) -> Real<'t> {
        (0..self.stack.side).fold(self.tape.real(0.0), |sum, k| sum + term(self.tape.int(k)))
    }

    pub fn product(&self, a: &View, b: &View) -> Real<'t> {
        self.sum(|k| self.at(a, self.i, k) * self.at(b, k, self.j))
    }

    /// The Frobenius norm of its matrix in the stack that was [measured](Matrices::measure). It is never zero.
    pub fn norm(&self, squares: &View) -> Real<'t> {
        self.sum(|k| self.at(squares, k, k)).max(f32::MIN_POSITIVE).sqrt()
    }

    /// Its value in the identity matrix.
    pub fn identity(&self) -> Real<'t> {
        self.i.equals(self.j).select(1.0, 0.0)
    }

    /// The rows and the columns of its matrix, without the padding.
    pub fn shape(&self) -> [Int<'t>; 2] {
        [1, 2].map(|column| self.description().int(column))
    }

    /// Its parameter and that one's gradient, which are zero in the padding.
    pub fn parameter_and_gradient(&self) -> [Real<'t>; 2] {
        [0, 1].map(|buffer| self.is_inside().select(self.in_layout(buffer).real(0), 0.0))
    }

    /// Puts `step` in the place of its gradient. Nothing can follow.
    pub fn take_step(&self, step: Real<'t>) {
        self.tape.guard(self.is_inside());
        self.in_layout(1).set_real(0, step);
    }

    /// Moves its element of a running `mean` towards `value`, and gives that. The mean has no bias towards its start.
    pub fn average(&self, mean: &View, decay: f32, value: Real<'t>) -> Real<'t> {
        let done = self.tape.first(self.tape.bind(STATE, &self.stack.run[2], 1)).int(cell::UPDATES);
        let forgotten = ((done.to_real() + 1.0) * decay.max(f32::MIN_POSITIVE).ln()).exp();
        let share = done.equals(0).select(1.0, (1.0 - decay) / (1.0 - forgotten).max(f32::EPSILON));
        let new = self.get(mean) + (value - self.get(mean)) * share.min(1.0);
        self.set(mean, new);
        new
    }

    fn description(&self) -> Row<'t> {
        self.tape.row_at(self.tape.bind("shapes", &self.stack.shapes, 3), self.matrix)
    }

    fn is_inside(&self) -> Flag<'t> {
        self.i.lt(self.shape()[0]) & self.j.lt(self.shape()[1])
    }

    fn in_layout(&self, buffer: usize) -> Row<'t> {
        let index = self.description().int(0) + self.i * self.shape()[1] + self.j;
        self.tape.row_at(self.tape.bind("vector", &self.stack.run[buffer], 1), index)
    }
}
