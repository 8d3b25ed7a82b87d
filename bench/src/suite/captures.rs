//! What real captures need: poses that are a little wrong, and more pixels than memory.

use std::f64::consts::PI;
use std::ops::ControlFlow::Continue;
use std::path::Path;
use std::time::Instant;

use hashfield::demo::{self, Demo};
use hashfield::nerf::{Budget, NerfOptions, NerfTrainer, Refine};
use hashfield::{Error, Frame, Picture, Pose, Result, Scene};
use rayon::prelude::*;

use super::Sheet;
use crate::row::{Row, Unit, mebibytes};

/// How far each training camera is turned, and the share of the PSNR that this costs which refinement is to win back.
const DEGREES: f64 = 0.5;
const RECOVERY: f64 = 2.0 / 3.0;

/// Every so many of lego's test views are scored.
const SCORED: usize = 3;

/// A set of photos that are traced small and then enlarged, and a limit that they do not fit in.
struct Album {
    photos: usize,
    traced: [u32; 2],
    enlargement: u32,
    limit: u64,
}

const GPU_ALBUM: Album = Album { photos: 300, traced: [400, 300], enlargement: 10, limit: 4 << 30 };
const CPU_ALBUM: Album = Album { photos: 24, traced: [40, 30], enlargement: 20, limit: 40 << 20 };

impl Sheet<'_> {
    /// Trains on the true poses, on turned ones, and on those with refinement. All scores are of aligned test views.
    pub(super) fn poses(&mut self, path: &Path) -> Result<()> {
        let is_gpu = self.device.info().is_gpu;
        let clean = Scene::options().downscale(if is_gpu { 1 } else { 4 }).open(path)?;
        let test: Vec<_> = clean.test().iter().step_by(SCORED).cloned().collect();
        let turn = |(index, frame): (usize, &Frame)| frame.clone().with_pose(turned(frame.camera().pose, index));
        let train = clean.train().iter().enumerate().map(turn).collect::<Result<_>>()?;
        let turned = Scene::new(train, Vec::new())?.with_bounds(clean.bounds()?);

        for seconds in self.budgets(&[if is_gpu { 4.0 } else { 60.0 }]) {
            let options = NerfTrainer::options().budget(Budget::Seconds(seconds));
            let mut score = |what: &str, scene, options: NerfOptions| -> Result<f64> {
                let mut trainer = options.start(&self.device, scene)?;
                trainer.run(|_| Continue(()))?;
                let model = trainer.into_model();
                let psnr = model.evaluate(&model.align(&test)?)?.psnr;
                self.push(Row::new(format!("lego, {what}, after {seconds} s"), psnr, Unit::Decibels));
                Ok(psnr)
            };
            let best = score("true poses", &clean, options.clone())?;
            let worst = score(&format!("poses off by {DEGREES}°"), &turned, options.clone())?;
            let refined = score("those refined", &turned, options.refine(Refine::Poses))?;
            let recovery = Some((refined - worst) / (best - worst)).filter(|share| share.is_finite());
            self.push(Row::new("lego, share of the loss won back", recovery, Unit::Ratio).target(RECOVERY));
        }
        Ok(())
    }

    pub(super) fn stream(&mut self) -> Result<()> {
        let album = if self.device.info().is_gpu { GPU_ALBUM } else { CPU_ALBUM };
        let folder = tempfile::tempdir().map_err(|cause| Error::file(std::env::temp_dir(), cause))?;
        let (scene, test) = album.write(folder.path())?;
        let pixels = album.traced.map(|side| f64::from(side * album.enlargement));
        let what = format!("{} photos of {:.1} MP", album.photos, pixels[0] * pixels[1] / 1e6);

        for seconds in self.budgets(&[3.0]) {
            let (device, start) = (self.request.open()?.with_memory_limit(album.limit), Instant::now());
            let mut trainer = NerfTrainer::options().budget(Budget::Seconds(seconds)).start(&device, &scene)?;
            let setup = start.elapsed().as_secs_f64();
            let steps = trainer.run(|_| Continue(()))?.steps;
            let psnr = trainer.model().evaluate(&test)?.psnr;
            let memory = mebibytes(device.counters().bytes);
            self.push(
                Row::new(format!("{what}, device memory"), memory, Unit::Mebibytes).target(mebibytes(album.limit)),
            );
            self.push(Row::new(format!("{what}, set-up"), setup, Unit::Seconds));
            self.push(Row::new(format!("{what}, step"), 1e3 * seconds / steps.max(1) as f64, Unit::Milliseconds));
            self.push(Row::new(format!("{what} after {seconds} s"), psnr, Unit::Decibels));
        }
        Ok(())
    }
}

/// The pose turned about one of a sequence of axes that spreads evenly over all directions (Roberts 2018).
fn turned(pose: Pose, index: usize) -> Pose {
    let [u, v] = [0.754_877_666_246_692_8, 0.569_840_290_998_053_2].map(|step| (0.5 + step * index as f64).fract());
    let (height, (sin, cos)) = (2.0 * u - 1.0, (2.0 * PI * v).sin_cos());
    let level = (1.0 - height * height).sqrt();
    let turn = glam::DQuat::from_axis_angle([level * cos, level * sin, height].into(), DEGREES.to_radians());
    Pose { axes: pose.axes.map(|axis| (turn * glam::DVec3::from(axis)).into()), ..pose }
}

impl Album {
    /// The scene of the photos, as files in `folder`, and some views to score at the size of the tracing.
    fn write(&self, folder: &Path) -> Result<(Scene, Vec<Frame>)> {
        let posed = Demo::new().size(1).views(self.photos, 4).scene()?;
        let camera = |frame: &Frame| hashfield::Camera::pinhole(self.traced, 0.85).with_pose(frame.camera().pose);
        let save = |(index, frame): (usize, &Frame)| {
            let (name, large) = (format!("{index}.png"), self.enlarged(&demo::trace(&camera(frame))?)?);
            large.save(folder.join(&name))?;
            Ok((name, camera(frame).resized(large.size())))
        };
        let cameras: Vec<_> = posed.train().par_iter().enumerate().map(save).collect::<Result<_>>()?;
        Scene::save_cameras(folder.join("transforms.json"), &cameras)?;
        let test =
            posed.test().iter().map(|frame| Frame::new(frame.name(), camera(frame), demo::trace(&camera(frame))?));
        Ok((Scene::options().holdout(0).open(folder)?.with_bounds(posed.bounds()?), test.collect::<Result<_>>()?))
    }

    fn enlarged(&self, picture: &Picture) -> Result<Picture> {
        let times = self.enlargement as usize;
        let mut pixels = Vec::with_capacity(picture.pixels().len() * times * times);
        for row in picture.pixels().chunks(self.traced[0] as usize) {
            let wide: Vec<_> = row.iter().flat_map(|&pixel| std::iter::repeat_n(pixel, times)).collect();
            (0..times).for_each(|_| pixels.extend_from_slice(&wide));
        }
        Picture::new(self.traced.map(|side| side * self.enlargement), pixels)
    }
}
