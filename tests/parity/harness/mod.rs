//! Runs each case on every target.
//!
//! A case runs once on the CPU, however many trials ask. That run's [`Transcript`] gives the other targets results to
//! agree with, and the compilers ops to compile.

mod bench;
mod rows;
mod word;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use hashfield_core::kernel::Kernel;
use hashfield_core::op::{Composite, CompositeBackward, Op};

pub use bench::{Bench, Buffer, POISON};
pub use rows::Rows;
pub use word::Word;

use crate::support::{Outcome, Suite, Target};

/// The cases that software also runs with a GPU's shaders. Between them they have strips of every size, both precisions,
/// several turns and passes, and a renderer.
const UNROLLED: [&str; 3] = ["dense/odd-half", "dense/wide-infer", "render/nerf-half"];

/// The cases that also run with Metal's matrix shaders: outer products in registers and from saved tiles, and a renderer.
const LIKE_METAL: [&str; 3] = ["dense/odd-half", "dense/256-half", "render/nerf-half"];

/// What a case did on a device.
#[derive(Default)]
pub struct Transcript {
    /// One op for each variant that it ran.
    ops: HashMap<Variant, Op>,
    /// The buffers that it checked, by stage, name and length.
    results: HashMap<String, Vec<u32>>,
}

/// What may decide which code an op gets.
#[derive(PartialEq, Eq, Hash)]
struct Variant {
    label: &'static str,
    kernel: Option<Arc<Kernel>>,
    /// A composite's channels, or which buffers a segmented scan has.
    shape: u32,
    /// Whether the count is on the device, and how many bytes its capacity takes.
    count: Option<(bool, u32)>,
}

impl Variant {
    fn of(op: &Op) -> Self {
        let (count, call, shape) = match op {
            Op::Clear(_) | Op::Copy { .. } => (None, None, 0),
            Op::Rows(count, call) => (Some(count), Some(call), 0),
            Op::Scan(op) => (Some(&op.count), None, 0),
            Op::SegmentedScan(op) => {
                (Some(&op.count), None, u32::from(op.affine) + 2 * u32::from(op.partials.is_some()))
            }
            Op::March(op) => (Some(&op.sampling.count), None, 0),
            Op::Composite(Composite { samples, .. }) | Op::CompositeBackward(CompositeBackward { samples, .. }) => {
                (Some(&samples.count), None, samples.channels)
            }
            Op::Render(op) => (Some(&op.sampling.count), Some(&op.field), 0),
        };
        let bytes = |capacity: u32| (u32::BITS - capacity.leading_zeros()).div_ceil(8);
        Self {
            label: op.label(),
            kernel: call.map(|call| call.kernel.clone()),
            shape,
            count: count.map(|count| (count.live.is_some(), bytes(count.capacity))),
        }
    }
}

type Body = dyn Fn(&Bench) -> Outcome + Send + Sync;

pub struct Case {
    pub name: String,
    body: Box<Body>,
    on_cpu: OnceLock<(Outcome, Transcript)>,
}

impl Case {
    /// The ops that the case ran on the CPU, which must have passed it.
    pub fn ops(&self) -> Outcome<Vec<Op>> {
        let (outcome, transcript) = self.on_cpu();
        outcome.clone().map_err(|stop| stop.during("on the CPU"))?;
        Ok(transcript.ops.values().cloned().collect())
    }

    fn on_cpu(&self) -> &(Outcome, Transcript) {
        self.on_cpu.get_or_init(|| match Target::Cpu.device() {
            Ok(device) => {
                let bench = Bench::new(device, None);
                ((self.body)(&bench), bench.into_transcript())
            }
            Err(stop) => (Err(stop), Transcript::default()),
        })
    }

    fn run(&self, target: Target) -> Outcome {
        let device = target.device()?;
        let (outcome, transcript) = self.on_cpu();
        match target {
            Target::Cpu => outcome.clone(),
            // A failure of the CPU's is its own trial's to report. What it got right until then still counts.
            _ => (self.body)(&Bench::new(device, Some(transcript))),
        }
    }
}

#[derive(Default)]
pub struct Cases(pub Vec<Arc<Case>>);

impl Cases {
    /// Adds the case `group/name`.
    pub fn add(&mut self, name: &str, body: impl Fn(&Bench) -> Outcome + Send + Sync + 'static) {
        let case = Case { name: name.into(), body: Box::new(body), on_cpu: OnceLock::new() };
        self.0.push(Arc::new(case));
    }

    pub fn on_every_target(&self, suite: &mut Suite) {
        // Target by target, so that threads do not queue for one case's reference.
        for target in Target::ALL.into_iter().chain([Target::CpuNoAvx512, Target::CpuPortable]) {
            for case in self.0.iter().cloned() {
                suite.on_targets(&[target], &case.name.clone(), move |target| case.run(target));
            }
        }
        for (target, names) in [(Target::WgpuUnrolled, UNROLLED), (Target::WgpuLikeMetal, LIKE_METAL)] {
            for name in names {
                let case = self.0.iter().find(|case| case.name == name).expect("the case exists").clone();
                suite.on_targets(&[target], name, move |target| case.run(target));
            }
        }
    }
}
