//! The values that a [`Tape`] computes with.

use std::f32::consts::PI;
use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Not, Rem, Shl, Shr, Sub};
use std::sync::Arc;

use super::tape::Node;
use super::{Binary, Expr, Matrix, Tape, Thread, Type, Unary, Value};

macro_rules! value_types {
    ($($(#[$doc:meta])* $name:ident from $plain:ty, $constant:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy)]
        pub struct $name<'t> {
            pub(crate) tape: &'t Tape,
            pub(crate) value: Value,
        }

        impl<'t> $name<'t> {
            /// The thread that computes it.
            pub fn thread(self) -> Thread<'t> {
                Thread(self.tape)
            }

            /// A constant, for where a plain number will not do.
            pub fn constant(self, value: $plain) -> Self {
                self.tape.$constant(value)
            }

            fn unary(op: Unary, tape: &'t Tape, a: Value) -> Self {
                Self { tape, value: tape.expr(op.result(), Expr::Unary(op, a)) }
            }

            fn binary(op: Binary, tape: &'t Tape, a: Value, b: Value) -> Self {
                Self { tape, value: tape.expr(op.result(), Expr::Binary(op, a, b)) }
            }
        }

        impl<'t> Lift<'t, $name<'t>> for $name<'t> {
            fn lift(self, _: &'t Tape) -> Self {
                self
            }
        }

        impl<'t> Lift<'t, $name<'t>> for $plain {
            fn lift(self, tape: &'t Tape) -> $name<'t> {
                tape.$constant(self)
            }
        }
    )*};
}

value_types! {
    /// An `f32` that a kernel will compute. Arithmetic on it is recorded, differentiated and compiled for the device.
    Real from f32, real;
    /// A `u32` that a kernel will compute. Arithmetic wraps, and dividing by zero divides by one.
    Int from u32, int;
    /// A truth value that a kernel will compute.
    Flag from bool, flag;
}

/// A recorded value of type `T`, or a plain number to be recorded as a constant.
pub trait Lift<'t, T> {
    /// Records it, if it is not yet. Operators call this.
    fn lift(self, tape: &'t Tape) -> T;
}

macro_rules! operators {
    ($name:ident, $plain:ty: $($trait:ident $method:ident $op:ident),*) => {$(
        impl<'t, B: Lift<'t, Self>> $trait<B> for $name<'t> {
            type Output = Self;

            fn $method(self, other: B) -> Self {
                Self::binary(Binary::$op, self.tape, self.value, other.lift(self.tape).value)
            }
        }

        impl<'t> $trait<$name<'t>> for $plain {
            type Output = $name<'t>;

            fn $method(self, other: $name<'t>) -> $name<'t> {
                other.constant(self).$method(other)
            }
        }
    )*};
}

operators!(Real, f32: Add add Add, Sub sub Sub, Mul mul Mul, Div div Div);
operators!(Int, u32: Add add IntAdd, Sub sub IntSub, Mul mul IntMul, Div div IntDiv);
operators!(Int, u32: BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor, Shl shl ShiftLeft, Shr shr ShiftRight);
operators!(Flag, bool: BitAnd bitand Both, BitOr bitor Either);

macro_rules! methods {
    ($name:ident: $($(#[$doc:meta])* $method:ident($($other:ident)?) -> $result:ident = $op:ident;)*) => {
        impl<'t> $name<'t> {$(
            $(#[$doc])*
            pub fn $method(self $(, $other: impl Lift<'t, Self>)?) -> $result<'t> {
                methods!(@apply $result $op self $($other)?)
            }
        )*}
    };
    (@apply $result:ident $op:ident $a:ident) => { $result::unary(Unary::$op, $a.tape, $a.value) };
    (@apply $result:ident $op:ident $a:ident $b:ident) => {
        $result::binary(Binary::$op, $a.tape, $a.value, $b.lift($a.tape).value)
    };
}

methods! { Real:
    /// The magnitude. Its slope at zero is 1.
    abs() -> Real = Abs;
    /// The nearest whole number that is not greater.
    floor() -> Real = Floor;
    /// The square root.
    sqrt() -> Real = Sqrt;
    /// The exponential.
    exp() -> Real = Exp;
    /// The natural logarithm.
    ln() -> Real = Ln;
    /// The sine.
    sin() -> Real = Sin;
    /// The cosine.
    cos() -> Real = Cos;
    /// The hyperbolic tangent.
    tanh() -> Real = Tanh;
    /// The smaller of the two. At a tie, `other` gets the gradient.
    min(other) -> Real = Min;
    /// The larger of the two. At a tie, `other` gets the gradient.
    max(other) -> Real = Max;
    /// The angle of the point `(other, self)`.
    atan2(other) -> Real = Atan2;
    /// `self < other`.
    lt(other) -> Flag = Less;
    /// `self <= other`.
    le(other) -> Flag = LessEqual;
    /// Whether it is neither infinite nor NaN. Unlike a comparison, this holds up on every GPU.
    is_finite() -> Flag = IsFinite;
    /// Rounded towards zero and saturated, with NaN as 0.
    to_int() -> Int = ToInt;
    /// Its bits.
    to_bits() -> Int = ToBits;
    /// The two as f16, `self` in the low half.
    pack_halves(other) -> Int = PackHalves;
}

methods! { Int:
    /// The smaller of the two.
    min(other) -> Int = IntMin;
    /// The larger of the two.
    max(other) -> Int = IntMax;
    /// `self < other`.
    lt(other) -> Flag = IntLess;
    /// `self == other`.
    equals(other) -> Flag = IntEqual;
    /// The nearest real.
    to_real() -> Real = ToReal;
    /// The real with these bits.
    as_real_bits() -> Real = FromBits;
    /// The f16 in the low half.
    low_half() -> Real = FromHalf;
}

impl Neg for Real<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        Self::unary(Unary::Neg, self.tape, self.value)
    }
}

impl Not for Flag<'_> {
    type Output = Self;

    fn not(self) -> Self {
        Self::unary(Unary::Not, self.tape, self.value)
    }
}

impl<'t, B: Lift<'t, Self>> Rem<B> for Int<'t> {
    type Output = Self;

    fn rem(self, other: B) -> Self {
        let other = other.lift(self.tape);
        self - self / other * other
    }
}

impl<'t> Int<'t> {
    /// How many of the numbers below `self` pass `test`, which holds for none after one that fails. It bisects in `steps`
    /// steps, and so counts to `2^steps − 1` at most. It never passes `self`, whatever `test` says.
    pub fn partition_point(self, steps: u32, test: impl Fn(Self) -> Flag<'t>) -> Self {
        (0..steps).rev().fold(self.constant(0), |passed, bit| {
            let last = passed + ((1 << bit) - 1u32);
            (last.lt(self) & test(last)).select_int(last + 1, passed)
        })
    }
}

impl<'t> Real<'t> {
    /// Whether it is NaN: by its bits, since a GPU's compiler may assume that a comparison never meets one.
    pub fn is_nan(self) -> Flag<'t> {
        self.to_bits().constant(f32::INFINITY.to_bits()).lt(self.to_bits() & (u32::MAX >> 1))
    }

    /// `self > other`.
    pub fn gt(self, other: impl Lift<'t, Self>) -> Flag<'t> {
        other.lift(self.tape).lt(self)
    }

    /// `self >= other`.
    pub fn ge(self, other: impl Lift<'t, Self>) -> Flag<'t> {
        other.lift(self.tape).le(self)
    }

    /// Limited to `low..=high`. The slope is 1 on the bounds and 0 beyond them.
    pub fn clamp(self, low: impl Lift<'t, Self>, high: impl Lift<'t, Self>) -> Self {
        high.lift(self.tape).min(low.lift(self.tape).max(self))
    }

    /// `self` to the power of `exponent`, for a positive `self`.
    pub fn powf(self, exponent: impl Lift<'t, Self>) -> Self {
        (self.ln() * exponent.lift(self.tape)).exp()
    }

    /// The sine and cosine of `π · self`, as accurate for large arguments as for small ones.
    pub fn sin_cos_pi(self) -> (Self, Self) {
        let angle = (self - (self * 0.5 + 0.5).floor() * 2.0) * PI;
        (angle.sin(), angle.cos())
    }

    /// The same value, as a constant to differentiation.
    pub fn detach(self) -> Self {
        self.custom(self, None)
    }

    /// `value`, a function of `self` alone, to be differentiated as `slope(self, value)` says.
    ///
    /// An activation whose slope uses only its output lets the backward pass forget the input.
    pub fn with_slope(
        self,
        value: Self,
        slope: impl for<'a> Fn(Real<'a>, Real<'a>) -> Real<'a> + Send + Sync + 'static,
    ) -> Self {
        let index = self.tape.0.borrow().slopes.len();
        self.tape.0.borrow_mut().slopes.push(Arc::new(slope));
        self.custom(value, Some(index))
    }

    /// `value`, with the gradient of `self`: a straight-through estimator.
    pub fn with_value(self, value: Self) -> Self {
        self.with_slope(value, |x, _| x.constant(1.0))
    }

    /// The same value, whose gradient is multiplied by `factor` on its way back.
    pub fn scale_gradient(self, factor: impl Lift<'t, Self>) -> Self {
        (self * factor.lift(self.tape).detach()).with_value(self)
    }

    fn custom(self, value: Self, slope: Option<usize>) -> Self {
        let tape = self.tape;
        if tape.0.borrow().constant(value.value).is_some() {
            return value;
        }
        let node = Node::Custom { input: self.value, value: value.value, slope };
        Self { tape, value: tape.record(node, Type::Real, tape.width(value.value)) }
    }
}

impl<'t> Flag<'t> {
    /// `then` where it is true, else `otherwise`. Both are computed; a NaN in the other one does not reach the value.
    pub fn select(self, then: impl Lift<'t, Real<'t>>, otherwise: impl Lift<'t, Real<'t>>) -> Real<'t> {
        let expr = Expr::Select(self.value, then.lift(self.tape).value, otherwise.lift(self.tape).value);
        Real { tape: self.tape, value: self.tape.expr(Type::Real, expr) }
    }

    /// `then` where it is true, else `otherwise`.
    pub fn select_int(self, then: impl Lift<'t, Int<'t>>, otherwise: impl Lift<'t, Int<'t>>) -> Int<'t> {
        let expr = Expr::Select(self.value, then.lift(self.tape).value, otherwise.lift(self.tape).value);
        Int { tape: self.tape, value: self.tape.expr(Type::Int, expr) }
    }

    /// 1 where it is true, else 0.
    pub fn to_int(self) -> Int<'t> {
        self.select_int(1, 0)
    }
}

/// The reals that pass between dense layers. Backends keep them in whatever form their matrix products like.
#[derive(Clone, Copy)]
pub struct Vector<'t>(pub(super) Real<'t>);

impl<'t> Vector<'t> {
    /// How many reals it has.
    pub fn width(self) -> u32 {
        self.0.tape.width(self.0.value)
    }

    /// Its reals.
    pub fn columns(self) -> Vec<Real<'t>> {
        let Real { tape, value } = self.0;
        let column = |index| Real { tape, value: tape.record(Node::Column(value, index), Type::Real, 0) };
        (0..self.width()).map(column).collect()
    }

    /// `matrix · self`, plus the matrix's bias.
    pub fn dense(self, matrix: Matrix) -> Self {
        self.product(matrix, false)
    }

    /// `function` of each real. It may use constants, but no other recorded value.
    pub fn map(self, function: impl FnOnce(Real<'t>) -> Real<'t>) -> Self {
        Self::of_width(function(self.0), self.width())
    }

    pub(super) fn product(self, matrix: Matrix, transposed: bool) -> Self {
        let tape = self.0.tape;
        let (from, to) = if transposed { (matrix.rows, matrix.columns) } else { (matrix.columns, matrix.rows) };
        if self.width() != from {
            tape.mistake(format!("a layer with {from} inputs was given {}", self.width()));
        }
        let node = Node::Dense { matrix, transposed, input: self.0.value };
        Self(Real { tape, value: tape.record(node, Type::Real, to) })
    }

    /// An element-wise result as a vector, even if it simplified to a constant.
    pub(super) fn of_width(elements: Real<'t>, width: u32) -> Self {
        match elements.tape.width(elements.value) {
            0 => elements.tape.vector(&vec![elements; width as usize]),
            _ => Self(elements),
        }
    }
}

impl Add for Vector<'_> {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
}
