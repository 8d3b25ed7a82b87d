//! CUDA, through NVRTC.

use hashfield_core::op::Op;
use hashfield_cuda_kernels::Module;

use super::{Compiled, Work, add_compiler};
use crate::support::{Need, Outcome, Suite};

/// Turing, the oldest that is supported; Ampere; and Hopper.
const COMPUTE_CAPABILITIES: [u32; 3] = [75, 86, 90];

/// Grids and layers take NVRTC seconds each. Hopper gets them all. Unless asked, the older two get these, which span
/// what differs between architectures: the shapes of matrix products, and the widths of atomic additions.
const ON_EVERY_ARCHITECTURE: [&str; 9] = [
    "programs/nerf",
    "grid/3d-f1-half-table",
    "grid/3d-f2",
    "grid/3d-f4-half",
    "grid/2d-f8-smooth-half-second",
    "dense/16-half",
    "dense/odd",
    "dense/odd-half",
    "render/sizes",
];

fn is_on_request(trial: &str) -> bool {
    let Some(("nvrtc-sm_75" | "nvrtc-sm_86", case)) = trial.split_once('/') else { return false };
    let groups = ["programs/", "grid/", "dense/", "render/", "hostile/"];
    groups.iter().any(|group| case.starts_with(group)) && !ON_EVERY_ARCHITECTURE.contains(&case)
}

pub fn add(work: &[Work], suite: &mut Suite) {
    for capability in COMPUTE_CAPABILITIES {
        let compiled = Compiled::new();
        add_compiler(work, suite, &format!("nvrtc-sm_{capability}"), move |op| {
            compiled.once(Module::of(op), || compile(op, capability))
        });
    }
    suite.on_request(is_on_request);
}

#[cfg(feature = "cuda")]
fn compile(op: &Op, capability: u32) -> Outcome {
    crate::support::available(&[Need::Nvrtc], hashfield_cuda::compile_check(op, capability))
}

#[cfg(not(feature = "cuda"))]
fn compile(_: &Op, _: u32) -> Outcome {
    Err(crate::support::missing(&[Need::Nvrtc], "the CUDA backend is left out of this build"))
}
