//! Cameras given as matrices, whose numbers run row by row.

use glam::{DMat3, DVec3};
use hashfield_core::Result;

use super::Intrinsics;
use super::values::Parsed;
use crate::Pose;

/// The most that a lens's skew, which no camera here has, may move a pixel.
const MAX_SKEW: f64 = 1.0;

/// A camera-to-world matrix of 3 or 4 rows, in the convention of [`Pose::from_opencv`] or [`Pose::from_opengl`].
pub(super) fn pose(values: &[f64], convention: fn([[f64; 4]; 3]) -> Result<Pose>) -> Parsed<Pose> {
    let (rows, last) = three_rows(values)?;
    if let Some(last) = last.filter(|last| last[..3].iter().any(|v| v.is_finite() && v.abs() > 1e-4)) {
        return Err(format!("the pose ends in the row {last:?}, not [0, 0, 0, 1]; is it transposed?"));
    }
    convention(rows).map_err(|cause| cause.to_string())
}

/// A calibration matrix K: 3×3, or that in the corner of a 3×4 or 4×4 one.
pub(super) fn intrinsics(values: &[f64]) -> Parsed<Intrinsics> {
    let stride = match values.len() {
        9 => 3,
        12 | 16 => 4,
        count => return Err(format!("the intrinsics are {count} numbers; expected a 3×3 or 4×4 matrix")),
    };
    let [[fx, skew, cx], [_, fy, cy], last] = [0, 1, 2].map(|row| [0, 1, 2].map(|i| values[stride * row + i]));
    if !DVec3::from(last).abs_diff_eq(DVec3::Z, 1e-4) {
        return Err(format!("the intrinsics' third row is {last:?}, not [0, 0, 1]; are they transposed?"));
    }
    if (skew * cy / fy).abs() > MAX_SKEW {
        return Err(format!("the intrinsics have a skew of {skew}, and skewed pixels are not supported"));
    }
    Ok(Intrinsics::pinhole([fx, fy], [cx, cy]))
}

/// Splits a projection K·[R | t] of any scale and sign, in which pixels' centres are whole numbers.
pub(super) fn projection(values: &[f64]) -> Parsed<(Intrinsics, Pose)> {
    let (rows, _) = three_rows(values)?;
    let column = |j: usize| DVec3::from(rows.map(|row| row[j]));
    let left = DMat3::from_cols(column(0), column(1), column(2));
    if !(left.determinant().is_normal() && column(3).is_finite()) {
        return Err("the projection must be finite and not singular".to_owned());
    }
    // K is upper triangular, so Gram and Schmidt's process from the last row up separates it from R.
    let m = left / (left.row(2).length() * left.determinant().signum());
    let forward = m.row(2);
    let down = m.row(1).reject_from_normalized(forward).normalize();
    let rotation = DMat3::from_cols(down.cross(forward), down, forward);
    let mut calibration = m * rotation;
    calibration.z_axis += DVec3::new(0.5, 0.5, 0.0);
    Ok((intrinsics(&calibration.transpose().to_cols_array())?, Pose::new(rotation, -(left.inverse() * column(3)))))
}

type Row = [f64; 4];

fn three_rows(values: &[f64]) -> Parsed<([Row; 3], Option<Row>)> {
    match values.as_chunks() {
        (&[x, y, z], []) => Ok(([x, y, z], None)),
        (&[x, y, z, last], []) => Ok(([x, y, z], Some(last))),
        _ => Err(format!("the matrix has {} numbers; expected 3 or 4 rows of 4", values.len())),
    }
}
