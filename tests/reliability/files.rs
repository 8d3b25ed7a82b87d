//! Files that are well-formed but absurd, too large, or no files at all. Each reader's own tests damage its bytes.

#[path = "../../fuzz/src/lib.rs"]
mod fuzz;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use hashfield::nerf::Nerf;
use hashfield::{Device, Field, FieldConfig, FloatPicture, Mesh, Result, Scene, Volume};
use hashfield_core::checkpoint::Checkpoint;
use libtest_mimic::Arguments;
use serde_json::{Value, json};

use crate::support::{Outcome, Rng, Suite, Target, ensure, refused};
use crate::tasks::{Origin, Task};

/// How many of the absurd values each model and config gets, unless `--include-ignored` asks for all.
const SAMPLE: usize = 40;

pub fn add(suite: &mut Suite) {
    for task in Task::ALL {
        suite.add(&format!("files/absurd_{}_model", task.name()), move || absurd_model(task));
        suite.add(&format!("files/absurd_{}_config", task.name()), move || absurd_config(task));
    }
    suite.add("files/too_large_or_no_file", too_large_or_no_file);
    suite.add("files/an_exr_of_countless_channels", countless_channels);
    suite.add("files/saving_spares_a_read_only_file", read_only);
    suite.add("files/fuzz_targets", fuzz_targets);
}

fn read_only() -> Outcome {
    let folder = tempfile::tempdir()?;
    let protected = |name: &str| -> Outcome<_> {
        let path = folder.path().join(name);
        std::fs::write(&path, "precious")?;
        let mut permissions = path.metadata()?.permissions();
        permissions.set_readonly(true);
        Ok(std::fs::set_permissions(&path, permissions).map(|()| path)?)
    };
    let mesh = Mesh::new(vec![[0.0; 3], [1.0, 0.0, 0.0], [0.0, 1.0, 0.0]], vec![[0, 1, 2]])?;
    refused(mesh.save(protected("a.ply")?), "read-only")?;
    refused(hashfield::Picture::new([1, 1], vec![[0; 4]])?.save(protected("a.png")?), "read-only")?;
    refused(Volume::new([1; 3], 1, vec![0.0])?.save(protected("a.npy")?), "read-only")?;
    refused(Checkpoint::new("field").write(protected("a.safetensors")?), "read-only")
}

/// Has room for a little more than the tasks need, so that what is merely huge is refused quickly.
/// It is not the shared device, whose limit would count the buffers of other trials too.
fn small_device() -> Outcome<Device> {
    Ok(Target::Cpu.open()?.with_memory_limit(16 << 20))
}

/// The pointers to the numbers in `value`.
fn numbers(value: &Value, pointer: String) -> Vec<String> {
    let below = |(key, value): (String, &Value)| numbers(value, format!("{pointer}/{key}"));
    match value {
        Value::Object(map) => map.iter().map(|(key, value)| (key.clone(), value)).flat_map(below).collect(),
        Value::Array(list) => {
            list.iter().enumerate().map(|(at, value)| (at.to_string(), value)).flat_map(below).collect()
        }
        Value::Number(_) => vec![pointer],
        _ => Vec::new(),
    }
}

/// Calls `trial` on copies of `sound` with one absurd number each. It may fail, but not panic, and must do both.
fn with_absurd_numbers(sound: &Value, trial: impl Fn(&Value) -> Result<()>) -> Outcome {
    let absurd = json!([0, -1, 1, 1e-38, 3e38, 1e300, i32::MAX, u32::MAX, 1u64 << 32, u64::MAX]);
    let (pointers, absurd) = (numbers(sound, String::new()), absurd.as_array().into_iter().flatten());
    let mut changes: Vec<_> = absurd.flat_map(|number| pointers.iter().map(move |pointer| (pointer, number))).collect();
    if !Arguments::from_args().include_ignored {
        let rng = &mut Rng::new(7);
        changes = (0..SAMPLE).map(|_| changes[rng.below(changes.len() as u32) as usize]).collect();
    }
    let (mut accepted, mut panics) = (0, Vec::new());
    for &(pointer, number) in &changes {
        let mut changed = sound.clone();
        *changed.pointer_mut(pointer).ok_or("a number has gone")? = number.clone();
        match catch_unwind(AssertUnwindSafe(|| trial(&changed))) {
            Ok(result) => accepted += usize::from(result.is_ok()),
            Err(_) => panics.push(format!("{pointer} = {number}")),
        }
    }
    ensure(panics.is_empty(), || format!("panics with {panics:#?}"))?;
    ensure((1..changes.len()).contains(&accepted), || format!("{accepted} of {} were accepted", changes.len()))
}

/// The checksum is right, so only the checks of the values stand in the way.
fn absurd_model(task: Task) -> Outcome {
    let (device, folder) = (small_device()?, tempfile::tempdir()?);
    let [sound, changed] = ["sound", "changed"].map(|name| folder.path().join(name));
    task.train(&device, Origin::Config(&task.config(), 10), 2, &sound)?;
    with_absurd_numbers(&Checkpoint::read(&sound)?.metadata().clone().into(), |metadata| {
        let mut checkpoint = Checkpoint::read(&sound)?;
        metadata.as_object().into_iter().flatten().try_for_each(|(key, value)| checkpoint.set(key, value))?;
        checkpoint.write(&changed)?;
        let applied = task.apply(&device, &changed);
        task.train(&device, Origin::Model(&changed), 2, &changed).and(applied)
    })
}

/// The config that a model records has every key.
fn absurd_config(task: Task) -> Outcome {
    let (device, file) = (small_device()?, tempfile::NamedTempFile::new()?);
    task.train(&device, Origin::Config(&task.config(), 10), 0, file.path())?;
    with_absurd_numbers(&Checkpoint::read(&file)?.get("config")?, |config| {
        task.train(&device, Origin::Config(config, 10), 2, file.path())?;
        task.apply(&device, file.path())
    })
}

fn too_large_or_no_file() -> Outcome {
    type Reader = fn(&Path) -> Result<()>;
    let readers: [(&str, Reader); 7] = [
        ("model.safetensors", |path| Field::load(&hashfield::Backend::Cpu.open()?, path).map(drop)),
        ("snapshot.ingp", |path| Nerf::load(&hashfield::Backend::Cpu.open()?, path).map(drop)),
        ("mesh.ply", |path| Mesh::open(path).map(drop)),
        ("volume.vol", |path| Volume::open(path).map(drop)),
        ("picture.png", |path| FloatPicture::open(path).map(drop)),
        ("poses_bounds.npy", |path| Scene::open(path).map(drop)),
        ("config.json", |path| FieldConfig::read(path).map(drop)),
    ];
    // Elsewhere, a file of nothing but a hole may take its whole size.
    if !cfg!(target_os = "linux") {
        return Err(crate::support::Stop::Skipped("it needs sparse files and pipes".into()));
    }
    let folder = tempfile::tempdir()?;
    for (name, read) in readers {
        let path = folder.path().join(name);
        std::fs::File::create(&path)?.set_len(100 << 30)?;
        refused(read(&path), "at most")?;
        std::fs::remove_file(&path)?;
        // A config may come through a pipe.
        if !name.ends_with("json") {
            ensure(std::process::Command::new("mkfifo").arg(&path).status()?.success(), || "no pipe".into())?;
            refused(read(&path), "not a regular file")?;
        }
    }
    Ok(())
}

/// A header of 50 kB, whose pixels alone are plausible for that size, would take 200 GB.
fn countless_channels() -> Outcome {
    let attribute = |name: &str, kind: &str, value: &[u8]| {
        [name.as_bytes(), &[0], kind.as_bytes(), &[0], &(value.len() as u32).to_le_bytes(), value].concat()
    };
    let half = [0, 1, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0];
    let names = (0..2000).map(|index| format!("{index:04}.Y"));
    let channels: Vec<_> = names.flat_map(|name| [name.as_bytes(), &half].concat()).chain([0]).collect();
    let window = [0, 0, 7000, 7000].map(i32::to_le_bytes);
    let header = [
        vec![0x76, 0x2f, 0x31, 0x01, 2, 0, 0, 0],
        attribute("channels", "chlist", &channels),
        attribute("compression", "compression", &[3]),
        attribute("dataWindow", "box2i", window.as_flattened()),
        attribute("displayWindow", "box2i", window.as_flattened()),
        attribute("lineOrder", "lineOrder", &[0]),
        vec![0; 4000],
    ];
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, header.concat())?;
    refused(FloatPicture::open(file.path()), "2000 channels of 7001×7001")
}

/// Each target accepts a sound file, and survives pieces of it put in other places.
fn fuzz_targets() -> Outcome {
    let (folder, rng) = (tempfile::tempdir()?, &mut Rng::new(9));
    let saved = |name: &str, save: &dyn Fn(&Path) -> Result<()>| -> Outcome<_> {
        save(&folder.path().join(name))?;
        Ok(std::fs::read(folder.path().join(name))?)
    };
    let mesh = Mesh::new(vec![[0.0; 3], [1.0, 0.0, 0.0], [0.0, 1.0, 0.0]], vec![[0, 1, 2]])?;
    let volume = Volume::new([2, 1, 1], 1, vec![0.5, 2.0])?;
    let picture = FloatPicture::new([2, 1], 1, hashfield::ColorSpace::Linear, vec![0.5, 2.0])?;
    let poses = json!({ "camera_angle_x": 1, "w": 4, "h": 4, "frames": [
        { "file_path": "a.png", "transform_matrix": [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 4], [0, 0, 0, 1]] }] });
    let mut tiff = std::io::Cursor::new(Vec::new());
    tiff::encoder::TiffEncoder::new(&mut tiff)?.write_image::<tiff::encoder::colortype::Gray8>(2, 1, &[1, 2])?;
    type FuzzTarget = fn(&[u8]) -> bool;
    let samples: [(FuzzTarget, Vec<u8>); _] = [
        (fuzz::config, Task::Nerf.config().to_string().into()),
        (fuzz::model, include_bytes!("../fields/version-1.safetensors").into()),
        (fuzz::mesh, saved("a.ply", &|path| mesh.save(path))?),
        (fuzz::mesh, saved("a.obj", &|path| mesh.save(path))?),
        (fuzz::mesh, saved("a.glb", &|path| mesh.save(path))?),
        (fuzz::mesh, b"x y z\n1 2 3\n4 5 6\n".into()),
        (fuzz::volume, b"NRRD0004\ntype: uchar\nsizes: 2 1 1\nspacings: 1 2 3\nencoding: raw\n\nab".into()),
        (fuzz::volume, tiff.get_ref().clone()),
        (fuzz::picture, tiff.into_inner()),
        (fuzz::volume, saved("a.vol", &|path| volume.save(path))?),
        (fuzz::volume, saved("a.npy", &|path| volume.save(path))?),
        (fuzz::picture, saved("a.exr", &|path| picture.save(path))?),
        (fuzz::scene, poses.to_string().into()),
        (fuzz::scene, b"4 2 2 0\n###1 0 0 0\n0 1 0 0\n0 0 1 -4\n###-1 -1 -1 1 1 1 0.4".into()),
        (fuzz::camera_path, br#"{"path": [{"R": [1, 0, 0, 0], "T": [0, 0, 2], "fov": 50}], "loop": true}"#.into()),
    ];
    for (index, (target, sound)) in samples.into_iter().enumerate() {
        ensure(target(&sound), || format!("sample {index} is refused"))?;
        for _ in 0..40 {
            let [a, b, c] = [(); 3].map(|()| rng.below(sound.len() as u32) as usize);
            target(&[&sound[..a], &sound[b..sound.len().min(b + 8)], &sound[a.max(c)..]].concat());
        }
    }
    Ok(())
}
