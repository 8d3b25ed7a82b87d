//! Files that other people's tools wrote.

use glam::{DMat3, DVec3};
use hashfield::{Camera, FloatPicture, Scene};

use crate::fixtures::*;
use crate::support::{Outcome, data};

trials![lego, fox, fern, one_model_in_three_forms, pose_files_without_images, exr_files];

fn counts(scene: &Scene) -> [usize; 3] {
    [scene.train().len(), scene.test().len(), scene.report().skipped.len()]
}

fn lego() -> Outcome {
    let scene = Scene::open(data("nerf/lego")?)?;
    assert_eq!(counts(&scene), [100, 25, 0]);
    let bounds = scene.bounds()?;
    assert_eq!((bounds.aabb_scale(), bounds.center()), (1, [0.0; 3]));
    assert_near([bounds.scale()], [0.33], 1e-12);
    assert_near(scene.train()[7].camera().project([0.0; 3]).unwrap(), [400.0; 2], 1e-3);
    Ok(())
}

fn fox() -> Outcome {
    let scene = Scene::options().downscale(7).open(data("nerf/fox")?)?;
    assert_eq!(counts(&scene), [43, 7, 17]);
    let bounds = scene.bounds()?;
    assert_eq!((bounds.aabb_scale(), bounds.center()), (4, [0.0; 3]));
    assert_eq!(scene.test()[0].load()?.size(), [154, 274]);
    Ok(())
}

fn fern() -> Outcome {
    let scene = Scene::open(data("nerf/fern")?)?;
    assert_eq!(names(scene.test()), ["image000.png", "image008.png", "image016.png"]);
    assert_near(scene.test()[0].camera().focal, [407.57; 2], 0.01);
    let bounds = scene.bounds()?;
    assert!(bounds.near() > 0.0 && scene.train().iter().all(|frame| frame.camera().sees(bounds.center())));
    Ok(())
}

/// The JSON file was moved, turned and scaled by its converter, so only relative poses can agree.
fn one_model_in_three_forms() -> Outcome {
    let folder = data("captures/colmap-tiny")?;
    let relative = |form: &str| -> Outcome<Vec<f64>> {
        let scene = Scene::options().holdout(0).open(folder.join(form))?;
        let cameras: Vec<Camera> = scene.train().iter().map(|frame| *frame.camera()).collect();
        assert_eq!(cameras.len(), 3);
        let to_first = DMat3::from_cols_array_2d(&cameras[0].pose.axes).transpose();
        let offset = |camera: &Camera| DVec3::from(camera.pose.position) - DVec3::from(cameras[0].pose.position);
        let vectors = cameras.iter().flat_map(|camera| {
            let [a, b] = [[100.0, 700.0], [1000.0, 200.0]].map(|pixel| camera.ray(pixel).unwrap().direction.into());
            [offset(camera) / offset(&cameras[1]).length(), a, b]
        });
        Ok(vectors.flat_map(|vector| (to_first * vector).to_array()).collect())
    };
    let expected = relative("transforms.json")?;
    for form in ["colmap_sparse", "colmap_text"] {
        relative(form)?
            .into_iter()
            .zip(&expected)
            .for_each(|(actual, &expected)| assert_near([actual], [expected], 1e-8));
    }
    Ok(())
}

fn pose_files_without_images() -> Outcome {
    let files = [
        ("colmap2nerf_perframe/transforms.json", 186, [1542, 727]),
        ("dnerf_time/transforms_train.json", 180, [800, 800]),
        ("fox_backslash/transforms.json", 67, [1080, 1920]),
        ("nerfstudio_colmap/transforms.json", 111, [5712, 4284]),
        ("robot_arm/transforms.json", 11, [1280, 720]),
        ("robot_arm/transforms_converted.json", 12, [1280, 720]),
        ("robot_arm/transforms_test_fixed.json", 2, [800, 800]),
        ("robot_arm/transforms_test_video.json", 60, [1280, 720]),
        ("robot_arm/transforms_val.json", 1, [1280, 720]),
    ];
    for (name, count, size) in files {
        let path = data("transforms")?.join(name);
        let cameras = Scene::open_cameras(&path, [800, 800])?;
        assert_eq!((cameras.len(), cameras[0].1.size), (count, size), "{name}");
        assert!(cameras.iter().all(|(_, camera)| camera.ray([0.5, 0.5]).is_some()), "{name}");
        assert_refused(Scene::open(path), &["has an image", "--images"]);
    }
    Ok(())
}

/// The means were recorded with OpenEXR's own reader.
fn exr_files() -> Outcome {
    let files = [("albert.exr", 4, 0.389536715), ("envmap.exr", 3, 0.330511131), ("starmoon.exr", 1, 0.332024025)];
    for (name, channels, mean) in files {
        let picture = FloatPicture::open(data("images")?.join(name))?;
        assert_eq!(picture.channels(), channels, "{name}");
        let sum: f64 = picture.values().iter().map(|&v| f64::from(v)).sum();
        assert_near([sum / picture.values().len() as f64], [mean], 1e-9);
    }
    Ok(())
}
