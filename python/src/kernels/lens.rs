//! Undoing a lens's distortion.

use hashfield::Lens;
use pyo3::prelude::*;

use super::{Kernel, Tensors};
use crate::error::Result;

/// For each of `points`: `coefficients`, which have a row for each or one for all → `results`. A row is a fisheye's
/// k₁ to k₄, or else OpenCV's k₁, k₂, p₁, p₂ and k₃ to k₆.
#[pyfunction]
pub fn undistort(fisheye: bool) -> Result<Kernel> {
    Kernel::trace("undistort", |tape| {
        let point = tape.this("points", 2).reals(0);
        let result = if fisheye {
            Lens::undistort_fisheye(point, tape.at("coefficients", 4, tape.row_number()).reals(0))
        } else {
            let [k1, k2, p1, p2, k3, k4, k5, k6] = tape.at("coefficients", 8, tape.row_number()).reals(0);
            Lens::undistort(point, [k1, k2, k3, k4, k5, k6], [p1, p2])
        };
        tape.this("results", 2).set_reals(0, &result);
    })
}
