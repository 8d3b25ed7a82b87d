use hashfield::{Volume, metrics};

use crate::{Sandbox, number, text};

#[test]
fn an_image_is_fitted_scored_and_rendered() {
    let sandbox = Sandbox::new();
    let trained = sandbox.json("train photo.png -o model --steps 100 --batch 256 --eval --profile");
    assert!(trained["task"] == "image" && number(&trained, "psnr") >= 35.0, "{trained}");
    assert_eq!(sandbox.json("eval model photo.png")["psnr"], trained["psnr"]);

    sandbox.json("render model -o out");
    assert!(metrics::psnr(&sandbox.picture("out/image.png"), &sandbox.picture("photo.png")).unwrap() >= 35.0);
    sandbox.json("render model --size 5x7 -o out/small.exr");
    assert_eq!(sandbox.picture("out/small.exr").size(), [5, 7]);

    assert_eq!(sandbox.json("train photo.png -o more --resume model --steps 5")["steps"], 105);
    let model = sandbox.json("inspect more");
    assert_eq!(
        (&model["task"], &model["size"], &model["parameters"]),
        (&"image".into(), &[16, 12].into(), &trained["parameters"])
    );
    assert_eq!(sandbox.json("inspect photo.png")["channels"], 3);
}

#[test]
fn a_raw_volume_is_fitted_in_its_own_units() {
    let sandbox = Sandbox::new();
    let values: Vec<_> = (0..6 * 5 * 4i16).map(|i| 100 * (i % 6) - 200 * (i / 30)).collect();
    sandbox.write("scan.dat", values.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<_>>());
    assert_eq!(
        sandbox.json("inspect scan.dat --dims 6x5x4 --dtype int16")["range"],
        serde_json::json!([-600.0, 500.0])
    );
    sandbox.json("train scan.dat --dims 6x5x4 --dtype i16 -o model --steps 100 --batch 256");
    assert!(number(&sandbox.json("eval model scan.dat --dims 6x5x4 --dtype i16"), "psnr") >= 35.0);

    sandbox.json("render model --format npy -o out");
    let volume = Volume::open(sandbox.path("out/volume.npy")).unwrap();
    assert_eq!(volume.size(), [6, 5, 4]);
    assert!(volume.values().iter().zip(values).all(|(a, b)| (a - f32::from(b)).abs() <= 50.0));
}

#[test]
fn a_config_and_its_overrides_decide_the_model() {
    let sandbox = Sandbox::new();
    let output = sandbox
        .run("train photo.png -o model --seconds 0.05 --config field.json --set network.n_neurons=32 --set sead=1");
    assert!(output.status.success() && text(&output.stderr).contains("did you mean seed?"), "{output:?}");
    assert_eq!(sandbox.json("inspect model")["parameters"], 16 * 32 + 32 * 16);
}

#[test]
fn a_folder_of_volumes_is_one_field_of_time() {
    let sandbox = Sandbox::new();
    let at = |time: f32| (0..6 * 5 * 4u8).map(|i| 10.0 * f32::from(i % 6) + 20.0 * time).collect::<Vec<_>>();
    std::fs::create_dir(sandbox.path("scans")).unwrap();
    for time in 0..4u8 {
        let path = sandbox.path(&format!("scans/t{}.npy", 8 + time));
        Volume::new([6, 5, 4], 1, at(time.into())).unwrap().save(path).unwrap();
    }
    let trained = sandbox.json("train scans -o model --steps 300 --batch 512 --eval");
    assert!(trained["task"] == "series" && number(&trained, "psnr") >= 35.0, "{trained}");
    assert_eq!(sandbox.json("eval model scans")["psnr"], trained["psnr"]);
    assert_eq!(sandbox.json("inspect model")["size"], serde_json::json!([6, 5, 4, 4]));

    sandbox.json("export model -o series.wgsl");
    assert_eq!(sandbox.json("render model -o out")["files"], 4);
    let last = Volume::open(sandbox.path("out/volume_0003.vol")).unwrap();
    assert!(last.values().iter().zip(at(3.0)).all(|(found, real)| (found - real).abs() <= 4.0), "{:?}", last.values());
    Volume::new([6, 5, 3], 1, vec![0.0; 90]).unwrap().save(sandbox.path("scans/t12.npy")).unwrap();
    sandbox.refuses("train scans -o model", "model", "volume 4 has the size");
}
