//! What commands may write over, and what they keep.

use std::fs;

use serde_json::json;

use crate::{Sandbox, number, text};

const TETRAHEDRON: &str = "v 0 0 0\nv 1 0 0\nv 0 1 0\nv 0 0 1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n";
const SDF: &str = "--steps 30 --batch 256 --set sdf.anchors=256";

impl Sandbox {
    /// Requires an error with these `words`, after which `file` and its folder are as they were.
    pub fn refuses(&self, line: &str, file: &str, words: &str) {
        let folder = file.rsplit_once('/').map_or("", |(folder, _)| folder);
        let (before, output) = ((self.read(file), self.list(folder)), self.run(line));
        assert!(output.status.code() == Some(1) && text(&output.stderr).contains(words), "{line}: {output:?}");
        assert!((self.read(file), self.list(folder)) == before, "{line} changed {file} or its folder");
    }

    fn protect(&self, file: &str) {
        let mut permissions = self.path(file).metadata().unwrap().permissions();
        permissions.set_readonly(true);
        fs::set_permissions(self.path(file), permissions).unwrap();
    }

    /// The names in a folder, but for the hidden one in which some file systems need the files' marks.
    pub fn results(&self, folder: &str) -> Vec<String> {
        self.list(folder).into_iter().filter(|name| name != ".made-by-hashfield").collect()
    }
}

#[test]
fn only_what_hashfield_wrote_is_replaced() {
    let sandbox = Sandbox::new();
    sandbox.write("shape.obj", TETRAHEDRON);
    sandbox.write("scan.dat", [1, 2, 3, 4, 5, 6, 7, 8]);
    sandbox.write("theirs.safetensors", [&2u64.to_le_bytes()[..], b"{}"].concat());
    sandbox.json("train photo.png -o image --steps 1");
    sandbox.json("train scene -o nerf --steps 1 --batch 256");
    sandbox.json(&format!("train shape.obj -o model.ply {SDF}"));
    fs::copy(sandbox.path("photo.png"), sandbox.path("scene/color_0001.png")).unwrap();

    let poses = "train scene -o nerf --steps 1 --refine poses --save-poses";
    for (line, file, words) in [
        ("train scan.dat --dims 2x2x2 -o scan.dat", "scan.dat", "not a model"),
        ("train photo.png -o theirs.safetensors", "theirs.safetensors", "not a model"),
        ("render image -o scene/../photo.png", "photo.png", "did not write"),
        ("render nerf --orbit 2 -o scene", "scene/color_0001.png", "did not write"),
        ("mesh model.ply -o shape.obj", "shape.obj", "did not write"),
        ("mesh model.ply -o ./model.ply", "model.ply", "this command reads"),
        (&format!("{poses} field.json"), "field.json", "did not write"),
        ("train scene -o both.json --refine poses --save-poses ./both.json", "nerf", "the same name"),
        ("demo -o . --size 8 --steps 1", "scene/train/r_0.png", "did not write"),
    ] {
        sandbox.refuses(line, file, words);
    }

    // The same line works twice, until the result is edited or protected.
    for (line, file) in
        [("render image -o out.png", "out.png"), ("mesh model.ply --resolution 8 -o out.obj", "out.obj")]
    {
        sandbox.write(file, "");
        assert!([0, 1].iter().all(|_| sandbox.json(line)["kept"] == json!([])));
        let mut bytes = sandbox.read(file);
        bytes[20] ^= 1;
        sandbox.write(file, &bytes);
        sandbox.refuses(line, file, "has changed since");
        sandbox.protect(file);
        sandbox.refuses(line, file, "read-only");
    }
    sandbox.protect("image");
    sandbox.refuses("train photo.png -o image --resume image", "image", "read-only");
}

#[test]
#[cfg(unix)]
fn links_lead_to_the_file_itself() {
    use std::os::unix::fs::symlink;
    let sandbox = Sandbox::new();
    symlink("scene/real", sandbox.path("latest")).unwrap();
    sandbox.json("train scene -o latest --steps 1 --batch 256 --refine poses --save-poses scene/own.json");
    sandbox.json("train scene -o latest --steps 2 --batch 256");
    assert!(sandbox.path("latest").is_symlink());
    assert_eq!(
        ["scene/real", "scene/real.~1~"].map(|it| number(&sandbox.json(&format!("inspect {it}")), "steps")),
        [2.0, 1.0]
    );

    symlink("scene/own.json", sandbox.path("soft.json")).unwrap();
    fs::hard_link(sandbox.path("scene/own.json"), sandbox.path("hard.json")).unwrap();
    for link in ["soft.json", "hard.json"] {
        let line = format!("train scene/own.json -o other --steps 1 --refine poses --save-poses {link}");
        sandbox.refuses(&line, link, "this command reads");
    }
}

#[test]
fn every_earlier_model_is_kept_and_named() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.json("train photo.png -o model --steps 3")["kept"], json!([]));
    let first = sandbox.read("model");
    assert_eq!(sandbox.json("train photo.png -o model --steps 9 --save-every 1e-9")["kept"], json!(["model.~1~"]));
    assert!(text(&sandbox.run("train photo.png -o model --steps 1 -q").stdout).contains("is now model.~2~"));
    assert!(sandbox.read("model.~1~") == first && sandbox.json("inspect model.~2~")["steps"] == 9);
}

#[test]
fn a_result_that_was_trained_on_is_kept() {
    let sandbox = Sandbox::new();
    sandbox.json("train photo.png -o first --steps 5");
    sandbox.json("render first -o data.png");
    let data = sandbox.read("data.png");
    sandbox.json("train data.png -o second --steps 1");
    assert_eq!(sandbox.json("render second -o data.png")["kept"], json!(["data.png.~1~"]));
    assert!(sandbox.read("data.png.~1~") == data);
}

#[test]
fn a_resumed_run_replaces_its_model_unless_it_ruins_it() {
    let sandbox = Sandbox::new();
    sandbox.write("shape.obj", TETRAHEDRON);
    for (input, options) in [("photo.png", "--steps 60"), ("scene", "--steps 40 --batch 1024"), ("shape.obj", SDF)] {
        let (model, training) = (format!("{input}.model"), format!("train {input} -o {input}.model {options}"));
        sandbox.json(&training);
        assert_eq!(sandbox.json(&format!("{training} --resume ./{model}"))["kept"], json!([]), "{input}");
        assert!(!sandbox.path(&format!("{model}.~1~")).exists());

        let good = sandbox.read(&model);
        let rate = "--set optimizer.otype=Adam --set optimizer.learning_rate=30 --save-every 0.05";
        let output = sandbox.run(&format!("{training} --resume {model} {rate}"));
        assert!(output.status.code() == Some(1) && sandbox.read(&model) == good, "{input}: {output:?}");
    }
}

#[test]
fn a_warm_start_takes_another_subject_and_keeps_its_model() {
    let sandbox = Sandbox::new();
    sandbox.write("early.dat", [0, 0, 0, 1, 1, 1, 2, 2]);
    sandbox.write("late.dat", [0, 0, 0, 100, 100, 100, 200, 200]);
    sandbox.json("train early.dat --dims 2x2x2 -o model --steps 20");
    let resuming = "train late.dat --dims 2x2x2 -o model --resume model --steps 60";
    sandbox.refuses(resuming, "model", "another subject");
    let report = sandbox.json(&format!("{resuming} --warm-start --eval"));
    assert!(number(&report, "psnr") >= 30.0 && report["kept"] == json!(["model.~1~"]), "{report}");
}

#[test]
fn a_shorter_orbit_ends_where_its_own_frames_do() {
    let sandbox = Sandbox::new();
    sandbox.json("train scene -o model --steps 1 --batch 256");
    let orbit = |views: usize| sandbox.run(&format!("render model --layers depth -o frames --orbit {views}"));
    orbit(4);
    sandbox.write("frames/depth_0004.png", "the user's");
    assert!(text(&orbit(2).stderr).contains("warning: frames/depth_0004.png is left"));
    assert_eq!(sandbox.results("frames"), ["depth_0000.png", "depth_0001.png", "depth_0004.png"]);

    let scale = number(&sandbox.json("render model --orbit 1 -o one"), "depth_scale") as f32;
    let png = png::Decoder::new(std::io::Cursor::new(sandbox.read("one/depth_0000.png"))).read_info().unwrap();
    let stated = &png.info().uncompressed_latin1_text[0];
    assert_eq!((stated.keyword.as_str(), stated.text.parse()), ("depth_scale", Ok(scale)));
    sandbox.refuses("render model --orbit 2 -o orbit.avi", "model", "the name of another file");
}

/// Under `ulimit`: a disk that fills after a kilobyte, and a gibibyte of memory.
#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_or_memory_is_an_error_that_leaves_the_files_whole() {
    let sandbox = Sandbox::new();
    sandbox.json("train photo.png -o model --steps 20");
    sandbox.json("render model --size 200x200 -o old.png");
    let files = || (sandbox.list(""), sandbox.read("old.png"), sandbox.read("model"));
    let before = files();
    for (limit, line, words) in [
        ("-f 2", "render model --size 300x300 -o old.png", "old.png: "),
        ("-f 2", "render model --size 300x300 -o new.exr", "new.exr: "),
        ("-f 2", "train photo.png --steps 1 -o model", "model: cannot write"),
        ("-v 1048576", "render model --size 12000x12000 -o new.png", "out of memory"),
    ] {
        let mut shell = std::process::Command::new("sh");
        shell.args(["-c", &format!("trap '' XFSZ; ulimit {limit}; exec \"$0\" {line} --backend cpu")]);
        shell.arg(env!("CARGO_BIN_EXE_hashfield")).current_dir(sandbox.path(""));
        let output = shell.envs([("RAYON_NUM_THREADS", "2"), ("MALLOC_ARENA_MAX", "2")]).output().unwrap();
        assert!(output.status.code() == Some(1) && text(&output.stderr).contains(words), "{line}: {output:?}");
        assert!(files() == before, "{line}");
    }
}
