//! The WGSL kernels of hashfield, and their assembly.
//!
//! [`plan`] turns an op into [`Launch`]es: which shader runs on which memory with how many workgroups. It needs the
//! device's [`Capabilities`] and no device. Whatever has parallel structure is written by hand in `wgsl/`; what is
//! generated is constants, bindings, scalar formulas and the sequence of a kernel's steps.

mod capabilities;
mod composite;
mod fill;
mod function;
mod launch;
mod march;
mod paint;
mod render;
mod rows;
mod scan;
mod segmented_scan;
mod shader;
mod template;

use std::collections::HashSet;

use hashfield_core::Result;
use hashfield_core::op::Op;

pub use capabilities::{Capabilities, Subgroups};
pub use function::{function, packed_function};
pub use launch::{Launch, Memory, Scratch, WINDOW_WORDS, window};
pub use paint::paint;
pub use shader::{Shader, Source};

/// The launches that carry out `op`, in order. `op` has passed the checks of [`hashfield_core::Device`].
///
/// # Errors
/// If what the op needs does not fit the device's bindings.
pub fn plan(op: &Op, capabilities: &Capabilities) -> Result<Vec<Launch>> {
    let launches = match op {
        Op::Clear(view) => fill::in_parts(op.label(), None, view, capabilities),
        Op::Copy { from, to } => fill::in_parts(op.label(), Some(from), to, capabilities),
        Op::Rows(count, call) => rows::plan(count, call, capabilities),
        Op::Scan(scan) => scan::plan(scan),
        Op::SegmentedScan(segmented_scan) => segmented_scan::plan(segmented_scan, capabilities),
        Op::March(march) => march::plan(march, capabilities),
        Op::Composite(composite) => composite::forward(composite, capabilities),
        Op::CompositeBackward(backward) => composite::backward(backward, capabilities),
        Op::Render(render) => render::plan(render, capabilities),
    };
    launches.into_iter().map(|launch| launch.fit(capabilities)).collect()
}

/// The source of every shader that `op` needs, each once. An op on no rows may need none.
///
/// # Errors
/// As [`plan`].
pub fn sources(op: &Op, capabilities: &Capabilities) -> Result<Vec<Source>> {
    let launches = plan(op, capabilities)?;
    let mut seen = HashSet::new();
    let distinct = launches.iter().filter(|launch| seen.insert(&launch.shader));
    Ok(distinct.map(|launch| launch.source(capabilities)).collect())
}
