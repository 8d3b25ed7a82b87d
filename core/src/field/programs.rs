//! What a field remembers so that a repeated call costs one submission.

use std::sync::{Arc, Weak};

use super::Array;
use super::backward::Request;
use super::forward::Along;
use crate::{Program, Result, View};

/// How many programs are kept: enough for a dozen or two batches that take turns.
const CAPACITY: usize = 32;

/// All that a kernel's structure depends on, besides the field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Job {
    Evaluate(Option<Along>),
    Pack(Request),
    Rescale,
    Backward(Request),
    /// An objective's number, and the columns of the targets and weights. The program may go on to end the step.
    Fit {
        objective: u64,
        targets: usize,
        weights: usize,
        ends_step: bool,
    },
    EndStep,
}

struct Entry {
    job: Job,
    arrays: Vec<Weak<View>>,
    program: Program,
}

/// Prepared programs, the one that was used last at the end.
#[derive(Default)]
pub(super) struct Programs(Vec<Entry>);

impl Programs {
    /// The program that does `job` on `arrays`, from `prepare` if there is none yet.
    pub fn get(&mut self, job: Job, arrays: &[&Array], prepare: impl FnOnce() -> Result<Program>) -> Result<&Program> {
        // A program keeps its buffers alive, so it goes when the user has dropped one of its arrays.
        self.0.retain(|entry| entry.arrays.iter().all(|array| array.strong_count() > 0));
        let addresses = || arrays.iter().map(|array| Arc::as_ptr(&array.view));
        let found =
            self.0.iter().position(|entry| entry.job == job && entry.arrays.iter().map(Weak::as_ptr).eq(addresses()));
        let entry = match found {
            Some(index) => self.0.remove(index),
            None => Entry {
                job,
                arrays: arrays.iter().map(|array| Arc::downgrade(&array.view)).collect(),
                program: prepare()?,
            },
        };
        if self.0.len() == CAPACITY {
            self.0.remove(0);
        }
        self.0.push(entry);
        Ok(&self.0[self.0.len() - 1].program)
    }
}
