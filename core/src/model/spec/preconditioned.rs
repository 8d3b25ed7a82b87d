//! The rules that treat a layer's weights as a matrix. Biases, tables and scalars get Adam.

use super::Adam;
use super::optimizer::{fraction, non_negative};
use crate::Result;

/// Momentum, made nearly orthogonal (Jordan et al. 2024), and as large as Adam's steps are (Liu et al. 2025).
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Muon {
    /// The step size, of matrices and of the rest.
    pub learning_rate: f32,
    /// The decay of the matrices' momentum, which is Nesterov's. Default 0.95.
    pub momentum: f32,
    /// As [`Adam::beta1`], for the rest. Default 0.9.
    pub beta1: f32,
    /// As [`Adam::beta2`]. Default 0.99.
    pub beta2: f32,
    /// As [`Adam::epsilon`]. Default 10⁻¹⁵.
    pub epsilon: f32,
    /// As [`Adam::relative_decay`], for all. Default 0.
    pub relative_decay: f32,
}

impl Muon {
    /// With the defaults.
    pub fn new(learning_rate: f32) -> Self {
        Self { learning_rate, momentum: 0.95, beta1: 0.9, beta2: 0.99, epsilon: 1e-15, relative_decay: 0.0 }
    }

    setters!(momentum: f32, beta1: f32, beta2: f32, epsilon: f32, relative_decay: f32);

    /// What trains all but the matrices.
    pub(crate) fn adam(&self) -> Adam {
        let adam = Adam::new(self.learning_rate).beta1(self.beta1).beta2(self.beta2).epsilon(self.epsilon);
        adam.l2_reg(0.0).relative_decay(self.relative_decay)
    }
}

/// tiny-cuda-nn's form of Shampoo (Gupta et al. 2018): Adam's step, between the inverse fourth roots of the running products
/// of its rows and of its columns.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Shampoo {
    /// The step size.
    pub learning_rate: f32,
    /// As [`Adam::beta1`]. Default 0.9.
    pub beta1: f32,
    /// As [`Adam::beta2`]. Default 0.99.
    pub beta2: f32,
    /// The decay of the products. Default 0.9.
    pub beta3: f32,
    /// The decay of the mean of the preconditioned steps, which is what is taken. Default 0.9.
    pub beta_shampoo: f32,
    /// Added to the root of the second moment. Default 10⁻⁸.
    pub epsilon: f32,
    /// The share of the identity matrix in each product. Default 0.01.
    pub identity: f32,
    /// This multiple of a parameter joins its gradient. Default 10⁻⁵.
    pub l2_reg: f32,
    /// As [`Adam::relative_decay`]. Default 0.
    pub relative_decay: f32,
    /// As [`Adam::absolute_decay`]. Default 0.
    pub absolute_decay: f32,
    /// Whether the products are of Adam's steps, or else of the gradients. Default true.
    pub cg_on_momentum: bool,
    /// Whether a matrix's step is made as long as Adam's. Default true.
    pub frobenius_normalization: bool,
}

impl Shampoo {
    /// With tiny-cuda-nn's defaults.
    pub fn new(learning_rate: f32) -> Self {
        Self {
            learning_rate,
            beta1: 0.9,
            beta2: 0.99,
            beta3: 0.9,
            beta_shampoo: 0.9,
            epsilon: 1e-8,
            identity: 0.01,
            l2_reg: 1e-5,
            relative_decay: 0.0,
            absolute_decay: 0.0,
            cg_on_momentum: true,
            frobenius_normalization: true,
        }
    }

    setters! {
        beta1: f32,
        beta2: f32,
        beta3: f32,
        beta_shampoo: f32,
        epsilon: f32,
        identity: f32,
        l2_reg: f32,
        relative_decay: f32,
        absolute_decay: f32,
        cg_on_momentum: bool,
        frobenius_normalization: bool,
    }

    /// What trains all but the matrices.
    pub(crate) fn adam(&self) -> Adam {
        let adam = Adam::new(self.learning_rate).beta1(self.beta1).beta2(self.beta2).epsilon(self.epsilon);
        let adam = adam.l2_reg(self.l2_reg).non_matrix_l2_reg(self.l2_reg).skip_zero_grad_non_matrix_params(false);
        adam.relative_decay(self.relative_decay).absolute_decay(self.absolute_decay)
    }

    /// Checks what [`adam`](Self::adam) does not have.
    pub(super) fn validate(&self, path: &str) -> Result<()> {
        non_negative(path, &[("l2_reg", self.l2_reg)])?;
        let fractions = [("beta3", self.beta3), ("beta_shampoo", self.beta_shampoo), ("identity", self.identity)];
        fractions.into_iter().try_for_each(|(key, value)| fraction(path, key, value))
    }
}
