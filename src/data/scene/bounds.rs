//! The box in which a scene is modelled, and the map between the input's frame and the model's.

use glam::{DMat3, DVec3};
use hashfield_core::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::{Camera, Pose};

/// The largest `aabb_scale`: eight cascades.
pub(crate) const MAX_AABB_SCALE: u32 = 128;

/// An invertible similarity from the input's frame to *grid space*, and the scene's extent there.
///
/// In grid space the subject fills the unit cube [0, 1]³, which is the first cascade of the occupancy grid. Each
/// further cascade doubles the side, up to the whole scene: the cube of side [`aabb_scale`](Self::aabb_scale)
/// about (0.5, 0.5, 0.5). The map is kept in `f64`, so georeferenced coordinates lose nothing.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Unchecked")]
pub struct Bounds {
    center: [f64; 3],
    /// The input's x, y and z axes in grid space.
    axes: [[f64; 3]; 3],
    scale: f64,
    aabb_scale: u32,
    near: f64,
    /// Whether the centre and scale were found from the photos, where the input states neither.
    is_derived: bool,
}

#[derive(Deserialize)]
struct Unchecked {
    center: [f64; 3],
    axes: [[f64; 3]; 3],
    scale: f64,
    aabb_scale: u32,
    near: f64,
    #[serde(default)]
    is_derived: bool,
}

impl TryFrom<Unchecked> for Bounds {
    type Error = Error;

    fn try_from(Unchecked { center, axes, scale, aabb_scale, near, is_derived }: Unchecked) -> Result<Self> {
        Self { center, axes, scale, aabb_scale, near, is_derived }.checked()
    }
}

impl Bounds {
    /// Bounds whose unit cube is the input's cube of this `side` about `center`.
    ///
    /// # Errors
    /// If `center` is not finite, `side` is not positive, or `aabb_scale` is not a power of two from 1 to 128.
    pub fn new(center: [f64; 3], side: f64, aabb_scale: u32) -> Result<Self> {
        Self { center, axes: Pose::IDENTITY.axes, scale: side.recip(), aabb_scale, near: 0.0, is_derived: false }
            .checked()
    }

    /// States that nothing lies within `distance` of a training camera, in the input's units.
    ///
    /// # Errors
    /// If `distance` is negative or not finite.
    pub fn with_near(self, distance: f64) -> Result<Self> {
        Self { near: distance * self.scale, ..self }.checked()
    }

    /// The point of the input's frame at the middle of the box.
    pub fn center(&self) -> [f64; 3] {
        self.center
    }

    /// Units of grid space per unit of the input.
    pub fn scale(&self) -> f64 {
        self.scale
    }

    /// The side of the whole scene in grid space: a power of two from 1 to 128.
    pub fn aabb_scale(&self) -> u32 {
        self.aabb_scale
    }

    /// The number of cascades: 1 + log₂ `aabb_scale`.
    pub fn cascades(&self) -> u32 {
        self.aabb_scale.ilog2() + 1
    }

    /// The distance in grid space within which a training camera sees nothing; 0 if that is not known.
    pub fn near(&self) -> f64 {
        self.near
    }

    /// A point of the input's frame in grid space.
    pub fn to_grid(&self, point: [f64; 3]) -> [f64; 3] {
        (self.rotation() * (DVec3::from(point) - DVec3::from(self.center)) * self.scale + 0.5).into()
    }

    /// A point of grid space in the input's frame.
    pub fn from_grid(&self, point: [f64; 3]) -> [f64; 3] {
        (self.rotation().transpose() * (DVec3::from(point) - 0.5) / self.scale + DVec3::from(self.center)).into()
    }

    /// A camera of the input's frame in grid space.
    pub fn camera_to_grid(&self, camera: &Camera) -> Camera {
        let pose = Pose::new(self.rotation() * camera.pose.rotation(), self.to_grid(camera.pose.position).into());
        Camera { pose, shutter: camera.shutter.map(|shutter| shutter.scaled(self.scale)), ..*camera }
    }

    /// A camera of grid space in the input's frame.
    pub fn camera_from_grid(&self, camera: &Camera) -> Camera {
        let Camera { pose, shutter, .. } = *camera;
        let pose = Pose::new(self.rotation().transpose() * pose.rotation(), self.from_grid(pose.position).into());
        Camera { pose, shutter: shutter.map(|shutter| shutter.scaled(self.scale.recip())), ..*camera }
    }

    pub(crate) fn derived(self, is_derived: bool) -> Self {
        Self { is_derived, ..self }
    }

    /// Whether other tools have the same grid space for the scene, because its input states it.
    pub(crate) fn is_stated(&self) -> bool {
        !self.is_derived
    }

    /// The same grid space, with as many cascades as there can be.
    pub(crate) fn widest(self) -> Self {
        Self { aabb_scale: MAX_AABB_SCALE, ..self }
    }

    /// The same box, with grid space turned about its middle.
    pub(crate) fn turned(self, rotation: DMat3) -> Self {
        Self { axes: (rotation * self.rotation()).to_cols_array_2d(), ..self }
    }

    /// Whether any of the box appears in a camera of the input's frame.
    pub(crate) fn is_seen_by(&self, camera: &Camera) -> bool {
        let camera = self.camera_to_grid(camera);
        let (eye, half) = (camera.pose.eye() - 0.5, f64::from(self.aabb_scale) / 2.0);
        let meets_box = |direction: DVec3| {
            let (a, b) = ((-half - eye) / direction, (half - eye) / direction);
            a.min(b).max_element().max(0.0) < a.max(b).min_element()
        };
        // A distant box can slip between the rays, and a close one can have its centre out of view.
        camera.sees([0.5; 3])
            || camera.lattice(17).filter_map(|pixel| camera.ray(pixel)).any(|ray| meets_box(ray.direction.into()))
    }

    pub(crate) fn rotation(&self) -> DMat3 {
        DMat3::from_cols_array_2d(&self.axes)
    }

    fn checked(self) -> Result<Self> {
        let Self { center, axes, scale, aabb_scale, near, .. } = self;
        let cause = if !(Pose { axes, position: center }).is_rigid() {
            format!("the scene's centre is {center:?} and its axes are {axes:?}; they must be finite and orthonormal")
        } else if !(scale.is_normal() && scale > 0.0) {
            format!("the scene's side is {}; it must be positive and finite", scale.recip())
        } else if !aabb_scale.is_power_of_two() || aabb_scale > MAX_AABB_SCALE {
            format!("aabb_scale is {aabb_scale}; it must be a power of two from 1 to {MAX_AABB_SCALE}")
        } else if !(0.0..f64::INFINITY).contains(&near) {
            format!("the near distance is {}; it must be finite and not negative", near / scale)
        } else {
            return Ok(self);
        };
        Err(Error::invalid(cause))
    }
}
