//! A model that cameras can look at.

use std::path::Path;

use hashfield::nerf::{Nerf, Rendering};
use hashfield::sdf::Sdf;
use hashfield::{Bounds, Camera, Device, RenderOptions, Result};

use crate::task::Task;

pub enum Viewed {
    Nerf(Box<Nerf>),
    Sdf(Box<Sdf>),
}

impl Viewed {
    pub fn load(device: &Device, path: &Path, task: Task) -> Result<Self> {
        Ok(match task {
            Task::Sdf => Self::Sdf(Sdf::load(device, path)?.into()),
            _ => Self::Nerf(Nerf::load(device, path)?.into()),
        })
    }

    pub fn bounds(&self) -> &Bounds {
        match self {
            Self::Nerf(model) => model.bounds(),
            Self::Sdf(model) => model.bounds(),
        }
    }

    pub fn orbit(&self, count: usize) -> Vec<Camera> {
        match self {
            Self::Nerf(model) => model.orbit(count),
            Self::Sdf(model) => model.orbit(count),
        }
    }

    pub fn render(&self, camera: &Camera, options: &RenderOptions) -> Result<Rendering> {
        match self {
            Self::Nerf(model) => model.render_with(camera, options),
            Self::Sdf(model) => model.render_with(camera, options),
        }
    }

    /// Only a model of photos has their cameras, their times and their range of light.
    pub fn as_nerf(&self) -> Option<&Nerf> {
        match self {
            Self::Nerf(model) => Some(model),
            Self::Sdf(_) => None,
        }
    }
}
