//! Compiles the ops of each case, and of the library's own programs, for the GPUs that the machine does not have.

mod cuda;
mod jobs;
mod programs;
mod samples;
#[cfg(feature = "cuda")]
mod shipped;
pub mod wgsl;

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, OnceLock};

use hashfield_core::op::Op;

use crate::harness::Cases;
use crate::support::{Outcome, Suite};

/// A name, and where its ops come from.
type Work = (String, Arc<dyn Fn() -> Outcome<Vec<Op>> + Send + Sync>);

pub fn add(cases: &Cases, suite: &mut Suite) {
    let of_cases = cases.0.iter().cloned().map(|case| -> Work { (case.name.clone(), Arc::new(move || case.ops())) });
    let work: Vec<_> = programs::all().into_iter().chain(of_cases).collect();
    // The shipped PTX shows that CUDA compiles the default tasks.
    cuda::add(&work, suite);
    wgsl::add(&[work, programs::defaults()].concat(), suite);
    samples::add(suite);
    #[cfg(feature = "cuda")]
    shipped::add(suite);
}

/// Adds `compiler/name` for each piece of work.
fn add_compiler(
    work: &[Work],
    suite: &mut Suite,
    compiler: &str,
    compile: impl Fn(&Op) -> Outcome + Send + Sync + 'static,
) {
    let compile = Arc::new(compile);
    for (name, ops) in work.iter().cloned() {
        let compile = compile.clone();
        suite.add(&format!("{compiler}/{name}"), move || ops()?.iter().try_for_each(|op| compile(op)));
    }
}

/// Cases share kernels, and each is compiled once.
struct Compiled<K>(Mutex<HashMap<K, Arc<OnceLock<Outcome>>>>);

impl<K: Hash + Eq> Compiled<K> {
    fn new() -> Self {
        Self(Mutex::default())
    }

    fn once(&self, key: K, compile: impl FnOnce() -> Outcome) -> Outcome {
        let outcome = self.0.lock()?.entry(key).or_default().clone();
        outcome.get_or_init(compile).clone()
    }
}
