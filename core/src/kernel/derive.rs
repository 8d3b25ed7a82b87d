//! Reverse-mode differentiation. It records only what the tape can differentiate again, so higher orders come free:
//! a dense layer's adjoint is its transpose, and a feature's derivative is another feature.

use std::collections::HashMap;

use super::tape::{Effect, Node};
use super::{Binary, Expr, Flag, Gradients, Matrix, Real, Slot, Tape, Type, Unary, Value, Vector};
use crate::grid::Derivative;

impl Tape {
    /// The gradient of `Σ output · weight` over `seeds` with respect to each of `inputs`. The weights count as
    /// constants.
    pub fn gradient<'t>(&'t self, seeds: &[(Real<'t>, Real<'t>)], inputs: &[Real<'t>]) -> Vec<Real<'t>> {
        Sweep::run(self, seeds, inputs, None)
    }

    /// As [`gradient`](Self::gradient), and adds the gradient of every matrix, grid and parameter to `gradients`.
    pub fn backward<'t>(
        &'t self,
        seeds: &[(Real<'t>, Real<'t>)],
        inputs: &[Real<'t>],
        gradients: Gradients,
    ) -> Vec<Real<'t>> {
        let earlier = self.0.borrow_mut().gradients.replace(gradients);
        if earlier.is_some_and(|earlier| earlier != gradients) {
            self.mistake("a kernel has one place for gradients".into());
        }
        Sweep::run(self, seeds, inputs, Some(gradients))
    }
}

/// One pass over the tape, last value first.
struct Sweep<'t> {
    tape: &'t Tape,
    gradients: Option<Gradients>,
    adjoints: HashMap<Value, Real<'t>>,
    /// For each vector, the adjoints of its columns.
    columns: HashMap<Value, HashMap<u32, Real<'t>>>,
    /// For each place in a grid, the adjoints of its features.
    features: HashMap<Value, Vec<(Derivative, u32, Value)>>,
}

impl<'t> Sweep<'t> {
    fn run(
        tape: &'t Tape,
        seeds: &[(Real<'t>, Real<'t>)],
        inputs: &[Real<'t>],
        gradients: Option<Gradients>,
    ) -> Vec<Real<'t>> {
        let mut sweep =
            Self { tape, gradients, adjoints: HashMap::new(), columns: HashMap::new(), features: HashMap::new() };
        seeds.iter().for_each(|&(output, weight)| sweep.add(output.value, weight));
        let end = seeds.iter().map(|(output, _)| output.value.0 + 1).max().unwrap_or(0);
        (0..end).rev().for_each(|index| sweep.visit(Value(index)));
        inputs.iter().map(|input| sweep.adjoints.get(&input.value).copied().unwrap_or(tape.real(0.0))).collect()
    }

    fn real(&self, value: Value) -> Real<'t> {
        Real { tape: self.tape, value }
    }

    fn node(&self, value: Value) -> Node {
        self.tape.0.borrow().entry(value).node.clone()
    }

    fn add(&mut self, value: Value, term: Real<'t>) {
        let recording = self.tape.0.borrow();
        let inert = recording.constant(value).is_some() || recording.constant(term.value) == Some(0);
        drop(recording);
        if !inert {
            self.adjoints.entry(value).and_modify(|sum| *sum = *sum + term).or_insert(term);
        }
    }

    fn visit(&mut self, value: Value) {
        let tape = self.tape;
        if let Some(columns) = self.columns.remove(&value) {
            let column = |index| columns.get(&index).copied().unwrap_or(tape.real(0.0));
            self.add(value, tape.vector(&(0..tape.width(value)).map(column).collect::<Vec<_>>()).0);
        }
        if let Some(terms) = self.features.remove(&value) {
            let Node::Place(table, _) = self.node(value) else { unreachable!("features are read at a place") };
            self.train(table.slot, Effect::Scatter { place: value, terms });
        }
        let Some(&adjoint) = self.adjoints.get(&value) else { return };
        let as_vector = || Vector::of_width(adjoint, tape.width(value));
        match self.node(value) {
            Node::Expr(expr) => self.expr(&expr, self.real(value), adjoint),
            Node::Custom { input, slope: Some(slope), .. } => {
                let slope = tape.0.borrow().slopes[slope].clone();
                self.add(input, adjoint * slope(self.real(input), self.real(value)));
            }
            Node::Parameter(cell) if self.trains(cell.slot) => self.parameter(cell.column, adjoint),
            Node::Custom { slope: None, .. } | Node::Place(..) | Node::Parameter(_) => {}
            Node::Feature { place, derivative, column } => self.feature(place, derivative, column, adjoint),
            Node::Pack(columns) => {
                columns.into_iter().zip(as_vector().columns()).for_each(|(column, term)| self.add(column, term));
            }
            Node::Column(vector, index) => {
                self.columns.entry(vector).or_default().insert(index, adjoint);
            }
            Node::Dense { matrix, transposed, input } => {
                let adjoint = as_vector();
                self.train(
                    matrix.slot,
                    match transposed {
                        false => Effect::Outer { matrix, left: adjoint.0.value, right: input },
                        true => Effect::Outer { matrix, left: input, right: adjoint.0.value },
                    },
                );
                self.add(input, adjoint.product(Matrix { bias: None, ..matrix }, !transposed).0);
            }
        }
    }

    fn trains(&self, slot: Slot) -> bool {
        self.gradients.is_some() && !self.tape.0.borrow().bindings.frozen.contains(&slot)
    }

    fn train(&self, slot: Slot, effect: Effect) {
        if self.trains(slot) {
            self.tape.effect(effect);
        }
    }

    fn parameter(&self, offset: u32, adjoint: Real<'t>) {
        let Some(Gradients { sums, factor, fault }) = self.gradients else { return };
        let gradient = adjoint * self.tape.first(factor.slot).real(factor.column);
        self.tape.first(sums).add_real(offset, gradient);
        self.tape.first(fault.slot).or_int(fault.column, (!gradient.is_finite()).to_int());
    }

    fn feature(&mut self, place: Value, derivative: Derivative, column: u32, adjoint: Real<'t>) {
        if derivative != Derivative::default() || !self.tape.0.borrow().resampled.contains(&place) {
            self.features.entry(place).or_default().push((derivative, column, adjoint.value));
        }
        let Node::Place(table, position) = self.node(place) else { unreachable!("a feature is read at a place") };
        for (axis, coordinate) in position.into_iter().enumerate().take(derivative.len()) {
            let mut higher = derivative;
            higher[axis] += 1;
            if higher[axis] <= table.layout.interpolation.degree() {
                self.add(coordinate, adjoint * self.tape.feature(place, higher, column));
            }
        }
    }

    /// Passes the adjoint `d` of `y = expr` on to the operands.
    fn expr(&mut self, expr: &Expr, y: Real<'t>, d: Real<'t>) {
        match *expr {
            Expr::Unary(op, a) => {
                let x = self.real(a);
                let term = match op {
                    Unary::Neg => -d,
                    Unary::Abs => x.lt(0.0).select(-d, d),
                    Unary::Sqrt => d * 0.5 / y,
                    Unary::Exp => d * y,
                    Unary::Ln => d / x,
                    Unary::Sin => d * x.cos(),
                    Unary::Cos => -(d * x.sin()),
                    Unary::Tanh => d * (1.0 - y * y),
                    _ => return,
                };
                self.add(a, term);
            }
            Expr::Binary(op, a, b) if op.result() == Type::Real => {
                let (u, v) = (self.real(a), self.real(b));
                let (for_a, for_b) = match op {
                    Binary::Add => (d, d),
                    Binary::Sub => (d, -d),
                    Binary::Mul => (d * v, d * u),
                    Binary::Div => (d / v, -(d / v * y)),
                    Binary::Min => split(u.lt(v), d),
                    Binary::Max => split(v.lt(u), d),
                    Binary::Atan2 => (d * v / (u * u + v * v), -(d * u / (u * u + v * v))),
                    _ => unreachable!("{op:?} gives no real"),
                };
                self.add(a, for_a);
                self.add(b, for_b);
            }
            Expr::Select(flag, a, b) => {
                let (for_a, for_b) = split(Flag { tape: self.tape, value: flag }, d);
                self.add(a, for_a);
                self.add(b, for_b);
            }
            _ => {}
        }
    }
}

/// Gives `adjoint` to the first of two operands where `first` holds, and to the second elsewhere.
fn split<'t>(first: Flag<'t>, adjoint: Real<'t>) -> (Real<'t>, Real<'t>) {
    (first.select(adjoint, 0.0), first.select(0.0, adjoint))
}
