//! The comparisons with instant-ngp.

use std::ops::ControlFlow::Continue;
use std::path::Path;
use std::time::{Duration, Instant};

use hashfield::nerf::{Budget, Nerf, NerfTrainer};
use hashfield::{Frame, Result, Scene};

use super::Sheet;
use crate::peers::{self, FOX, LEGO, LEGO_QUALITY};
use crate::row::{Row, Unit, mebibytes};

/// The budgets that are tried in turn for the time to quality, in seconds. The schedule depends on the
/// budget, so one long run would say nothing of what a short one reaches.
const LADDER: [f64; 16] = [1.5, 2.0, 2.5, 3.0, 3.5, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0, 10.0, 12.0, 15.0, 20.0, 30.0];

/// What a model trained with the defaults gives.
#[derive(Clone, Copy)]
struct Outcome {
    psnr: f64,
    frame_ms: f64,
    /// On the device, at the end of training.
    bytes: u64,
}

impl Sheet<'_> {
    pub(super) fn lego(&mut self, path: &Path) -> Result<()> {
        let (scene, (peer_seconds, quality)) = (Scene::open(path)?, LEGO_QUALITY);
        let target = self.targets.map(|t| t.lego_seconds);
        let (mut reached, mut shown) = (None, None);
        for seconds in self.budgets(&LADDER) {
            let outcome = self.train(&scene, seconds)?;
            self.push(psnr_row(&LEGO, seconds, outcome));
            if reached.is_none() {
                (reached, shown) = ((outcome.psnr >= quality).then_some(seconds), Some(outcome));
            }
            if reached.is_some() && self.args.seconds.is_empty() {
                break;
            }
        }
        self.push(Row::new(format!("lego to {quality} dB"), reached, Unit::Seconds).peer(peer_seconds).target(target));
        if let Some(outcome) = shown {
            self.push(frame_row(&LEGO, outcome).target(self.target(|t| t.lego_frame_ms)));
            self.push(
                Row::new("lego, device memory", mebibytes(outcome.bytes), Unit::Mebibytes)
                    .target(peers::LEGO_MEBIBYTES),
            );
        }
        Ok(())
    }

    pub(super) fn lego_minute(&mut self, path: &Path) -> Result<()> {
        let outcome = self.train(&Scene::open(path)?, 60.0)?;
        self.push(psnr_row(&LEGO, 60.0, outcome).target(self.target(|t| t.lego_minute_psnr)));
        Ok(())
    }

    pub(super) fn lego_without_gpu(&mut self, path: &Path) -> Result<()> {
        let scene = Scene::options().downscale(8).open(path)?;
        for seconds in self.budgets(&[60.0]) {
            let psnr = self.train(&scene, seconds)?.psnr;
            self.push(Row::new(format!("lego at 1/8 size after {seconds} s"), psnr, Unit::Decibels));
        }
        Ok(())
    }

    pub(super) fn fox(&mut self, path: &Path) -> Result<()> {
        let (scene, mut last) = (Scene::open(path)?, None);
        for seconds in self.budgets(&[15.0]) {
            let outcome = *last.insert(self.train(&scene, seconds)?);
            self.push(psnr_row(&FOX, seconds, outcome).target((seconds == 15.0).then_some(peers::FOX_TARGET)));
        }
        if let Some(outcome) = last {
            self.push(frame_row(&FOX, outcome).target(self.target(|t| t.fox_frame_ms)));
        }
        Ok(())
    }

    /// On a device of its own, so that no scratch memory of an earlier part is counted.
    fn train(&self, scene: &Scene, seconds: f64) -> Result<Outcome> {
        let device = self.request.open()?;
        let mut trainer = NerfTrainer::options().budget(Budget::Seconds(seconds)).start(&device, scene)?;
        trainer.run(|_| Continue(()))?;
        let bytes = device.counters().bytes;
        let model = trainer.into_model();
        Ok(Outcome { psnr: model.evaluate(scene.test())?.psnr, frame_ms: frame_ms(&model, scene.test())?, bytes })
    }
}

/// The mean time of a frame. Scoring leaves a GPU idle between views, so it first gets half a second to raise its clocks.
fn frame_ms(model: &Nerf, frames: &[Frame]) -> Result<f64> {
    let (start, time) = (Instant::now(), |frame: &Frame| model.time_frame(frame.camera()));
    let mut warm_up = frames.iter().cycle().take_while(|_| start.elapsed() < Duration::from_millis(500));
    warm_up.try_for_each(|frame| time(frame).map(drop))?;
    Ok(1e3 * frames.iter().map(time).sum::<Result<Duration>>()?.as_secs_f64() / frames.len() as f64)
}

fn psnr_row(scene: &peers::Scene, seconds: f64, outcome: Outcome) -> Row {
    Row::new(format!("{} after {seconds} s", scene.name), outcome.psnr, Unit::Decibels).peer(scene.psnr_after(seconds))
}

fn frame_row(scene: &peers::Scene, outcome: Outcome) -> Row {
    Row::new(format!("{}, frame", scene.name), outcome.frame_ms, Unit::Milliseconds).peer(scene.frame_ms)
}
