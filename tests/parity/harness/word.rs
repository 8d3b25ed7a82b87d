//! What one word of a result should be.

use std::fmt;

#[derive(Clone, Copy)]
pub enum Word {
    /// Exactly these bits.
    Bits(u32),
    /// An f32 no further than the tolerance from the value, or else the same infinity.
    Real { value: f64, tolerance: f64 },
    /// Any NaN.
    Nan,
    /// The contract leaves it open.
    Any,
}

impl Word {
    pub fn real(value: f64, tolerance: f64) -> Self {
        Self::Real { value, tolerance }
    }

    /// How far `bits` are off, in tolerances: at most 1 if they pass, and never NaN.
    pub fn error(self, bits: u32) -> f64 {
        let actual = f64::from(f32::from_bits(bits));
        match self {
            Self::Bits(expected) if bits == expected => 0.0,
            Self::Real { value, .. } if actual == value => 0.0,
            Self::Real { value, tolerance } if (actual - value).is_finite() && tolerance.is_finite() => {
                (actual - value).abs() / tolerance.abs()
            }
            Self::Nan if actual.is_nan() => 0.0,
            Self::Any => 0.0,
            _ => f64::INFINITY,
        }
    }

    /// The same demand, about another target's result.
    pub fn around(self, bits: u32) -> Self {
        match self {
            Self::Real { tolerance, .. } => Self::real(f32::from_bits(bits).into(), tolerance),
            Self::Bits(_) => Self::Bits(bits),
            Self::Nan | Self::Any => self,
        }
    }
}

impl fmt::Display for Word {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Bits(super::POISON) => write!(f, "poison"),
            Self::Bits(bits) => write!(f, "{:e} (bits {bits}, {bits:#x})", f32::from_bits(bits)),
            Self::Real { value, tolerance } => write!(f, "{value:.8e} ± {tolerance:.1e}"),
            Self::Nan => write!(f, "NaN"),
            Self::Any => write!(f, "anything"),
        }
    }
}
