//! Recognises ReLU and its derivative, in the ways that a tape spells them.

use hashfield_core::kernel::{Binary, Expr, Formula, Tile, Value};

use super::{Reg, Then};

/// `formula` as the last step of its product, if there is one like it.
pub fn fused(formula: &Formula, block: impl Fn(Tile) -> Reg) -> Option<Then> {
    let expr = |value: Value| {
        formula.lets.iter().find(|binding| binding.value == value).map(|binding| &binding.expr)
    };
    let is = |value, real: f32| expr(value) == Some(&Expr::Constant(real.to_bits()));
    let is_product = |value| expr(value) == Some(&Expr::Argument(0));
    // For `select(0 < argument, then, 0)`, the argument's number and `then`.
    let gated = |value| {
        let &Expr::Select(flag, then, otherwise) = expr(value)? else { return None };
        let &Expr::Binary(Binary::Less, zero, gate) = expr(flag)? else { return None };
        let &Expr::Argument(gate) = expr(gate)? else { return None };
        (is(zero, 0.0) && is(otherwise, 0.0)).then_some((gate as usize, then))
    };
    let result = formula.lets.last()?;
    match result.expr {
        Expr::Binary(Binary::Max, a, b) => {
            (is_product(a) && is(b, 0.0) || is(a, 0.0) && is_product(b)).then_some(Then::Relu)
        }
        Expr::Binary(Binary::Mul, product, slope) if is_product(product) => match gated(slope)? {
            (gate @ 1.., then) if is(then, 1.0) => {
                Some(Then::Multiply(block(formula.inputs[gate])))
            }
            _ => None,
        },
        _ => match gated(result.value).filter(|&(_, then)| is_product(then))? {
            (0, _) => Some(Then::Relu),
            (gate, _) => Some(Then::Select(block(formula.inputs[gate]))),
        },
    }
}
