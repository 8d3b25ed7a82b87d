//! Captures as people make them, trained with the defaults.

use glam::{DVec3, dvec3};
use hashfield::export::AssetOptions;
use hashfield::nerf::{Budget, Nerf, NerfConfig, NerfOptions};
use hashfield::{Camera, Frame, Lens, Mesh, MeshOptions, Pose, RenderOptions, Scene};

use crate::ball;
use crate::support::{Outcome, Suite, Target, data, ensure, equal};
use crate::world::*;

pub fn add(suite: &mut Suite) {
    let mut on_cpu = |name: &str, body: fn() -> Outcome| suite.add(&format!("cpu/ordinary/{name}"), body);
    on_cpu("a_long_run_does_not_spoil", a_long_run_does_not_spoil);
    on_cpu("a_strip_is_learnt", a_strip_is_learnt);
    on_cpu("a_long_lens_is_learnt", a_long_lens_is_learnt);
    on_cpu("a_subject_off_the_origin_is_whole", a_subject_off_the_origin_is_whole);
    on_cpu("a_stray_camera_changes_nothing", a_stray_camera_changes_nothing);
    on_cpu("few_views_give_true_depths", few_views_give_true_depths);
    on_cpu("a_plain_backdrop_is_empty_space", a_plain_backdrop_is_empty_space);
    on_cpu("a_pale_subject_stays_before_white", a_pale_subject_stays_before_white);
    on_cpu("an_orbit_faces_a_subject_that_has_all_the_points", an_orbit_faces_a_subject_that_has_all_the_points);
    on_cpu("masked_surroundings_are_empty_space", masked_surroundings_are_empty_space);
    on_cpu("new_views_follow_the_exposure", new_views_follow_the_exposure);
    on_cpu("so_do_those_of_a_photographed_cut_out", so_do_those_of_a_photographed_cut_out);
    on_cpu("a_small_part_of_another_colour_is_learnt_and_meshed", a_small_part_of_another_colour_is_learnt_and_meshed);
    on_cpu("what_no_photo_shows_is_filled", what_no_photo_shows_is_filled);
    on_cpu("a_surface_is_found_among_its_surroundings", a_surface_is_found_among_its_surroundings);
    on_cpu("a_room_is_meshed_from_inside", a_room_is_meshed_from_inside);
    suite.on_targets(&Target::ALL[1..], "ordinary/like_the_cpu", like_the_cpu);
}

/// What a sound capture's held-out views reach. Fog scores about 18 dB.
const LEARNT: f64 = 25.0;

pub fn brief() -> NerfOptions {
    NerfOptions::new().budget(Budget::Steps(300)).batch(4096)
}

pub fn configured(config: &str) -> Outcome<NerfOptions> {
    Ok(brief().config(NerfConfig::parse(config)?))
}

pub fn train_with(options: NerfOptions, scene: &Scene) -> Outcome<Nerf> {
    ball::train(Target::Cpu.device()?, scene, options)
}

pub fn train(scene: &Scene) -> Outcome<Nerf> {
    train_with(brief(), scene)
}

pub fn at_least(what: &str, value: f64, least: f64) -> Outcome {
    ensure(value >= least, || format!("{what} is {value:.3}, not {least:.3}"))
}

pub fn at_most(what: &str, value: f64, most: f64) -> Outcome {
    ensure(value <= most, || format!("{what} is {value:.3}, not {most:.3}"))
}

fn is_learnt(scene: &Scene) -> Outcome {
    at_least("the PSNR", train(scene)?.evaluate(scene.test())?.psnr, LEARNT)
}

fn a_strip_is_learnt() -> Outcome {
    let world = World { balls: Vec::new(), has_ground: true, grain: 14.0 };
    let above = |i: i32| dvec3(4.0 * f64::from(i), 0.0, 30.0);
    let cameras: Vec<_> = (0..60).map(|i| look(above(i), above(i) + dvec3(0.01, 0.0, -1.0), 1.0)).collect();
    is_learnt(&scene(&world.frames(&cameras)?)?)
}

fn a_long_lens_is_learnt() -> Outcome {
    is_learnt(&scene(&World::still_life().frames(&ring(36, 70.0, 0.05))?)?)
}

fn a_subject_off_the_origin_is_whole() -> Outcome {
    let shift = |_, camera: Camera| {
        camera.with_pose(Pose { position: (DVec3::from(camera.pose.position) + 0.9 * DVec3::X).into(), ..camera.pose })
    };
    let folder = tempfile::tempdir()?;
    let bounds = reopened(folder.path(), &mislabelled(&World::object().frames(&walk())?, shift)?, opengl)?.bounds()?;
    // The subject reaches one unit from its middle.
    let ends = [-0.1, 1.9].map(|x| bounds.to_grid([x, 0.0, 0.0])[0]);
    ensure(ends[0] > 0.1 && ends[1] < 0.9 && bounds.aabb_scale() == 1, || format!("{ends:?} in {bounds:?}"))
}

fn a_stray_camera_changes_nothing() -> Outcome {
    let sound = scene(&World::still_life().frames(&walk())?)?;
    let stray = sound.train()[5].clone();
    let stray = stray.clone().with_pose(Pose { position: [6000.0, -5000.0, 2000.0], ..stray.camera().pose })?;
    let spoilt = Scene::new([sound.train(), &[stray]].concat(), Vec::new())?;
    let score = |scene| Outcome::Ok(train_with(brief().budget(Budget::Steps(30)), scene)?.evaluate(sound.test())?.psnr);
    equal("the bounds", &[spoilt.bounds()?], &[sound.bounds()?])?;
    equal("the PSNR", &[score(&spoilt)?], &[score(&sound)?])
}

/// The share of the frames' pixels whose depth is right to a tenth.
fn true_depths(model: &Nerf, world: &World, frames: &[Frame]) -> Outcome<f64> {
    let mut right = 0;
    for frame in frames {
        for (at, &depth) in (0..).zip(model.render(frame.camera())?.depth.values()) {
            let hit = world.hit(frame.camera(), [at % SIZE[0], at / SIZE[0]].map(|at| f64::from(at) + 0.5));
            right += u32::from(hit.is_some_and(|(_, truth)| (f64::from(depth) / truth - 1.0).abs() < 0.1));
        }
    }
    Ok(f64::from(right) / f64::from(frames.len() as u32 * SIZE[0] * SIZE[1]))
}

fn few_views_give_true_depths() -> Outcome {
    let world = World::still_life();
    let scene = scene(&world.frames(&ring(18, 4.0, 0.85))?)?;
    let with = true_depths(&train(&scene)?, &world, scene.test())?;
    let without = train_with(configured(r#"{ "nerf": { "depth_prior": 0 } }"#)?, &scene)?;
    at_least("the share of true depths", with, 0.9)?;
    at_least("its gain from the prior", with - true_depths(&without, &world, scene.test())?, 0.1)
}

/// house stands on a table of pure white, which makes samples very dense. If their gradients' rounding errors reach the
/// weights, this gives 18 dB.
fn a_long_run_does_not_spoil() -> Outcome {
    let scene = Scene::options().downscale(20).open(data("nerf/house")?)?;
    let options =
        configured(r#"{ "nerf": { "rate": 2, "final_rate": 1, "spread_warmup": 0, "occupancy_interval": 64 } }"#)?;
    let model = train_with(options.budget(Budget::Steps(2500)).batch(1024), &scene)?;
    at_least("the PSNR", model.evaluate(scene.test())?.psnr, 21.5)
}

/// Requires a model to be the object and nothing else.
fn is_cut_out(model: &Nerf, cut_outs: &[Frame]) -> Outcome {
    let mut error = 0.0;
    for frame in cut_outs {
        let (view, truth) = (model.render_with(frame.camera(), &RenderOptions::new().transparent())?, frame.load()?);
        let errors = view.color.values().iter().zip(truth.to_float().values().to_vec()).map(|(a, b)| (a - b).powi(2));
        error += f64::from(errors.sum::<f32>()) / f64::from(4 * SIZE[0] * SIZE[1]);
    }
    at_least("the PSNR with alpha", -10.0 * (error / cut_outs.len() as f64).log10(), LEARNT)
}

fn a_plain_backdrop_is_empty_space() -> Outcome {
    let cut_outs = World::object().frames(&walk())?;
    for backdrop in [[255; 4], [0, 0, 0, 255], [20, 170, 60, 255]] {
        let flat = scene(&repainted(&cut_outs, |_, _, pixel| over(pixel, backdrop))?)?;
        let model = train(&flat)?;
        is_cut_out(&model, scene(&cut_outs)?.test())?;
        equal("a corner", &model.render(flat.test()[0].camera())?.color.to_picture().pixels()[..1], &[backdrop])?;
    }
    Ok(())
}

fn a_pale_subject_stays_before_white() -> Outcome {
    let pale = |_, _, [red, green, blue, alpha]: [u8; 4]| {
        over([225 + red / 12, 225 + green / 12, 225 + blue / 12, alpha], [255; 4])
    };
    let ball = World { balls: vec![(DVec3::ZERO, 0.6)], ..World::object() };
    let scene = scene(&repainted(&ball.frames(&walk())?, pale)?)?;
    // A blank view scores about 32 dB.
    at_least("the PSNR", train(&scene)?.evaluate(scene.test())?.psnr, 38.0)
}

fn an_orbit_faces_a_subject_that_has_all_the_points() -> Outcome {
    let ball = World { balls: vec![(DVec3::ZERO, 1.0)], ..World::object() };
    let in_studio = |_, [_, y]: [u32; 2], pixel| over(pixel, [100 + y as u8; 4]);
    let orbit = scene(&repainted(&ball.frames(&walk())?, in_studio)?)?.orbit().cameras(4);
    ensure(orbit.iter().all(|camera| camera.sees([0.0; 3])), || format!("{:?}", orbit[0]))
}

fn masked_surroundings_are_empty_space() -> Outcome {
    let cut_outs = World::object().frames(&walk())?;
    let mask = |(photo, cut_out): (&Frame, &Frame)| {
        let inside = cut_out.load()?.pixels().iter().map(|pixel| pixel[3] == 255).collect();
        Ok(Frame::new(photo.name(), *photo.camera(), photo.load()?.with_mask(inside)?)?)
    };
    let masked: Vec<_> =
        World::still_life().frames(&walk())?.iter().zip(&cut_outs).map(mask).collect::<Outcome<_>>()?;
    is_cut_out(&train(&scene(&masked)?)?, scene(&cut_outs)?.test())
}

fn expose(index: usize, _: [u32; 2], [red, green, blue, alpha]: [u8; 4]) -> [u8; 4] {
    let gain = 0.85 + 0.2 * (0.52 * index as f64).sin();
    let [red, green, blue] = [red, green, blue].map(|level| (f64::from(level) * gain) as u8);
    [red, green, blue, alpha]
}

fn new_views_follow_the_exposure() -> Outcome {
    let (scene, folder) = (scene(&repainted(&World::still_life().frames(&walk())?, expose)?)?, tempfile::tempdir()?);
    let model = train(&scene)?;
    let psnr = model.evaluate(scene.test())?.psnr;
    let mean = train_with(configured(r#"{ "refine": { "blend": false } }"#)?, &scene)?;
    at_least("the PSNR", psnr, LEARNT)?;
    at_least("its gain over the mean exposure", psnr - mean.evaluate(scene.test())?.psnr, 1.0)?;
    model.save(folder.path().join("model"))?;
    equal("a copy's", &[Nerf::load(model.device(), folder.path().join("model"))?.evaluate(scene.test())?.psnr], &[psnr])
}

fn so_do_those_of_a_photographed_cut_out() -> Outcome {
    let psnr = |lens: Lens| -> Outcome<f64> {
        let cameras: Vec<_> = walk()
            .into_iter()
            .map(|camera| Camera::new(camera.size, camera.focal, lens).with_pose(camera.pose))
            .collect();
        let scene = scene(&repainted(&World::object().frames(&cameras)?, expose)?)?;
        Ok(train(&scene)?.evaluate(scene.test())?.psnr)
    };
    let real = Lens::OpenCv { k: [1e-3, 0.0, 0.0, 0.0], p: [0.0; 2] };
    at_least("the gain over what is taken for a rendering", psnr(real)? - psnr(Lens::Pinhole)?, 1.0)
}

/// A white ball above a dark subject. The model's surfaces are far thicker than the mesh's cells.
fn a_small_part_of_another_colour_is_learnt_and_meshed() -> Outcome {
    let (mut world, ball) = (World::object(), (dvec3(0.2, -0.3, 0.85), 0.13));
    world.balls.push(ball);
    let cameras = walk();
    let paint = |index: usize, pixel: [u32; 2], [red, green, blue, alpha]: [u8; 4]| match world
        .hit(&cameras[index], pixel.map(|at| f64::from(at) + 0.5))
    {
        Some((point, _)) if point.distance(ball.0) < 1.01 * ball.1 => [255, 255, 255, alpha],
        _ => [red / 3, green / 3, blue / 3, alpha],
    };
    let model = train(&scene(&repainted(&world.frames(&cameras)?, paint)?)?)?;
    let [x, y] = cameras[0].project(ball.0.into()).ok_or("the ball is out of view")?.map(|at| at as usize);
    at_least("the ball's opacity", model.render(&cameras[0])?.opacity.values()[y * SIZE[0] as usize + x].into(), 0.9)?;

    let area = |resolution: u32| -> Outcome<f64> {
        let mesh =
            AssetOptions::new().surface(MeshOptions::new().resolution(resolution)).triangles(2000).mesh(&model)?;
        let corners = mesh.triangles().iter().map(|it| it.map(|vertex| DVec3::from(mesh.positions()[vertex as usize])));
        Ok(corners.map(|[a, b, c]| (b - a).cross(c - a).length() / 2.0).sum())
    };
    at_least("a fine mesh's area over a coarse one's", area(256)? / area(48)?, 0.85)
}

fn what_no_photo_shows_is_filled() -> Outcome {
    let (folder, scene) = (tempfile::tempdir()?, scene(&World::still_life().frames(&walk())?)?);
    train_with(brief().budget(Budget::Steps(60)), &scene)?.save(folder.path().join("model"))?;
    let model = Nerf::load(Target::Cpu.device()?, folder.path().join("model"))?;
    // All photos look down, so the top of a level view is new.
    let level = look(dvec3(3.0, 0.0, 3.0), dvec3(0.0, 0.0, 2.5), 1.6);
    let [filled, bare] =
        [RenderOptions::new(), RenderOptions::new().transparent()].map(|it| model.render_with(&level, &it));
    let (filled, bare) = (filled?, bare?);
    ensure(filled.color.to_picture().pixels().iter().all(|it| it[3] == 255 && it[0] > 0), || "a hole is left".into())?;
    equal("the corner's opacity", &[filled.opacity.values()[0], bare.color.values()[3]], &[0.0; 2])
}

fn median_error(world: &World, positions: impl Iterator<Item = DVec3>) -> f64 {
    let mut errors: Vec<_> = positions.map(|position| world.distance(position)).collect();
    errors.sort_by(f64::total_cmp);
    errors[errors.len() / 2]
}

fn surface(world: &World, cameras: &[Camera], options: MeshOptions) -> Outcome<Mesh> {
    let model = train_with(brief().neus().budget(Budget::Steps(400)), &scene(&world.frames(cameras)?)?)?;
    Ok(model.mesh(&options.resolution(48))?)
}

fn a_surface_is_found_among_its_surroundings() -> Outcome {
    let world = World::still_life();
    let mesh = surface(&world, &walk(), MeshOptions::new().crop([-1.1, -1.1, -0.8], [1.1, 1.1, 1.4]))?;
    // Above the ground, and away from where the crop closes the mesh. The first sphere is 0.3 off there.
    let seen =
        mesh.positions().iter().map(|&at| DVec3::from(at)).filter(|at| at.z > -0.55 && at.abs().max_element() < 1.05);
    at_least("the negated error", -median_error(&world, seen), -0.05)
}

fn a_room_is_meshed_from_inside() -> Outcome {
    let world = World { balls: vec![(DVec3::ZERO, 3.0)], has_ground: false, grain: 1.5 };
    let outwards = |i: i32| {
        let (sin, cos) = (0.13 * f64::from(i)).sin_cos();
        look(dvec3(cos, sin, 0.0), dvec3(3.0 * cos, 3.0 * sin, 0.0), 1.2)
    };
    let mesh = surface(&world, &(0..48).map(outwards).collect::<Vec<_>>(), MeshOptions::new())?;
    let walls = mesh.positions().iter().map(|&at| DVec3::from(at)).filter(|at| at.z.abs() < 0.6);
    at_least("the negated error", -median_error(&world, walls), -0.1)?;
    at_least("the air's volume, as the walls face it", -mesh.volume(), 80.0)
}

/// The prior, the colours' corrections and a surface's points do on a device what they do on the CPU.
fn like_the_cpu(target: Target) -> Outcome {
    let scene = scene(&World::still_life().frames(&walk())?)?;
    let settings = serde_json::json!({ "batch": 1024, "step_length": 0.05, "cone": 0.08, "finest_resolution": 64 });
    let options = ball::options_with(settings)?.neus().budget(Budget::Steps(48));
    let score = |device| Outcome::Ok(ball::train(device, &scene, options.clone())?.evaluate(&scene.test()[..1])?.psnr);
    let expected = score(Target::Cpu.device()?)?;
    at_least("the negated change in PSNR", -(score(target.device()?)? - expected).abs(), -1.0)
}
