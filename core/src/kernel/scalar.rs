//! Scalar operations, and what each means.

use half::f16;

/// The type of a value. Each is a 32-bit word; a flag is 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    /// `f32`.
    Real,
    /// `u32`, with wrapping arithmetic.
    Int,
    /// A truth value.
    Flag,
}

/// An operation on one value. [`apply`](Self::apply) defines it; GPUs may be a few ulps off, or 2⁻²⁰ for `Ln`, `Sin`
/// and `Cos` at moderate arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "`apply` says it best")]
pub enum Unary {
    Neg,
    Abs,
    Floor,
    Sqrt,
    Exp,
    Ln,
    Sin,
    Cos,
    Tanh,
    IsFinite,
    Not,
    ToInt,
    ToReal,
    ToBits,
    FromBits,
    FromHalf,
}

/// An operation on two values, defined by [`apply`](Self::apply). `Div` may be 3 ulps off, and `Atan2` 2⁻²⁰. With a NaN,
/// `Min`, `Max` and the comparisons may give anything on a GPU: test with [`Unary::IsFinite`] first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "`apply` says it best")]
pub enum Binary {
    Add,
    Sub,
    Mul,
    Div,
    Min,
    Max,
    Atan2,
    Less,
    LessEqual,
    PackHalves,
    IntAdd,
    IntSub,
    IntMul,
    IntDiv,
    IntMin,
    IntMax,
    IntLess,
    IntEqual,
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
    Both,
    Either,
}

impl Unary {
    /// The result's type.
    pub fn result(self) -> Type {
        match self {
            Self::IsFinite | Self::Not => Type::Flag,
            Self::ToInt | Self::ToBits => Type::Int,
            _ => Type::Real,
        }
    }

    /// The result's bits, from the operand's.
    #[inline(always)]
    pub fn apply(self, a: u32) -> u32 {
        let x = f32::from_bits(a);
        match self {
            Self::Neg => (-x).to_bits(),
            Self::Abs => x.abs().to_bits(),
            Self::Floor => x.floor().to_bits(),
            Self::Sqrt => x.sqrt().to_bits(),
            Self::Exp => x.exp().to_bits(),
            Self::Ln => x.ln().to_bits(),
            Self::Sin => x.sin().to_bits(),
            Self::Cos => x.cos().to_bits(),
            Self::Tanh => x.tanh().to_bits(),
            Self::IsFinite => x.is_finite().into(),
            Self::Not => a ^ 1,
            Self::ToInt => x as u32,
            Self::ToReal => (a as f32).to_bits(),
            Self::ToBits | Self::FromBits => a,
            Self::FromHalf => f16::from_bits(a as u16).to_f32().to_bits(),
        }
    }
}

impl Binary {
    /// The result's type.
    pub fn result(self) -> Type {
        match self {
            Self::Add | Self::Sub | Self::Mul | Self::Div | Self::Min | Self::Max | Self::Atan2 => Type::Real,
            Self::Less | Self::LessEqual | Self::IntLess | Self::IntEqual | Self::Both | Self::Either => Type::Flag,
            _ => Type::Int,
        }
    }

    /// The result's bits, from the operands'.
    #[inline(always)]
    pub fn apply(self, a: u32, b: u32) -> u32 {
        let (x, y) = (f32::from_bits(a), f32::from_bits(b));
        match self {
            Self::Add => (x + y).to_bits(),
            Self::Sub => (x - y).to_bits(),
            Self::Mul => (x * y).to_bits(),
            Self::Div => (x / y).to_bits(),
            Self::Min => x.min(y).to_bits(),
            Self::Max => x.max(y).to_bits(),
            Self::Atan2 => x.atan2(y).to_bits(),
            Self::Less => (x < y).into(),
            Self::LessEqual => (x <= y).into(),
            Self::PackHalves => u32::from(f16::from_f32(x).to_bits()) | u32::from(f16::from_f32(y).to_bits()) << 16,
            Self::IntAdd => a.wrapping_add(b),
            Self::IntSub => a.wrapping_sub(b),
            Self::IntMul => a.wrapping_mul(b),
            Self::IntDiv => a / b.max(1),
            Self::IntMin => a.min(b),
            Self::IntMax => a.max(b),
            Self::IntLess => (a < b).into(),
            Self::IntEqual => (a == b).into(),
            Self::And | Self::Both => a & b,
            Self::Or | Self::Either => a | b,
            Self::Xor => a ^ b,
            Self::ShiftLeft => a << (b & 31),
            Self::ShiftRight => a >> (b & 31),
        }
    }
}
