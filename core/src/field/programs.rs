//! A field's calls as programs. Each kind of call is recorded once, on stand-ins, and then run on the caller's arrays.

use std::sync::Arc;

use super::Field;
use super::backward::Request;
use super::forward::Along;
use crate::graph::{Array, Form, Graph, Program};
use crate::model::Set;
use crate::{Result, lock};

/// All that a program depends on, besides the field and the [`Form`]s of its arrays.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Job {
    Evaluate(Set, Option<Along>),
    Backward(Request),
    /// An objective's number, and what becomes of rows that are not finite. The program may go on to end the step.
    Fit {
        objective: u64,
        drops: bool,
        ends_step: bool,
    },
    EndStep,
}

/// A program, and the arrays that stand in for those of each call.
pub(super) struct Template {
    program: Program,
    stand_ins: Vec<Option<Array>>,
}

impl Template {
    /// What `call` makes of the program and its bindings for `arrays`.
    pub fn with<T>(&self, arrays: &[Option<&Array>], call: impl FnOnce(&Program, &[(&Array, &Array)]) -> T) -> T {
        let pairs = self.stand_ins.iter().zip(arrays).filter_map(|(own, &other)| own.as_ref().zip(other));
        call(&self.program, &pairs.collect::<Vec<_>>())
    }

    pub fn run(&self, arrays: &[Option<&Array>]) -> Result<()> {
        self.with(arrays, Program::run_with)
    }
}

impl Field {
    /// The program that does `job` on arrays like these, some of which may be absent. If there is none yet, `record`
    /// makes it, in the graph that `open` gives.
    pub(super) fn template<const N: usize>(
        &self,
        job: Job,
        arrays: [Option<&Array>; N],
        open: impl FnOnce() -> Graph,
        record: impl FnOnce(&Graph, [Option<&Array>; N]) -> Result<()>,
    ) -> Result<Arc<Template>> {
        let forms = Form::of_all(&arrays);
        lock(&self.programs).get_or_make(&(job, forms.clone()), || {
            let graph = open();
            let stand_ins = graph.stand_ins(&forms)?;
            record(&graph, std::array::from_fn(|index| stand_ins[index].as_ref()))?;
            Ok(Arc::new(Template { program: graph.finish(), stand_ins }))
        })
    }

    /// A graph in which the field uses `set`.
    pub(super) fn graph(&self, set: Set) -> Graph {
        match set {
            Set::Training => Graph::reading(self.device(), self.model.values(set)),
            Set::Inference => Graph::new(self.device()),
        }
    }
}
