use serde_json::Value;

use crate::{Sandbox, number, text};

#[test]
fn devices_include_the_cpu_and_one_default() {
    let report = Sandbox::new().json("devices");
    let devices = report["devices"].as_array().unwrap();
    assert!(devices.iter().any(|device| device["backend"] == "cpu" && device["unavailable"].is_null()));
    assert_eq!(devices.iter().filter(|device| device["automatic"] == true).count(), 1);
}

#[test]
fn a_configs_parameters_are_counted_once_its_dimensions_are_known() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.json("inspect field.json").get("parameters"), Some(&Value::Null));
    assert_eq!(sandbox.json("inspect field.json --inputs 4 --outputs 1")["parameters"], 32 * 16 + 16 * 16);
}

#[test]
fn bench_times_real_training() {
    let sandbox = Sandbox::new();
    for options in ["", "--eikonal"] {
        let report = sandbox.json(&format!("bench field.json --inputs 2 --outputs 1 --batch 32 --profile {options}"));
        assert!(["train_us", "infer_us", "setup_seconds"].iter().all(|key| number(&report, key) > 0.0));
        assert!(number(&report, "last_loss") < number(&report, "first_loss"), "{report}");
        assert!(report["profile"]["step"][0]["launch"].is_string());
    }
}

#[test]
#[cfg(all(feature = "viewer", target_os = "linux"))]
fn the_viewer_names_what_it_lacks() {
    let sandbox = Sandbox::new();
    sandbox.json("train photo.png -o model.safetensors --steps 1");
    for (line, words) in [
        ("view model.safetensors", "there is no display"),
        ("view scene -o new.safetensors", "there is no display"),
        ("view missing.obj", "missing.obj"),
        ("view model.safetensors --steps 5", "a budget is for training"),
        ("view photo.png --cameras scene", "--cameras is not for an image"),
        ("view photo.png -o photo.png", "would replace a file that is not a model"),
    ] {
        let output = sandbox.command(line).env_remove("DISPLAY").output().unwrap();
        assert!(output.status.code() == Some(1) && text(&output.stderr).contains(words), "{line}: {output:?}");
    }
    assert!(!sandbox.path("new.safetensors").exists());
}

#[test]
fn every_command_has_help() {
    let sandbox = Sandbox::new();
    for command in ["", "demo", "devices", "train", "eval", "render", "inspect", "bench"] {
        let output = sandbox.run(&format!("{command} --help"));
        assert!(output.status.success() && text(&output.stdout).contains("Usage: hashfield"), "{command}");
    }
}
