//! Cameras: where a picture was taken from, and which ray each of its pixels saw.

pub(crate) mod calibration;
pub(crate) mod device;
mod lens;
mod optics;
mod pose;
pub(crate) mod pose_delta;
mod shutter;

use glam::{DVec2, DVec3};
use hashfield_core::{Error, Result};
use serde::{Deserialize, Serialize};

pub use lens::Lens;
pub use pose::Pose;
pub use shutter::Shutter;

use crate::data::picture::check_size;

/// A half-line in the frame of the camera's pose.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ray {
    /// Where it starts.
    pub origin: [f64; 3],
    /// Where it points; of unit length.
    pub direction: [f64; 3],
}

/// A picture's size, its lens and its pose.
///
/// Pixel positions are continuous and start at the top left corner: the first pixel's centre is (0.5, 0.5).
///
/// ```
/// use hashfield::{Camera, Pose};
///
/// let pose = Pose::look_at([4.0, 0.0, 0.0], [0.0; 3], [0.0, 0.0, 1.0]);
/// let camera = Camera::pinhole([640, 480], 60f64.to_radians()).with_pose(pose);
/// assert_eq!(camera.project([0.0; 3]), Some([320.0, 240.0]));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Camera {
    /// Width and height in pixels.
    pub size: [u32; 2],
    /// Focal lengths along x and y: pixels per unit of the lens's image plane.
    pub focal: [f64; 2],
    /// The pixel position of the optical axis.
    pub principal: [f64; 2],
    /// How directions map to the image plane.
    pub lens: Lens,
    /// Where the camera stands and how it is turned.
    pub pose: Pose,
    /// When the picture is taken, in any unit, if the scene moves.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time: Option<f64>,
    /// How it moves while it takes the picture, if it does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shutter: Option<Shutter>,
}

impl Camera {
    /// A camera at the origin, looking along +z, whose optical axis meets the middle of the picture.
    pub fn new(size: [u32; 2], focal: [f64; 2], lens: Lens) -> Self {
        let principal = size.map(|side| f64::from(side) / 2.0);
        Self { size, focal, principal, lens, pose: Pose::IDENTITY, time: None, shutter: None }
    }

    /// A pinhole camera with square pixels that sees `fov_x` radians from its left edge to its right.
    pub fn pinhole(size: [u32; 2], fov_x: f64) -> Self {
        Self::new(size, [f64::from(size[0]) / 2.0 / (fov_x / 2.0).tan(); 2], Lens::Pinhole)
    }

    /// An equirectangular camera that sees the whole sphere.
    pub fn panorama(size: [u32; 2]) -> Self {
        use std::f64::consts::{PI, TAU};
        Self::new(size, [f64::from(size[0]) / TAU, f64::from(size[1]) / PI], Lens::Equirectangular)
    }

    /// The same camera in another place.
    #[must_use]
    pub fn with_pose(self, pose: Pose) -> Self {
        Self { pose, ..self }
    }

    /// The same camera at another time.
    #[must_use]
    pub fn at_time(self, time: f64) -> Self {
        Self { time: Some(time), ..self }
    }

    /// The same camera, moving while it takes the picture.
    #[must_use]
    pub fn with_shutter(self, shutter: Shutter) -> Self {
        Self { shutter: Some(shutter), ..self }
    }

    /// The same view stretched over another number of pixels.
    #[must_use]
    pub fn resized(self, size: [u32; 2]) -> Self {
        let stretch = |v: [f64; 2]| [0, 1].map(|i| v[i] * f64::from(size[i]) / f64::from(self.size[i]));
        Self { size, focal: stretch(self.focal), principal: stretch(self.principal), ..self }
    }

    /// The camera of [`Picture::downscaled`](crate::Picture::downscaled): each pixel covers `factor`² of the
    /// original's, and rows and columns left over at the bottom and right are cut off.
    ///
    /// # Errors
    /// If `factor` is 0 or leaves no pixel.
    pub fn downscaled(self, factor: u32) -> Result<Self> {
        let size = crate::data::picture::downscaled_size(self.size, factor)?;
        let shrink = |v: [f64; 2]| v.map(|v| v / f64::from(factor));
        Ok(Self { size, focal: shrink(self.focal), principal: shrink(self.principal), ..self })
    }

    /// The ray through a pixel position in the middle of its exposure, or `None` where the lens forms no image.
    pub fn ray(&self, pixel: [f64; 2]) -> Option<Ray> {
        let pose = self.pose_for(pixel);
        Some(Ray { origin: pose.position, direction: (pose.rotation() * self.local_ray(pixel)?).into() })
    }

    /// The pixel position at which a point appears, which may lie outside the picture, or `None` if the lens
    /// cannot see that way.
    pub fn project(&self, point: [f64; 3]) -> Option<[f64; 2]> {
        let mut local = self.pose.to_local(point.into()).try_normalize()?;
        // The row decides when a point is seen, and so where. It moves far more slowly than the shutter.
        for _ in 0..self.shutter.map_or(0, |_| 8) {
            local = self.pose_for(self.local_pixel(local).into()).to_local(point.into()).try_normalize()?;
        }
        let pixel = self.local_pixel(local).into();
        // Far from the axis a distortion polynomial turns back, and lands on pixels that see something else.
        (self.local_ray(pixel)?.distance(local) <= optics::TOLERANCE).then_some(pixel)
    }

    /// Whether a point appears inside the picture.
    pub fn sees(&self, point: [f64; 3]) -> bool {
        self.project(point).is_some_and(|pixel| (0..2).all(|i| (0.0..=f64::from(self.size[i])).contains(&pixel[i])))
    }

    /// Checks a camera whose fields were set by hand.
    ///
    /// # Errors
    /// If a side is outside 1 to 65,535, a focal length is not positive, a number is not finite, or the pose's
    /// axes are not orthonormal.
    pub fn validate(&self) -> Result<()> {
        check_size(self.size).map_err(Error::invalid)?;
        let cause = if !self.focal.iter().all(|f| f.is_finite() && *f > 0.0) {
            format!("the focal lengths are {:?}; they must be positive", self.focal)
        } else if !self.principal.iter().all(|c| c.is_finite()) {
            format!("the principal point is {:?}; it must be finite", self.principal)
        } else if !self.lens.terms().1.iter().all(|k| k.is_finite()) {
            format!("the lens is {:?}; its coefficients must be finite", self.lens)
        } else if let Some(time) = self.time.filter(|time| !time.is_finite()) {
            format!("the time is {time}; it must be finite")
        } else if let Some(shutter) = self.shutter.filter(|it| !it.numbers().iter().all(|x| x.is_finite())) {
            format!("the shutter is {shutter:?}; it must be finite")
        } else if !self.pose.is_rigid() {
            format!("the pose is {:?}; it must be finite, with orthonormal axes", self.pose)
        } else {
            return Ok(());
        };
        Err(Error::invalid(cause))
    }

    /// Its pose in the middle of the exposure of a pixel position.
    fn pose_for(&self, pixel: [f64; 2]) -> Pose {
        let time = |shutter: &Shutter| self.on_plane(pixel).dot(shutter.sweep.into());
        self.shutter.map_or(self.pose, |shutter| shutter.pose_at(self.pose, time(&shutter)))
    }

    fn on_plane(&self, pixel: [f64; 2]) -> DVec2 {
        (DVec2::from(pixel) - DVec2::from(self.principal)) / DVec2::from(self.focal)
    }

    /// The unit direction through a pixel position, in the camera's own axes.
    pub(crate) fn local_ray(&self, pixel: [f64; 2]) -> Option<DVec3> {
        let (kind, terms) = self.lens.terms();
        let (direction, error) = optics::unproject(kind, &terms, self.on_plane(pixel).into());
        let direction = DVec3::from(direction);
        (error <= optics::TOLERANCE && direction.is_finite()).then_some(direction)
    }

    /// The pixel position of a unit direction in the camera's own axes. Meaningless if the lens cannot see that way.
    pub(crate) fn local_pixel(&self, direction: DVec3) -> DVec2 {
        let (kind, terms) = self.lens.terms();
        let plane = DVec2::from(optics::project(kind, &terms, direction.into()));
        plane * DVec2::from(self.focal) + DVec2::from(self.principal)
    }

    /// The picture's width and height over the focal length: about the angles that they span, in radians.
    pub(crate) fn spans(&self) -> DVec2 {
        DVec2::from(self.size.map(f64::from)) / DVec2::from(self.focal)
    }

    /// The pixel positions of a lattice of `n` × `n` points that reaches the picture's edges.
    pub(crate) fn lattice(&self, n: u32) -> impl Iterator<Item = [f64; 2]> + Clone + use<> {
        let step = self.size.map(|side| f64::from(side) / f64::from(n - 1));
        (0..n * n).map(move |i| [f64::from(i % n) * step[0], f64::from(i / n) * step[1]])
    }
}
