//! Fields fitted to pictures and volumes.
//!
//! ```no_run
//! use hashfield::FloatPicture;
//! use hashfield::fit::{Budget, Fit};
//! # fn example(device: &hashfield::Device) -> hashfield::Result<()> {
//! let photo = FloatPicture::open("photo.png")?;
//! let fit = Fit::train(device, &photo, Budget::Steps(1000))?;
//! println!("{:.2} dB", fit.evaluate(&photo)?.psnr);
//! fit.render([1536, 1024])?.save("larger.png")?;
//! # Ok(()) }
//! ```
//!
//! A [`Volume`](crate::Volume), a [`Series`](crate::Series) or a [`Material`](crate::Material) goes through the same calls.
//! [`FitOptions`] makes a [`FitTrainer`], which trains step by step, with progress, checkpoints and a [`FitConfig`].

mod config;
mod domain;
mod file;
mod fills;
mod identity;
mod image;
mod material;
mod options;
mod raster;
mod samples;
mod series;
mod shown;
#[cfg(test)]
mod tests;
mod trainer;
mod volume;

use std::fmt;
use std::ops::ControlFlow;
use std::time::Duration;

use web_time::Instant;

use crate::{Device, Error, Result, block_on};
use serde::Serialize;

pub use crate::train::Budget;
pub use crate::train::Progress;
pub use config::{FitConfig, FitKind};
pub use domain::Coding;
pub use file::Summary;
pub use options::FitOptions;
pub use raster::Signal;
pub use trainer::{FitTask, FitTrainer};

use self::domain::Domain;
use self::raster::{Numbers, Values, centre};
use super::thumbnail::Thumbnail;
use crate::train::Spent;
use crate::{Array, Field, FieldConfig};

/// The most values in one launch of a rendering.
const CHUNK_VALUES: usize = 1 << 22;

/// A field that stands for a [`FloatPicture`](crate::FloatPicture), a [`Volume`](crate::Volume) or a
/// [`Material`](crate::Material).
pub struct Fit<S: Signal> {
    field: Field,
    account: Account<S>,
}

/// All that a model is besides its field.
struct Account<S: Signal> {
    config: FieldConfig,
    domain: Domain<S>,
    spent: Spent,
    thumbnail: Option<Thumbnail>,
}

/// How well a model reproduces a signal, over all its samples.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Evaluation {
    /// The peak signal-to-noise ratio in dB. A picture's colours are compared on black in sRGB, where the peak is
    /// white. For other channels, and colours far from 0 to 1, it is the span of the true values. Fill values that come
    /// back do not count.
    pub psnr: f64,
    /// The structural similarity of a picture.
    pub ssim: Option<f64>,
    /// The time that the device took for all samples, in milliseconds, without the copies to and from it.
    pub ms_per_frame: f64,
}

impl<S: Signal> Fit<S> {
    /// Trains a model with the defaults. Waits until the budget is spent.
    ///
    /// # Errors
    /// As [`FitOptions::start`] and [`FitTrainer::run`].
    pub fn train(device: &Device, signal: &S, budget: Budget) -> Result<Self> {
        let mut trainer = FitOptions::new().budget(budget).start(device, signal)?;
        trainer.run(|_| ControlFlow::Continue(()))?;
        Ok(trainer.into_model())
    }

    /// The size of the signal that it was trained on.
    pub fn size(&self) -> S::Size {
        self.account.domain.size
    }

    /// The field itself. Its inputs run from 0 to 1 between the signal's edges. Its outputs are as the
    /// [`Summary`] says: for a photo its sRGB values, and for a volume shares of each channel's range. It knows nothing of
    /// fill values.
    pub fn field(&self) -> &Field {
        &self.field
    }

    /// Premultiplied sRGB and alpha that show the signal at `positions`, which are rows of the [field](Self::field)'s
    /// inputs. Data is shown as shares of its range: the first channel in grey, or the first three in colour. Waits for
    /// the device.
    ///
    /// # Errors
    /// If `positions` is not whole rows.
    pub fn colors(&self, positions: &[f32]) -> Result<Vec<[f32; 4]>> {
        block_on(self.colors_async(positions))
    }

    /// As [`colors`](Self::colors), without blocking.
    pub async fn colors_async(&self, positions: &[f32]) -> Result<Vec<[f32; 4]>> {
        self.account.colors(&self.field, positions).await
    }

    /// The signal at any size, in its own colour space or units, and within the range that each channel had. Waits for
    /// the device.
    ///
    /// # Errors
    /// If no signal can have that size.
    pub fn render(&self, size: S::Size) -> Result<S> {
        Ok(self.render_timed(size)?.0)
    }

    /// Renders the model at the size of `truth`, and compares them. Waits for the device.
    ///
    /// # Errors
    /// If `truth` has other channels than the model.
    pub fn evaluate(&self, truth: &S) -> Result<Evaluation> {
        let (size, channels) = (truth.shape().0, truth.samples(&self.account.domain.label).channels);
        if channels != self.field.outputs() {
            return Err(Error::invalid(format!(
                "the {} has {channels} channels, but the model has {}",
                S::KIND,
                self.field.outputs()
            )));
        }
        let (rendered, time) = self.render_timed(size)?;
        let (psnr, ssim) = rendered.scores(truth)?;
        Ok(Evaluation { psnr, ssim, ms_per_frame: 1e3 * time.as_secs_f64() })
    }

    fn render_timed(&self, size: S::Size) -> Result<(S, Duration)> {
        let (device, domain, channels) = (self.field.device(), &self.account.domain, self.field.outputs());
        let (sides, count) = (size.as_ref(), S::count(size, channels)?);
        // Compiles the kernel before the clock starts.
        self.field.infer(&Array::zeros(device, 1, sides.len())?)?;
        let mut numbers =
            if domain.needs_f64() { Numbers::Double(Vec::new().into()) } else { Numbers::Single(Vec::new().into()) };
        let mut time = Duration::ZERO;
        let chunk = CHUNK_VALUES / channels.max(sides.len());
        for first in (0..count).step_by(chunk) {
            let centres: Vec<_> = (first..count.min(first + chunk)).flat_map(|index| centre(index, sides)).collect();
            let positions = Array::new(device, sides.len(), &centres)?;
            let mut outputs = Array::zeros(device, positions.rows(), channels)?;
            device.finish()?;
            let start = Instant::now();
            self.field.infer_into(&positions, &mut outputs)?;
            device.finish()?;
            time += start.elapsed();
            numbers.extend(domain.restore(&centres, &outputs.to_vec()?));
        }
        Ok((S::assemble(size, &domain.label, Values { channels, numbers })?, time))
    }
}

impl<S: Signal> Account<S> {
    async fn colors(&self, field: &Field, positions: &[f32]) -> Result<Vec<[f32; 4]>> {
        let outputs = field.infer(&Array::new(field.device(), field.inputs(), positions)?)?.read()?.await?;
        let (samples, shown) = (self.domain.restore(positions, &outputs), S::shown(&self.domain));
        Ok(samples.chunks(field.outputs()).map(|row| shown.color(&self.domain, row)).collect())
    }
}

impl<S: Signal> fmt::Debug for Fit<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Fit")
            .field("size", &self.size().as_ref())
            .field("field", &self.field)
            .field("steps", &self.account.spent.steps)
            .finish_non_exhaustive()
    }
}
