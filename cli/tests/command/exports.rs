use hashfield::Mesh;
use hashfield::demo::Demo;

use crate::{Sandbox, number};

/// The format's version, from the header of a model file.
fn version(bytes: &[u8]) -> char {
    let text = String::from_utf8_lossy(bytes);
    text.split_once(r#"version\":"#).unwrap().1.chars().next().unwrap()
}

#[test]
fn a_compact_model_is_small_scores_the_same_and_opens_in_every_command() {
    let sandbox = Sandbox::new();
    let trained = sandbox.json("train scene -o model --steps 60 --batch 2^11 --eval");
    let bytes = number(&sandbox.json("export model -o small.safetensors"), "bytes");
    assert!(bytes < 1.5 * number(&trained, "parameters") + 10_000.0, "{bytes} bytes for {trained}");
    assert_eq!([version(&sandbox.read("model")), version(&sandbox.read("small.safetensors"))], ['1', '2']);
    let loss = |file: &str| number(&trained, "psnr") - number(&sandbox.json(&format!("eval {file} scene")), "psnr");
    assert!(loss("small.safetensors").abs() < 0.05);
    sandbox.json("export model -o coarse.safetensors --bits 1");
    assert!(loss("coarse.safetensors") > 0.2);

    sandbox.json("export small.safetensors -o again.safetensors");
    assert!(sandbox.read("again.safetensors") == sandbox.read("small.safetensors"));
    assert_eq!(sandbox.json("inspect small.safetensors")["resumable"], false);
    sandbox.json("render small.safetensors --orbit 1 -o views");
    sandbox.json("mesh small.safetensors -o small.ply --resolution 16");
    assert_eq!(sandbox.json("train scene --resume small.safetensors -o further --steps 2")["steps"], 62);
}

#[test]
fn a_damaged_compact_model_and_a_bad_export_change_no_file() {
    let sandbox = Sandbox::new();
    sandbox.json("train photo.png -o model --steps 5");
    sandbox.json("export model -o small.safetensors");
    let sound = sandbox.read("small.safetensors");
    let bits = sound.windows(8).position(|text| text == br#"bits\":8"#).unwrap() + 7;
    for at in [bits, sound.len() - 1] {
        let mut bytes = sound.clone();
        bytes[at] ^= 1;
        sandbox.write("damaged.safetensors", bytes);
        sandbox.refuses("export damaged.safetensors -o small.safetensors", "small.safetensors", "damaged");
    }
    sandbox.refuses("export small.safetensors -o small.safetensors", "small.safetensors", "this command reads");
    sandbox.refuses("export model -o photo.png", "photo.png", "must end in");
    sandbox.refuses("export model -o a.wgsl --name x;y", "model", "a function's name");
    sandbox.refuses("export model -o a.hlsl --name float", "model", "cannot be called float");
    sandbox.write("mine.wgsl", "// mine");
    sandbox.refuses("export model -o mine.wgsl", "mine.wgsl", "did not write");
    sandbox.json("train scene -o nerf --steps 0");
    sandbox.refuses("export nerf -o a.wgsl", "nerf", "ray marching");
}

#[test]
fn each_language_gets_the_function_and_the_same_weights() {
    let sandbox = Sandbox::new();
    sandbox.json("train photo.png -o model --steps 5");
    for (extension, signature) in [
        ("wgsl", "fn photo("),
        ("hlsl", " photo(float"),
        ("glsl", " photo(float"),
        ("metal", " photo("),
        ("cu", "void photo("),
    ] {
        let report = sandbox.json(&format!("export model -o {extension}/a.{extension} --name photo"));
        let source = String::from_utf8(sandbox.read(&format!("{extension}/a.{extension}"))).unwrap();
        assert!(source.contains(signature) && !source.contains("main("), "{source}");
        assert!(source.contains(&format!("{} bytes", report["bytes"])));
        assert!(sandbox.read(&format!("{extension}/a.bin")) == sandbox.read("wgsl/a.bin"));
    }
}

#[test]
fn a_mesh_is_simplified_and_textured_with_the_scenes_colours() {
    let sandbox = Sandbox::new();
    Demo::new().size(32).views(16, 1).write(sandbox.path("larger")).unwrap();
    sandbox.json("train larger -o model --steps 200 --batch 2^12");
    let options = "--resolution 48 --triangles 1500 --texture 256";
    let report = sandbox.json(&format!("mesh model -o a_b.obj {options}"));
    assert!((1000.0..=1500.0).contains(&number(&report, "triangles")), "{report}");
    assert!(String::from_utf8(sandbox.read("a_b.mtl")).unwrap().contains("map_Kd a_b.png"));

    // Where the OBJ's own coordinates lead in its texture is what a cloud of the model shows nearby.
    let (text, texture) = (String::from_utf8(sandbox.read("a_b.obj")).unwrap(), sandbox.picture("a_b.png"));
    let rows = |key| -> Vec<Vec<f64>> {
        let lines = text.lines().filter_map(|line| line.strip_prefix(key));
        lines.map(|line| line.split(' ').map(|word| word.parse().unwrap()).collect()).collect()
    };
    sandbox.json("mesh model -o cloud.ply --resolution 48 --points 20000");
    let cloud = Mesh::open(sandbox.path("cloud.ply")).unwrap();
    assert_eq!([cloud.positions().len(), cloud.normals().len(), cloud.triangles().len()], [20_000, 20_000, 0]);
    let error = |flip: f64| {
        let error = |(position, uv): (Vec<f64>, Vec<f64>)| {
            let gap = |index: &usize| {
                (0..3).map(|axis| (cloud.positions()[*index][axis] - position[axis]).powi(2)).sum::<f64>()
            };
            let color = cloud.colors()[(0..20_000).min_by_key(|index| gap(index).to_bits()).unwrap()];
            let texel = ((flip - uv[1]).abs() * 256.0) as usize * 256 + (uv[0] * 256.0) as usize;
            (0..3)
                .map(|channel| (f32::from(color[channel]) / 255.0 - texture.values()[3 * texel + channel]).abs())
                .sum::<f32>()
        };
        rows("v ").into_iter().zip(rows("vt ")).take(200).map(error).sum::<f32>() / 600.0
    };
    assert!(error(1.0) < 0.04 && error(0.0) > 2.0 * error(1.0), "{} and upside down {}", error(1.0), error(0.0));

    // The table is 2.4 wide and z is up, which a GLB has along y.
    sandbox.json(&format!("mesh model -o a.glb {options}"));
    let [low, high] = Mesh::open(sandbox.path("a.glb")).unwrap().extent().unwrap();
    let [x, y, z] = [0, 1, 2].map(|axis| high[axis] - low[axis]);
    assert!((2.2..2.9).contains(&x) && (2.2..2.9).contains(&z) && y < 2.0, "{low:?} {high:?}");
    assert!(String::from_utf8_lossy(&sandbox.read("a.glb")).contains("image/jpeg"));

    sandbox.refuses("mesh model -o a.ply --texture 256", "model", "holds no texture");
    sandbox.refuses("mesh model -o a.glb --texture 9", "a.glb", "from 64 to 8192");
    sandbox.refuses(&format!("mesh model -o photo.obj {options}"), "photo.png", "did not write");
}
