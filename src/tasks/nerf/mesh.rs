//! A model's surface as a mesh.

use crate::{Error, Result, block_on};
use glam::{DVec3, Vec3};
use rayon::prelude::*;

use super::Nerf;
use crate::data::mesh::Surface;
use crate::rays::Sample;
use crate::tasks::probe::Probe;
use crate::{Mesh, MeshOptions};

/// The default surface lies where one of the shortest intervals that the model was trained on is this thick.
const SURFACE_THICKNESS: f32 = 0.1;

impl Nerf {
    /// The model's surface as a closed mesh with normals and colours, in the input's frame. By default it covers the
    /// unit cube of the [bounds](Self::bounds). Cavities are filled, as no photo shows them. Its [up](Mesh::up) is that
    /// of the photos. Waits for the device.
    ///
    /// # Errors
    /// If an option is [invalid](MeshOptions::validate), or is a density and the model is a NeuS.
    pub fn mesh(&self, options: &MeshOptions) -> Result<Mesh> {
        block_on(self.mesh_async(options))
    }

    /// As [`mesh`](Self::mesh), without blocking.
    pub async fn mesh_async(&self, options: &MeshOptions) -> Result<Mesh> {
        options.validate()?;
        if options.density.is_some() && self.is_neus() {
            return Err(Error::invalid("a density was given, but a NeuS's surface is the zero of its distance"));
        }
        let density = options.density.unwrap_or(SURFACE_THICKNESS / self.recipe.settings.step_length);
        // A room's air is meshed as a body, and then turned to face inwards.
        let is_room = self.recipe.neus.is_some_and(|neus| neus.inside);
        let levels = Probe::new("nerf_level", self.device(), usize::MAX, |point| {
            let (thread, sign) = (point[0].thread(), if is_room { -1.0 } else { 1.0 });
            thread.expect_coherent_rows();
            [self.radiance.level(self.state(thread), point, [sign, density], self.grid.is_occupied(point))]
        })?;
        let mesh = options.extract_async(&Shape { model: self, levels, is_room }).await?.with_up(self.orbit.up());
        Ok(if is_room { mesh.inverted() } else { mesh })
    }
}

struct Shape<'a> {
    model: &'a Nerf,
    levels: Probe<3, 1>,
    is_room: bool,
}

impl Shape<'_> {
    fn grid_point(&self, point: DVec3) -> [f32; 3] {
        self.model.bounds.to_grid(point.into()).map(|x| x as f32)
    }
}

impl Surface for Shape<'_> {
    fn extent(&self) -> [DVec3; 2] {
        let corner = |bits: u8| self.model.bounds.from_grid([0, 1, 2].map(|axis| f64::from(bits >> axis & 1)));
        let corners = (0..8).map(corner).map(DVec3::from);
        corners.fold([DVec3::MAX, DVec3::MIN], |[low, high], corner| [low.min(corner), high.max(corner)])
    }

    fn has_cavities(&self) -> bool {
        self.is_room
    }

    async fn levels(&self, points: &[DVec3]) -> Result<Vec<f32>> {
        let rows: Vec<_> = points.par_iter().map(|&point| self.grid_point(point)).collect();
        Ok(self.levels.run_async(&rows).await?.into_flattened())
    }

    /// What a camera that faces each vertex squarely sees there.
    async fn colors(&self, positions: &[[f64; 3]], normals: &[[f32; 3]]) -> Result<Vec<[u8; 3]>> {
        const CHUNK: usize = 1 << 18;
        let Nerf { parameters, radiance, bounds, recipe, .. } = self.model;
        let probe = Probe::new("nerf_color", parameters.device(), CHUNK, |[x, y, z, u, v, w]| {
            let thread = x.thread();
            thread.expect_coherent_rows();
            // A radiance field's colour is learned where rays end, which is behind where they first meet it.
            let depth = if self.model.is_neus() { 0.0 } else { self.model.recipe.settings.step_length };
            let [x, y, z] = [x + depth * u, y + depth * v, z + depth * w];
            let zero = thread.real(0.0);
            let sample = Sample::new([x, y, z], [u, v, w], zero, zero);
            let [_, color @ ..] = radiance.shade(self.model.state(thread), sample).values;
            color
        })?;
        let row = |(&position, &normal): (&[f64; 3], &[f32; 3])| {
            let [x, y, z] = self.grid_point(position.into());
            let inwards = if self.is_room { Vec3::from(normal) } else { -Vec3::from(normal) };
            let [u, v, w] = (bounds.rotation().as_mat3() * inwards).into();
            [x, y, z, u, v, w]
        };
        let mut colors = Vec::with_capacity(positions.len());
        for (positions, normals) in positions.chunks(CHUNK).zip(normals.chunks(CHUNK)) {
            let shaded = probe.run_async(&positions.iter().zip(normals).map(row).collect::<Vec<_>>()).await?;
            colors.extend(shaded.into_iter().map(|color| color.map(|x| recipe.settings.tone().to_byte(x))));
        }
        Ok(colors)
    }
}
