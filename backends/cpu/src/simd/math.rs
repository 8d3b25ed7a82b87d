//! The scalar operations of a kernel that are not one instruction. Conversions are exact, and the elementary functions
//! are within a few ulps, with the standard library's results at zeros, infinities and NaN.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_PI, LOG2_E};

use super::{Isa, Lanes};

const SIGN: u32 = 1 << 31;
const TWO_TO_31: f32 = (1u32 << 31) as f32;

/// ln 2 and π/2 as sums whose leading terms are short enough for their multiples to be exact (Cody and Waite).
const LN_2: [f32; 2] = [355.0 / 512.0, -2.121_944_4e-4];
const HALF_PI: [f32; 3] = [201.0 / 128.0, 2029.0 / 4_194_304.0, 7.549_79e-8];

/// The largest angle for which they are.
const LARGEST_ANGLE: f32 = 8192.0;

impl<I: Isa> Lanes<I> {
    #[inline(always)]
    pub fn neg(self) -> Self {
        self ^ SIGN
    }

    #[inline(always)]
    pub fn abs(self) -> Self {
        self & !SIGN
    }

    #[inline(always)]
    pub fn is_finite(self) -> Self {
        self.abs().lt(f32::INFINITY)
    }

    #[inline(always)]
    fn is_number(self) -> Self {
        self.eq(self)
    }

    /// As [`f32::min`].
    #[inline(always)]
    pub fn min_number(self, other: Self) -> Self {
        other.is_number().select(self.min(other), self)
    }

    /// As [`f32::max`].
    #[inline(always)]
    pub fn max_number(self, other: Self) -> Self {
        other.is_number().select(self.max(other), self)
    }

    #[inline(always)]
    pub fn int_lt(self, other: Self) -> Self {
        !self.int_max(other).int_eq(self)
    }

    /// `as i32`.
    #[inline(always)]
    pub fn to_signed(self) -> Self {
        let in_range = self.max(-TWO_TO_31).truncate() & self.is_number();
        self.0.real(TWO_TO_31).le(self).select(!SIGN, in_range)
    }

    /// `as u32`.
    #[inline(always)]
    pub fn to_int(self) -> Self {
        let high = self.0.real(TWO_TO_31).le(self);
        let rest = (self.max(0.0) - (high & TWO_TO_31)).truncate();
        rest | (high & SIGN) | self.0.real(2.0 * TWO_TO_31).le(self)
    }

    /// `as f32`.
    #[inline(always)]
    pub fn to_real(self) -> Self {
        (self >> 16).signed_to_real().mul_add(65536.0, (self & 0xffff).signed_to_real())
    }

    /// The f16 in the low half.
    #[inline(always)]
    pub fn low_half(self) -> Self {
        let magnitude = self & 0x7fff;
        let shifted = magnitude << 13;
        let subnormal = magnitude.signed_to_real() * (1.0 / (1 << 24) as f32);
        let normal = shifted.int_add((127 - 15) << 23);
        let exponent = self & 0x7c00;
        let finite = exponent.int_eq(0).select(subnormal, normal);
        exponent.int_eq(0x7c00).select(shifted | f32::INFINITY, finite) | ((self << 16) & SIGN)
    }

    /// The bits of the nearest f16, ties to even.
    #[inline(always)]
    pub fn to_half(self) -> Self {
        let magnitude = self.abs();
        // The last place of ½ is the spacing of subnormal halves, so the addition does the rounding.
        let subnormal = (magnitude + 0.5).int_sub(0.5);
        let rounded = magnitude.int_add(0xfff).int_add((magnitude >> 13) & 1);
        let normal = (rounded.int_sub((127 - 15) << 23) >> 13).int_min(0x7c00);
        let number = magnitude.lt(1.0 / 16384.0).select(subnormal, normal);
        self.is_number().select(number, 0x7e00) | ((self & SIGN) >> 16)
    }

    /// `Σ coefficients[k] · selfᵏ`.
    #[inline(always)]
    fn polynomial<const N: usize>(self, coefficients: [f32; N]) -> Self {
        let mut sum = self.0.real(coefficients[N - 1]);
        for power in (0..N - 1).rev() {
            sum = sum.mul_add(self, coefficients[power]);
        }
        sum
    }

    /// `self − multiple · Σ parts`.
    #[inline(always)]
    fn reduced<const N: usize>(mut self, multiple: Self, parts: [f32; N]) -> Self {
        for part in parts {
            self = multiple.mul_add(-part, self);
        }
        self
    }

    #[inline(always)]
    pub fn exp(self) -> Self {
        // In this order, the limits let NaN through.
        let x = self.0.real(89.0).min(self.0.real(-105.0).max(self));
        let power = x.mul_add(LOG2_E, 0.5).floor();
        let series = [1.0, 1.0, 1.0 / 2.0, 1.0 / 6.0, 1.0 / 24.0, 1.0 / 120.0, 1.0 / 720.0, 1.0 / 5040.0];
        // 2^power need not be a normal number, but its two halves are.
        let biased = power.truncate().int_add(2 * 127);
        let half = biased >> 1;
        // Some processors take a hundred cycles over a product that underflows.
        let rest = (biased.int_sub(half) << 23) & !x.lt(-104.0);
        x.reduced(power, LN_2).polynomial(series) * (half << 23) * rest
    }

    #[inline(always)]
    pub fn ln(self) -> Self {
        let subnormal = self.lt(f32::MIN_POSITIVE);
        let x = subnormal.select(self * (1 << 23) as f32, self);
        // x = 2^power · m, with m from √½ to √2, and ln m = 2 artanh((m − 1) / (m + 1)).
        let exponent = x.int_sub(FRAC_1_SQRT_2) & 0xff80_0000;
        let power = exponent.signed_to_real() * (1.0 / (1 << 23) as f32) - (subnormal & 23.0);
        let m = x.int_sub(exponent);
        let s = (m - 1.0) / (m + 1.0);
        let ln_m = s * (s * s).polynomial([2.0, 2.0 / 3.0, 2.0 / 5.0, 2.0 / 7.0, 2.0 / 9.0]);
        let ordinary = power.mul_add(LN_2[0], power.mul_add(LN_2[1], ln_m));
        let not_positive = self.eq(0.0).select(f32::NEG_INFINITY, f32::NAN);
        self.le(0.0).select(not_positive, self.is_finite().select(ordinary, self))
    }

    #[inline(always)]
    pub fn sin(self) -> Self {
        self.sine(0, f32::sin)
    }

    #[inline(always)]
    pub fn cos(self) -> Self {
        self.sine(1, f32::cos)
    }

    /// The sine, `quarters` of a turn further on. `exact` does the same for any angle, slowly.
    #[inline(always)]
    fn sine(self, quarters: u32, exact: fn(f32) -> f32) -> Self {
        let multiple = self.mul_add(FRAC_2_PI, 0.5).floor();
        let x = self.reduced(multiple, HALF_PI);
        let square = x * x;
        let sin = x * square.polynomial([1.0, -1.0 / 6.0, 1.0 / 120.0, -1.0 / 5040.0, 1.0 / 362_880.0]);
        let cos = square.polynomial([1.0, -0.5, 1.0 / 24.0, -1.0 / 720.0, 1.0 / 40_320.0, -1.0 / 3_628_800.0]);
        let quadrant = multiple.truncate().int_add(quarters);
        let result = (quadrant & 1).int_eq(0).select(sin, cos) ^ ((quadrant & 2) << 30);
        let moderate = self.abs().le(LARGEST_ANGLE);
        match moderate.bits() {
            u8::MAX => result,
            _ => moderate.select(result, self.map(|x| exact(f32::from_bits(x)).to_bits())),
        }
    }

    #[inline(always)]
    pub fn tanh(self) -> Self {
        let x = self.abs();
        let series = [1.0, -1.0 / 3.0, 2.0 / 15.0, -17.0 / 315.0, 62.0 / 2835.0, -1382.0 / 155_925.0];
        let decay = (x * -2.0).exp();
        let large = (self.0.real(1.0) - decay) / (decay + 1.0);
        x.lt(0.35).select(x * (x * x).polynomial(series), large) | (self & SIGN)
    }
}
