use std::process::{Child, Command, Output, Stdio};
use std::time::Duration;

use serde_json::Value;

use crate::{Sandbox, number, text};

/// Starts a run that outlasts the test, and waits for its first periodic save, which shows that it is training.
fn start(sandbox: &Sandbox, input: &str, model: &str) -> Child {
    let mut command =
        sandbox.command(&format!("train {input} -o {model} --seconds 600 --batch 256 --save-every 0.05 --json"));
    let mut child =
        command.env("TMPDIR", sandbox.path("scene")).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    while !sandbox.path(model).exists() && child.try_wait().unwrap().is_none() {
        std::thread::sleep(Duration::from_millis(20));
    }
    child
}

fn interrupt(child: Child) -> Output {
    Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap();
    child.wait_with_output().unwrap()
}

#[test]
fn ctrl_c_saves_a_model_that_resumes() {
    for input in ["scene", "photo.png"] {
        let sandbox = Sandbox::new();
        let output = interrupt(start(&sandbox, input, "model"));
        assert_eq!(output.status.code(), Some(130), "{output:?}");
        let report: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!(report["interrupted"], true);
        let resumed = sandbox.json(&format!("train {input} -o model --resume model --steps 1 --eval"));
        assert_eq!(number(&resumed, "steps"), number(&report, "steps") + 1.0);
    }
}

#[test]
fn a_model_whose_folder_has_gone_is_saved_elsewhere() {
    let sandbox = Sandbox::new();
    std::fs::create_dir(sandbox.path("here")).unwrap();
    let child = start(&sandbox, "photo.png", "here/model");
    std::fs::rename(sandbox.path("here"), sandbox.path("there")).unwrap();
    let rescue = format!("scene/hashfield-{}.safetensors", child.id());
    let output = interrupt(child);
    assert!(output.status.code() == Some(1) && text(&output.stderr).contains(&rescue), "{output:?}");
    assert!(number(&sandbox.json(&format!("inspect {rescue}")), "steps") > 0.0);
}
