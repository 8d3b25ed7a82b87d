//! Compiles each case's ops for the GPUs that the machine does not have.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};

use hashfield_core::op::Op;

use crate::harness::{Cases, Variant};
use crate::support::{Need, Outcome, Suite};

/// Turing, the oldest that is supported; Ampere; and Hopper.
const COMPUTE_CAPABILITIES: [u32; 3] = [75, 86, 90];

pub fn add(cases: &Cases, suite: &mut Suite) {
    for capability in COMPUTE_CAPABILITIES {
        add_compiler(cases, suite, &format!("nvrtc-sm_{capability}"), move |op| {
            nvrtc(op, capability)
        });
    }
}

/// Cases share kernels, and each is compiled once.
fn add_compiler(
    cases: &Cases,
    suite: &mut Suite,
    name: &str,
    compile: impl Fn(&Op) -> Outcome + Copy + Send + 'static,
) {
    let outcomes = Arc::new(Mutex::new(HashMap::<Variant, Arc<OnceLock<Outcome>>>::new()));
    for case in cases.0.iter().cloned() {
        let outcomes = outcomes.clone();
        suite.add(&format!("{name}/{}", case.name), move || {
            case.transcript()?.ops.iter().try_for_each(|(variant, op)| {
                let outcome = outcomes.lock()?.entry(variant.clone()).or_default().clone();
                outcome.get_or_init(|| compile(op)).clone()
            })
        });
    }
}

#[cfg(feature = "cuda")]
fn nvrtc(op: &Op, capability: u32) -> Outcome {
    crate::support::available(&[Need::Nvrtc], hashfield_cuda::compile_check(op, capability))
}

#[cfg(not(feature = "cuda"))]
fn nvrtc(_: &Op, _: u32) -> Outcome {
    Err(crate::support::missing(&[Need::Nvrtc], "the CUDA backend is left out of this build"))
}
