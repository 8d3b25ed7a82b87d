//! Recognises ReLU and its derivative, which most layers end in.

use hashfield_core::kernel::{Binary, Expr, Formula, Tile, Value};

use super::{Reg, Then};

/// `formula` as the last step of its product, if there is one like it.
pub fn fused(formula: &Formula, block: impl Fn(Tile) -> Reg) -> Option<Then> {
    let expr = |value: Value| formula.lets.iter().find(|binding| binding.value == value).map(|binding| &binding.expr);
    let is = |value, real: f32| expr(value) == Some(&Expr::Constant(real.to_bits()));
    let is_product = |value| expr(value) == Some(&Expr::Argument(0));
    match formula.lets.last()?.expr {
        Expr::Binary(Binary::Max, x, zero) => (is_product(x) && is(zero, 0.0)).then_some(Then::Relu),
        Expr::Binary(Binary::Mul, x, slope) if is_product(x) => {
            let &Expr::Select(flag, then, otherwise) = expr(slope)? else { return None };
            let &Expr::Binary(Binary::Less, zero, gate) = expr(flag)? else { return None };
            let &Expr::Argument(gate @ 1..) = expr(gate)? else { return None };
            (is(zero, 0.0) && is(then, 1.0) && is(otherwise, 0.0))
                .then(|| Then::ReluSlope(block(formula.inputs[gate as usize])))
        }
        _ => None,
    }
}
