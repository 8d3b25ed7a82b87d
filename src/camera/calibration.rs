//! Small changes of a camera's intrinsics, written once for the host's `f64` and for values on a tape.
//!
//! A longer focal length and the radial coefficients all push pixels outwards, so as unknowns they would be hard to
//! tell apart. Here each comes with as much of the lower ones as leaves the picture in place on average, as Zernike's
//! polynomials do. All are measured by how far they move the picture's corners, whatever its size or field of view.

use super::optics::{Scalar, Terms};
use super::{Camera, Lens, Shutter};

/// The zoom, the aspect, the principal point, two radial and two tangential terms, and the shutter's sweep.
pub(crate) type CalibrationDelta<T> = [T; CALIBRATION_VALUES];
pub(crate) const CALIBRATION_VALUES: usize = 10;

/// What a [`CalibrationDelta`] changes of a camera.
#[derive(Clone, Copy)]
pub(super) struct Calibration<T> {
    pub focal: [T; 2],
    pub principal: [T; 2],
    pub terms: Terms<T>,
    pub sweep: [T; 2],
}

impl<T: Scalar> Calibration<T> {
    /// For a picture of this `size`.
    pub fn corrected(self, size: [T; 2], delta: CalibrationDelta<T>) -> Self {
        let [zoom, aspect, right, down, cubic, quintic, p1, p2, sweep_right, sweep_down] = delta;
        let (Self { focal, principal, mut terms, sweep }, number) = (self, |value| zoom.constant(value));
        // From the principal point as a rule, which cutting off a downscaled picture's last pixels does not change.
        let [x, y] = [0, 1].map(|axis| principal[axis].max(size[axis] * number(0.25)) / focal[axis]);
        let square = x * x + y * y;
        let corner = square.sqrt();
        terms[0] = terms[0] + (cubic - number(1.05) * quintic) / square;
        terms[1] = terms[1] + quintic / (square * square);
        (terms[7], terms[8]) = (terms[7] + p1 / corner, terms[8] + p2 / corner);
        let zoom = zoom - number(0.5) * cubic + number(0.22) * quintic;
        Self {
            focal: [focal[0] * (zoom + aspect).exp(), focal[1] * (zoom - aspect).exp()],
            principal: [principal[0] + right * corner * focal[0], principal[1] + down * corner * focal[1]],
            terms,
            sweep: [sweep[0] + sweep_right / corner, sweep[1] + sweep_down / corner],
        }
    }
}

impl Camera {
    /// A pinhole gets a lens that distorts, and a panorama stays as it is.
    pub(crate) fn recalibrated(self, delta: CalibrationDelta<f64>) -> Self {
        if self.lens.is_panoramic() || delta == [0.0; CALIBRATION_VALUES] {
            return self;
        }
        let (terms, sweep) = (self.lens.terms().1, self.shutter.map_or([0.0; 2], |shutter| shutter.sweep));
        let Calibration { focal, principal, terms: [k1, k2, k3, k4, k5, k6, k7, p1, p2], sweep } =
            Calibration { focal: self.focal, principal: self.principal, terms, sweep }
                .corrected(self.size.map(f64::from), delta);
        let (k, p) = ([k1, k2, k3, k4], [p1, p2]);
        let lens = match self.lens {
            Lens::FullOpenCv { .. } => Lens::FullOpenCv { k: [k1, k2, k3, k5, k6, k7], p },
            Lens::Fisheye { .. } => Lens::Fisheye { k },
            Lens::TangentialFisheye { .. } => Lens::TangentialFisheye { k, p },
            _ => Lens::OpenCv { k, p },
        };
        Self { focal, principal, lens, shutter: self.shutter.map(|shutter| Shutter { sweep, ..shutter }), ..self }
    }

    /// Whether the two are calibrated alike, though their pictures may have been shrunk: one physical camera,
    /// presumably.
    pub(crate) fn is_calibrated_as(&self, other: &Self) -> bool {
        let agrees = |axis: usize| {
            let [own, others] = [self, other].map(|camera| camera.principal[axis] / camera.focal[axis]);
            (own - others).abs() <= 1e-9 * own.abs()
        };
        self.lens == other.lens && agrees(0) && agrees(1)
    }
}
