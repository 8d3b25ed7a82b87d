//! The lens models.

use serde::{Deserialize, Serialize};

use super::optics::{LensKind, Terms, unproject};
use crate::Real;

/// How a direction (x right, y down, z forward) maps to the image plane, which the focal lengths and the
/// principal point then turn into pixels. Below, (u, v) = (x/z, y/z) and r² = u² + v².
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Lens {
    /// (u, v) itself.
    Pinhole,
    /// u′ = u·(1 + k₁r² + k₂r⁴ + k₃r⁶ + k₄r⁸) + 2p₁uv + p₂(r² + 2u²); for v′, swap u with v and p₁ with p₂.
    OpenCv {
        /// The radial coefficients k₁ to k₄.
        k: [f64; 4],
        /// The tangential coefficients p₁ and p₂.
        p: [f64; 2],
    },
    /// As [`OpenCv`](Self::OpenCv), with the radial factor (1 + k₁r² + k₂r⁴ + k₃r⁶) / (1 + k₄r² + k₅r⁴ + k₆r⁶).
    FullOpenCv {
        /// The radial coefficients k₁ to k₆.
        k: [f64; 6],
        /// The tangential coefficients p₁ and p₂.
        p: [f64; 2],
    },
    /// A direction θ off the axis lands at the radius θ·(1 + k₁θ² + k₂θ⁴ + k₃θ⁶ + k₄θ⁸). θ may pass 90°.
    Fisheye {
        /// The coefficients k₁ to k₄.
        k: [f64; 4],
    },
    /// Metashape's fisheye: [`OpenCv`](Self::OpenCv)'s distortion, of the point at the radius θ in place of (u, v).
    /// Without p₁ and p₂, that is [`Fisheye`](Self::Fisheye).
    TangentialFisheye {
        /// The radial coefficients k₁ to k₄.
        k: [f64; 4],
        /// The tangential coefficients p₁ and p₂.
        p: [f64; 2],
    },
    /// Longitude and latitude in radians, both 0 along the axis.
    Equirectangular,
    /// Longitude and the sine of latitude, so that all pixels cover the same solid angle.
    EqualArea,
}

impl Lens {
    /// In a kernel, the (u, v) that a [`FullOpenCv`](Self::FullOpenCv) lens with these coefficients takes to `point`.
    pub fn undistort<'t>(
        point: [Real<'t>; 2],
        [k1, k2, k3, k4, k5, k6]: [Real<'t>; 6],
        [p1, p2]: [Real<'t>; 2],
    ) -> [Real<'t>; 2] {
        let ([x, y, z], _) = unproject(LensKind::Distorted, &[k1, k2, k3, k1.constant(0.0), k4, k5, k6, p1, p2], point);
        [x / z, y / z]
    }

    /// The same for a [`Fisheye`](Self::Fisheye).
    pub fn undistort_fisheye<'t>(point: [Real<'t>; 2], k: [Real<'t>; 4]) -> [Real<'t>; 2] {
        let terms = std::array::from_fn(|index| k.get(index).copied().unwrap_or(k[0].constant(0.0)));
        let ([x, y, z], _) = unproject(LensKind::Fisheye, &terms, point);
        [x / z, y / z]
    }

    /// The simplest lens with the given radial and tangential coefficients.
    pub(crate) fn radial(k: [f64; 4], p: [f64; 2]) -> Self {
        if k == [0.0; 4] && p == [0.0; 2] { Self::Pinhole } else { Self::OpenCv { k, p } }
    }

    pub(crate) fn is_panoramic(&self) -> bool {
        matches!(self, Self::Equirectangular | Self::EqualArea)
    }

    /// The formula that this lens follows, and the coefficients for it.
    pub(crate) fn terms(&self) -> (LensKind, Terms<f64>) {
        match *self {
            Self::Pinhole => (LensKind::Pinhole, [0.0; 9]),
            Self::OpenCv { k: [k1, k2, k3, k4], p: [p1, p2] } => {
                (LensKind::Distorted, [k1, k2, k3, k4, 0.0, 0.0, 0.0, p1, p2])
            }
            Self::FullOpenCv { k: [k1, k2, k3, k4, k5, k6], p: [p1, p2] } => {
                (LensKind::Distorted, [k1, k2, k3, 0.0, k4, k5, k6, p1, p2])
            }
            Self::Fisheye { k: [k1, k2, k3, k4] } => (LensKind::Fisheye, [k1, k2, k3, k4, 0.0, 0.0, 0.0, 0.0, 0.0]),
            Self::TangentialFisheye { k, p } => (LensKind::DistortedFisheye, Self::OpenCv { k, p }.terms().1),
            Self::Equirectangular => (LensKind::Equirectangular, [0.0; 9]),
            Self::EqualArea => (LensKind::EqualArea, [0.0; 9]),
        }
    }
}
