//! Meshes and point clouds that are ready to use, from a model of photos.
//!
//! All that is asked of the model is to render. Its views from where the photos were taken say where the subject is, which
//! parts of a surface were ever seen, and what colour they have.

mod atlas;
mod fusion;
mod paint;
mod prune;
mod simplify;
mod subject;
mod view;

use glam::DVec3;

use self::atlas::Atlas;
use self::fusion::Fusion;
use self::view::{View, Viewer};
use crate::nerf::Nerf;
use crate::{Error, Mesh, MeshOptions, Result};

/// The triangles of a textured mesh, unless a number is given, and the most that can be. Unwrapping more takes very long.
const TEXTURED_TRIANGLES: u32 = 100_000;
const MAX_TEXTURED_TRIANGLES: u32 = 1_000_000;

/// The default resolution for an object that will be simplified. With half as many cells, lego's plates have holes.
const FINE_RESOLUTION: u32 = 512;

const MAX_POINTS: u32 = 100_000_000;

/// How to turn a model of photos into a mesh or a point cloud.
///
/// ```no_run
/// # fn example(nerf: &hashfield::nerf::Nerf) -> hashfield::Result<()> {
/// let options = hashfield::export::AssetOptions::new().triangles(50_000).texture(2048);
/// options.mesh(nerf)?.save("fox.glb")
/// # }
/// ```
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct AssetOptions {
    surface: MeshOptions,
    triangles: Option<u32>,
    texture: Option<u32>,
}

impl AssetOptions {
    /// The closed surface of the whole subject, without floaters and without the pieces that no photo shows.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the resolution, the box and the other options of the surface.
    pub fn surface(self, surface: MeshOptions) -> Self {
        Self { surface, ..self }
    }

    /// Simplifies the mesh to at most so many triangles, and spends them only on what the photos show. It is open
    /// where they show nothing.
    pub fn triangles(self, count: u32) -> Self {
        Self { triangles: Some(count), ..self }
    }

    /// Unwraps the mesh, and bakes the model's colours into a square texture with a side of 64 to 8192 pixels. Unless
    /// [`triangles`](Self::triangles) says otherwise, it has 100,000.
    pub fn texture(self, side: u32) -> Self {
        Self { texture: Some(side), ..self }
    }

    /// Checks the options, as making a mesh does first.
    ///
    /// # Errors
    /// If one is outside its range.
    pub fn validate(&self) -> Result<()> {
        let cause = match (self.triangles, self.texture) {
            (Some(count @ ..4), _) => format!("a mesh needs at least 4 triangles, not {count}"),
            (_, Some(side @ (..64 | 8193..))) => format!("a texture's side must be from 64 to 8192 pixels, not {side}"),
            (Some(count), Some(_)) if count > MAX_TEXTURED_TRIANGLES => {
                format!("a textured mesh may have at most {MAX_TEXTURED_TRIANGLES} triangles, not {count}")
            }
            _ => return self.surface.validate(),
        };
        Err(Error::invalid(cause))
    }

    /// The mesh, in the input's frame and at its scale, with normals and with colours or a texture. Waits for the device.
    ///
    /// # Errors
    /// If an option is [invalid](Self::validate), or the texture is too small for the triangles.
    pub fn mesh(&self, model: &Nerf) -> Result<Mesh> {
        let (viewer, options) = self.survey(model)?;
        let Some(triangles) = self.triangles.or(self.texture.map(|_| TEXTURED_TRIANGLES)) else {
            return Ok(prune::keep_seen_pieces(model.mesh(&options)?, &viewer.depth_views()?, viewer.precision()));
        };
        let mesh = seen_surface(&viewer, &options)?.simplified(triangles)?;
        match self.texture.filter(|_| !mesh.triangles().is_empty()) {
            Some(side) => Atlas::unwrap(&mesh, side)?.bake(&viewer),
            None => paint::vertices(mesh, &viewer),
        }
    }

    /// `count` points with normals and colours, spread evenly over what the photos show. Waits for the device.
    ///
    /// # Errors
    /// If an option is [invalid](Self::validate), or `count` is more than 100 million.
    pub fn points(&self, model: &Nerf, count: u32) -> Result<Mesh> {
        if count > MAX_POINTS {
            return Err(Error::invalid(format!("a cloud may have at most {MAX_POINTS} points, not {count}")));
        }
        let (viewer, options) = self.survey(model)?;
        paint::vertices(seen_surface(&viewer, &options)?.sample(count).with_up(model.up()), &viewer)
    }

    /// What looks at the subject's box, and the options of the surface within it.
    fn survey<'a>(&self, model: &'a Nerf) -> Result<(Viewer<'a>, MeshOptions)> {
        self.validate()?;
        let [low, high] = self.surface.crop.map_or_else(|| subject::extent(model), |crop| Ok(crop.map(DVec3::from)))?;
        let is_fine = model.bounds().aabb_scale() == 1 && (self.triangles.is_some() || self.texture.is_some());
        let resolution =
            self.surface.resolution.unwrap_or(if is_fine { FINE_RESOLUTION } else { MeshOptions::RESOLUTION });
        let options = self.surface.resolution(resolution).crop(low.into(), high.into());
        Ok((Viewer::new(model, [low, high], resolution), options))
    }
}

/// What the photos show of the surface. Among surroundings, a radiance field's density is ragged, so unless the user has
/// chosen a level of it, the surface is where its rays end. An object's is crisp, and keeps thinner parts.
fn seen_surface(viewer: &Viewer, options: &MeshOptions) -> Result<Mesh> {
    let (model, views): (_, Vec<View>) = (viewer.model, viewer.depth_views()?);
    let mesh = match model.is_neus() || model.bounds().aabb_scale() == 1 || options.density.is_some() {
        true => model.mesh(options)?,
        false => options.extract(&Fusion::new(&views, viewer.extent, viewer.cell))?.with_up(model.up()),
    };
    Ok(prune::keep_seen_parts(mesh, &views, viewer.precision()))
}
