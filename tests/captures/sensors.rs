//! Depth maps and rolling shutters in pose files.

use glam::{DQuat, DVec3};
use hashfield::{Camera, ColorSpace, FloatPicture, Frame, Pose, Scene};
use serde_json::{Value, json};

use crate::fixtures::*;
use crate::support::{Outcome, Rng};

trials!(
    depth_maps_are_read_in_each_dialect,
    a_map_shrinks_only_as_far_as_its_photo,
    scannets_maps_have_their_own_camera,
    wrong_units_are_found_and_reported,
    so_are_those_of_sparse_maps_and_of_timed_frames,
    distances_along_rays_are_found_and_a_far_plane_is_none,
    a_flat_wall_keeps_its_unit_unless_that_is_millimetres_for_metres,
    a_renderers_depth_pass_is_read,
    maps_that_fit_no_units_are_dropped,
    noise_changes_no_verdict,
    missing_and_misshapen_maps_are_named,
    a_rolling_shutter_gives_each_row_its_pose,
    maps_and_shutters_are_saved,
);

const MAP: [u32; 2] = [48, 32];

fn cameras() -> Vec<Camera> {
    ring(16, Camera::pinhole(SIZE, 1.0))
}

/// The depths of a ball on a floor, which are 0 beyond 8.
fn depths(camera: &Camera) -> Vec<f64> {
    let depth = |at: u32| {
        let ray = camera.ray([at % camera.size[0], at / camera.size[0]].map(|at| f64::from(at) + 0.5)).unwrap();
        let (origin, direction) = (DVec3::from(ray.origin), DVec3::from(ray.direction));
        let middle = -origin.dot(direction);
        let ball = middle - (1.0 - (origin + middle * direction).length_squared()).sqrt();
        let distance = [ball, (-1.0 - origin.z) / direction.z].into_iter().find(|it| (0.0..8.0).contains(it));
        distance.unwrap_or(0.0) * direction.dot(camera.pose.axes[2].into())
    };
    (0..camera.size[0] * camera.size[1]).map(depth).collect()
}

/// In the format that the `name` says.
fn write_map(folder: &Folder, name: &str, [width, height]: [u32; 2], values: impl Iterator<Item = f64>) {
    match name.rsplit('.').next() {
        Some("png") => {
            let levels = values.map(|value| value.round() as u16).collect();
            let map = image::ImageBuffer::<image::Luma<u16>, Vec<_>>::from_raw(width, height, levels).unwrap();
            map.save(folder.path(name)).unwrap();
        }
        Some("npy") => {
            let bytes = values.flat_map(|value| (value as f32).to_le_bytes());
            folder.write(name, npy("<f4", "False", &format!("({height}, {width})"), bytes));
        }
        _ => {
            let map = FloatPicture::new([width, height], 1, ColorSpace::Data, values.map(|it| it as f32).collect());
            map.unwrap().save(folder.path(name)).unwrap();
        }
    }
}

/// A capture whose frames name their maps by `key`. Those hold what `stored` makes of a frame's index and a depth.
fn capture([key, extension]: [&str; 2], top: Value, stored: impl Fn(usize, f64) -> f64) -> Folder {
    let (folder, cameras) = (Folder::new(), cameras());
    folder.photos("images", cameras.len(), SIZE);
    let mut json = transforms(&cameras, merged(intrinsics(&cameras[0]), top));
    for (i, camera) in cameras.iter().enumerate() {
        let name = format!("depths/{i}.{extension}");
        write_map(&folder, &name, MAP, depths(&camera.resized(MAP)).into_iter().map(|depth| stored(i, depth)));
        json["frames"][i][key] = name.into();
    }
    folder.json("transforms.json", &json);
    folder
}

fn nerfstudios(stored: impl Fn(usize, f64) -> f64) -> Folder {
    capture(["depth_file_path", "png"], json!({}), stored)
}

fn edit(folder: &Folder, change: impl FnOnce(&mut Value)) {
    let mut json = serde_json::from_slice(&std::fs::read(folder.path("transforms.json")).unwrap()).unwrap();
    change(&mut json);
    folder.json("transforms.json", &json);
}

fn open(folder: &Folder) -> Scene {
    Scene::options().holdout(0).open(folder.root()).unwrap()
}

/// Requires each frame's map to be within a share `tolerance` of what its own camera sees.
#[track_caller]
fn assert_true_depths(frames: &[Frame], tolerance: f64) {
    for frame in frames {
        let (map, truth) = (frame.load_depth().unwrap().unwrap(), depths(frame.depth_camera().unwrap()));
        assert_eq!(map.values().len(), truth.len());
        for (&found, truth) in map.values().iter().zip(truth) {
            assert!((f64::from(found) - truth).abs() <= tolerance * truth, "{}: {found}, not {truth}", frame.name());
        }
    }
}

fn depth_maps_are_read_in_each_dialect() -> Outcome {
    let dialects = [
        (["depth_file_path", "png"], json!({}), 1000.0),
        (["depth_file_path", "npy"], json!({ "depth_unit_scale_factor": 1 }), 1.0),
        (["depth_path", "png"], json!({ "integer_depth_scale": 2e-4 }), 5000.0),
        (["depth_path", "exr"], json!({}), 1.0),
        (["sensor_depth_path", "npy"], json!({}), 1.0),
    ];
    for (keys, top, factor) in dialects {
        // Sensors and renderers also mark holes with the greatest value that they can store.
        let hole = |i: usize| [0.0, 1e10, 65_535.0, 65_504.0][i % 4];
        let folder = capture(keys, top, |i, depth| if depth == 0.0 { hole(i) } else { depth * factor });
        let scene = open(&folder);
        assert_true_depths(scene.train(), 1e-3);
        assert!(!scene.report().notes.iter().any(|note| note.contains("depth")), "{:?}", scene.report().notes);
        assert_eq!(scene.files().len(), 1 + 2 * 16);
    }
    let unwanted = capture(["depth_path", "png"], json!({ "enable_depth_loading": false }), |_, depth| depth);
    assert!(unwanted.frames()[0].depth_camera().is_none());
    Ok(())
}

fn a_map_shrinks_only_as_far_as_its_photo() -> Outcome {
    let folder = nerfstudios(|_, depth| 1000.0 * depth);
    let frame = Scene::options().downscale(2).open(folder.root())?.train()[0].clone();
    let (map, camera) = (frame.load_depth()?.unwrap(), frame.depth_camera().unwrap());
    assert!(map.size() == camera.size && (0..2).all(|axis| map.size()[axis] >= frame.camera().size[axis]));
    let is_true = |&(&found, truth): &(&f32, f64)| (f64::from(found) - truth).abs() <= 0.05 * truth;
    let share = map.values().iter().zip(depths(camera)).filter(is_true).count() as f64 / map.values().len() as f64;
    assert!(share >= 0.85, "{share}");
    Ok(())
}

fn scannets_maps_have_their_own_camera() -> Outcome {
    let (folder, cameras, own) = (Folder::new(), cameras(), Camera::pinhole([32, 24], 0.8));
    folder.photos("color", cameras.len(), SIZE);
    for (name, Camera { focal: [fx, fy], principal: [cx, cy], .. }) in [("color", cameras[0]), ("depth", own)] {
        folder.write(
            &format!("intrinsic/intrinsic_{name}.txt"),
            format!("{fx} 0 {cx} 0\n0 {fy} {cy} 0\n0 0 1 0\n0 0 0 1"),
        );
    }
    for (i, camera) in cameras.iter().enumerate() {
        let Pose { axes: [x, y, z], position } = camera.pose;
        let rows = [0, 1, 2].map(|row| format!("{} {} {} {}\n", x[row], y[row], z[row], position[row]));
        folder.write(&format!("pose/{i}.txt"), rows.concat() + "0 0 0 1");
        let millimetres = depths(&own.with_pose(camera.pose)).into_iter().map(|depth| 1000.0 * depth);
        write_map(&folder, &format!("depth/{i}.png"), own.size, millimetres);
    }
    assert_near(folder.frames()[3].depth_camera().unwrap().focal, own.focal, 1e-9);
    assert_true_depths(&folder.frames(), 1e-3);
    Ok(())
}

fn wrong_units_are_found_and_reported() -> Outcome {
    for (extension, factor, words, tolerance) in
        [("npy", 1.0, "by 1000,", 1e-6), ("exr", 100.0, "by 0.01", 1e-6), ("png", 5000.0, "other units", 0.01)]
    {
        let folder = capture(["depth_file_path", extension], json!({}), |_, depth| depth * factor);
        assert_noted(&open(&folder), words);
        assert_true_depths(&folder.frames(), tolerance);
    }
    Ok(())
}

fn so_are_those_of_sparse_maps_and_of_timed_frames() -> Outcome {
    let (sparse, timed) = [(); 2].map(|()| capture(["depth_file_path", "npy"], json!({}), |_, depth| depth)).into();
    for (i, camera) in cameras().iter().map(|camera| camera.resized([480, 320])).enumerate() {
        let is_hit = |at: u32| at.wrapping_mul(0x9e37_79b9).wrapping_pow(3) < u32::MAX / 50;
        let hits = (0..).zip(depths(&camera)).map(|(at, depth)| if is_hit(at) { depth } else { 0.0 });
        write_map(&sparse, &format!("depths/{i}.npy"), camera.size, hits);
    }
    edit(&timed, |json| (0..cameras().len()).for_each(|i| json["frames"][i]["time"] = i.into()));
    [&sparse, &timed].into_iter().for_each(|folder| assert_noted(&open(folder), "by 1000,"));
    let shrunk = Scene::options().downscale(2).open(sparse.root())?.train()[0].load_depth()?.unwrap();
    assert!(shrunk.values().iter().filter(|&&depth| depth > 0.0).count() > 500);
    Ok(())
}

fn distances_along_rays_are_found_and_a_far_plane_is_none() -> Outcome {
    let folder = nerfstudios(|_, depth| if depth == 0.0 { 50_000.0 } else { 1000.0 * depth });
    assert!(!open(&folder).report().notes.iter().any(|note| note.contains("depth")));
    for (i, camera) in cameras().iter().map(|camera| camera.resized(MAP)).enumerate() {
        let cosine = |at: u32| {
            let ray = camera.ray([at % MAP[0], at / MAP[0]].map(|at| f64::from(at) + 0.5)).unwrap();
            DVec3::from(ray.direction).dot(camera.pose.axes[2].into())
        };
        let distances = (0..).zip(depths(&camera)).map(|(at, depth)| 1000.0 * depth / cosine(at));
        write_map(&folder, &format!("depths/{i}.png"), MAP, distances);
    }
    assert_noted(&open(&folder), "along each pixel's ray");
    assert_true_depths(&folder.frames(), 1e-3);
    Ok(())
}

/// Its noisy maps agree at any factor that lets the views overlap, and the more the larger that is.
fn a_flat_wall_keeps_its_unit_unless_that_is_millimetres_for_metres() -> Outcome {
    let facing =
        |i: i32| Pose::look_at([0.4 * f64::from(i), 2.0, 0.0], [0.4 * f64::from(i), 0.0, 0.0], [0.0, 0.0, 1.0]);
    let cameras: Vec<_> = (0..16).map(|i| Camera::pinhole(SIZE, 1.0).with_pose(facing(i))).collect();
    for stored in [2000.0, 2.0] {
        let folder = capture(["depth_file_path", "npy"], json!({}), |_, depth| depth);
        let posed = transforms(&cameras, json!({}));
        for i in 0..cameras.len() {
            let noisy = |at: u32| stored * (1.0 + 0.015 * f64::from(at * at + i as u32).sin());
            write_map(&folder, &format!("depths/{i}.npy"), MAP, (0..MAP[0] * MAP[1]).map(noisy));
            edit(&folder, |json| {
                json["frames"][i]["transform_matrix"] = posed["frames"][i]["transform_matrix"].clone()
            });
        }
        assert_near([folder.frames()[3].load_depth()?.unwrap().values()[0].into()], [2.0], 0.05);
    }
    Ok(())
}

fn a_renderers_depth_pass_is_read() -> Outcome {
    use exr::prelude::{Image, SpecificChannels, Vec2, WritableImage};

    let folder = nerfstudios(|_, depth| depth);
    for (i, camera) in cameras().iter().enumerate() {
        let depths = depths(camera);
        let pass = if i % 2 == 0 { "Z" } else { "ViewLayer.Depth.Z" };
        let channels =
            SpecificChannels::build().with_channel("R").with_channel("G").with_channel("B").with_channel(pass);
        let pixel = |Vec2(x, y): Vec2<usize>| (0.5f32, 0.5f32, 0.5f32, depths[y * SIZE[0] as usize + x] as f32);
        let (size, name) = ((SIZE[0] as usize, SIZE[1] as usize), format!("depths/{i}.exr"));
        Image::from_channels(size, channels.with_pixel_fn(pixel)).write().to_file(folder.path(&name))?;
        edit(&folder, |json| {
            ["file_path", "depth_file_path"].into_iter().for_each(|key| json["frames"][i][key] = name.clone().into())
        });
    }
    assert_true_depths(&folder.frames(), 1e-6);
    Ok(())
}

fn maps_that_fit_no_units_are_dropped() -> Outcome {
    assert_noted(&open(&nerfstudios(|_, _| 0.0)), "no positive depth");
    let disparities = nerfstudios(|_, depth| if depth > 0.0 { 16_000.0 / depth } else { 0.0 });
    let each_its_own = nerfstudios(|i, depth| depth * 500.0 * (1.0 + (i * 7 % 16) as f64 / 4.0));
    for scene in [open(&disparities), open(&each_its_own)] {
        assert_noted(&scene, "contradict each other");
        assert!(scene.train().iter().all(|frame| frame.depth_camera().is_none()));
    }
    Ok(())
}

/// Of 5% in each pixel of a small map, or in each block of four by four of a large one.
fn noise_changes_no_verdict() -> Outcome {
    for (size, block) in [([96, 64], 1), ([384, 256], 4)] {
        let noisy = |stored: fn(f64) -> f64| {
            let (folder, mut rng) = (nerfstudios(|_, depth| depth), Rng::new(7));
            for (i, camera) in cameras().iter().enumerate() {
                let errors: Vec<_> = (0..96 * 64).map(|_| 0.05 * f64::from(rng.normal())).collect();
                let error = |at: u32| errors[(at / size[0] / block * 96 + at % size[0] / block) as usize];
                let values = (0..).zip(depths(&camera.resized(size))).map(|(at, it)| stored(it) * (1.0 + error(at)));
                write_map(&folder, &format!("depths/{i}.png"), size, values);
            }
            open(&folder)
        };
        let right = noisy(|depth| 1000.0 * depth);
        assert!(!right.report().notes.iter().any(|note| note.contains("depth")), "{:?}", right.report().notes);
        assert!(right.train().iter().all(|frame| frame.depth_camera().is_some()));
        assert_noted(&noisy(|depth| 100.0 * depth), "by 10.00,");
        assert_noted(&noisy(|depth| if depth > 0.0 { 16_000.0 / depth } else { 0.0 }), "contradict each other");
    }
    Ok(())
}

fn missing_and_misshapen_maps_are_named() -> Outcome {
    let folder = nerfstudios(|_, depth| 1000.0 * depth);
    std::fs::remove_file(folder.path("depths/3.png"))?;
    let scene = open(&folder);
    assert_noted(&scene, "depths/3.png: the depth map is missing");
    assert_eq!(scene.train().iter().filter_map(Frame::depth_camera).count(), 15);
    write_map(&folder, "depths/3.png", [20, 20], [1000.0; 400].into_iter());
    assert_refused(Scene::open(folder.root()), &["3.png", "20×20", "another shape"]);
    Ok(())
}

/// The pose at a `time` of a camera that turns and rises.
fn moved(Pose { axes, position }: Pose, time: f64) -> Pose {
    let turn = DQuat::from_axis_angle(DVec3::new(0.6, 0.0, 0.8), 0.2 * time);
    let position = DVec3::from(position) + DVec3::new(0.1, 0.0, 0.3) * time;
    Pose { axes: axes.map(|axis| (turn * DVec3::from(axis)).into()), position: position.into() }
}

/// Gives a capture instant-ngp's keys, with the time 0.1 + 0.2 u + 0.5 v + 0.1 × the share of the exposure.
fn roll(folder: &Folder) {
    let ends: Vec<_> = cameras().iter().map(|camera| camera.with_pose(moved(camera.pose, 1.0))).collect();
    edit(folder, |json| {
        json["rolling_shutter"] = json!([0.1, 0.2, 0.5, 0.1]);
        for (i, end) in transforms(&ends, json!({}))["frames"].as_array().unwrap().iter().enumerate() {
            let frame = json["frames"][i].as_object_mut().unwrap();
            let start = frame.remove("transform_matrix").unwrap();
            frame.insert("transform_matrix_start".into(), start);
            frame.insert("transform_matrix_end".into(), end["transform_matrix"].clone());
        }
    });
}

fn a_rolling_shutter_gives_each_row_its_pose() -> Outcome {
    let folder = nerfstudios(|_, depth| 1000.0 * depth);
    roll(&folder);
    for (frame, start) in folder.frames().iter().zip(cameras()) {
        for [u, v] in [[0.0, 0.0], [0.9, 0.2], [0.4, 1.0]] {
            let pixel = [u * f64::from(SIZE[0]), v * f64::from(SIZE[1])];
            let expected = start.with_pose(moved(start.pose, 0.15 + 0.2 * u + 0.5 * v)).ray(pixel).unwrap();
            assert_near(frame.camera().ray(pixel).unwrap().origin, expected.origin, 1e-9);
            assert_near(frame.camera().ray(pixel).unwrap().direction, expected.direction, 1e-9);
        }
    }
    Ok(())
}

fn maps_and_shutters_are_saved() -> Outcome {
    let folder = capture(["depth_path", "png"], json!({ "integer_depth_scale": 2e-4 }), |_, depth| 5000.0 * depth);
    roll(&folder);
    let (frames, path) = (folder.frames(), folder.path("elsewhere/saved.json"));
    Scene::options().holdout(0).downscale(2).open(folder.root())?.save_poses(&path, &[])?;
    let saved = Scene::options().holdout(0).open(&path)?;
    assert_same_rays(saved.train(), &Vec::from_iter(frames.iter().map(|frame| *frame.camera())), 1e-9);
    assert_eq!(saved.train()[5].load_depth()?, frames[5].load_depth()?);

    edit(&folder, |json| json["frames"][5]["depth_camera"] = json!({ "fl_x": 44 }));
    let own = &folder.frames()[5];
    assert!(own.camera().shutter.is_some() && own.depth_camera().unwrap().shutter == own.camera().shutter);
    Ok(())
}
