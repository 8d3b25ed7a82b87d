//! Scalar maths as WGSL or CUDA.
//!
//! Whatever the two spell differently, or get wrong at the edges, is a call to a function that each backend's prelude
//! defines: `real_abs`, `real_floor`, `real_sqrt`, `real_exp`, `real_ln`, `real_sin`, `real_cos`, `real_tanh`,
//! `real_min`, `real_max`, `real_atan2`, `is_finite`, `to_int`, `to_real`, `to_bits`, `from_bits`, `from_half`,
//! `pack_halves` and `int_div`.

use std::fmt;

use super::{Binary, Expr, Formula, Let, Type, Unary, Value};

/// A language that kernels are printed in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// The WebGPU shading language.
    Wgsl,
    /// CUDA C++, with `u32` defined.
    Cuda,
}

/// A value's name in printed code.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "v{}", self.0)
    }
}

impl Dialect {
    /// The name of a type.
    pub fn type_name(self, ty: Type) -> &'static str {
        match (ty, self) {
            (Type::Real, Self::Wgsl) => "f32",
            (Type::Real, Self::Cuda) => "float",
            (Type::Int, _) => "u32",
            (Type::Flag, _) => "bool",
        }
    }

    /// A literal with exactly these bits.
    pub fn literal(self, ty: Type, bits: u32) -> String {
        match (ty, f32::from_bits(bits)) {
            // The shortest decimal that rounds to the largest f32 is above it, which WGSL forbids.
            (Type::Real, f32::MAX) if self == Self::Wgsl => "0x1.fffffep+127f".into(),
            (Type::Real, f32::MIN) if self == Self::Wgsl => "-0x1.fffffep+127f".into(),
            (Type::Real, real) if real.is_normal() || bits == 0 => format!("{real:e}f"),
            (Type::Real, _) => format!("from_bits({bits:#x}u)"),
            (Type::Int, _) => format!("{bits}u"),
            (Type::Flag, _) => (bits != 0).to_string(),
        }
    }

    /// The statement that defines a value. `leaf` spells what comes from outside: the row, arguments, uniforms and loads.
    pub fn statement(self, binding: &Let, leaf: impl FnOnce(&Let) -> String) -> String {
        let Let { value, ty, ref expr } = *binding;
        let right = match *expr {
            Expr::Constant(bits) => self.literal(ty, bits),
            Expr::Row | Expr::Argument(_) | Expr::Uniform(_) | Expr::Load(..) => leaf(binding),
            Expr::Unary(op, a) => unary(op, a),
            Expr::Binary(op, a, b) => binary(op, a, b),
            Expr::Select(flag, a, b) if self == Self::Wgsl => format!("select({b}, {a}, {flag})"),
            Expr::Select(flag, a, b) => format!("{flag} ? {a} : {b}"),
        };
        match self {
            Self::Wgsl => format!("let {value} = {right};"),
            Self::Cuda => format!("const {} {value} = {right};", self.type_name(ty)),
        }
    }

    /// The body of a function that returns `formula` of the reals `a0`, `a1`, and so on.
    pub fn formula_body(self, formula: &Formula) -> String {
        let argument = |binding: &Let| match binding.expr {
            Expr::Argument(index) => format!("a{index}"),
            _ => unreachable!("a formula is closed"),
        };
        let statements = formula.lets.iter().map(|binding| self.statement(binding, argument));
        let result = formula.lets.last().map(|last| format!("return {};", last.value));
        statements.chain(result).collect::<Vec<_>>().join(" ")
    }
}

fn unary(op: Unary, a: Value) -> String {
    let function = match op {
        Unary::Neg => return format!("-{a}"),
        Unary::Not => return format!("!{a}"),
        Unary::Abs => "real_abs",
        Unary::Floor => "real_floor",
        Unary::Sqrt => "real_sqrt",
        Unary::Exp => "real_exp",
        Unary::Ln => "real_ln",
        Unary::Sin => "real_sin",
        Unary::Cos => "real_cos",
        Unary::Tanh => "real_tanh",
        Unary::IsFinite => "is_finite",
        Unary::ToInt => "to_int",
        Unary::ToReal => "to_real",
        Unary::ToBits => "to_bits",
        Unary::FromBits => "from_bits",
        Unary::FromHalf => "from_half",
    };
    format!("{function}({a})")
}

fn binary(op: Binary, a: Value, b: Value) -> String {
    let call = |function: &str| format!("{function}({a}, {b})");
    let infix = |operator: &str| format!("{a} {operator} {b}");
    match op {
        Binary::Add | Binary::IntAdd => infix("+"),
        Binary::Sub | Binary::IntSub => infix("-"),
        Binary::Mul | Binary::IntMul => infix("*"),
        Binary::Div => infix("/"),
        Binary::Less | Binary::IntLess => infix("<"),
        Binary::LessEqual => infix("<="),
        Binary::IntEqual => infix("=="),
        Binary::And | Binary::Both => infix("&"),
        Binary::Or | Binary::Either => infix("|"),
        Binary::Xor => infix("^"),
        Binary::ShiftLeft => format!("{a} << ({b} & 31u)"),
        Binary::ShiftRight => format!("{a} >> ({b} & 31u)"),
        Binary::Min => call("real_min"),
        Binary::Max => call("real_max"),
        Binary::Atan2 => call("real_atan2"),
        Binary::PackHalves => call("pack_halves"),
        Binary::IntDiv => call("int_div"),
        Binary::IntMin => call("min"),
        Binary::IntMax => call("max"),
    }
}
