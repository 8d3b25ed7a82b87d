//! Hyper-dual numbers: exact first and mixed second derivatives, in forward mode, with no step size to tune.

use std::iter::Sum;
use std::ops::{Add, Mul, Sub};

/// A value with its derivatives along two directions, `a` and `b`, and along both.
#[derive(Clone, Copy, Debug, Default)]
pub struct Jet {
    pub value: f64,
    pub a: f64,
    pub b: f64,
    pub ab: f64,
}

impl Jet {
    pub fn new(value: f32, a: f32, b: f32) -> Self {
        Self { value: value.into(), a: a.into(), b: b.into(), ab: 0.0 }
    }

    /// A function whose value and first two derivatives here are given.
    fn chain(self, value: f64, first: f64, second: f64) -> Self {
        Self { value, a: first * self.a, b: first * self.b, ab: first * self.ab + second * self.a * self.b }
    }

    pub fn exp(self) -> Self {
        self.chain(self.value.exp(), self.value.exp(), self.value.exp())
    }

    pub fn ln(self) -> Self {
        self.chain(self.value.ln(), self.value.recip(), -self.value.powi(-2))
    }

    pub fn sin(self) -> Self {
        self.chain(self.value.sin(), self.value.cos(), -self.value.sin())
    }

    pub fn powf(self, n: f64) -> Self {
        self.chain(self.value.powf(n), n * self.value.powf(n - 1.0), n * (n - 1.0) * self.value.powf(n - 2.0))
    }

    pub fn powi(self, n: usize) -> Self {
        (0..n).fold(1.0.into(), |power, _| power * self)
    }

    pub fn abs(self) -> Self {
        self * self.value.signum()
    }

    pub fn fraction(self) -> Self {
        self - self.value.floor()
    }

    pub fn clamp(self, low: f64, high: f64) -> Self {
        if (low..=high).contains(&self.value) { self } else { self.value.clamp(low, high).into() }
    }
}

impl From<f64> for Jet {
    fn from(value: f64) -> Self {
        Self { value, ..Self::default() }
    }
}

impl<T: Into<Jet>> Add<T> for Jet {
    type Output = Self;

    fn add(self, other: T) -> Self {
        let other = other.into();
        Self { value: self.value + other.value, a: self.a + other.a, b: self.b + other.b, ab: self.ab + other.ab }
    }
}

impl<T: Into<Jet>> Sub<T> for Jet {
    type Output = Self;

    fn sub(self, other: T) -> Self {
        self + other.into() * -1.0
    }
}

impl<T: Into<Jet>> Mul<T> for Jet {
    type Output = Self;

    fn mul(self, other: T) -> Self {
        let (p, q): (Self, Self) = (self, other.into());
        Self {
            value: p.value * q.value,
            a: p.a * q.value + p.value * q.a,
            b: p.b * q.value + p.value * q.b,
            ab: p.ab * q.value + p.a * q.b + p.b * q.a + p.value * q.ab,
        }
    }
}

impl Sum for Jet {
    fn sum<I: Iterator<Item = Self>>(terms: I) -> Self {
        terms.fold(Self::default(), Add::add)
    }
}
