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
    #[cfg(feature = "cuda")]
    suite.add("nvrtc/a_long_chain_of_values", long_chain);
}

/// The optimiser recurses along it, further than a thread's usual stack allows.
#[cfg(feature = "cuda")]
fn long_chain() -> Outcome {
    use hashfield_core::kernel::{Tape, largest, poison, power_of_two};
    const COLUMNS: u32 = 1536;

    let tape = Tape::new();
    let row = tape.row(tape.slot("values", COLUMNS));
    let values: Vec<_> = (0..COLUMNS).map(|column| row.real(column)).collect();
    let scale = poison(&tape, &values).equals(0).select(power_of_two(largest(&tape, &values)) / 16.0, 1.0);
    tape.first(tape.slot("scale", 1)).max_int(0, scale.to_bits());
    let source = Module::Rows(tape.finish("scale")?).assemble(hashfield_cuda_kernels::Target::typical(90));
    crate::support::available(&[Need::Nvrtc], hashfield_cuda::compile_source("scale", &source.text, 90).map(drop))
}

#[cfg(feature = "cuda")]
fn compile(op: &Op, capability: u32) -> Outcome {
    crate::support::available(&[Need::Nvrtc], hashfield_cuda::compile_check(op, capability))
}

#[cfg(not(feature = "cuda"))]
fn compile(_: &Op, _: u32) -> Outcome {
    Err(crate::support::missing(&[Need::Nvrtc], "the CUDA backend is left out of this build"))
}
