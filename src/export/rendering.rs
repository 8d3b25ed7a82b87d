//! What a film or a compositor needs of a rendering besides.

use crate::data::mesh::spread;
use crate::nerf::Rendering;
use crate::{Camera, ColorSpace, Error, FloatPicture, Result};

impl Rendering {
    /// The mean of so many renderings of a camera's view, each through another point of its pixels. Depth is weighted
    /// by opacity. One sample is the pixel's centre.
    ///
    /// # Errors
    /// If `samples` is not from 1 to 1024, or as `render`.
    pub fn supersampled(camera: &Camera, samples: u32, render: impl Fn(&Camera) -> Result<Self>) -> Result<Self> {
        if !(1..=1024).contains(&samples) {
            return Err(Error::invalid(format!("a pixel must have from 1 to 1024 samples, not {samples}")));
        }
        if samples == 1 {
            return render(camera);
        }
        // About their own mean, so that the picture does not move.
        let points: Vec<[f32; 2]> = (0..samples).map(spread).collect();
        let mean = [0, 1].map(|axis| points.iter().map(|point| point[axis]).sum::<f32>() / samples as f32);
        let (mut color, mut opacity, mut depth) = (Vec::new(), Vec::new(), Vec::new());
        let add = |sums: &mut Vec<f32>, values: &[f32]| {
            sums.resize(values.len(), 0.0);
            sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += value / samples as f32);
        };
        let mut space = ColorSpace::Srgb;
        for point in points {
            let principal = [0, 1].map(|axis| camera.principal[axis] + f64::from(mean[axis] - point[axis]));
            let one = render(&Camera { principal, ..*camera })?;
            let weighted: Vec<_> = one.depth.values().iter().zip(one.opacity.values()).map(|(a, b)| a * b).collect();
            space = one.color.space();
            add(&mut color, one.color.values());
            add(&mut opacity, one.opacity.values());
            add(&mut depth, &weighted);
        }
        depth
            .iter_mut()
            .zip(&opacity)
            .filter(|(_, opacity)| **opacity > 0.0)
            .for_each(|(depth, opacity)| *depth /= opacity);
        Ok(Self {
            color: FloatPicture::new(camera.size, 4, space, color)?,
            opacity: FloatPicture::new(camera.size, 1, ColorSpace::Data, opacity)?,
            depth: FloatPicture::new(camera.size, 1, ColorSpace::Data, depth)?,
        })
    }

    /// The depth along the axis of the `camera` that rendered it, as a z-buffer has it.
    ///
    /// # Errors
    /// If the camera has another size.
    pub fn z_depth(&self, camera: &Camera) -> Result<FloatPicture> {
        let along_axis = |(index, depth): (u32, &f32)| {
            let pixel = [index % camera.size[0], index / camera.size[0]].map(|at| f64::from(at) + 0.5);
            camera.local_ray(pixel).map_or(0.0, |ray| depth * ray.z as f32)
        };
        FloatPicture::new(camera.size, 1, ColorSpace::Data, (0..).zip(self.depth.values()).map(along_axis).collect())
    }
}
