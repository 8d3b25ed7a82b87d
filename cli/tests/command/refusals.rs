use crate::{Sandbox, text};

/// A command line, and what its one error must say.
const CASES: &[(&str, &str)] = &[
    ("trian scene", "trian"),
    ("train scene", "--output"),
    ("train scene -o model --steps 1 --seconds 1", "cannot be used with"),
    ("train scene -o model --steps -1", "'-1' for '--steps"),
    ("train scene -o model --seconds nan", "0 or more"),
    ("train scene -o model --downscale 0", "from 1 to"),
    ("train scene -o model --batch 2^40", "from 1 to 2^24"),
    ("train scene -o model --batch 3", "the batch is 3"),
    ("train scene -o model --deterministic", "needs --steps"),
    ("train scene -o model --deterministic --seconds 1", "cannot be used with"),
    ("train scene -o model --memory -1", "positive number of GiB"),
    ("train scene -o model --memory 0.0001", "for a model of"),
    ("train scene -o model --backend metal", "choose from auto"),
    ("train scene -o model --backend cuda --device 99", "cuda backend is unavailable"),
    ("train nowhere -o model", "nowhere: "),
    ("train cut.json -o model", "cut.json: "),
    ("train cut.png -o model", "cut.png: "),
    ("train cut.vol -o model", "cut.vol: the file ends within its header"),
    ("train notes.doc -o model", "notes.doc: its type is unknown"),
    ("train notes.doc --dims 2x2 -o model", "--dims needs 3 lengths"),
    ("train notes.doc --dims 9x9x9 -o model", "9×9×9 voxels"),
    ("train photo.png -o model --downscale 2", "--downscale is for posed photos"),
    ("train scene -o model --config cut.json", "cut.json: "),
    ("train photo.png -o model --config wrong.json", "wrong.json: encoding.otype"),
    ("train photo.png -o model --config field.json --set network.n_neurons=0", "network.n_neurons"),
    ("train scene -o model --set encoding.n_levels=4", "set encoding.otype too"),
    ("train scene -o model --resume model", "image, not nerf"),
    ("train photo.png -o model --resume cut.safetensors", "cut.safetensors: "),
    ("train photo.png -o model --resume model --config field.json", "another model"),
    (
        "train photo.png -o model --batch 8 --set optimizer.otype=SGD --set optimizer.learning_rate=1e30",
        "training failed",
    ),
    ("train scene -o nowhere/model", "there is no folder nowhere"),
    ("train scene -o scene", "this is a folder"),
    ("train photo.png -o photo.png", "not a model"),
    ("eval model scene", "this is a model of an image"),
    ("eval photo.png model", "photo.png: "),
    ("eval model scene/test/r_0.png", "r_0.png: the image has 4 channels"),
    ("eval cut.safetensors photo.png", "cut.safetensors: "),
    ("render model --orbit 3 -o out", "--orbit is for radiance fields"),
    ("render model --format vol -o out", "choose from png, exr"),
    ("render model --size 60000x60000 -o out", "at most"),
    ("render model -o notes.doc", "this is a file"),
    ("render model -o larger.bmp", "this name does not suit"),
    ("inspect cut.safetensors", "cut.safetensors: "),
    ("inspect wrong.json", "wrong.json: encoding.otype"),
    ("bench field.json", "field.json: n_input_dims"),
    ("demo -o notes.doc", "this is a file"),
];

#[test]
fn bad_input_gets_one_error_and_changes_no_file() {
    let sandbox = Sandbox::new();
    sandbox.json("train photo.png -o model --steps 1");
    for (cut, whole) in
        [("cut.safetensors", "model"), ("cut.png", "photo.png"), ("cut.json", "scene/transforms_train.json")]
    {
        let bytes = sandbox.read(whole);
        sandbox.write(cut, &bytes[..bytes.len() / 2]);
    }
    sandbox.write("cut.vol", b"VOL\x03\x01");
    sandbox.write("notes.doc", "words");
    sandbox.write("wrong.json", r#"{ "encoding": { "otype": "HashGird" } }"#);

    let files = || (sandbox.list("."), sandbox.read("model"), sandbox.read("photo.png"));
    let before = files();
    let is_refused = |&&(line, cause): &&(&str, &str)| {
        let output = sandbox.run(&format!("{line} --json"));
        let message = text(&output.stderr);
        let errors = message.lines().filter(|line| line.starts_with("error: ")).count();
        assert!(files() == before, "{line} changed the files");
        println!("{line}: {}, {message}", output.status);
        output.status.code() == Some(1) && output.stdout.is_empty() && errors == 1 && message.contains(cause)
    };
    let failures: Vec<_> = CASES.iter().filter(|case| !is_refused(case)).collect();
    assert!(failures.is_empty(), "{failures:#?}");
}

#[test]
fn closed_pipes_cause_no_panic_and_lose_no_model() {
    let sandbox = Sandbox::new();
    let closed = || std::io::pipe().unwrap().1;
    let output = sandbox.command("inspect photo.png").stdout(closed()).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(text(&output.stderr).starts_with("error: stdout: "));

    let status = sandbox.command("train photo.png -o model --steps 2").stdout(closed()).stderr(closed()).status();
    assert_eq!(status.unwrap().code(), Some(1));
    assert_eq!(sandbox.json("inspect model")["steps"], 2);
}
