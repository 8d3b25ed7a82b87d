//! Vector maths in kernels.

use super::Triple;
use crate::kernel::Real;

/// The dot product.
pub fn dot<'t>(a: Triple<'t>, b: Triple<'t>) -> Real<'t> {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
}

/// A vector's length, which has a slope even at zero.
pub fn length(vector: Triple<'_>) -> Real<'_> {
    (dot(vector, vector) + 1e-8).sqrt()
}

/// A vector over its [`length`].
pub fn unit(vector: Triple<'_>) -> Triple<'_> {
    vector.map(|x| x / length(vector))
}
