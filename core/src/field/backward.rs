//! The backward pass from a caller's own gradients.
//!
//! It is three kernels. The first packs the caller's arrays into one, because the last has no slots to spare, and finds
//! their largest value. The second turns that into a power of two which centres them in the range of f16. The last
//! runs the field forward again and differentiates it.

use super::forward::Along;
use super::programs::Job;
use super::{Array, Cotangents, Field, Forward, Snapshot, invalid, load, poison, store};
use crate::kernel::Tape;
use crate::model::Set;
use crate::op::{Call, Count, Op};
use crate::optimize::State;
use crate::optimize::state::{GRADIENTS, STATE, cell};
use crate::{Error, Result, View};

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

/// The structure of a backward pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Request {
    from_outputs: bool,
    from_input_gradient: Option<Along>,
    to_parameters: bool,
    to_inputs: bool,
    to_weights: bool,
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
        Ok(self.parameters.layout().flatten(&sums.wait()?))
    }

    fn sums(&self) -> Result<&View> {
        if let Some(sums) = self.sums.get() {
            return Ok(sums);
        }
        let sums = self.device().zeros("the gradients", self.parameters.layout().words().into())?;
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
        let packed = inputs.zeros_like(request.widths(field).iter().sum())?;

        let weights = self.forward.weights.as_ref().map(Snapshot::array);
        let given = [Some(inputs), self.d_outputs, self.d_input_gradient, weights.as_ref()];
        let given = given.into_iter().map(|array| array.map(Array::dense).transpose()).collect::<Result<Vec<_>>>()?;
        let given = given.iter().map(Option::as_ref);
        let mut views = vec![("packed", packed.view()), (STATE, &field.state)];
        views.extend(field.parameters.views(Set::Training));
        let made = [("d_inputs", results.inputs.as_ref()), ("d_weights", results.output_weights.as_ref())];
        views.extend(PARTS.into_iter().zip(given).chain(made).filter_map(|(name, array)| Some((name, array?.view()))));
        let mut ops = Vec::new();
        let rows = inputs.count(&mut ops)?;
        if self.to_parameters {
            views.push((GRADIENTS, field.sums()?));
            if self.overwrite {
                let cells = [cell::FAULT, cell::LOSS_SUM].map(|cell| field.state.slice(cell, 1));
                ops.extend(cells.into_iter().chain([field.sums()?.clone()]).map(Op::Clear));
            }
        }
        let kernels = [
            (field.kernel(Job::Pack(request), "pack_gradients", |tape| request.pack(field, tape))?, rows.clone()),
            (field.kernel(Job::Rescale, "scale_gradients", rescale)?, Count::fixed(1)),
            (field.kernel(Job::Backward(request), "backward", |tape| request.backward(field, tape))?, rows),
        ];
        for (kernel, rows) in kernels.iter().filter(|(kernel, _)| !kernel.steps.is_empty()) {
            ops.push(Op::Rows(rows.clone(), Call::new(kernel, &views)?));
        }
        field.device().run(&ops)?;
        Ok(results)
    }

    fn request(&self) -> Result<Request> {
        let (field, rows) = (self.field, self.forward.outputs().rows());
        if self.forward.version != field.version {
            return invalid("the forward pass is of another field, or its parameters have changed since".into());
        }
        if self.d_outputs.is_none() && self.d_input_gradient.is_none() {
            return invalid("a backward pass needs the gradient of the outputs or of the input gradient".into());
        }
        if self.d_input_gradient.is_some() && self.forward.along.is_none() {
            return invalid("the forward pass gave no input gradient; use forward_with_gradient".into());
        }
        if self.to_weights && self.forward.weights.is_none() {
            return invalid("the forward pass was given no array of output weights".into());
        }
        self.d_outputs.iter().try_for_each(|d| d.expect("gradients of the outputs", rows, field.outputs()))?;
        self.d_input_gradient
            .iter()
            .try_for_each(|d| d.expect("gradients of the input gradient", rows, field.inputs()))?;
        Ok(Request {
            from_outputs: self.d_outputs.is_some(),
            from_input_gradient: self.d_input_gradient.and(self.forward.along),
            to_parameters: self.to_parameters,
            to_inputs: self.to_inputs,
            to_weights: self.to_weights,
        })
    }
}

/// The slots of the arrays that make up a packed row.
const PARTS: [&str; 4] = ["inputs", "d_outputs", "d_gradient", "weights"];

impl Request {
    /// The columns of each of the [`PARTS`].
    fn widths(self, field: &Field) -> [usize; 4] {
        let (inputs, outputs, along) = (field.inputs(), field.outputs(), self.from_input_gradient);
        [(true, inputs), (self.from_outputs, outputs), (along.is_some(), inputs), (along == Some(Along::Each), outputs)]
            .map(|(present, columns)| if present { columns } else { 0 })
    }

    fn pack(self, field: &Field, tape: &Tape) {
        let widths = self.widths(field);
        let parts: [_; 4] = std::array::from_fn(|part| load(tape, PARTS[part], widths[part]));
        let ([_, d_outputs, d_gradient, weights], row) = (&parts, parts.concat());
        store(tape, "packed", &row, tape.int(0));

        let along = self.from_input_gradient;
        let magnitude = Cotangents { model: &field.model, d_outputs, d_gradient, weights, along }.magnitude(tape);
        // A bad row must not set the scale of the good ones.
        let (finite, cells) = (poison(tape, &row).equals(0), State::on(tape).cells);
        cells.max_int(cell::LARGEST_GRADIENT, finite.select_int(magnitude.to_bits(), 0));
        if self.to_parameters {
            cells.or_int(cell::FAULT, (!finite).to_int());
        }
    }

    fn backward(self, field: &Field, tape: &Tape) {
        let widths = self.widths(field);
        let row = load(tape, "packed", widths.iter().sum());
        let mut rest = &row[..];
        let [x, d_outputs, d_gradient, weights] = widths.map(|width| rest.split_off(..width).expect("it is that wide"));
        let (state, poison) = (State::on(tape), poison(tape, &row));
        let factor = state.cells.real(cell::BACKWARD_FACTOR);

        let cotangents =
            Cotangents { model: &field.model, d_outputs, d_gradient, weights, along: self.from_input_gradient };
        let sums = self.to_parameters.then(|| state.gradients(cell::BACKWARD_FACTOR));
        let [d_inputs, d_weights] = cotangents.pull_back(tape, (x, &field.trace(tape, x)), factor, sums);
        if self.to_inputs {
            store(tape, "d_inputs", &d_inputs, poison);
        }
        if self.to_weights {
            store(tape, "d_weights", &d_weights, poison);
        }
    }
}

fn rescale(tape: &Tape) {
    let cells = State::on(tape).cells;
    cells.set_real(cell::BACKWARD_FACTOR, Cotangents::unit(cells.real(cell::LARGEST_GRADIENT)));
    cells.set_int(cell::LARGEST_GRADIENT, 0);
}
