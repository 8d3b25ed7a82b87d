//! The generated kernels that are checked in for readers.

use hashfield::{Array, FieldConfig, Trainer};
use hashfield_core::kernel::Step;
use hashfield_core::op::Op;
use hashfield_cuda_kernels::{Module, Target};
use hashfield_shaders::Capabilities;

use super::programs::record;
use crate::support::{Outcome, Suite, ensure};

/// Small enough that its whole training kernel can be read.
const FIELD: &str = r#"{
    "encoding": {"otype": "HashGrid", "n_levels": 2, "log2_hashmap_size": 12},
    "network": {"otype": "FullyFusedMLP", "n_neurons": 16, "n_hidden_layers": 1},
    "loss": {"otype": "L2"},
    "optimizer": {"otype": "Adam"}
}"#;

const HEADER: &str = "\
// Generated, for reading only: the forward pass, L2 loss and backward pass of a 2D hash grid of two levels with an MLP of
// 16 neurons. tests/parity/compile/samples.rs keeps it current.

";

const UPDATE: &str = "HASHFIELD_UPDATE=1 cargo test --test parity -- samples/";

pub fn add(suite: &mut Suite) {
    suite.add("samples/cuda", || {
        is_current("cuda/sample.cu", &Module::of(&training_kernel()?).assemble(Target::typical(90)).text)
    });
    suite.add("samples/wgsl", || {
        let sources = hashfield_shaders::sources(&training_kernel()?, &Capabilities::BASELINE)?;
        let rows = sources.iter().find(|source| source.wgsl.contains("fn steps(")).ok_or("no shader runs the steps")?;
        is_current("shaders/sample.wgsl", &rows.wgsl)
    });
}

/// The op of a training step that runs the field.
fn training_kernel() -> Outcome<Op> {
    let ops = record(|device| {
        let mut trainer = Trainer::from_config(device, &FieldConfig::parse(FIELD)?.inputs(2).outputs(1))?;
        trainer.step(&Array::zeros(device, 1024, 2)?, &Array::zeros(device, 1024, 1)?)
    })?;
    let scatters =
        |op: &Op| matches!(op, Op::Rows(_, call) if call.kernel.steps.iter().any(|it| matches!(it, Step::Scatter(_))));
    Ok(ops.into_iter().find(scatters).ok_or("no kernel gives the grid its gradients")?)
}

fn is_current(file: &str, source: &str) -> Outcome {
    let (path, text) = (format!("{}/{file}", env!("CARGO_MANIFEST_DIR")), format!("{HEADER}{source}"));
    if std::env::var_os("HASHFIELD_UPDATE").is_some() {
        std::fs::write(&path, &text)?;
    }
    ensure(std::fs::read_to_string(&path)? == text, || format!("{file} is out of date. Run: {UPDATE}"))
}
