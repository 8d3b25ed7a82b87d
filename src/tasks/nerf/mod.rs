//! Neural radiance fields: posed photos in, new views out.
//!
//! ```no_run
//! use hashfield::nerf::{Budget, Nerf};
//! # fn example(device: &hashfield::Device) -> hashfield::Result<()> {
//! let scene = hashfield::Scene::open("lego")?;
//! let nerf = Nerf::train(device, &scene, Budget::Seconds(15.0))?;
//! println!("{:.2} dB", nerf.evaluate(scene.test())?.psnr);
//! nerf.render(&nerf.orbit(1)[0])?.color.save("view.png")?;
//! # Ok(()) }
//! ```
//!
//! [`NerfTrainer`] trains step by step, with progress, checkpoints and a [`NerfConfig`].

mod align;
mod backdrop;
mod check;
mod config;
mod control;
mod defaults;
mod depth;
mod draw;
mod feed;
mod file;
mod memory;
mod mesh;
mod motion;
mod octree;
mod options;
mod photos;
mod pixel;
mod prior;
mod progress;
mod proposal;
mod query;
mod radiance;
mod refine;
mod render;
mod schedule;
mod settings;
pub(super) mod shading;
mod size;
#[cfg(feature = "formats")]
mod snapshot;
mod split;
mod step;
mod stream;
mod tone;
mod trainer;
mod views;

use std::fmt;
use std::ops::ControlFlow;
use std::sync::Mutex;

use crate::model::Model;
use crate::{Device, Result};

pub use crate::train::Budget;
pub use config::{NerfConfig, NerfKind};
pub use file::Summary;
pub use options::NerfOptions;
pub use progress::{Metrics, Profile, Progress};
pub use query::Matter;
pub use refine::{Refine, RefinedView};
pub use render::{Evaluation, Rendering};
pub use split::Split;
pub use trainer::{NerfTask, NerfTrainer};

use self::backdrop::Backdrop;
use self::config::Recipe;
use self::pixel::Footprint;
use self::radiance::Radiance;
use self::refine::Corrections;
use self::render::Renderer;
use crate::rays::OccupancyGrid;
use crate::train::Spent;
use crate::{Bounds, Camera, Orbit, Scene};

/// A radiance field on a device, ready to render.
pub struct Nerf {
    recipe: Recipe,
    radiance: Radiance,
    parameters: Model,
    grid: OccupancyGrid,
    bounds: Bounds,
    orbit: Orbit,
    spent: Spent,
    backdrop: Option<Backdrop>,
    /// Whether its photos had no transparency.
    is_opaque: bool,
    /// `None` for a snapshot, and for a model that the first release saved.
    footprint: Option<Footprint>,
    split: Option<Split>,
    corrections: Option<Corrections>,
    /// The [moment](motion) that is shown unless a camera says otherwise.
    moment: f32,
    /// Made for the first view, and kept for those that it suits.
    renderer: Mutex<Option<Renderer>>,
}

impl Nerf {
    /// Trains a model on the scene's training frames, with the defaults, and logs what its [check](Self::check) finds.
    /// Waits until the budget is spent.
    ///
    /// # Errors
    /// As [`NerfOptions::start`] and [`NerfTrainer::run`].
    pub fn train(device: &Device, scene: &Scene, budget: Budget) -> Result<Self> {
        let mut trainer = NerfTrainer::options().budget(budget).start(device, scene)?;
        trainer.run(|_| ControlFlow::Continue(()))?;
        trainer.model().check(scene)?.iter().for_each(|fault| log::warn!("{fault}"));
        Ok(trainer.into_model())
    }

    /// The device that it lives on.
    pub fn device(&self) -> &Device {
        self.parameters.device()
    }

    /// Whether it was trained as a [surface](NerfOptions::neus).
    pub fn is_neus(&self) -> bool {
        self.recipe.neus.is_some()
    }

    /// Whether its colours may be of any brightness, as those of [such photos](crate::Frame::is_hdr) were.
    pub fn is_hdr(&self) -> bool {
        self.recipe.settings.hdr
    }

    /// The box that the model fills, in the input's frame.
    pub fn bounds(&self) -> &Bounds {
        &self.bounds
    }

    /// The sRGB colour behind the subject, if its photos had a plain one.
    pub fn backdrop(&self) -> Option<[u8; 3]> {
        self.backdrop.map(Backdrop::bytes)
    }

    /// The least distance between the samples that it was trained on, in the input's units.
    pub(crate) fn step_length(&self) -> f64 {
        f64::from(self.recipe.settings.step_length) / self.bounds.scale()
    }

    /// `count` cameras on a closed path among the views that the model was trained on.
    pub fn orbit(&self, count: usize) -> Vec<Camera> {
        self.orbit.cameras(count)
    }
}

impl fmt::Debug for Nerf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Nerf")
            .field("parameters", &self.radiance.parameters())
            .field("steps", &self.spent.steps)
            .finish_non_exhaustive()
    }
}
