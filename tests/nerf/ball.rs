//! A striped ball, whose every pixel and depth is known, and a model small enough for software Vulkan.

use std::ops::ControlFlow;

use glam::DVec3;
use hashfield::nerf::{Budget, Nerf, NerfConfig, NerfOptions, NerfTrainer, Progress};
use hashfield::{Bounds, Camera, Frame, Picture, Pose, Scene};
use hashfield_core::Device;
use hashfield_core::config::parse_json;
use serde_json::Value;

use crate::support::{Outcome, ensure};

pub const SIDE: u32 = 24;
pub const VIEWS: u32 = 36;

/// Enough steps to learn the ball, and what they reach on its test views. A plain grey ball scores about 14 dB.
pub const STEPS: u64 = 150;
pub const LEARNT: f64 = 25.0;

/// The cameras' distance from the ball's centre, and the side of its box, in radii.
const DISTANCE: f64 = 4.0;
const BOX: f64 = 2.6;

#[derive(Clone, Copy)]
pub struct Ball {
    pub center: DVec3,
    pub radius: f64,
}

impl Ball {
    pub const UNIT: Self = Self { center: DVec3::ZERO, radius: 1.0 };

    /// View `index` of a spiral of `count` around the ball.
    pub fn camera(self, index: u32, count: u32) -> Camera {
        let height = 1.8 * (f64::from(index) + 0.5) / f64::from(count) - 0.9;
        let (sin, cos) = (2.4 * f64::from(index + count)).sin_cos();
        let level = (1.0 - height * height).sqrt();
        let eye = self.center + DVec3::new(level * cos, level * sin, height) * DISTANCE * self.radius;
        Camera::pinhole([SIDE; 2], 0.7).with_pose(Pose::look_at(eye.into(), self.center.into(), [0.0, 0.0, 1.0]))
    }

    /// Where the ray through a pixel position meets the ball: the distance and the normal.
    pub fn hit(self, camera: &Camera, pixel: [f64; 2]) -> Option<(f64, DVec3)> {
        let ray = camera.ray(pixel)?;
        let (origin, direction) = ((DVec3::from(ray.origin) - self.center) / self.radius, DVec3::from(ray.direction));
        let middle = -origin.dot(direction);
        let distance = middle - (1.0 - (origin + direction * middle).length_squared()).sqrt();
        (distance > 0.0).then(|| (distance * self.radius, origin + direction * distance))
    }

    pub fn picture(self, camera: &Camera) -> Outcome<Picture> {
        const FINER: u32 = 3;
        let fine = camera.resized(camera.size.map(|side| FINER * side));
        let [width, height] = fine.size;
        let pixel = |i: u32| {
            self.hit(&fine, [i % width, i / width].map(|at| f64::from(at) + 0.5)).map_or([0; 4], |(_, normal)| {
                let [red, green, blue] = normal.to_array().map(|x| (128.0 + 120.0 * (4.0 * x).sin()) as u8);
                [red, green, blue, 255]
            })
        };
        Ok(Picture::new(fine.size, (0..width * height).map(pixel).collect())?.downscaled(FINER)?)
    }

    pub fn frames(self, count: u32) -> Outcome<Vec<Frame>> {
        let frame = |index| {
            let camera = self.camera(index, count);
            Ok(Frame::new(format!("{index}"), camera, self.picture(&camera)?)?)
        };
        (0..count).map(frame).collect()
    }

    pub fn scene_of(self, train: Vec<Frame>, test: Vec<Frame>) -> Outcome<Scene> {
        Ok(Scene::new(train, test)?.with_bounds(Bounds::new(self.center.into(), BOX * self.radius, 1)?))
    }

    pub fn scene(self) -> Outcome<Scene> {
        self.scene_of(self.frames(VIEWS)?, self.frames(3)?)
    }
}

/// Options for the small model, with some `settings` changed. Nothing is left to the defaults, which suit the device.
pub fn options_with(settings: Value) -> Outcome<NerfOptions> {
    let mut config = parse_json(include_str!("small.json"))?;
    for (key, value) in settings.as_object().into_iter().flatten() {
        config["nerf"][key] = value.clone();
    }
    let config = NerfConfig::parse(&config.to_string())?;
    ensure(config.warnings().is_empty(), || config.warnings().join("; "))?;
    Ok(NerfTrainer::options().config(config).budget(Budget::Steps(STEPS)))
}

pub fn options() -> Outcome<NerfOptions> {
    options_with(Value::Null)
}

pub fn finish(trainer: &mut NerfTrainer) -> Outcome<Progress> {
    Ok(trainer.run(|_| ControlFlow::Continue(()))?)
}

pub fn train(device: &Device, scene: &Scene, options: NerfOptions) -> Outcome<Nerf> {
    let mut trainer = options.start(device, scene)?;
    finish(&mut trainer)?;
    Ok(trainer.into_model())
}

/// Requires that `model` predicts the scene's test views, and returns how well.
pub fn learnt(model: &Nerf, scene: &Scene) -> Outcome<f64> {
    let psnr = model.evaluate(scene.test())?.psnr;
    ensure(psnr >= LEARNT, || format!("{psnr:.2} dB on the test views, not {LEARNT}"))?;
    Ok(psnr)
}
