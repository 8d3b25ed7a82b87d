use std::process::Command;

use hashfield::{CameraPath, Keyframe, Scene};
use serde_json::{Value, json};

use crate::{Sandbox, number, text};

fn trained() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.json("train scene -o model --steps 60 --batch 2^11");
    sandbox
}

#[test]
fn a_gif_needs_nothing_and_a_video_says_how_to_get_ffmpeg() {
    let sandbox = trained();
    let without_ffmpeg = |line| sandbox.command(line).env("PATH", sandbox.path("nothing")).output().unwrap();
    assert!(without_ffmpeg("render model --fly 5 -o fly.gif").status.success());
    let gif = sandbox.read("fly.gif");
    assert!(gif.starts_with(b"GIF89a\x0c\0\x0c\0"));
    // Each frame's control block has its delay: 30 a second are 3, 4 and 3 hundredths in turn.
    let delays: Vec<_> =
        gif.windows(6).filter(|block| block.starts_with(b"\x21\xf9\x04")).map(|block| block[4]).collect();
    assert_eq!(delays, [3, 4, 3, 3, 4]);

    let (before, output) = (sandbox.list("."), without_ffmpeg("render model --orbit 2 -o fly.mp4"));
    assert!(output.status.code() == Some(1) && text(&output.stderr).contains("apt install ffmpeg"), "{output:?}");
    assert_eq!(sandbox.list("."), before);
    sandbox.refuses("render model --orbit 2 --layers color,depth -o fly.gif", "fly.gif", "one of the --layers");
    sandbox.refuses("render model --orbit 2 --fps 0 -o fly.gif", "fly.gif", "frames a second");
}

#[test]
#[ignore = "needs ffmpeg; .ci/run runs it"]
fn ffprobe_reads_the_video() {
    let sandbox = trained();
    sandbox.json("render model --orbit 7 --size 15x11 --fps 24 --output=-y.mp4");
    let mut ffprobe = Command::new("ffprobe");
    let output =
        ffprobe.args("-count_frames -show_streams -of json".split(' ')).arg(sandbox.path("-y.mp4")).output().unwrap();
    let stream = &serde_json::from_slice::<Value>(&output.stdout).unwrap()["streams"][0];
    let found = ["codec_name", "width", "height", "nb_read_frames", "r_frame_rate"].map(|key| &stream[key]);
    assert_eq!(json!(found), json!(["h264", 16, 12, "7", "24/1"]));
}

#[test]
fn layers_samples_and_crops_are_what_they_say() {
    let sandbox = trained();
    let render = |folder: &str, options: &str| {
        sandbox.json(&format!(
            "render model --orbit 1 --format exr --layers opacity,depth,z,normals -o {folder} {options}"
        ));
        ["opacity", "depth", "z", "normals"].map(|layer| sandbox.picture(&format!("{folder}/{layer}_0000.exr")))
    };
    let [opacity, depth, z, normals] = render("plain", "");
    let focal = 6.0 / (0.69f32 / 2.0).tan();
    for index in (0..144).filter(|&index| opacity.values()[index] > 0.9) {
        let [x, y] = [index % 12, index / 12].map(|at| (at as f32 - 5.5) / focal);
        assert!((z.values()[index] * (1.0 + x * x + y * y).sqrt() - depth.values()[index]).abs() < 1e-4);
        let [normal @ .., alpha] = normals.values().as_chunks::<4>().0[index];
        assert!((normal.iter().map(|it| (2.0 * it / alpha - 1.0).powi(2)).sum::<f32>() - 1.0).abs() < 1e-3);
    }

    // Many samples in a pixel give what many smaller pixels do.
    let (smooth, fine) = (&render("smooth", "--spp 64")[0], &render("fine", "--size 96x96")[0]);
    let block = |index: usize| {
        (0..64).map(|at| fine.values()[(index / 12 * 8 + at / 8) * 96 + index % 12 * 8 + at % 8]).sum::<f32>() / 64.0
    };
    let error = |values: &[f32]| values.iter().enumerate().map(|(index, it)| (it - block(index)).abs()).sum::<f32>();
    assert!(
        3.0 * error(smooth.values()) < error(opacity.values()),
        "{} {}",
        error(smooth.values()),
        error(opacity.values())
    );

    let covered = |values: &[f32]| values.iter().sum::<f32>();
    let share = covered(render("cropped", "--crop 0,0,-9,9,9,9")[0].values()) / covered(opacity.values());
    assert!((0.1..0.7).contains(&share), "{share}");
}

#[test]
fn a_saved_path_passes_through_its_keyframes_and_bad_ones_are_refused() {
    let sandbox = trained();
    let scene = Scene::open(sandbox.path("scene")).unwrap();
    let keyframes = [0, 1].map(|index| Keyframe::of(scene.test()[index].camera(), 0.1 * index as f64));
    CameraPath::new(keyframes.into()).unwrap().save(sandbox.path("path.json"), [12, 12]).unwrap();
    assert_eq!(sandbox.json("render model --cameras path.json -o path")["views"], 4);
    sandbox.json("render model --cameras scene/transforms_test.json -o test");
    let [last, truth] = ["path/color_frame_0003.png", "test/color_r_1.png"].map(|file| sandbox.picture(file));
    assert!(last.values().iter().zip(truth.values()).all(|(a, b)| (a - b).abs() < 0.01));

    sandbox.json("render model --cameras path.json -o path.gif");
    let sound: Value = serde_json::from_slice(&sandbox.read("path.json")).unwrap();
    for (key, value, words) in [
        ("/keyframes/1/time", json!(0), "keyframe 1: its time is 0"),
        ("/keyframes/1/time", json!(1e9), "100000 frames"),
        ("/keyframes/0/fov", json!(200), "keyframes[0].fov"),
        ("/keyframes/1/transform_matrix/0", json!([9, 9, 9, 0]), "keyframes[1].transform_matrix"),
        ("/keyframes", json!([]), "keyframes has 0"),
    ] {
        let mut bad = sound.clone();
        *bad.pointer_mut(key).unwrap() = value;
        sandbox.write("bad.json", bad.to_string());
        sandbox.refuses("render model --cameras bad.json -o path.gif", "path.gif", words);
    }
}

#[test]
fn a_sheet_starts_with_the_worst_view() {
    let sandbox = trained();
    let report = sandbox.json("eval model scene --sheet sheet.png");
    let views = report["per_view"].as_array().unwrap();
    let worst =
        views.iter().min_by(|a, b| number(a, "psnr").total_cmp(&number(b, "psnr"))).unwrap()["name"].as_str().unwrap();
    assert_eq!(report["sheet_views"][0], worst);
    let (sheet, truth) = (sandbox.picture("sheet.png").to_picture(), sandbox.picture(&format!("scene/{worst}.png")));
    assert_eq!(sheet.size(), [36, 24]);
    let first: Vec<_> = sheet.pixels().chunks(36).take(12).flat_map(|row| &row[..12]).copied().collect();
    assert_eq!(first, truth.on_background([0.0; 3]).to_picture().pixels());
    sandbox.refuses("eval model scene --sheet scene/test/r_0.png", "scene/test/r_0.png", "this command reads");
}

#[test]
fn a_scene_that_moves_is_played_or_held_at_a_time() {
    let sandbox = trained();
    sandbox.refuses("render model --orbit 1 --time 0.5 -o none", "model", "does not move");
    hashfield::demo::Demo::new().moving().size(12).views(8, 1).write(sandbox.path("moving")).unwrap();
    sandbox.json("train moving -o film --steps 30 --batch 1024");
    let first = |folder: &str, options: &str| {
        sandbox.json(&format!("render film --orbit 2 --layers color --format exr -o {folder} {options}"));
        sandbox.picture(&format!("{folder}/color_0000.exr")).values().to_vec()
    };
    assert_eq!(first("played", ""), first("start", "--time 0"));
    assert_ne!(first("start", "--time 0"), first("end", "--time 1"));
    let mesh = |time: u8| {
        sandbox.json(&format!("mesh film --resolution 24 --density 1 --time {time} -o {time}.ply"));
        std::fs::read(sandbox.path(&format!("{time}.ply"))).unwrap()
    };
    assert!(mesh(0) != mesh(1));

    let warnings = |line: &str| text(&sandbox.run(line).stderr).to_owned();
    assert!(warnings("render film --orbit 1 --time 7 -o late").contains("outside the model's times"));
    sandbox.json("train moving -o still --steps 1 --batch 1024 --set motion=false");
    assert!(warnings("train moving --resume still -o more --steps 1").contains("times are ignored"));
}
