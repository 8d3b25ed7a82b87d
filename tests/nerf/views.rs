//! What renders show.

use glam::DVec3;
use hashfield::nerf::Nerf;
use hashfield::rays::{Rays, Spacing};
use hashfield::{Array, RenderOptions};
use hashfield_core::Device;

use crate::ball::{Ball, SIDE, learnt, options, train};
use crate::support::{Outcome, Suite, Target, close, ensure, equal, refused};
use crate::training::looking_away;

pub fn add(suite: &mut Suite) {
    suite.on_every_device("views/depth_is_in_the_inputs_units_far_from_the_origin", depth);
    suite.on_every_device("views/full_then_empty_then_full", full_empty_full);
    suite.on_every_device("views/a_crop_hides_what_is_outside_it", crop);
    suite.on_every_device("views/into_an_array_as_to_the_host", into_an_array);
    suite.on_every_device("views/of_ones_own_rays_and_points", own_rays);
    suite.on_targets(&[Target::Cpu], "views/a_large_view_is_made_of_chunks", |target| chunks(target.device()?));
}

/// The CPU gets more than one chunk, and normals, which take a software GPU long to compile.
fn into_an_array(device: &Device) -> Outcome {
    let (trainer, is_cpu) = (options()?.start(device, &Ball::UNIT.scene()?)?, device.info().backend == "cpu");
    let cases = [([21, 19], RenderOptions::new()), ([270, 250], RenderOptions::new().normals())];
    for (size, options) in &cases[..1 + usize::from(is_cpu)] {
        let (model, camera) = (trainer.model(), Ball::UNIT.camera(0, 3).resized(*size));
        let pixels = Array::zeros(device, (size[0] * size[1]) as usize, 6)?;
        model.render_into(&camera, options, &mut pixels.slice_columns(1..6)?)?;
        let view = model.render_with(&camera, options)?;
        // Some roundings of f32.
        close("the colour", &pixels.slice_columns(1..5)?.to_vec()?, view.color.values(), 1e-6, 0.0)?;
        close("the depth", &pixels.slice_columns(5..6)?.to_vec()?, view.depth.values(), 0.0, 1e-6)?;
        refused(model.render_into(&camera, options, &mut pixels.slice_columns(0..3)?), "× 4")?;
    }
    Ok(())
}

fn own_rays(device: &Device) -> Outcome {
    let (ball, folder) = (Ball { center: DVec3::new(30.0, -5.0, 3.0), radius: 4.0 }, tempfile::tempdir()?);
    train(Target::Cpu.device()?, &ball.scene()?, options()?)?.save(folder.path().join("model"))?;
    let (model, camera) = (Nerf::load(device, folder.path().join("model"))?, ball.camera(1, 3));
    let (rays, view) = (Rays::from_camera(device, &camera)?, model.render(&camera)?);
    let mean_error = |array: Array, columns, picture: &[f32]| -> Outcome<f32> {
        let values = array.slice_columns(columns)?.to_vec()?;
        Ok(values.iter().zip(picture).map(|(a, b)| (a - b).abs()).sum::<f32>() / values.len() as f32)
    };
    let seen = model.render_rays(&rays)?;
    close("the colour's error", &[mean_error(seen.clone(), 0..4, view.color.values())?], &[0.0], 1e-3, 0.0)?;
    close("the depth's error", &[mean_error(seen, 4..5, view.depth.values())?], &[0.0], 1e-2, 0.0)?;
    let short = model.render_rays(&rays.between(0.0, 0.1)?)?.slice_columns(3..4)?.to_vec()?;
    equal("the opacity of rays that end early", &short, &vec![0.0; short.len()])?;

    // A renderer of the user's own gets the same from the density, whose unit is therefore the scene's.
    let [low, high] = [-1.5, 1.5].map(|side| (ball.center + side * ball.radius).as_vec3().to_array());
    let samples = rays.within(low, high)?.stratified(128, Spacing::Even)?;
    let values = samples.map("own", &[], |it, _| vec![model.at(it.position, it.direction).0 * it.length])?;
    let opacity = samples.composite(&values, 0.0)?.sums().clone();
    close("the opacity's error", &[mean_error(opacity, 0..1, view.opacity.values())?], &[0.0], 0.02, 0.0)?;

    let point = (ball.center + 0.95 * ball.radius * DVec3::X).as_vec3();
    let found = &model.query(&[point.as_dvec3().into()], &[[-2.0, 0.0, 0.0]])?[0];
    let mapped = Array::map("at", &[&Array::from_rows(device, &[point.to_array()])?], |x| {
        let (density, color) = model.at([x[0], x[1], x[2]], [-2.0, 0.0, 0.0].map(|d| x[0].constant(d)));
        [&[density][..], &color].concat()
    })?;
    close("a point", &mapped.to_vec()?, &[&[found.density][..], &found.color].concat(), 2e-3, 2e-2)?;
    refused(model.query(&[[0.0; 3]], &[]), "0 directions")
}

/// The large view has more rays than one launch takes, and every eleventh is one of the small view's.
fn chunks(device: &Device) -> Outcome {
    let trainer = options()?.start(device, &Ball::UNIT.scene()?)?;
    let camera = Ball::UNIT.camera(0, 3);
    let small = trainer.model().render(&camera)?.depth;
    let large = trainer.model().render(&camera.resized([11 * SIDE; 2]))?.depth;
    let rows = large.values().chunks(11 * SIDE as usize).skip(5).step_by(11);
    let shared: Vec<_> = rows.flat_map(|row| row.iter().copied().skip(5).step_by(11)).collect();
    // A ray that rounds the other way gains or loses one interval, of a tenth of the radius.
    close("the depth", &shared, small.values(), 0.11, 0.0)
}

/// At these coordinates an f32 is coarser than a pixel's footprint.
fn depth(device: &Device) -> Outcome {
    let ball = Ball { center: DVec3::new(4e8, -5e7, 300.0), radius: 50.0 };
    let scene = ball.scene()?;
    let folder = tempfile::tempdir()?;
    train(Target::Cpu.device()?, &scene, options()?)?.save(folder.path().join("model"))?;
    let model = Nerf::load(device, folder.path().join("model"))?;
    learnt(&model, &scene)?;
    let camera = model.orbit(3)[1];
    let view = model.render(&camera)?;
    let middle: Vec<_> = (8..16).flat_map(|y| (8..16).map(move |x| [x, y])).collect();
    let at = |values: &[f32]| middle.iter().map(|[x, y]| values[(y * SIDE + x) as usize]).collect::<Vec<_>>();
    let truth = |pixel: &[u32; 2]| ball.hit(&camera, pixel.map(|at| f64::from(at) + 0.5)).map_or(0.0, |hit| hit.0);
    // The surface is as soft as a cell of the finest level is wide: a sixth of the radius.
    close(
        "the depth",
        &at(view.depth.values()),
        &middle.iter().map(truth).collect::<Vec<_>>(),
        ball.radius / 6.0,
        0.0,
    )?;
    close("the opacity", &at(view.opacity.values()), &[1.0; 64], 0.03, 0.0)?;
    let normals = model.render_with(&camera, &RenderOptions::new().normals())?.color;
    let agreement = |&[x, y]: &[u32; 2]| {
        let color = glam::Vec3::from_slice(&normals.values()[4 * (y * SIDE + x) as usize..]).as_dvec3();
        ball.hit(&camera, [x, y].map(|at| f64::from(at) + 0.5)).map_or(0.0, |hit| hit.1.dot(2.0 * color - 1.0))
    };
    // A density's normals are rough: 0.9 is an angle of 26°.
    let cosine = middle.iter().map(agreement).sum::<f64>() / middle.len() as f64;
    ensure(cosine >= 0.9, || format!("the normals' mean cosine with the true ones is {cosine}"))?;
    let corner = view.opacity.values()[0];
    ensure(corner <= 0.03, || format!("the corner's opacity is {corner}"))
}

fn crop(device: &Device) -> Outcome {
    let trainer = options()?.start(device, &Ball::UNIT.scene()?)?;
    let (fog, camera) = (trainer.model(), Ball::UNIT.camera(0, 3));
    let opacity = |low, high| fog.render_with(&camera, &RenderOptions::new().crop(low, high)).map(|view| view.opacity);
    equal("a crop around all", opacity([-1e300; 3], [1e300; 3])?.values(), fog.render(&camera)?.opacity.values())?;
    equal("a crop beside all", opacity([5.0; 3], [6.0; 3])?.values(), &[0.0; (SIDE * SIDE) as usize])?;

    let [low, high] = [DVec3::new(-1.0, 0.0, 0.1), DVec3::new(0.2, 1.0, 0.9)];
    for (pixel, &opacity) in (0..).zip(opacity(low.into(), high.into())?.values()) {
        let ray = camera.ray([pixel % SIDE, pixel / SIDE].map(|at| f64::from(at) + 0.5)).ok_or("no ray")?;
        let [a, b] = [low, high].map(|corner| (corner - DVec3::from(ray.origin)) / DVec3::from(ray.direction));
        let chord = a.max(b).min_element() - a.min(b).max_element();
        // Only a ray that is inside for more than an interval is sure to get a sample.
        let is_right = if chord < -1e-3 { opacity == 0.0 } else { chord < 0.2 || opacity > 0.0 };
        ensure(is_right, || format!("pixel {pixel} has an opacity of {opacity} along a chord of {chord}"))?;
    }
    refused(opacity([0.0; 3], [1.0, 0.0, 1.0]), "rise on each axis")?;
    refused(opacity([f64::NAN; 3], [1.0; 3]), "must be finite")
}

fn full_empty_full(device: &Device) -> Outcome {
    // Untrained, the whole box is a fog.
    let trainer = options()?.start(device, &Ball::UNIT.scene()?)?;
    let (model, camera) = (trainer.model(), Ball::UNIT.camera(0, 3).resized([21, 19]));
    let full = model.render(&camera)?;
    let middle = full.opacity.values()[9 * 21 + 10];
    ensure(middle > 0.3, || format!("the fog's opacity is {middle}"))?;

    let empty = model.render(&looking_away().resized([21, 19]))?;
    for picture in [&empty.color, &empty.opacity, &empty.depth] {
        equal("a view of nothing", picture.values(), &vec![0.0; picture.values().len()])?;
    }
    equal("the same view again", model.render(&camera)?.color.values(), full.color.values())?;

    let mut broken = camera;
    broken.pose.position[0] = f64::NAN;
    refused(model.render(&broken), "must be finite")?;
    refused(model.evaluate(&[]), "no frames")
}
