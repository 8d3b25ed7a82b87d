//! What training minimises, written once and compiled into the training kernel of every backend.

use std::sync::Arc;

use crate::kernel::Real;
use crate::optimize::State;
use crate::optimize::state::{KNOBS, cell};
use crate::spec::Loss;
use crate::{Result, invalid, unique};

/// The loss of one row. A step minimises its mean over the batch.
///
/// The closure runs once, on the host, with [`Real`]s that record what is done to them. Numbers that it captures become
/// constants of the kernel; use [`Sample::knob`] for those that change. Make an objective once and keep it.
///
/// ```
/// # use hashfield::Objective;
/// let charbonnier = Objective::per_output(|prediction, target| {
///     let error = prediction - target;
///     (error * error + 1e-6).sqrt()
/// });
/// let eikonal = Objective::new(|sample| {
///     let gradient = sample.gradient(sample.outputs()[0]);
///     let length = gradient.iter().fold(sample.constant(1e-12), |sum, &g| sum + g * g).sqrt();
///     (length - 1.0) * (length - 1.0)
/// });
/// ```
#[derive(Clone)]
pub struct Objective {
    pub(super) id: u64,
    kind: Kind,
}

type OfOutput = dyn for<'t> Fn(Real<'t>, Real<'t>) -> Real<'t> + Send + Sync;
type OfSample = dyn for<'t> Fn(&Sample<'t>) -> Real<'t> + Send + Sync;

#[derive(Clone)]
enum Kind {
    Loss(Loss),
    PerOutput(Arc<OfOutput>),
    Whole(Arc<OfSample>),
}

impl Objective {
    /// Any function of a row's inputs, outputs, their derivatives and its targets, of which there may be any number.
    pub fn new(loss: impl for<'t> Fn(&Sample<'t>) -> Real<'t> + Send + Sync + 'static) -> Self {
        Self { id: unique(), kind: Kind::Whole(Arc::new(loss)) }
    }

    /// The mean over the outputs of `loss(prediction, target)`, as with a built-in [`Loss`].
    pub fn per_output(loss: impl for<'t> Fn(Real<'t>, Real<'t>) -> Real<'t> + Send + Sync + 'static) -> Self {
        Self { id: unique(), kind: Kind::PerOutput(Arc::new(loss)) }
    }

    /// The built-in loss that it is, if any.
    pub(super) fn as_loss(&self) -> Option<Loss> {
        match self.kind {
            Kind::Loss(loss) => Some(loss),
            _ => None,
        }
    }

    /// Checks the columns of a batch; 0 stands for an absent array.
    pub(super) fn check(&self, outputs: usize, targets: usize, weights: usize) -> Result<()> {
        self.as_loss().iter().try_for_each(|loss| loss.validate("loss", Some(outputs)))?;
        let per_output = !matches!(self.kind, Kind::Whole(_));
        if per_output && targets != outputs {
            return invalid(format!("the targets have {targets} columns, but the field has {outputs} outputs"));
        }
        if weights > 1 && !(per_output && weights == outputs) {
            return invalid(format!(
                "the weights have {weights} columns, but must have 1, or {outputs} for a loss per output"
            ));
        }
        Ok(())
    }

    /// The row's loss. There are no `weights`, one, or one for each output.
    pub(super) fn trace<'t>(&self, sample: &Sample<'t>, weights: &[Real<'t>]) -> Real<'t> {
        let Sample { outputs, targets, .. } = sample;
        let weight = |output: usize| *weights.get(output).or(weights.first()).unwrap_or(&sample.constant(1.0));
        let weights: Vec<_> = (0..outputs.len()).map(weight).collect();
        let losses = match &self.kind {
            Kind::Whole(loss) => return loss(sample) * weights[0],
            Kind::Loss(loss) => loss.trace(outputs, targets, Some(&weights)),
            Kind::PerOutput(loss) => (0..outputs.len()).map(|i| loss(outputs[i], targets[i]) * weights[i]).collect(),
        };
        losses.into_iter().fold(sample.constant(0.0), |sum, loss| sum + loss) * (1.0 / outputs.len() as f32)
    }
}

impl From<Loss> for Objective {
    fn from(loss: Loss) -> Self {
        Self { id: unique(), kind: Kind::Loss(loss) }
    }
}

impl std::fmt::Debug for Objective {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Objective").field("loss", &self.as_loss()).finish_non_exhaustive()
    }
}

/// One row of a batch, as an [`Objective`] sees it.
pub struct Sample<'t> {
    pub(super) state: State<'t>,
    pub(super) inputs: Vec<Real<'t>>,
    pub(super) outputs: Vec<Real<'t>>,
    pub(super) targets: Vec<Real<'t>>,
}

impl<'t> Sample<'t> {
    /// The row's inputs.
    pub fn inputs(&self) -> &[Real<'t>] {
        &self.inputs
    }

    /// What the field makes of them.
    pub fn outputs(&self) -> &[Real<'t>] {
        &self.outputs
    }

    /// The row's targets: as many as the batch's array has columns.
    pub fn targets(&self) -> &[Real<'t>] {
        &self.targets
    }

    /// The gradient of `value` with respect to the inputs. It can be trained on, and differentiated again.
    pub fn gradient(&self, value: Real<'t>) -> Vec<Real<'t>> {
        self.state.tape.gradient(&[(value, self.constant(1.0))], &self.inputs)
    }

    /// A constant.
    pub fn constant(&self, value: f32) -> Real<'t> {
        self.state.tape.real(value)
    }

    /// One of eight numbers that [`Trainer::set_knob`](super::Trainer::set_knob) changes between steps without
    /// compiling anything: the weight of a term, say. They start at 0. With an `index` above 7 the step is an error.
    pub fn knob(&self, index: usize) -> Real<'t> {
        if index >= KNOBS {
            self.state.tape.mistake(format!("there are {KNOBS} knobs, so none is numbered {index}"));
        }
        self.state.cells.real(cell::FIRST_KNOB + (index % KNOBS) as u32)
    }
}
