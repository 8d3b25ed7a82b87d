//! CUDA, through NVRTC.

use hashfield_core::op::Op;
use hashfield_cuda_kernels::Module;

use super::{Compiled, Work, add_compiler};
use crate::support::{Need, Outcome, Suite};

/// Turing, the oldest that is supported; Ampere; and Hopper.
const COMPUTE_CAPABILITIES: [u32; 3] = [75, 86, 90];

pub fn add(work: &[Work], suite: &mut Suite) {
    for capability in COMPUTE_CAPABILITIES {
        let compiled = Compiled::new();
        add_compiler(work, suite, &format!("nvrtc-sm_{capability}"), move |op| {
            compiled.once(Module::of(op), || compile(op, capability))
        });
    }
}

#[cfg(feature = "cuda")]
fn compile(op: &Op, capability: u32) -> Outcome {
    crate::support::available(&[Need::Nvrtc], hashfield_cuda::compile_check(op, capability))
}

#[cfg(not(feature = "cuda"))]
fn compile(_: &Op, _: u32) -> Outcome {
    Err(crate::support::missing(&[Need::Nvrtc], "the CUDA backend is left out of this build"))
}
