//! One capture, written in every format and in the ways that people really save it, gives the same rays.

use hashfield::demo::{Demo, trace};
use hashfield::{Camera, ColorSpace, FloatPicture, Frame, Lens, Scene};
use serde_json::{Value, json};

use crate::fixtures::*;
use crate::support::Outcome;

trials![
    every_format_and_lens_gives_the_traced_views,
    each_frame_may_have_its_own_camera,
    saved_cameras_read_back,
    exr_photos_are_of_high_dynamic_range,
    json_as_people_save_it,
    colmap_text_as_people_save_it,
    llff_in_any_number_format,
    the_demo_folder_holds_the_demo_scene,
    bad_json_values_are_named,
    bad_colmap_models_are_named,
    bad_llff_files_are_named,
];

/// Formats hold f64, so only the arithmetic of conversions separates them.
const EXACT: f64 = 1e-12;

fn nerfstudio(camera: &Camera) -> Option<Value> {
    let lens = match camera.lens {
        Lens::Pinhole => json!({ "camera_model": "PINHOLE" }),
        Lens::OpenCv { k, p } => {
            json!({ "camera_model": "OPENCV", "distortion_params": [k[0], k[1], k[2], k[3], p[0], p[1]] })
        }
        Lens::FullOpenCv { k: [k1, k2, k3, k4, k5, k6], p: [p1, p2] } => {
            json!({ "camera_model": "FULL_OPENCV", "k1": k1, "k2": k2, "k3": k3, "k4": k4, "k5": k5, "k6": k6, "p1": p1, "p2": p2 })
        }
        Lens::Fisheye { k: [k1, k2, k3, k4] } => {
            json!({ "camera_model": "OPENCV_FISHEYE", "k1": k1, "k2": k2, "k3": k3, "k4": k4 })
        }
        Lens::Equirectangular => {
            json!({ "camera_model": "EQUIRECTANGULAR", "fl_x": 12, "fl_y": 16 })
        }
        _ => return None,
    };
    Some(merged(intrinsics(camera), lens))
}

fn instant_ngp(camera: &Camera) -> Option<Value> {
    let lens = match camera.lens {
        Lens::Pinhole => json!({ "is_fisheye": false, "k1": 0, "camera_angle_x": 0.1 }),
        Lens::OpenCv { k, p } => {
            json!({ "k1": k[0], "k2": k[1], "k3": 0, "k4": 0, "p1": p[0], "p2": p[1] })
        }
        Lens::Fisheye { k: [k1, k2, k3, k4] } => {
            json!({ "is_fisheye": true, "k1": k1, "k2": k2, "k3": k3, "k4": k4, "p1": 0, "p2": 0 })
        }
        Lens::Equirectangular => json!({ "latlong": true }),
        Lens::EqualArea => json!({ "equirectangular": true }),
        _ => return None,
    };
    Some(merged(intrinsics(camera), lens))
}

fn every_format_and_lens_gives_the_traced_views() -> Outcome {
    let simple = Camera::pinhole(SIZE, 0.8);
    for template in LENSES.map(calibrated).into_iter().chain([simple]) {
        let cameras = ring(2, template);
        let json = |top: Value| ("transforms.json", transforms(&cameras, top).to_string().into_bytes());
        let mut formats: Vec<_> =
            [nerfstudio(&template), instant_ngp(&template)].into_iter().flatten().map(|top| vec![json(top)]).collect();
        if template.lens != Lens::EqualArea {
            let model = Colmap::new(&cameras);
            formats.push(["sparse/0/cameras.bin", "sparse/0/images.bin"].into_iter().zip(model.binary()).collect());
            formats.push(
                ["sparse/cameras.txt", "sparse/images.txt"]
                    .into_iter()
                    .zip(model.text().map(String::into_bytes))
                    .collect(),
            );
        }
        if template == simple {
            formats.push(vec![json(json!({ "camera_angle_x": 0.8 }))]);
            formats.push(vec![json(json!({ "x_fov": 0.8f64.to_degrees(), "fl_x": 1 }))]);
            formats.push(vec![json(json!({ "camera_angle_y": 2.0 * (0.4f64.tan() * 16.0 / 24.0).atan() }))]);
            formats.push(vec![("poses_bounds.npy", llff(&cameras, 2.0, 6.0))]);
        }
        let pictures = [trace(&cameras[0])?, trace(&cameras[1])?];
        assert!(pictures[0] != pictures[1]);
        for files in formats {
            let folder = Folder::new();
            files.iter().for_each(|(name, bytes)| drop(folder.write(name, bytes)));
            (0..2).for_each(|i| folder.picture(&format!("images/{i}.png"), &pictures[i]));
            assert_same_rays(&folder.frames(), &cameras, EXACT);
            assert_eq!(Frame::load_all(&folder.frames())?, pictures);
        }
    }
    Ok(())
}

/// The rational and the fisheye camera both have k4 = 0.1, with different meanings.
fn each_frame_may_have_its_own_camera() -> Outcome {
    let mut cameras = ring(5, calibrated(Lens::Pinhole));
    let folder = Folder::new();
    for (i, camera) in cameras.iter_mut().enumerate() {
        *camera = calibrated(LENSES[i]).resized([24 + i as u32, 16]).with_pose(camera.pose);
        folder.picture(&format!("images/{i}.png"), &plain(camera.size, [255; 4]));
    }
    Colmap::write(&folder, "sparse/0", "bin", Colmap::new(&cameras).binary());
    assert_same_rays(&folder.frames(), &cameras, EXACT);

    let mut json = transforms(&cameras, json!({ "fl_x": 5, "fl_y": 6, "w": 7, "h": 8, "camera_model": "OPENCV" }));
    for (i, camera) in cameras.iter().enumerate() {
        json["frames"][i] = merged(json["frames"][i].take(), nerfstudio(camera).unwrap());
    }
    folder.json("transforms.json", &json);
    assert_same_rays(&folder.frames(), &cameras, EXACT);
    assert_noted(&Scene::open(folder.root())?, "the frame's own camera is used");
    Ok(())
}

fn saved_cameras_read_back() -> Outcome {
    let folder = Folder::new();
    folder.photos("images", 2, SIZE);
    for lens in LENSES.into_iter().chain([TANGENTIAL_FISHEYE]) {
        let cameras = ring(2, calibrated(lens));
        let named: Vec<_> = (0..2).map(|i| (format!("images/{i}.png"), cameras[i])).collect();
        Scene::save_cameras(folder.path("transforms.json"), &named)?;
        assert_same_rays(&folder.frames(), &cameras, EXACT);
        assert_eq!(Scene::open(folder.root())?.report().notes, [""; 0]);
    }
    Ok(())
}

fn exr_photos_are_of_high_dynamic_range() -> Outcome {
    let (folder, cameras) = (Folder::new(), ring(1, Camera::pinhole([2, 1], 0.8)));
    folder.json("transforms.json", &transforms(&cameras, json!({ "camera_angle_x": 0.8 })));
    FloatPicture::new([2, 1], 1, ColorSpace::Linear, vec![0.216, 7.0])?.save(folder.path("images/0.exr"))?;
    assert_eq!(folder.frames()[0].load()?.pixels(), [[128, 128, 128, 255], [255; 4]]);
    assert!(folder.frames()[0].is_hdr());
    Ok(())
}

fn map_numbers(value: &mut Value, map: &impl Fn(f64) -> Value) {
    match value {
        Value::Number(number) => *value = map(number.as_f64().unwrap()),
        Value::Array(items) => items.iter_mut().for_each(|item| map_numbers(item, map)),
        Value::Object(items) => items.values_mut().for_each(|item| map_numbers(item, map)),
        _ => {}
    }
}

fn json_as_people_save_it() -> Outcome {
    let (folder, cameras) = (Folder::new(), ring(3, calibrated(LENSES[1])));
    folder.photos("images", 3, SIZE);
    let clean = transforms(&cameras, instant_ngp(&cameras[0]).unwrap());
    let text = format!("{clean:#}");
    let with_numbers = |map: fn(f64) -> Value| {
        let mut json = clean.clone();
        map_numbers(&mut json, &map);
        json.to_string()
    };
    let with_matrices = |map: fn([[f64; 4]; 4]) -> Value| {
        let mut json = clean.clone();
        for frame in json["frames"].as_array_mut().unwrap() {
            frame["transform_matrix"] = map(serde_json::from_value(frame["transform_matrix"].take()).unwrap());
        }
        json.to_string()
    };
    let variants = [
        format!("\u{feff}{}", text.replace('\n', "\r\n")),
        format!("// made by hand\n{}", text.replace("\n  ],", ",\n  ],")),
        text.replace("images/", ".\\\\images\\\\"),
        text.replace("images/", "C:\\\\Users\\\\me\\\\My Scan\\\\IMAGES\\\\"),
        text.replace("images/", "/home/me/scan/images/"),
        text.replace("images/", ""),
        text.replace(".png", ""),
        text.replace(".png", ".PNG"),
        text.replace(".png", ".jpg"),
        text.replace("transform_matrix", "transform_matrix_start"),
        with_numbers(|v| v.into()),
        with_numbers(|v| format!(" {v:e}").into()),
        with_matrices(|rows| json!(rows[..3])),
        with_matrices(|rows| json!(rows.as_flattened())),
        with_matrices(|rows| json!(rows.map(|[x, y, z, t]| [0.01 * x, 0.02 * y, 300.0 * z, t]))),
    ];
    for variant in variants {
        assert_ne!(variant, text);
        folder.write("transforms.json", variant);
        assert_same_rays(&folder.frames(), &cameras, EXACT);
    }
    folder.write("transforms.json", with_numbers(|v| ((v * 1e3).round() / 1e3).into()));
    assert_same_rays(&folder.frames(), &cameras, 2e-3);
    folder.frames().iter().try_for_each(|frame| frame.camera().validate())?;
    Ok(())
}

fn colmap_text_as_people_save_it() -> Outcome {
    let (folder, cameras) = (Folder::new(), ring(4, calibrated(LENSES[1])));
    let mut model = Colmap::new(&cameras);
    // The accent is one character in the model and two on disk, as after a copy to macOS.
    model.names = (0..4).map(|i| format!("left cam/Caf\u{e9}  {i}.JPG")).collect();
    (0..4).for_each(|i| folder.picture(&format!("images/Left Cam/cafe\u{301}  {i}.jpg"), &plain(SIZE, [255; 4])));
    let variants: [fn(&str) -> Vec<u8>; 7] = [
        |text| text.into(),
        |text| format!("\u{feff}{}", text.replace('\n', " \r\n")).into(),
        |text| text.replace("\n\n", "\n").trim_end().into(),
        |text| text.replace('\n', "\n\n").into(),
        |text| text.replace(" -", "\t-").replace(" 24 16", "  24.0 16.0").into(),
        |text| text.replace('/', "\\").into(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ];
    for variant in variants {
        Colmap::write(&folder, "sparse/0", "txt", model.text().map(|text| variant(&text)));
        assert_same_rays(&folder.frames(), &cameras, EXACT);
    }
    folder.write("sparse/0/images.txt", Vec::from_iter(model.text()[1].chars().map(|latin| latin as u8)));
    assert_refused(Scene::open(folder.root()), &["images.txt", "line 2", "save the file as UTF-8"]);
    Ok(())
}

fn llff_in_any_number_format() -> Outcome {
    let (folder, cameras) = (Folder::new(), ring(11, Camera::pinhole([96, 64], 0.8)));
    folder.photos("images_4", 11, SIZE);
    let rows = llff_rows(&cameras, 2.0, 6.0);
    let by_column = (0..17).flat_map(|column| rows.iter().map(move |row| row[column]));
    let files = [
        npy(">f8", "True", "(11, 17)", by_column.flat_map(f64::to_be_bytes)),
        npy("<f4", "False", "(11, 17)", rows.concat().into_iter().flat_map(|v| (v as f32).to_le_bytes())),
    ];
    // Rows follow the names as plain text: 0, 1, 10, 2 and so on.
    let expected = [0, 1, 3, 4, 5, 6, 7, 8, 9, 10, 2].map(|row| cameras[row]);
    for file in files {
        folder.write("poses_bounds.npy", file);
        assert_same_rays(&folder.frames(), &expected, 1e-6);
    }
    Ok(())
}

fn the_demo_folder_holds_the_demo_scene() -> Outcome {
    let (folder, demo) = (Folder::new(), Demo::new().size(16).views(12, 2));
    demo.write(folder.root())?;
    let (read, made) = (Scene::open(folder.root())?, demo.scene()?);
    for (read, made) in [(read.train(), made.train()), (read.test(), made.test())] {
        assert_same_rays(read, &made.iter().map(|frame| *frame.camera()).collect::<Vec<_>>(), EXACT);
        assert_eq!(Frame::load_all(read)?, Frame::load_all(made)?);
    }
    assert_eq!((read.bounds()?.aabb_scale(), made.bounds()?.aabb_scale()), (1, 1));
    assert_refused(demo.size(0).scene(), &["0×0"]);
    Ok(())
}

fn bad_json_values_are_named() -> Outcome {
    let (folder, cameras) = (Folder::new(), ring(2, calibrated(Lens::Pinhole)));
    folder.photos("images", 2, SIZE);
    let clean = transforms(&cameras, intrinsics(&cameras[0]));
    let matrix = |rows: Value| json!({ "frames": [{ "file_path": "images/0.png", "transform_matrix": rows }] });
    let cases: [(Value, &[&str]); 17] = [
        (json!({ "frames": null }), &["\"frames\" is missing"]),
        (json!({ "frames": [] }), &["frames is empty"]),
        (json!({ "frames": [{}] }), &["frames[0].transform_matrix is missing"]),
        (matrix(json!([[1, 0, 0], [0, 1, 0], [0, 0, 1]])), &["frames[0].transform_matrix", "rows of 4"]),
        (matrix(json!([[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0], [1, 2, 3, 1]])), &["transposed"]),
        (matrix(json!([[1, 1, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0]])), &["perpendicular"]),
        (matrix(json!([[0, 0, 0, 0], [0, 0, 0, 0], [0, 0, 0, 0]])), &["not zero"]),
        (json!({ "fl_x": null, "fl_y": null }), &["focal length is missing"]),
        (json!({ "fl_x": "22,5" }), &["fl_x is \"22,5\""]),
        (json!({ "fl_x": null, "camera_angle_x": 40 }), &["camera_angle_x is 40", "radians"]),
        (json!({ "w": 1e12 }), &["w is 1000000000000.0", "65535"]),
        (json!({ "aabb_scale": 3 }), &["aabb_scale is 3", "power of two"]),
        (json!({ "scale": 0 }), &["scale is 0"]),
        (json!({ "camera_model": "FISHEYE624" }), &["FISHEYE624", "OPENCV_FISHEYE"]),
        (json!({ "ftheta_p0": 0.0 }), &["f-theta"]),
        (json!({ "orthographic": true }), &["orthographic"]),
        (json!({ "is_fisheye": true, "k5": 0.01 }), &["k5", "fisheye"]),
    ];
    for (change, words) in cases {
        folder.json("transforms.json", &merged(clean.clone(), change));
        assert_refused(Scene::open(folder.root()), &[words, &["transforms.json"]].concat());
    }
    Ok(())
}

fn bad_colmap_models_are_named() -> Outcome {
    let (camera, image) = ("1 PINHOLE 24 16 20 20 12 8", "1 1 0 0 0 0 0 0 1 0.png");
    let cases: [(&str, &str, &[&str]); 9] = [
        ("#\n1 FOV 24 16 20 20 12 8 0.9", image, &["cameras.txt", "line 2", "FOV is not supported"]),
        ("1 PINHOLE 24 16 20 12 8", image, &["takes 4 parameters, not 3"]),
        ("1 PINHOLE 24 16 20,5 20 12 8", image, &["\"20,5\""]),
        ("1 PINHOLE 24 16 nan 20 12 8", image, &["sparse", "0.png", "focal lengths are [NaN"]),
        ("2 PINHOLE 24 16 20 20 12 8", image, &["lacks camera 1", "0.png"]),
        (camera, "1 0 0 0 0 0 0 0 1 0.png", &["sparse", "0.png", "quaternion"]),
        (camera, "1 1 0 0 0 0 0 0 1 0.png\n\n2 1 0 0 0", &["line 3", "TX is missing"]),
        (camera, "1 1 0 0 0 0 0 0 1 0.png\r\r2 1 0 0 0 0 0 0 1 1.png", &["images.txt", "CR alone"]),
        (camera, "# nothing", &["lists no image"]),
    ];
    let folder = Folder::new();
    for (cameras, images, words) in cases {
        Colmap::write(&folder, "sparse", "txt", [cameras, images, ""]);
        assert_refused(Scene::open(folder.root()), words);
    }
    let mut files = Colmap::new(&ring(2, calibrated(Lens::Pinhole))).binary();
    files[0][12] = 10;
    Colmap::write(&folder, "sparse", "bin", files);
    assert_refused(Scene::open(folder.root()), &["cameras.bin", "camera 1 of 2", "THIN_PRISM_FISHEYE is not"]);
    Ok(())
}

fn bad_llff_files_are_named() -> Outcome {
    let folder = Folder::new();
    folder.photos("images", 2, SIZE);
    let cases: [(Vec<u8>, &[&str]); 6] = [
        (llff(&ring(3, Camera::pinhole(SIZE, 0.8)), 2.0, 6.0), &["3 poses", "2 images"]),
        (npy("<f8", "False", "(2, 15)", [0; 240]), &["[2, 15]"]),
        (npy("<i8", "False", "(2, 17)", [0; 272]), &["<i8", "floats"]),
        (npy("<f8", "False", "(999999999, 17)", [0; 272]), &["too short"]),
        (npy("<f8", "False", "(4611686018427387904, 17)", []), &["header"]),
        (npy("<f8", "False", &"(".repeat(50_000), []), &["header"]),
    ];
    for (file, words) in cases {
        folder.write("poses_bounds.npy", file);
        assert_refused(Scene::open(folder.root()), &[words, &["poses_bounds.npy"]].concat());
    }
    Ok(())
}
