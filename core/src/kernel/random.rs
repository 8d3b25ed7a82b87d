//! Random numbers without state: a hash of what identifies the draw, so every backend makes the same ones.

use super::{Int, Real};

/// A stream of random numbers for one row.
pub struct Random<'t> {
    state: Int<'t>,
}

impl<'t> Random<'t> {
    /// The stream for `seed` and `keys`, such as a step and a row's number.
    pub fn new(seed: Int<'t>, keys: &[Int<'t>]) -> Self {
        Self { state: keys.iter().fold(mix(seed), |state, &key| mix(state + key)) }
    }

    /// 32 random bits.
    pub fn bits(&mut self) -> Int<'t> {
        self.state = self.state + 0x9e37_79b9;
        mix(self.state)
    }

    /// Uniform in `[0, 1)`.
    pub fn uniform(&mut self) -> Real<'t> {
        (self.bits() >> 8).to_real() * (1.0 / (1 << 24) as f32)
    }

    /// Uniform below `bound`, with a bias of at most `bound / 2³²`.
    pub fn below(&mut self, bound: Int<'t>) -> Int<'t> {
        self.bits() % bound
    }
}

/// A bijection of the 32-bit words in which every input bit reaches every output bit. The shifts and factors are those
/// of Chris Wellons's `lowbias32`.
fn mix(x: Int<'_>) -> Int<'_> {
    let x = (x ^ (x >> 16)) * 0x7feb_352d;
    let x = (x ^ (x >> 15)) * 0x846c_a68b;
    x ^ (x >> 16)
}
