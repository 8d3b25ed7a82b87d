//! Signed distance fields: a mesh or a point cloud in; distances, normals, pictures and closed meshes out.
//!
//! ```no_run
//! use hashfield::sdf::{Budget, Sdf};
//! use hashfield::{Mesh, MeshOptions};
//! # fn example(device: &hashfield::Device) -> hashfield::Result<()> {
//! let sdf = Sdf::train(device, &Mesh::open("scan.ply")?, Budget::Seconds(5.0))?;
//! let nearest = sdf.query(&[[0.1, 0.2, 0.3]])?[0];
//! println!("{} away, along {:?}", nearest.distance, nearest.normal);
//! sdf.mesh(&MeshOptions::new())?.save("closed.glb")?;
//! # Ok(()) }
//! ```
//!
//! [`SdfTrainer`] trains step by step, with progress, checkpoints and an [`SdfConfig`].

mod config;
mod evaluate;
mod file;
mod identity;
mod options;
mod query;
mod render;
mod samples;
mod trainer;

use std::fmt;
use std::ops::ControlFlow;
use std::sync::OnceLock;

use crate::Real;
use crate::model::{FieldModel, Model};
use crate::{Device, Error, Result};
use glam::DVec3;

pub use crate::train::Budget;
pub use crate::train::Progress;
pub use config::{SdfConfig, SdfKind};
pub use evaluate::Evaluation;
pub use file::Summary;
pub use options::SdfOptions;
pub use query::Nearest;
pub use trainer::{SdfTask, SdfTrainer};

use self::config::Recipe;
use super::thumbnail::Thumbnail;
use crate::data::mesh::TriangleBvh;
use crate::rays::Triple;
use crate::train::Spent;
use crate::{Bounds, Mesh};

/// The side of the field's cube, over the longest side of the input's box.
const MARGIN: f64 = 1.125;

/// A signed distance field on a device. Distances are negative inside a body, and in the walls of a room.
pub struct Sdf {
    recipe: Recipe,
    field: FieldModel,
    parameters: Model,
    place: Place,
    spent: Spent,
    thumbnail: Option<Thumbnail>,
    /// Its surface, once a query from beyond its cube has needed it.
    bvh: OnceLock<Option<TriangleBvh>>,
}

impl Sdf {
    /// Fits a field to a mesh or a point cloud, with the defaults. Waits until the budget is spent.
    ///
    /// # Errors
    /// As [`SdfOptions::start`] and [`SdfTrainer::run`].
    pub fn train(device: &Device, mesh: &Mesh, budget: Budget) -> Result<Self> {
        let mut trainer = SdfTrainer::options().budget(budget).start(device, mesh)?;
        trainer.run(|_| ControlFlow::Continue(()))?;
        Ok(trainer.into_model())
    }

    /// The cube that the field was trained in, in the input's frame.
    pub fn bounds(&self) -> &Bounds {
        &self.place.bounds
    }

    /// The distance at a point of grid space, in its units. It is negative in what the surface encloses, even in a room.
    fn distance<'t>(&self, point: Triple<'t>) -> Real<'t> {
        self.field.at(&self.parameters, &point)[0]
    }

    /// The same with its gradient.
    fn distance_and_slope<'t>(&self, point: Triple<'t>) -> (Real<'t>, Triple<'t>) {
        let distance = self.distance(point);
        let slope = distance.thread().gradient(&[(distance, distance.constant(1.0))], &point);
        (distance, [slope[0], slope[1], slope[2]])
    }
}

impl fmt::Debug for Sdf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sdf")
            .field("parameters", &self.parameters.layout().flat_len())
            .field("steps", &self.spent.steps)
            .finish_non_exhaustive()
    }
}

/// Where a body is in the input's frame.
#[derive(Clone, Copy)]
struct Place {
    /// The lowest and highest corners of its box.
    extent: [DVec3; 2],
    /// A cube around that. Its axes are the input's.
    bounds: Bounds,
}

impl Place {
    fn new(extent: [[f64; 3]; 2]) -> Result<Self> {
        let extent @ [low, high] = extent.map(DVec3::from);
        let side = MARGIN * (high - low).max_element();
        if !((1e-30..1e30).contains(&side) && low.cmple(high).all()) {
            return Err(Error::invalid(format!(
                "there is no surface to fit between {low} and {high}: its size must be from 1e-30 to 1e30"
            )));
        }
        Ok(Self { extent, bounds: Bounds::new(low.midpoint(high).into(), side, 1)? })
    }

    fn of(mesh: &Mesh) -> Result<Self> {
        Self::new(mesh.extent().ok_or_else(|| Error::invalid("there is no surface: the mesh is empty"))?)
    }

    fn diagonal(&self) -> f64 {
        self.extent[0].distance(self.extent[1])
    }

    /// The box, grown on each side by this share of its diagonal.
    fn padded(&self, share: f64) -> [DVec3; 2] {
        let margin = share * self.diagonal();
        [self.extent[0] - margin, self.extent[1] + margin]
    }

    /// The box in which the field's surface is looked for.
    fn search_box(&self) -> [DVec3; 2] {
        self.padded(0.02)
    }

    fn grid_point(&self, point: DVec3) -> DVec3 {
        (point - DVec3::from(self.bounds.center())) * self.bounds.scale() + 0.5
    }
}
