//! The suite on the CPU, with the demo scene standing in for lego.

use std::process::Command;

use hashfield::demo::Demo;
use serde_json::Value;

/// The sheet of a run with these options.
fn sheet(options: &str) -> Value {
    let data = tempfile::tempdir().unwrap();
    Demo::new().size(12).views(8, 2).write(data.path().join("lego")).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_hashfield-bench"));
    command.args(["--backend", "cpu", "--json", "--data"]).arg(data.path()).args(options.split(' '));
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    serde_json::from_slice::<Value>(&output.stdout).unwrap()["devices"][0].take()
}

#[test]
fn it_runs_what_it_has_data_and_a_device_for() {
    let sheet = sheet("--parts lego,fox --seconds 0");
    assert_eq!(sheet["rows"].as_array().unwrap().len(), 1);
    assert!(sheet["rows"][0]["value"].as_f64() > Some(0.0) && sheet["rows"][0]["met"].is_null());
    assert!(sheet["notes"].to_string().contains("fox skipped"));
}

#[test]
fn it_refines_and_streams_at_toy_size() {
    let rows = &sheet("--parts poses,stream --seconds 0.1")["rows"];
    let value = |row: usize| rows[row]["value"].as_f64().unwrap();
    assert!([0, 1, 2, 7].into_iter().all(|row| rows[row]["unit"] == "dB" && value(row) > 0.0), "{rows}");
    // The photos alone have 44 MiB.
    assert!(rows[4]["unit"] == "MiB" && value(4) <= 40.0, "{rows}");
}
