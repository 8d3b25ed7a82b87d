//! Every op, on every backend and tier, against a plain f64 reference and against the CPU.
//!
//! Trials are named `target/group/case`. The targets are `cpu`, `cpu-no-avx512`, `cpu-portable`, `wgpu-TIER` and `cuda`;
//! `wgpu-unrolled`, which gives software a GPU's shaders; `naga-*` and `nvrtc-*`, which compile each case's ops without a
//! GPU; and `reference`, which checks the oracle. The cases that take long under a sanitizer have `large` in their names.
//!
//! ```text
//! cargo test --test parity -- cuda/ --skip large
//! ```

#[path = "../support/mod.rs"]
mod support;

mod compile;
mod device;
mod differences;
mod embed;
mod fields;
mod harness;
mod hostile;
mod kernels;
mod rays;
mod reference;

use std::process::ExitCode;

fn main() -> ExitCode {
    let (mut suite, mut cases) = (support::Suite::default(), harness::Cases::default());
    differences::add(&mut suite);
    device::add(&mut cases, &mut suite);
    #[cfg(any(feature = "wgpu", feature = "cuda"))]
    embed::add(&mut suite);
    kernels::add(&mut cases);
    fields::add(&mut cases);
    rays::add(&mut cases);
    cases.on_every_target(&mut suite);
    compile::add(&cases, &mut suite);
    suite.run()
}
