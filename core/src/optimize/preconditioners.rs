//! Muon's and Shampoo's steps, from products of matrices alone.

use super::matrices::{Matrices, Pass};
use crate::spec::{Muon, Rule, Shampoo};
use crate::{Result, View};

/// The quintic that takes singular values near 1 in five turns (Jordan et al. 2024).
const QUINTIC: [f32; 3] = [3.4445, -4.775, 2.0315];
const QUINTIC_TURNS: usize = 5;

/// The root mean square of Adam's usual step, over its rate (Liu et al. 2025).
const ADAM_SIZE: f32 = 0.2;

/// Added to the eigenvalues, as a share of the norm, so that rounding makes none negative (Anil et al. 2020).
const DAMPING: f32 = 1e-6;

/// The least eigenvalue grows by (5/4)⁴ in a turn, which takes it from `DAMPING` to about 1 in sixteen.
const NEWTON_TURNS: usize = 22;

/// Larger gradients would overflow in a sum of squares.
const MAX_GRADIENT: f32 = 1e12;

impl Matrices {
    /// Adds the ops that replace the gradients by what `rule` steps along, if it is one for matrices.
    pub fn precondition(&mut self, rule: &Rule) -> Result<()> {
        match rule {
            Rule::Muon(muon) => self.muon(muon),
            Rule::Shampoo(shampoo) => self.shampoo(shampoo),
            _ => Ok(()),
        }
    }

    fn muon(&mut self, muon: &Muon) -> Result<()> {
        let (pass, [a, b, c]) = (Pass::Steps, QUINTIC);
        let momentum = self.memory("momentum", pass)?;
        let [mut x, mut next, gram, factor] = self.stacks(pass)?;
        self.each("muon_momentum", pass, |e| {
            let gradient = e.parameter_and_gradient()[1].clamp(-MAX_GRADIENT, MAX_GRADIENT);
            let new = muon.momentum * e.get(&momentum) + gradient;
            e.set(&momentum, new);
            e.set(&next, gradient + muon.momentum * new);
        })?;
        self.measure(pass, &next, &gram)?;
        self.each("muon_normalise", pass, |e| e.set(&x, e.get(&next) / e.norm(&gram)))?;
        for _ in 0..QUINTIC_TURNS {
            self.each("muon_gram", pass, |e| e.set(&gram, e.sum(|k| e.at(&x, e.i, k) * e.at(&x, e.j, k))))?;
            self.each("muon_quintic", pass, |e| {
                e.set(&factor, a * e.identity() + b * e.get(&gram) + c * e.product(&gram, &gram));
            })?;
            self.each("matrix_product", pass, |e| e.set(&next, e.product(&factor, &x)))?;
            (x, next) = (next, x);
        }
        self.each("muon_step", pass, |e| {
            let [rows, columns] = e.shape();
            e.take_step(e.get(&x) * ADAM_SIZE * rows.max(columns).to_real().sqrt());
        })
    }

    fn shampoo(&mut self, spec: &Shampoo) -> Result<()> {
        let pass = Pass::Steps;
        let (first, second) = (self.memory("first_moment", pass)?, self.memory("second_moment", pass)?);
        let [adam, source, half, squares] = self.stacks(pass)?;
        self.each("shampoo_adam", pass, |e| {
            let [weight, gradient] = e.parameter_and_gradient();
            let gradient = gradient.clamp(-MAX_GRADIENT, MAX_GRADIENT);
            let pull = gradient + spec.l2_reg * weight;
            let (mean, square) = (e.average(&first, spec.beta1, pull), e.average(&second, spec.beta2, pull * pull));
            let step = mean / (square.sqrt() + spec.epsilon.max(1e-30));
            e.set(&adam, step);
            e.set(&source, if spec.cg_on_momentum { step } else { gradient });
        })?;

        let (products, mixed) = (self.memory("products", Pass::Factors)?, self.zeros(Pass::Factors)?);
        self.each("shampoo_products", Pass::Factors, |e| {
            let (own, of_rows) = (e.of(e.matrix / 2), (e.matrix % 2).equals(0));
            let value = |line, k| own.at(&source, of_rows.select_int(line, k), of_rows.select_int(k, line));
            let mean = e.average(&products, spec.beta3, e.sum(|k| value(e.i, k) * value(e.j, k)));
            e.set(&mixed, mean * (1.0 - spec.identity) + e.identity() * spec.identity);
        })?;
        let roots = self.inverse_fourth_roots(&mixed)?;

        let steps = self.memory("steps", pass)?;
        self.each("shampoo_left", pass, |e| {
            e.set(&half, e.sum(|k| e.of(e.matrix * 2).at(&roots, e.i, k) * e.at(&adam, k, e.j)));
        })?;
        self.each("shampoo_right", pass, |e| {
            let step = e.sum(|k| e.at(&half, e.i, k) * e.of(e.matrix * 2 + 1).at(&roots, k, e.j));
            e.average(&steps, spec.beta_shampoo, step);
        })?;
        if !spec.frobenius_normalization {
            return self.each("shampoo_step", pass, |e| e.take_step(e.get(&steps)));
        }
        self.measure(pass, &steps, &squares)?;
        self.measure(pass, &adam, &half)?;
        self.each("shampoo_step", pass, |e| e.take_step(e.get(&steps) / e.norm(&squares) * e.norm(&half)))
    }

    /// By the coupled Newton iteration (Guo and Higham 2006), in which `rest` goes from the matrix to the identity.
    fn inverse_fourth_roots(&mut self, matrices: &View) -> Result<View> {
        let pass = Pass::Roots;
        let (mut root, [mut next, rest, square, partly]) = (self.memory("roots", pass)?, self.stacks(pass)?);
        self.measure(pass, matrices, &square)?;
        self.each("root_start", pass, |e| {
            e.set(&rest, e.get(matrices) / e.norm(&square) + DAMPING * e.identity());
            e.set(&root, e.identity() / e.norm(&square).sqrt().sqrt());
        })?;
        const { assert!(NEWTON_TURNS.is_multiple_of(2), "the roots end where they are remembered") };
        for _ in 0..NEWTON_TURNS {
            // With the factor (5 − rest) / 4, which is multiplied out.
            self.each("root_turn", pass, |e| {
                e.set(&next, 1.25 * e.get(&root) - 0.25 * e.product(&root, &rest));
                e.set(&square, (25.0 * e.identity() - 10.0 * e.get(&rest) + e.product(&rest, &rest)) / 16.0);
            })?;
            self.each("matrix_product", pass, |e| e.set(&partly, e.product(&square, &rest)))?;
            self.each("matrix_product", pass, |e| e.set(&rest, e.product(&square, &partly)))?;
            (root, next) = (next, root);
        }
        Ok(root)
    }

    fn stacks(&self, pass: Pass) -> Result<[View; 4]> {
        Ok([self.zeros(pass)?, self.zeros(pass)?, self.zeros(pass)?, self.zeros(pass)?])
    }
}
