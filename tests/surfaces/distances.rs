//! Signed distance fields.

use std::ops::ControlFlow;

use glam::DVec3;
use hashfield::rays::Rays;
use hashfield::sdf::{Budget, Sdf, SdfConfig, SdfOptions, SdfTrainer, Summary};
use hashfield::{Array, Camera, Device, Mesh, MeshOptions, Pose, RenderOptions, Result};

use crate::at_most;
use crate::shapes::{self, CENTER, FACES, MINOR, VOLUME, WIDTH, cube, triangles};
use crate::support::{Outcome, Rng, Suite, Target, close, ensure, equal, refused};

pub fn add(suite: &mut Suite) {
    let mut on_cpu = |name: &str, body: fn(&Device) -> Outcome| {
        suite.on_targets(&[Target::Cpu], name, move |target| body(target.device()?));
    };
    on_cpu("sdf/torus", torus);
    on_cpu("sdf/cloud_with_normals", |device| cloud(device, true));
    on_cpu("sdf/cloud_without_normals", |device| cloud(device, false));
    on_cpu("sdf/soup", soup);
    on_cpu("sdf/beyond_the_cube", beyond_the_cube);
    on_cpu("sdf/own_points_and_rays", own_points_and_rays);
    on_cpu("sdf/octree", octree);
    on_cpu("sdf/room", room);
    on_cpu("sdf/resuming", resuming);
    on_cpu("sdf/refusals", refusals);
    suite.on_targets(&Target::ALL[1..], "sdf/like_the_cpu", |target| like_the_cpu(target.device()?));
}

fn options(steps: u64) -> Result<SdfOptions> {
    let config = SdfConfig::parse(
        r#"{ "encoding": { "otype": "HashGrid", "n_levels": 4, "n_features_per_level": 4, "log2_hashmap_size": 15,
                           "base_resolution": 8 },
             "network": { "n_neurons": 32, "n_hidden_layers": 1 },
             "optimizer": { "otype": "Adam", "learning_rate": 0.005, "beta2": 0.99, "epsilon": 1e-15 },
             "sdf": { "finest_resolution": 64, "anchors": 4096, "batch": 2048 } }"#,
    )?;
    Ok(SdfTrainer::options().config(config).budget(Budget::Steps(steps)))
}

fn finish(mut trainer: SdfTrainer) -> Result<Sdf> {
    trainer.run(|_| ControlFlow::Continue(())).map(|_| trainer.into_model())
}

/// The mean errors of distance, over the torus's width, and of the normal in degrees, at `offset` from its surface.
fn errors(sdf: &Sdf, offset: f64) -> Result<[f64; 2]> {
    let points: Vec<_> = shapes::points(500).iter().map(|&p| (p + shapes::nearest(p).1 * offset).into()).collect();
    let each = points.iter().zip(sdf.query(&points)?).map(|(&point, found)| {
        let (distance, normal) = shapes::nearest(point.into());
        [(found.distance - distance).abs() / WIDTH, normal.angle_between(found.normal.into()).to_degrees()]
    });
    Ok(each.fold([0.0; 2], |sums, errors| [0, 1].map(|i| sums[i] + errors[i] / 500.0)))
}

fn torus(device: &Device) -> Outcome {
    let mesh = shapes::mesh()?;
    let config = SdfConfig::parse(r#"{ "sdf": { "finest_resolution": 64, "batch": 4096 } }"#)?;
    let sdf = finish(options(500)?.config(config).start(device, &mesh)?)?;
    for (offset, distance_limit) in [(0.0, 1e-3), (-0.4 * MINOR, 3e-3), (0.4 * MINOR, 3e-3)] {
        let [distance, degrees] = errors(&sdf, offset)?;
        at_most("the distance's error", distance, distance_limit)?;
        at_most("the normal's error", degrees, 5.0)?;
    }
    at_most("the error far beyond the cube", far_error(&sdf)?, 0.02)?;
    ensure(sdf.query(&[[f64::NAN, 0.0, 0.0]])?[0].distance.is_nan(), || "NaN has a distance".into())?;
    equal("answers to no points", &sdf.query(&[])?, &[])?;

    let surface = sdf.mesh(&MeshOptions::new().resolution(64))?;
    ensure(surface.is_closed(), || "the mesh is open".into())?;
    at_most("the mesh's error", shapes::mean_error(&surface), 1e-3)?;
    at_most("the volume's error", (surface.volume() / VOLUME - 1.0).abs(), 0.01)?;
    let facing = |(&p, &n): (&[f64; 3], &[f32; 3])| shapes::nearest(p.into()).1.dot(n.map(f64::from).into());
    let least = surface.positions().iter().zip(surface.normals()).map(facing).fold(1.0, f64::min);
    at_most("the worst normal's angle", least.acos().to_degrees(), 30.0)?;
    let hole = MeshOptions::new().resolution(8).crop((CENTER - 1.0).into(), (CENTER + 1.0).into());
    equal("the mesh of the hole", &[sdf.mesh(&hole)?], &[Mesh::default()])?;

    let scores = sdf.evaluate_on(&mesh, 1 << 14)?;
    at_most("1 - IoU", 1.0 - scores.iou, 0.015)?;
    at_most("the Chamfer distance", scores.chamfer, 1e-3)?;
    // Raised by h, each upright chord of the tube's disc loses h; the surface moves by h · |n_z|, whose mean is 2h / π.
    let raised = mesh.positions().iter().map(|&[x, y, z]| [x, y, z + 0.15]).collect();
    let scores = sdf.evaluate_on(&Mesh::new(raised, mesh.triangles().into())?, 1 << 14)?;
    let lost = 2.0 * 0.15 / (std::f64::consts::PI * MINOR);
    at_most("the raised IoU's error", (scores.iou - (1.0 - lost) / (1.0 + lost)).abs(), 0.015)?;
    let expected = 0.15 * std::f64::consts::FRAC_2_PI / DVec3::new(WIDTH, WIDTH, 2.0 * MINOR).length();
    at_most("the raised Chamfer distance's error", (scores.chamfer / expected - 1.0).abs(), 0.05)?;
    picture(&sdf)
}

fn own_points_and_rays(device: &Device) -> Outcome {
    let sdf = finish(options(200)?.start(device, &Mesh::new(cube([5.0; 3]), triangles(&FACES))?)?)?;
    let points = [[5.5, 5.5, 5.9], [5.5, 6.03, 5.4], [9.0, 5.5, 5.5]];
    let found =
        Array::map("at", &[&Array::from_rows(device, &points)?], |x| vec![sdf.at([x[0], x[1], x[2]])])?.to_vec()?;
    close("the distances", &found[..2], &[-0.1, 0.03], 0.015, 0.0)?;
    ensure((2.5..=3.0).contains(&found[2]), || format!("{} is no good lower bound of 3", found[2]))?;

    let rays = Array::from_rows(device, &[[2.0, 5.5, 5.5, 1.0, 0.0, 0.0], [2.0, 5.5, 5.5, 0.0, 1.0, 0.0]])?;
    let hits = sdf.trace(&Rays::new(device, &rays)?)?;
    close("the hits", &hits.depths.to_vec()?, &[1.0, 3.0, 0.0, 0.0], 0.015, 0.0)
}

fn octree(device: &Device) -> Outcome {
    let config = SdfConfig::parse(
        r#"{ "encoding": { "otype": "Octree", "max_depth": 5 }, "sdf": { "finest_resolution": 32, "batch": 2048 } }"#,
    )?;
    let sdf = finish(options(300)?.config(config).start(device, &shapes::mesh()?)?)?;
    at_most("the distance's error", errors(&sdf, 0.0)?[0], 3e-3)?;
    at_most("1 - IoU", 1.0 - sdf.evaluate_on(&shapes::mesh()?, 1 << 14)?.iou, 0.05)
}

fn far_error(sdf: &Sdf) -> Result<f64> {
    let point = CENTER + DVec3::new(3.0, 1.0, 2.0) * WIDTH;
    Ok((sdf.query(&[point.into()])?[0].distance / shapes::nearest(point).0 - 1.0).abs())
}

fn picture(sdf: &Sdf) -> Outcome {
    let camera = sdf.orbit(8)[1].resized([40, 40]);
    let rendering = sdf.render(&camera)?;
    let (mut hits, mut wrong) = (0.0, 0.0);
    for (index, pixel) in (0..).zip(rendering.color.values().chunks(4)) {
        let ray = camera.ray([index % 40, index / 40].map(|i| f64::from(i) + 0.5)).ok_or("no ray")?;
        let (origin, direction) = (DVec3::from(ray.origin), DVec3::from(ray.direction));
        let depth = f64::from(rendering.depth.values()[index as usize]);
        let is_right = shapes::hit(origin, direction).map_or(pixel == [0.0; 4], |along| {
            hits += 1.0;
            let hue = shapes::nearest(origin + direction * along).1 + 1.0;
            let shown = glam::Vec3::from_slice(pixel).as_dvec3();
            pixel[3] == 1.0 && (depth - along).abs() <= 0.01 * WIDTH && hue.angle_between(shown) <= 0.15
        });
        wrong += f64::from(!is_right);
    }
    at_most("the share of wrong pixels", wrong / hits, 0.03)?;

    let [low, high] = [CENTER - DVec3::new(0.0, WIDTH, WIDTH), CENTER + WIDTH];
    let half = sdf.render_with(&camera, &RenderOptions::new().crop(low.into(), high.into()).normals())?;
    let pixels = (0..).zip(half.color.values().chunks(4).zip(half.depth.values()));
    let shown: Vec<_> = pixels.filter(|(_, (pixel, _))| pixel[3] > 0.0).collect();
    at_most("the crop's distance from half of the pixels", (shown.len() as f64 / hits - 0.5).abs(), 0.25)?;
    shown.into_iter().try_for_each(|(index, (pixel, &depth))| {
        let ray = camera.ray([index % 40, index / 40].map(|i| f64::from(i) + 0.5)).ok_or("no ray")?;
        at_most(
            "a point's reach out of the crop",
            low.x - ray.origin[0] - ray.direction[0] * f64::from(depth),
            1e-4 * WIDTH,
        )?;
        let normal = 2.0 * glam::Vec3::from_slice(pixel).as_dvec3() - 1.0;
        at_most("the error of a normal's length", (normal.length() - 1.0).abs(), 1e-3)
    })
}

fn cloud(device: &Device, has_normals: bool) -> Outcome {
    let (points, mut rng) = (shapes::points(4000), Rng::new(1));
    let normals = points.iter().filter(|_| has_normals).map(|&p| shapes::nearest(p).1.as_vec3().into());
    let mut positions: Vec<[f64; 3]> =
        points.iter().map(|p| p.to_array().map(|x| x + 1e-3 * WIDTH * f64::from(rng.normal()))).collect();
    // A stray in the hole.
    positions[0] = CENTER.into();
    let cloud = Mesh::new(positions, Vec::new())?.with_normals(normals.collect())?;
    let surface = finish(options(400)?.start(device, &cloud)?)?.mesh(&MeshOptions::new().resolution(40))?;
    at_most("the mesh's error", shapes::mean_error(&surface), 1.5e-3)?;
    at_most("the volume's error", (surface.volume() / VOLUME - 1.0).abs(), 0.02)
}

/// Two cubes that overlap by an eighth. One is inside out and has a face twice; the other has a face turned over and
/// half of another missing.
fn soup(device: &Device) -> Outcome {
    let mut first = triangles(&FACES);
    first.push(first[0]);
    let mut second = triangles(&FACES.map(|face| face.map(|index| index + 8)));
    second[2].reverse();
    second.pop();
    let all = first.into_iter().chain(second).map(|[a, b, c]| [c, b, a]).collect();
    let mesh = Mesh::new([cube([0.0; 3]), cube([0.5; 3])].concat(), all)?;
    let sdf = finish(options(400)?.start(device, &mesh)?)?;
    let surface = sdf.mesh(&MeshOptions::new().resolution(40))?;
    at_most("the volume's error", (surface.volume() / 1.875 - 1.0).abs(), 0.04)?;
    at_most("the distance on a buried face", sdf.query(&[[1.0, 0.8, 0.8]])?[0].distance, -0.2)
}

/// A briefly trained field is rough near its cube's faces, which must not shorten the distances beyond them.
fn beyond_the_cube(device: &Device) -> Outcome {
    let mut positions = cube([0.0; 3]);
    positions.extend([[500.0, 0.0, 0.0], [500.0, 0.01, 0.0], [500.0, 0.0, 0.01]]);
    let with_stray = Mesh::new(positions, [triangles(&FACES), vec![[8, 9, 10]]].concat())?;
    let sdf = finish(options(150)?.start(device, &with_stray)?)?;
    let mut rng = Rng::new(2);
    let mut point = |index: i32| {
        0.5 + DVec3::from([(); 3].map(|()| f64::from(rng.normal()))).normalize() * f64::from(1 + index % 9)
    };
    let points: Vec<[f64; 3]> = (0..200).map(|index| point(index).into()).collect();
    points.iter().zip(sdf.query(&points)?).try_for_each(|(&point, found)| {
        let offset = DVec3::from(point) - DVec3::from(point).clamp(DVec3::ZERO, DVec3::ONE);
        at_most("the distance's error", (found.distance - offset.length()).abs(), 0.05)
    })
}

/// A cube that faces inward and has no ceiling.
fn room(device: &Device) -> Outcome {
    let walls = triangles(&FACES[..5]).into_iter().map(|[a, b, c]| [c, b, a]).collect();
    let (mesh, file) = (Mesh::new(cube([0.0; 3]), walls)?, tempfile::NamedTempFile::new()?);
    finish(options(150)?.start(device, &mesh)?)?.save(&file)?;
    let sdf = Sdf::load(device, &file)?;
    let [air, ground] = sdf.query(&[[0.5, 0.5, 0.05], [0.5, 0.5, -1.0]])?[..] else { return Err("two answers".into()) };
    at_most("the error in the air", (air.distance - 0.05).abs() + (air.normal[2] - 1.0).abs(), 0.02)?;
    at_most("the error under the floor", (ground.distance + 1.0).abs(), 0.05)?;
    at_most("the inward mesh's volume", sdf.mesh(&MeshOptions::new().resolution(16))?.volume(), -0.8)?;
    let camera =
        Camera::pinhole([1, 1], 0.1).with_pose(Pose::look_at([0.3, 0.5, 0.4], [1.0, 0.5, 0.4], [0.0, 0.0, 1.0]));
    at_most("the error of the wall's depth", (sdf.render(&camera)?.depth.values()[0] - 0.7).abs().into(), 0.03)?;

    let body = SdfTrainer::options().config(SdfConfig::parse(r#"{ "sdf": { "room": false } }"#)?);
    at_most(
        "the distance in a body",
        body.resume(device, &mesh, &file)?.model().query(&[[0.5, 0.5, 0.2]])?[0].distance,
        -0.1,
    )
}

fn small_cloud() -> Result<Mesh> {
    Mesh::new(shapes::points(600).into_iter().map(Into::into).collect(), Vec::new())
}

fn resuming(device: &Device) -> Outcome {
    let (folder, cloud) = (tempfile::tempdir()?, small_cloud()?);
    let path = folder.path().join("model.safetensors");
    let mut trainer = options(64)?.start(device, &cloud)?;
    (0..61).try_for_each(|_| trainer.step())?;
    trainer.save(&path)?;
    let points: Vec<_> = cloud.positions()[..50].into();
    equal("the loaded model", &Sdf::load(device, &path)?.query(&points)?, &trainer.model().query(&points)?)?;
    let summary = Summary::read(&path)?;
    equal("the summary", &[(summary.steps, summary.resumable, Some(summary.extent))], &[(61, true, cloud.extent())])?;

    let resumed = finish(SdfTrainer::options().resume(device, &cloud, &path)?)?;
    equal("steps", &[resumed.summary()?.steps], &[64])?;
    let pairs = resumed.query(&points)?.into_iter().zip(finish(trainer)?.query(&points)?);
    at_most("the resumed model's drift", pairs.map(|(a, b)| (a.distance - b.distance).abs()).sum(), 1e-3)?;

    let wider = SdfConfig::parse(r#"{ "network": { "n_neurons": 16 } }"#)?;
    refused(SdfTrainer::options().config(wider).resume(device, &cloud, &path), "another model")?;
    let elsewhere = Mesh::new(cube([0.0; 3]), triangles(&FACES))?;
    refused(SdfTrainer::options().resume(device, &elsewhere, &path), "the model reaches from")?;
    refused(resumed.mesh(&MeshOptions::new().resolution(0)), "from 2 to 4096")?;
    refused(resumed.mesh(&MeshOptions::new().crop([0.0; 3], [1.0, f64::NAN, 1.0])), "the crop")?;
    refused(resumed.mesh(&MeshOptions::new().density(1.0)), "a density")
}

fn refusals(device: &Device) -> Outcome {
    let line = vec![[0.0; 3], [1.0; 3], [2.0; 3]];
    for mesh in [
        Mesh::default(),
        Mesh::new(vec![[1.0; 3]; 50], Vec::new())?,
        Mesh::new(line.clone(), Vec::new())?,
        Mesh::new(line, vec![[0, 1, 2]])?,
        Mesh::new(vec![[-1e308; 3], [1e308; 3], [0.0, 1.0, 0.0]], vec![[0, 1, 2]])?,
    ] {
        refused(options(1)?.start(device, &mesh), "there is no surface")?;
    }
    refused(options(1)?.batch(3).start(device, &small_cloud()?), "from 256")?;
    refused(SdfConfig::parse(r#"{ "sdf": { "band": -1 } }"#), "sdf.band")
}

/// The same samples train the same field, up to rounding, which then renders alike.
fn like_the_cpu(device: &Device) -> Outcome {
    let cloud = small_cloud()?;
    let run = |device| -> Result<_> {
        let sdf = finish(options(40)?.batch(512).start(device, &cloud)?)?;
        let picture = sdf.render(&sdf.orbit(1)[0].resized([16, 16]))?;
        Ok((errors(&sdf, 0.4 * MINOR)?[0], picture.opacity.values().iter().sum::<f32>()))
    };
    let ((error, covered), (expected, expected_covered)) = (run(device)?, run(Target::Cpu.device()?)?);
    at_most("the change in error", (error / expected - 1.0).abs(), 0.2)?;
    at_most("the change in coverage", (covered / expected_covered - 1.0).abs().into(), 0.1)
}
