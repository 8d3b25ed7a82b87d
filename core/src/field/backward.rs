//! The backward pass from a caller's own gradients.
//!
//! It is three kernels. The first finds the largest of the caller's gradients. The second turns that into a power of two
//! which centres them in the range of f16. The last runs the field forward again and differentiates it.

use super::forward::Along;
use super::programs::Job;
use super::{Cotangents, Field, Forward};
use crate::graph::{Array, Graph, Snapshot, Thread};
use crate::kernel::{Real, poison, poisoned};
use crate::model::Set;
use crate::op::Op;
use crate::optimize::State;
use crate::optimize::state::{GRADIENTS, STATE, cell};
use crate::{Error, Result, View, invalid};

/// A backward pass, to be described and then [`run`](Self::run). Made by [`Field::backward`].
#[must_use = "a backward pass does nothing until it is run"]
pub struct Backward<'a> {
    field: &'a Field,
    forward: &'a Forward,
    d_outputs: Option<&'a Array>,
    d_input_gradient: Option<&'a Array>,
    overwrite: bool,
    to_parameters: bool,
    to_inputs: bool,
    to_weights: bool,
}

/// The arrays that a [`Backward`] was asked for.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Gradients {
    /// The gradient with respect to the inputs: rows × inputs.
    pub inputs: Option<Array>,
    /// The gradient with respect to the weights in [`OutputWeights::Each`](super::OutputWeights::Each): rows × outputs.
    pub output_weights: Option<Array>,
}

/// What a backward pass does, besides what its arrays say.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Request {
    from_input_gradient: Option<Along>,
    to_parameters: bool,
    overwrite: bool,
}

impl Field {
    /// Begins a backward pass through `forward`, for a loss that the caller has differentiated.
    ///
    /// By default it adds to the field's [`gradients`](Self::gradients), which [`Trainer::apply`](super::Trainer::apply)
    /// consumes. The result is linear in the given gradients whatever their scale, in f16 too.
    ///
    /// ```
    /// # use hashfield::{Array, Backend, Field, FieldSpec, spec::Encoding};
    /// # let device = Backend::Cpu.open()?;
    /// let field = Field::new(&device, &FieldSpec::new(1, Encoding::Identity { scale: 3.0, offset: 1.0 }))?;
    /// let forward = field.forward(&Array::from_rows(&device, &[[0.5]])?)?;
    /// let d_outputs = Array::from_rows(&device, &[[2.0]])?;
    /// let d_inputs = field.backward(&forward).outputs(&d_outputs).with_inputs().run()?.inputs;
    /// assert_eq!(d_inputs.expect("it was asked for").to_vec()?, [6.0]);
    /// # Ok::<(), hashfield::Error>(())
    /// ```
    pub fn backward<'a>(&'a self, forward: &'a Forward) -> Backward<'a> {
        Backward {
            field: self,
            forward,
            d_outputs: None,
            d_input_gradient: None,
            overwrite: false,
            to_parameters: true,
            to_inputs: false,
            to_weights: false,
        }
    }

    /// The sums of the backward passes since the last step or overwrite, in the order of
    /// [`parameters`](Self::parameters). Waits for the device.
    ///
    /// # Errors
    /// [`Error::Diverged`] if something that was added is not finite.
    pub fn gradients(&self) -> Result<Vec<f32>> {
        let sums = self.device().read::<f32>(self.sums()?)?;
        if self.device().read::<u32>(&self.state.slice(cell::FAULT, 1))?.wait()? != [0] {
            return Err(Error::Diverged("a backward pass met an input or a gradient that is not finite".into()));
        }
        Ok(self.model.layout().flatten(&sums.wait()?))
    }

    fn sums(&self) -> Result<&View> {
        if let Some(sums) = self.sums.get() {
            return Ok(sums);
        }
        self.model.layout().expect_unpacked("get its parameters' gradients")?;
        let sums = self.device().zeros("the gradients", self.model.layout().words().into())?;
        Ok(self.sums.get_or_init(|| sums))
    }
}

impl<'a> Backward<'a> {
    /// The loss's gradient with respect to [`Forward::outputs`]: rows × outputs.
    pub fn outputs(self, gradient: &'a Array) -> Self {
        Self { d_outputs: Some(gradient), ..self }
    }

    /// The loss's gradient with respect to [`Forward::input_gradient`]: rows × inputs.
    pub fn input_gradient(self, gradient: &'a Array) -> Self {
        Self { d_input_gradient: Some(gradient), ..self }
    }

    /// Replaces the field's gradients instead of adding to them.
    pub fn overwrite(self) -> Self {
        Self { overwrite: true, ..self }
    }

    /// Leaves the field's gradients alone, which saves most of the work.
    pub fn without_parameters(self) -> Self {
        Self { to_parameters: false, ..self }
    }

    /// Also gives [`Gradients::inputs`].
    pub fn with_inputs(self) -> Self {
        Self { to_inputs: true, ..self }
    }

    /// Also gives [`Gradients::output_weights`].
    pub fn with_output_weights(self) -> Self {
        Self { to_weights: true, ..self }
    }

    /// Queues the pass.
    ///
    /// # Errors
    /// [`Error::Invalid`] if the forward pass was another field's, the parameters have changed since, it lacks what is
    /// asked about, no gradient was given, or an array has the wrong shape.
    pub fn run(self) -> Result<Gradients> {
        let (field, request, inputs) = (self.field, self.request()?, &self.forward.inputs.array());
        let zeros = |wanted: bool, columns| wanted.then(|| inputs.zeros_like(columns)).transpose();
        let results = Gradients {
            inputs: zeros(self.to_inputs, field.inputs())?,
            output_weights: zeros(self.to_weights, field.outputs())?,
        };
        let weights = self.forward.weights.as_ref().filter(|_| self.d_input_gradient.is_some()).map(Snapshot::array);
        let Gradients { inputs: d_inputs, output_weights: d_weights } = &results;
        let arrays = [
            Some(inputs),
            self.d_outputs,
            self.d_input_gradient,
            weights.as_ref(),
            d_inputs.as_ref(),
            d_weights.as_ref(),
        ];
        let record = |graph: &Graph, arrays: [Option<&Array>; 6]| request.record(field, graph, arrays);
        field.template(Job::Backward(request), arrays, || field.graph(Set::Training), record)?.run(&arrays)?;
        Ok(results)
    }

    fn request(&self) -> Result<Request> {
        let (field, rows) = (self.field, self.forward.outputs().rows());
        if self.forward.version != field.model.version().get() {
            return invalid("the forward pass is of another field, or its parameters have changed since");
        }
        if self.d_outputs.is_none() && self.d_input_gradient.is_none() {
            return invalid("a backward pass needs the gradient of the outputs or of the input gradient");
        }
        if self.d_input_gradient.is_some() && self.forward.along.is_none() {
            return invalid("the forward pass gave no input gradient; use forward_with_gradient");
        }
        if self.to_weights && self.forward.weights.is_none() {
            return invalid("the forward pass was given no array of output weights");
        }
        self.d_outputs.iter().try_for_each(|d| d.expect("gradients of the outputs", rows, field.outputs()))?;
        self.d_input_gradient
            .iter()
            .try_for_each(|d| d.expect("gradients of the input gradient", rows, field.inputs()))?;
        Ok(Request {
            from_input_gradient: self.d_input_gradient.and(self.forward.along),
            to_parameters: self.to_parameters,
            overwrite: self.overwrite,
        })
    }
}

impl Request {
    /// The `arrays` are the inputs; the gradients of the outputs and of the input gradient; the output weights; and the
    /// gradients that are asked for, of the inputs and of those weights.
    fn record(self, field: &Field, graph: &Graph, arrays: [Option<&Array>; 6]) -> Result<()> {
        let [inputs, d_outputs, d_gradient, weights, d_inputs, d_weights] = arrays;
        let (given, inputs) = ([inputs, d_outputs, d_gradient, weights], inputs.expect("every pass has inputs"));
        let sums = self.to_parameters.then(|| field.sums()).transpose()?;
        if let Some(sums) = sums.filter(|_| self.overwrite) {
            let cells = [cell::FAULT, cell::LOSS_SUM].map(|cell| field.state.slice(cell, 1));
            cells.into_iter().chain([sums.clone()]).try_for_each(|view| graph.queue().push(Op::Clear(view)))?;
        }
        graph.for_each("largest_gradient", inputs, |thread| {
            let row = load(thread, given);
            // A bad row must not set the scale of the good ones. For the parameters alone, bad inputs spoil the step anyway.
            let checked = &row[usize::from(d_inputs.or(d_weights).is_none())..];
            let is_finite = poison(thread.0, &checked.concat()).equals(0);
            let magnitude = self.cotangents(field, &row).magnitude(thread.0);
            state(thread, field).cells.max_int(cell::LARGEST_GRADIENT, is_finite.select_int(magnitude.to_bits(), 0));
        })?;
        graph.for_each("scale_gradients", 1, |thread| {
            let cells = state(thread, field).cells;
            cells.set_real(cell::BACKWARD_FACTOR, Cotangents::unit(cells.real(cell::LARGEST_GRADIENT)));
            cells.set_int(cell::LARGEST_GRADIENT, 0);
        })?;
        graph.for_each("backward", inputs, |thread| {
            let (tape, state, row) = (thread.0, state(thread, field), load(thread, given));
            let (poison, unit) = (poison(tape, &row.concat()), state.cells.real(cell::BACKWARD_FACTOR));
            let sums = sums.map(|sums| {
                tape.bind(GRADIENTS, sums, 1);
                state.cells.or_int(cell::FAULT, (!poison.equals(0)).to_int());
                state.gradients(cell::BACKWARD_FACTOR)
            });
            let gradients = self.cotangents(field, &row).pull_back(tape, (&row[0], &field.at(&row[0])), unit, sums);
            for (array, gradient) in [d_inputs, d_weights].into_iter().zip(gradients) {
                array.into_iter().for_each(|array| thread.row(array).set_reals(0, &poisoned(&gradient, poison)));
            }
        })
    }

    fn cotangents<'a, 't>(self, field: &'a Field, row: &'a [Vec<Real<'t>>; 4]) -> Cotangents<'a, 't> {
        let [_, d_outputs, d_gradient, weights] = row;
        Cotangents { model: &field.parts, d_outputs, d_gradient, weights, along: self.from_input_gradient }
    }
}

fn load<'t>(thread: Thread<'t>, arrays: [Option<&Array>; 4]) -> [Vec<Real<'t>>; 4] {
    arrays.map(|array| array.map_or(Vec::new(), |array| thread.row(array).values()))
}

fn state<'t>(thread: Thread<'t>, field: &Field) -> State<'t> {
    thread.0.bind(STATE, &field.state, 1);
    thread.state()
}
