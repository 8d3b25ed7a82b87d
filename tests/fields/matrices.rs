//! Muon's and Shampoo's steps in f64, by eigendecomposition where the library iterates.

use hashfield::spec::{Muon, Shampoo};

const SIDE: usize = 16;

type Matrix = [[f64; SIDE]; SIDE];

/// What the rules remember of one matrix.
#[derive(Clone, Default)]
pub struct Memory {
    first: Matrix,
    second: Matrix,
    products: [Matrix; 2],
    roots: [Matrix; 2],
    steps: Matrix,
}

fn matrix(element: impl Fn(usize, usize) -> f64) -> Matrix {
    std::array::from_fn(|i| std::array::from_fn(|j| element(i, j)))
}

fn product(a: &Matrix, b: &Matrix) -> Matrix {
    matrix(|i, j| (0..SIDE).map(|k| a[i][k] * b[k][j]).sum())
}

fn transposed(a: &Matrix) -> Matrix {
    matrix(|i, j| a[j][i])
}

fn norm(a: &Matrix) -> f64 {
    a.as_flattened().iter().map(|x| x * x).sum::<f64>().sqrt()
}

/// The symmetric matrix `a` with `function` applied to its eigenvalues, by Jacobi's rotations.
fn applied(mut a: Matrix, function: impl Fn(f64) -> f64) -> Matrix {
    let mut vectors = matrix(|i, j| f64::from(i == j));
    for (p, q) in (0..10).flat_map(|_| (0..SIDE).flat_map(|p| (0..p).map(move |q| (p, q)))) {
        let (sin, cos) =
            if a[p][q] == 0.0 { continue } else { ((2.0 * a[p][q] / (a[p][p] - a[q][q])).atan() / 2.0).sin_cos() };
        let turn = |m: &mut Matrix| {
            m.iter_mut().for_each(|row| (row[p], row[q]) = (cos * row[p] + sin * row[q], cos * row[q] - sin * row[p]))
        };
        turn(&mut vectors);
        turn(&mut a);
        a = transposed(&a);
        turn(&mut a);
    }
    matrix(|i, j| (0..SIDE).map(|k| vectors[i][k] * function(a[k][k]) * vectors[j][k]).sum())
}

impl Memory {
    /// Five turns of the quintic, on each singular value.
    pub fn muon(&mut self, spec: &Muon, gradient: &[f64]) -> Vec<f64> {
        let momentum = f64::from(spec.momentum);
        self.first = matrix(|i, j| momentum * self.first[i][j] + gradient[i * SIDE + j]);
        let ahead = matrix(|i, j| gradient[i * SIDE + j] + momentum * self.first[i][j]);
        let x = matrix(|i, j| ahead[i][j] / norm(&ahead));
        let gain = |square: f64| {
            let value = square.max(1e-30).sqrt();
            (0..5).fold(value, |s, _| 3.4445 * s - 4.775 * s.powi(3) + 2.0315 * s.powi(5)) / value
        };
        let step = product(&applied(product(&x, &transposed(&x)), gain), &x);
        step.as_flattened().iter().map(|x| 0.2 * (SIDE as f64).sqrt() * x).collect()
    }

    /// In update `count`, from 1.
    pub fn shampoo(&mut self, spec: &Shampoo, count: i32, weights: &[f64], gradient: &[f64]) -> Vec<f64> {
        let debiased = |sums: &mut Matrix, decay: f32, new: Matrix| {
            let decay = f64::from(decay);
            *sums = matrix(|i, j| decay * sums[i][j] + (1.0 - decay) * new[i][j]);
            matrix(|i, j| sums[i][j] / (1.0 - decay.powi(count)))
        };
        let pull = matrix(|i, j| gradient[i * SIDE + j] + f64::from(spec.l2_reg) * weights[i * SIDE + j]);
        let first = debiased(&mut self.first, spec.beta1, pull);
        let second = debiased(&mut self.second, spec.beta2, matrix(|i, j| pull[i][j].powi(2)));
        let adam = matrix(|i, j| first[i][j] / (second[i][j].sqrt() + f64::from(spec.epsilon)));
        let source = if spec.cg_on_momentum { adam } else { matrix(|i, j| gradient[i * SIDE + j]) };
        for (side, source) in [source, transposed(&source)].into_iter().enumerate() {
            let (mean, identity) = (
                debiased(&mut self.products[side], spec.beta3, product(&source, &transposed(&source))),
                f64::from(spec.identity),
            );
            let mixed = matrix(|i, j| (1.0 - identity) * mean[i][j] + identity * f64::from(i == j));
            if count % 10 == 1 {
                self.roots[side] = applied(mixed, |value| (value + 1e-6 * norm(&mixed)).powf(-0.25));
            }
        }
        let step =
            debiased(&mut self.steps, spec.beta_shampoo, product(&product(&self.roots[0], &adam), &self.roots[1]));
        let scale = if spec.frobenius_normalization { norm(&adam) / norm(&step) } else { 1.0 };
        step.as_flattened().iter().map(|x| scale * x).collect()
    }
}
