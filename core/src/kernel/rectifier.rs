//! Recognising a ReLU among formulas. It commutes with rounding, so a backend may apply it to halves.

use super::{Binary, Expr, Formula, Value};

/// A formula that is one pass of a ReLU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rectifier {
    /// Its only argument where that is positive, and else zero.
    Forward,
    /// The first of two arguments where the second is positive, and else zero.
    Backward,
}

impl Formula {
    /// Which pass of a ReLU it is, if it is one.
    pub fn rectifier(&self) -> Option<Rectifier> {
        let expr = |value: Value| self.lets.iter().find(|it| it.value == value).map(|it| &it.expr);
        let is = |value, real: f32| expr(value) == Some(&Expr::Constant(real.to_bits()));
        let is_argument = |value, index| expr(value) == Some(&Expr::Argument(index));
        let tests_sign = |flag| matches!(expr(flag), Some(&Expr::Binary(Binary::Less, zero, y)) if is(zero, 0.0) && is_argument(y, 1));
        let is_slope = |slope| matches!(expr(slope), Some(&Expr::Select(flag, one, zero)) if tests_sign(flag) && is(one, 1.0) && is(zero, 0.0));
        match (self.inputs.len(), &self.lets.last()?.expr) {
            (1, &Expr::Binary(Binary::Max, x, zero)) if is_argument(x, 0) && is(zero, 0.0) => Some(Rectifier::Forward),
            (2, &Expr::Binary(Binary::Mul, d, slope)) if is_argument(d, 0) && is_slope(slope) => {
                Some(Rectifier::Backward)
            }
            _ => None,
        }
    }
}
