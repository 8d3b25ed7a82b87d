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
use hashfield_core::op::{Composite, CompositeBackward, Op, Render};

pub use bench::{Bench, Buffer, POISON};
pub use rows::Rows;
pub use word::Word;

use crate::support::{Outcome, Suite, Target};

/// What a case did on a device.
#[derive(Default)]
pub struct Transcript {
    /// One op for each variant that it ran.
    pub ops: HashMap<Variant, Op>,
    /// The buffers that it checked, by stage and name.
    results: HashMap<String, Vec<u32>>,
}

/// What may go into an op's source text.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Variant(&'static str, Option<Arc<Kernel>>, u32);

impl Variant {
    fn of(op: &Op) -> Self {
        match op {
            Op::Rows(_, call) | Op::Render(Render { field: call, .. }) => {
                Self(op.label(), Some(call.kernel.clone()), 0)
            }
            Op::Composite(Composite { samples, .. })
            | Op::CompositeBackward(CompositeBackward { samples, .. }) => {
                Self(op.label(), None, samples.channels)
            }
            _ => Self(op.label(), None, 0),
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
    /// What the case did on the CPU, which must have passed it.
    pub fn transcript(&self) -> Outcome<&Transcript> {
        let (outcome, transcript) = self.on_cpu();
        outcome.clone().map(|()| transcript).map_err(|stop| stop.during("on the CPU"))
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
        for target in Target::ALL.into_iter().chain([Target::CpuPortable]) {
            for case in self.0.iter().cloned() {
                suite.on_targets(&[target], &case.name.clone(), move |target| case.run(target));
            }
        }
    }
}
