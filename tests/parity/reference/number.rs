//! Numbers that know how far a device may be from them.
//!
//! No single tolerance suits a sum of three terms and a gradient through five layers of f16. So each value carries the
//! variance that rounding gives it if every operation is off, independently, by as much as its format allows.

use std::ops::{Add, Mul, Sub};

/// The largest relative error of rounding to f32.
pub const SINGLE: f64 = 1.0 / (1 << 24) as f64;

/// The largest relative error of rounding to f16.
pub const HALF: f64 = 1.0 / (1 << 11) as f64;

/// A tolerance, in deviations. Real roundings average 0.43 of their largest error, so chance never gets this far; a
/// wrong term is 10⁵ deviations in f32, and about 10² in f16.
pub const DEVIATIONS: f64 = 6.0;

/// The deviation of a GPU's exponentials, logarithms and sines, relative to 1 or to the result if that is larger.
const FUNCTION: f64 = 4.0 * SINGLE;

/// The smallest normal f16. A device may flush what is below it.
const SMALLEST_HALF: f64 = 1.0 / (1 << 14) as f64;

#[derive(Clone, Copy, Default)]
pub struct Noisy {
    pub value: f64,
    pub variance: f64,
}

impl Noisy {
    pub fn exact(value: f64) -> Self {
        Self { value, variance: 0.0 }
    }

    pub fn deviation(self) -> f64 {
        self.variance.sqrt()
    }

    pub fn tolerance(self) -> f64 {
        DEVIATIONS * self.deviation()
    }

    /// With one more error, of this deviation.
    pub fn blurred(self, deviation: f64) -> Self {
        Self { value: self.value, variance: self.variance + deviation * deviation }
    }

    /// Rounded to f16 if `half`, which leaves zero alone.
    pub fn stored(self, half: bool) -> Self {
        if !half || self.value == 0.0 {
            return self;
        }
        let flushed = if self.value.abs() < SMALLEST_HALF { SMALLEST_HALF / DEVIATIONS } else { 0.0 };
        self.blurred(HALF * self.value).blurred(flushed)
    }

    /// A function of it that has this value and slope.
    fn through(self, value: f64, slope: f64) -> Self {
        Self { value, variance: slope * slope * self.variance }.blurred(FUNCTION * value.abs().max(1.0))
    }
}

impl Add for Noisy {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let value = self.value + other.value;
        Self { value, variance: self.variance + other.variance }.blurred(SINGLE * value)
    }
}

impl Mul for Noisy {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        let mut sum = Sum::default();
        sum.add(self, other);
        Self { value: sum.total, variance: sum.variance }.blurred(SINGLE * sum.total)
    }
}

/// A sum of products that a device may take in any order.
#[derive(Clone, Copy, Default)]
pub struct Sum {
    pub total: f64,
    /// What the factors brought with them.
    pub variance: f64,
    /// The sum of the terms' squares.
    pub squares: f64,
    /// How many terms are not zero.
    pub terms: f64,
}

impl Sum {
    pub fn add(&mut self, a: Noisy, b: Noisy) {
        let term = a.value * b.value;
        self.total += term;
        self.variance += (a.value * a.value + a.variance) * b.variance + b.value * b.value * a.variance;
        self.squares += term * term;
        self.terms += if term == 0.0 { 0.0 } else { 1.0 };
    }

    /// Each addition rounds a partial sum, which has drifted towards the total and wandered by the terms.
    pub fn rounded(self, unit: f64) -> Noisy {
        let partial_squared = self.total * self.total + self.squares;
        Noisy { value: self.total, variance: self.variance + unit * unit * self.terms * partial_squared }
    }
}

/// A value, and its derivative as the inputs move along one direction. A backward pass in these is second order.
#[derive(Clone, Copy, Default)]
pub struct Dual {
    pub primal: Noisy,
    pub tangent: Noisy,
}

impl Dual {
    pub fn new(value: f64, tangent: f64) -> Self {
        Self { primal: Noisy::exact(value), tangent: Noisy::exact(tangent) }
    }

    pub fn constant(value: f64) -> Self {
        Self::new(value, 0.0)
    }

    pub fn value(self) -> f64 {
        self.primal.value
    }

    pub fn stored(self, half: bool) -> Self {
        Self { primal: self.primal.stored(half), tangent: self.tangent.stored(half) }
    }

    /// A function of it that has this value, slope and curvature.
    pub fn through(self, [value, slope, curvature]: [f64; 3]) -> Self {
        let tangent = self.tangent * self.primal.through(slope, curvature);
        Self { primal: self.primal.through(value, slope), tangent }
    }

    /// `Σ weight · x`, accumulated with roundings of `unit`.
    pub fn dot(terms: impl Iterator<Item = (Noisy, Self)>, unit: f64) -> Self {
        let [mut primal, mut tangent] = [Sum::default(); 2];
        for (weight, x) in terms {
            primal.add(weight, x.primal);
            tangent.add(weight, x.tangent);
        }
        Self { primal: primal.rounded(unit), tangent: tangent.rounded(unit) }
    }
}

impl Add for Dual {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { primal: self.primal + other.primal, tangent: self.tangent + other.tangent }
    }
}

impl Sub for Dual {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        let negative = |x: Noisy| Noisy { value: -x.value, ..x };
        self.add(Self { primal: negative(other.primal), tangent: negative(other.tangent) })
    }
}

impl Mul for Dual {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        let tangent = self.tangent * other.primal + self.primal * other.tangent;
        Self { primal: self.primal * other.primal, tangent }
    }
}

/// The gradients of the parameters that rows have touched, in the order of their first touch.
pub struct Gradients {
    pub sums: Vec<(usize, Sum)>,
    /// For each parameter, its place in `sums` counted from 1, or else 0.
    places: Vec<u32>,
}

impl Gradients {
    pub fn new(parameters: usize) -> Self {
        Self { sums: Vec::new(), places: vec![0; parameters] }
    }

    /// Adds both the value and the tangent of `a · b`.
    pub fn add(&mut self, parameter: usize, a: Dual, b: Dual) {
        let place = &mut self.places[parameter];
        if *place == 0 {
            self.sums.push((parameter, Sum::default()));
            *place = self.sums.len() as u32;
        }
        let sum = &mut self.sums[*place as usize - 1].1;
        sum.add(a.primal, b.primal);
        sum.add(a.tangent, b.primal);
        sum.add(a.primal, b.tangent);
    }
}
