//! Where a camera stands and how it is turned.

use glam::{DMat3, DVec3};
use hashfield_core::{Error, Result};
use serde::{Deserialize, Serialize};

/// The largest cosine between two axes that is put down to rounding. Two decimals stay within it.
const MAX_SKEW: f64 = 0.02;

/// A camera-to-world transform, in the frame and units of the input.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pose {
    /// The unit vectors that point right in the picture, down in the picture, and forward.
    pub axes: [[f64; 3]; 3],
    /// The centre of projection.
    pub position: [f64; 3],
}

impl Pose {
    /// At the origin, looking along +z, with +y down.
    pub const IDENTITY: Self = Self { axes: [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]], position: [0.0; 3] };

    /// At `eye`, facing `target`, with `up` towards the top of the picture.
    /// Where these leave a direction open, one is picked.
    pub fn look_at(eye: [f64; 3], target: [f64; 3], up: [f64; 3]) -> Self {
        let forward = (DVec3::from(target) - DVec3::from(eye)).normalize_or(DVec3::Z);
        let right = forward.cross(up.into()).normalize_or(forward.any_orthonormal_vector());
        Self::new(DMat3::from_cols(right, forward.cross(right), forward), eye.into())
    }

    /// From the first three rows of a camera-to-world matrix in the convention of OpenCV and COLMAP: x right,
    /// y down, z forward. Scale and rounding errors are taken out of the rotation.
    ///
    /// # Errors
    /// If a number is not finite, or the axes are zero or not perpendicular.
    pub fn from_opencv(rows: [[f64; 4]; 3]) -> Result<Self> {
        if !rows.as_flattened().iter().all(|v| v.is_finite()) {
            return Err(Error::invalid("the pose holds a number that is not finite"));
        }
        let column = |j: usize| DVec3::from(rows.map(|row| row[j]));
        let [x, y, z] = [0, 1, 2].map(|j| column(j).normalize());
        if ![x.dot(y), y.dot(z), z.dot(x)].iter().all(|cosine| cosine.abs() <= MAX_SKEW) {
            return Err(Error::invalid(
                "the pose is no rotation: its first three columns must be perpendicular and not zero",
            ));
        }
        // Newton's iteration for the polar decomposition, which finds the nearest orthogonal matrix.
        let nearest = (0..4).fold(DMat3::from_cols(x, y, z), |m, _| (m + m.inverse().transpose()) * 0.5);
        let pose = Self::new(nearest, column(3));
        if pose.is_rigid() {
            Ok(pose)
        } else {
            Err(Error::invalid("the pose's numbers are too large to be a rotation"))
        }
    }

    /// As [`from_opencv`](Self::from_opencv), in the convention of OpenGL, Blender and `transforms.json`: x right,
    /// y up, z backward.
    ///
    /// # Errors
    /// As [`from_opencv`](Self::from_opencv).
    pub fn from_opengl(rows: [[f64; 4]; 3]) -> Result<Self> {
        Self::from_opencv(rows.map(|[x, y, z, position]| [x, -y, -z, position]))
    }

    /// The matrix that [`from_opengl`](Self::from_opengl) takes.
    pub fn to_opengl(&self) -> [[f64; 4]; 3] {
        let [right, down, forward] = self.axes;
        [0, 1, 2].map(|i| [right[i], -down[i], -forward[i], self.position[i]])
    }

    pub(crate) fn new(rotation: DMat3, position: DVec3) -> Self {
        Self { axes: rotation.to_cols_array_2d(), position: position.into() }
    }

    pub(crate) fn rotation(&self) -> DMat3 {
        DMat3::from_cols_array_2d(&self.axes)
    }

    pub(crate) fn eye(&self) -> DVec3 {
        self.position.into()
    }

    pub(crate) fn forward(&self) -> DVec3 {
        self.axes[2].into()
    }

    pub(crate) fn to_local(self, point: DVec3) -> DVec3 {
        self.rotation().transpose() * (point - self.eye())
    }

    pub(crate) fn is_rigid(&self) -> bool {
        let rotation = self.rotation();
        self.eye().is_finite() && (rotation.transpose() * rotation).abs_diff_eq(DMat3::IDENTITY, 1e-4)
    }
}
