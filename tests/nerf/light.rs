//! Photos of high dynamic range.

use glam::{DVec3, Vec3};
use hashfield::nerf::{Budget, Nerf};
use hashfield::{Camera, ColorSpace, FloatPicture, Frame, Picture, RenderOptions, Scene};
use tempfile::TempDir;

use crate::ordinary::{at_least, at_most, brief, train_with};
use crate::support::{Outcome, Suite, Target, ensure, equal};
use crate::world::*;

pub fn add(suite: &mut Suite) {
    suite.add("cpu/light/lamps_keep_their_values", || lamps_keep_their_values(1.0));
    suite.add("cpu/light/in_any_unit", || lamps_keep_their_values(1000.0));
    suite.add("cpu/light/haze_does_not_glow", haze_does_not_glow);
    suite.add("cpu/light/is_averaged_before_it_is_clipped", is_averaged_before_it_is_clipped);
    suite.add("cpu/light/scores_alike_in_any_unit", scores_alike_in_any_unit);
    suite.add("cpu/light/a_backdrop_may_be_of_any_brightness", a_backdrop_may_be_of_any_brightness);
    suite.add("cpu/light/bright_surroundings_are_no_backdrop", bright_surroundings_are_no_backdrop);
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

/// A folder of EXR files.
fn capture(world: &World, unit: f32) -> Outcome<TempDir> {
    let folder = tempfile::tempdir()?;
    let cameras: Vec<_> = walk().into_iter().enumerate().map(|(i, camera)| (format!("{i}.exr"), camera)).collect();
    for (name, camera) in &cameras {
        photo(world, camera, unit)?.save(folder.path().join(name))?;
    }
    Scene::save_cameras(folder.path().join("transforms.json"), &cameras)?;
    Ok(folder)
}

/// By a model that was saved.
fn lamps_keep_their_values(unit: f32) -> Outcome {
    let world = World::still_life();
    let folder = capture(&world, unit)?;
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

/// Something that moves is never fitted exactly, and haze around it makes up the difference. If nothing holds that
/// back, this model ends empty.
fn haze_does_not_glow() -> Outcome {
    let vivid = |&[color @ .., alpha]: &[u8; 4]| {
        let [red, green, blue] = color.map(|level| (127.0 + 115.0 * ((f32::from(level) - 120.0) / 20.0).tanh()) as u8);
        [red, green, blue, alpha]
    };
    let frame = |(index, camera): (u32, Camera)| {
        let time = f64::from(index * 7 % 24) / 24.0;
        let mut world = World::object();
        world.balls.iter_mut().for_each(|(center, _)| center.z += 0.3 * time);
        let picture = Picture::new(SIZE, world.picture(&camera)?.pixels().iter().map(vivid).collect())?;
        let light = picture.to_float().to_space(ColorSpace::Linear);
        Ok(Frame::hdr(format!("{index}"), camera.at_time(time), &light)?)
    };
    let scene = scene(&(0..).zip(walk()).map(frame).collect::<Outcome<Vec<_>>>()?)?;
    let model = train_with(brief().budget(Budget::Steps(2000)), &scene)?;
    let view = model.render(scene.test()[0].camera())?.color;
    let straight =
        view.values().chunks(4).filter(|it| it[3] > 0.0).map(|it| Vec3::from_slice(it).max_element() / it[3]);
    at_most("the brightest colour", straight.fold(0.0, f32::max).into(), 100.0)?;
    at_least("the PSNR", model.evaluate(scene.test())?.psnr, 25.0)
}

fn is_averaged_before_it_is_clipped() -> Outcome {
    let folder = tempfile::tempdir()?;
    FloatPicture::new([2, 2], 1, ColorSpace::Linear, vec![2.0, 0.0, 0.0, 0.0])?.save(folder.path().join("0.exr"))?;
    Scene::save_cameras(folder.path().join("transforms.json"), &[("0.exr".into(), Camera::pinhole([2, 2], 1.0))])?;
    let photo = Scene::options().holdout(0).downscale(2).open(folder.path())?.train()[0].load()?;
    equal("a half in sRGB", photo.pixels(), &[[188, 188, 188, 255]])
}

/// Clipped as they are, such photos would be blank: without points, and matched by any model.
fn scores_alike_in_any_unit() -> Outcome {
    let psnr = |unit: f32| -> Outcome<f64> {
        let folder = capture(&World::still_life(), unit)?;
        let scene = Scene::open(folder.path())?;
        let model = train_with(brief(), &scene)?;
        ensure(model.summary()?.config["nerf"]["depth_prior"] != 0.0, || format!("no points at {unit}"))?;
        Ok(model.evaluate(scene.test())?.psnr)
    };
    at_most("the difference in PSNR", (psnr(1024.0)? - psnr(1.0 / 1024.0)?).abs(), 1.0)
}

/// The object in some `unit` of light, with what is `behind` each row.
fn staged(unit: f32, behind: impl Fn(u32) -> Vec3) -> Outcome<Scene> {
    let frame = |frame: &Frame| {
        let cut_out = frame.load()?.to_float().to_space(ColorSpace::Linear);
        let pixel = |(at, own): (u32, &[f32])| (Vec3::from_slice(own) + (1.0 - own[3]) * behind(at / SIZE[0])) * unit;
        let values = (0..).zip(cut_out.values().chunks(4)).flat_map(|it| pixel(it).to_array()).collect();
        Ok(Frame::hdr(frame.name(), *frame.camera(), &FloatPicture::new(SIZE, 3, ColorSpace::Linear, values)?)?)
    };
    scene(&World::object().frames(&walk())?.iter().map(frame).collect::<Outcome<Vec<_>>>()?)
}

/// By a model that was saved.
fn a_backdrop_may_be_of_any_brightness() -> Outcome {
    let folder = tempfile::tempdir()?;
    for (unit, light) in [(1.0, Vec3::ONE), (1.0, Vec3::new(20.0, 12.0, 5.0)), (1000.0, Vec3::splat(0.7))] {
        let (scene, path) = (staged(unit, |_| light)?, folder.path().join("model"));
        train_with(brief(), &scene)?.save(&path)?;
        let (model, camera) = (Nerf::load(Target::Cpu.device()?, &path)?, scene.test()[0].camera());
        equal("the backdrop", &[model.backdrop()], &[Some([255; 3])])?;
        let corner = Vec3::from_slice(model.render(camera)?.color.values());
        at_most("the relative error in a corner", (corner / (unit * light) - 1.0).abs().max_element().into(), 0.01)?;
        let (view, truth) =
            (model.render_with(camera, &RenderOptions::new().transparent())?, World::object().picture(camera)?);
        let errors =
            view.opacity.values().iter().zip(truth.pixels()).map(|(own, it)| (own - f32::from(it[3]) / 255.0).abs());
        at_most("the mean error in opacity", f64::from(errors.sum::<f32>()) / f64::from(SIZE[0] * SIZE[1]), 0.02)?;
    }
    Ok(())
}

fn bright_surroundings_are_no_backdrop() -> Outcome {
    let scene = staged(1.0, |row| Vec3::splat(1.1 + 0.02 * row as f32))?;
    equal("the backdrop", &[train_with(brief().budget(Budget::Steps(1)), &scene)?.backdrop()], &[None])
}
