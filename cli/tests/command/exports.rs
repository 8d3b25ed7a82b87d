use hashfield::demo::Demo;
use hashfield::{ColorSpace, FloatPicture, Mesh};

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
fn a_page_adds_little_to_its_compact_model_and_replaces_no_other_file() {
    let sandbox = Sandbox::new();
    sandbox.write("body.obj", "v 0 0 0\nv 1 0 0\nv 0 1 0\nv 0 0 1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n");
    let large = "--set encoding.otype=HashGrid --set encoding.log2_hashmap_size=15";
    for input in
        [&format!("scene {large}"), "scene --task neus", "scene --set nerf.proposals=2", "body.obj", "photo.png"]
    {
        sandbox.json(&format!("train {input} -o model --steps 2 --batch 1024"));
        let [compact, page] = ["safetensors", "html"]
            .map(|kind| number(&sandbox.json(&format!("export model -o a&lt;b.{kind}")), "bytes"));
        assert!(compact < page && page < 8.0 / 7.0 * compact + 120_000.0, "{input}: {page} bytes for {compact}");
    }
    assert!(crate::text(&sandbox.read("a&lt;b.html")).contains("<title>a&amp;lt;b</title>"));
    sandbox.write("index.html", "mine");
    sandbox.refuses("export model -o index.html", "index.html", "index.html");
}

#[test]
fn a_size_is_met_by_every_task_and_the_score_is_the_files() {
    let sandbox = Sandbox::new();
    let noise = |index: u32| (index.wrapping_mul(index).wrapping_mul(0x9e37_79b9) >> 24) as f32 / 255.0;
    FloatPicture::new([128, 96], 3, ColorSpace::Srgb, (0..128 * 96 * 3).map(noise).collect())
        .unwrap()
        .save(sandbox.path("noise.png"))
        .unwrap();
    sandbox.write("noise_32x32x32_u8.raw", (0..1 << 15).map(|index| (255.0 * noise(index)) as u8).collect::<Vec<_>>());
    sandbox.write("body.obj", "v 0 0 0\nv 1 0 0\nv 0 1 0\nv 0 0 1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n");
    for (input, kilobytes) in
        [("noise.png", 24.0), ("noise_32x32x32_u8.raw", 30.0), ("scene", 60.0), ("body.obj", 40.0)]
    {
        let is_body = input == "body.obj";
        let line = format!("train {input} -o {input}.model --size {kilobytes}kB --steps 40 --batch 1024");
        let report = sandbox.json(&if is_body { line } else { line + " --eval" });
        let bytes = sandbox.read(&format!("{input}.model"));
        assert!((500.0..=1000.0).contains(&(bytes.len() as f64 / kilobytes)) && version(&bytes) == '2', "{report}");
        assert!(is_body || report["psnr"] == sandbox.json(&format!("eval {input}.model {input}"))["psnr"]);
    }
    sandbox.refuses("train noise.png -o noise.png.model --size 2kB", "noise.png.model", "takes at least");
    sandbox.refuses("train scene -o scene.model --size 9kB", "scene.model", "takes at least");
    sandbox.refuses(
        "train noise.png -o scene.model --size 1MB --config field.json",
        "scene.model",
        "chooses the encoding",
    );
}

#[test]
fn a_materials_maps_come_back_in_their_own_units_and_a_weight_favours_one() {
    let sandbox = Sandbox::new();
    let heights = (0..16 * 12).map(|index| 100.0 * (index * index % 7) as f32 - 300.0).collect();
    FloatPicture::new([16, 12], 1, ColorSpace::Data, heights).unwrap().save(sandbox.path("height map.exr")).unwrap();
    let error = |weight: f64| {
        let maps =
            format!(r#"[{{"file": "photo.png"}}, {{"file": "height map.exr", "space": "data", "weight": {weight}}}]"#);
        sandbox.write("material.json", format!(r#"{{"maps": {maps}, "wrap": true, "mip_levels": 2}}"#));
        let report = sandbox.json("train material.json -o model --steps 200 --eval");
        assert_eq!(sandbox.json("eval model material.json")["psnr"], report["psnr"]);
        assert_eq!(sandbox.json("render model -o maps")["files"], 4);
        [("maps/photo.png", "photo.png"), ("maps/height_map.exr", "height map.exr")].map(|(ours, truth)| {
            let [ours, truth] = [ours, truth].map(|file| sandbox.picture(file));
            ours.values().iter().zip(truth.values()).map(|(a, b)| (a - b).abs()).sum::<f32>()
                / truth.values().len() as f32
        })
    };
    let ([color, height], [_, neglected]) = (error(1.0), error(0.001));
    assert!(color < 0.02 && height < 10.0 && neglected > 2.0 * height, "{color} {height} {neglected}");
    assert_eq!(sandbox.results("maps"), ["height_map.exr", "height_map.mip1.exr", "photo.mip1.png", "photo.png"]);
    assert_eq!(sandbox.json("inspect material.json")["channels"], 4);
    sandbox.refuses("render model -o .", "photo.png", "did not write");

    for (maps, words) in [
        (r#"[{"file": "photo.png", "name": "../up"}]"#, "a map's name"),
        (r#"[{"file": "photo.png"}, {"file": "scene/test/r_0.png"}]"#, "the map r_0: its size"),
        (r#"[{"file": "photo.png", "weight": 0}]"#, "its weight is 0"),
        ("[]", "maps: is empty"),
    ] {
        sandbox.write("material.json", format!(r#"{{"maps": {maps}}}"#));
        sandbox.refuses("train material.json -o model", "model", words);
    }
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
    sandbox.refuses("export model -o a.cu --name float", "model", "cannot be called float");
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
