//! Photos of high dynamic range.

use glam::{DVec3, Vec3};
use hashfield::nerf::{Budget, Nerf};
use hashfield::{Camera, ColorSpace, FloatPicture, Scene};

use crate::ordinary::{at_most, brief, train_with};
use crate::support::{Outcome, Suite, Target, ensure};
use crate::world::*;

pub fn add(suite: &mut Suite) {
    suite.add("cpu/light/lamps_keep_their_values", || lamps_keep_their_values(1.0));
    suite.add("cpu/light/in_any_unit", || lamps_keep_their_values(1000.0));
}

/// The light of each of the world's balls, and of its ground.
const LIGHTS: [[f32; 3]; 4] = [[60.0, 40.0, 15.0], [1.5, 4.0, 8.0], [0.02, 0.03, 0.02], [0.3, 0.25, 0.2]];

/// Which of those a pixel position shows.
fn source(world: &World, camera: &Camera, pixel: [f64; 2]) -> Option<usize> {
    let (point, _) = world.hit(camera, pixel)?;
    let is_on = |&(center, radius): &(DVec3, f64)| (point.distance(center) - radius).abs() < 1e-6;
    Some(world.balls.iter().position(is_on).unwrap_or(3))
}

fn photo(world: &World, camera: &Camera, unit: f32) -> Outcome<FloatPicture> {
    let texture = world.picture(camera)?;
    let pixel = |(at, texel): (u32, &[u8; 4])| {
        let light = |quarter: u32| {
            let position = [2 * (at % SIZE[0]) + quarter % 2, 2 * (at / SIZE[0]) + quarter / 2];
            match source(world, camera, position.map(|at| f64::from(at) / 2.0 + 0.25)) {
                Some(lamp @ ..3) => Vec3::from(LIGHTS[lamp]),
                _ => Vec3::from(LIGHTS[3]) * Vec3::from([0, 1, 2].map(|it| f32::from(texel[it]) / 128.0)).powf(2.2),
            }
        };
        ((0..4).map(light).sum::<Vec3>() * unit / 4.0).to_array()
    };
    Ok(FloatPicture::new(SIZE, 3, ColorSpace::Linear, (0..).zip(texture.pixels()).flat_map(pixel).collect())?)
}

/// From EXR files, and by a model that was saved.
fn lamps_keep_their_values(unit: f32) -> Outcome {
    let (world, folder) = (World::still_life(), tempfile::tempdir()?);
    let cameras: Vec<_> = walk().into_iter().enumerate().map(|(i, camera)| (format!("{i}.exr"), camera)).collect();
    for (name, camera) in &cameras {
        photo(&world, camera, unit)?.save(folder.path().join(name))?;
    }
    Scene::save_cameras(folder.path().join("transforms.json"), &cameras)?;
    let (scene, path) = (Scene::open(folder.path())?, folder.path().join("model"));
    train_with(brief().budget(Budget::Steps(800)), &scene)?.save(&path)?;
    let model = Nerf::load(Target::Cpu.device()?, &path)?;

    let mut found = [const { Vec::new() }; 3];
    for camera in scene.test().iter().map(|frame| frame.camera()) {
        let view = model.render(camera)?.color;
        ensure(model.is_hdr() && view.space() == ColorSpace::Linear, || format!("{:?}", view.space()))?;
        for (at, pixel) in (0..).zip(view.values().chunks(4)) {
            let [x, y] = [at % SIZE[0], at / SIZE[0]].map(|at| f64::from(at) + 0.5);
            let around = [[-2.0, -2.0], [-2.0, 2.0], [2.0, -2.0], [2.0, 2.0]]
                .map(|[u, v]| source(&world, camera, [x + u, y + v]));
            if let Some(lamp) = around[0].filter(|&lamp| lamp < 3 && around == [Some(lamp); 4]) {
                found[lamp].push(Vec3::from_slice(pixel));
            }
        }
    }
    for (pixels, light) in found.iter().zip(LIGHTS) {
        let mean = pixels.iter().sum::<Vec3>() / pixels.len() as f32;
        let error = (mean / (Vec3::from(light) * unit) - 1.0).abs().max_element();
        at_most(&format!("the relative error in {light:?}"), error.into(), 0.1)?;
    }
    Ok(())
}
