//! A field on a parameter vector in tiny-cuda-nn's order: its values, and their derivatives to the third order.
//!
//! A backward pass is three kernels. `measure` finds the power of two that centres the given gradients in the range of
//! f16, `backward` runs the field again and differentiates it, and `spread_fault` turns an overflow into NaN.

use hashfield::spec::Precision;
use hashfield::{FieldConfig, FieldSpec};
use hashfield_core::config::Document;
use hashfield_core::field::Cotangents;
use hashfield_core::kernel::{Cell, Gradients, Int, Real, Tape, poison, poisoned};
use hashfield_core::model::{FieldModel, Layout, Model, Set, Weights};
use pyo3::prelude::*;
use pyo3::types::PyByteArray;

use super::{Kernel, Tensors, reals};
use crate::error::Result;

/// The words of the tensor `state`, which starts as zeros.
const UNIT: u32 = 0;
const FAULT: u32 = 1;

/// A field's structure. It holds no parameters.
#[pyclass(frozen, module = "hashfield._native")]
pub struct Field {
    spec: FieldSpec,
    model: FieldModel,
    layout: Layout,
    /// One line for each key of the config that was ignored.
    #[pyo3(get)]
    warnings: Vec<String>,
}

#[pymethods]
impl Field {
    /// From a config in tiny-cuda-nn's format, with `n_input_dims` and, for a network, `n_output_dims`.
    #[new]
    fn new(config: &str) -> Result<Self> {
        let config = FieldConfig::from_document(&Document::parse(config)?)?;
        let (spec, mut layout) = (config.spec()?, Layout::new());
        let model = FieldModel::new(&spec, &mut layout)?;
        Ok(Self { spec, model, layout: layout.in_flat_order()?, warnings: config.warnings })
    }

    #[getter]
    fn inputs(&self) -> u32 {
        self.spec.inputs as u32
    }

    #[getter]
    fn outputs(&self) -> u32 {
        self.model.outputs() as u32
    }

    /// The length of the flat vector.
    #[getter]
    fn parameters(&self) -> usize {
        self.layout.flat_len()
    }

    /// The length of the vector that kernels read: the flat one, with the gaps that align its tensors.
    #[getter]
    fn words(&self) -> u32 {
        self.layout.words()
    }

    /// Where each tensor starts in the flat vector, and in the one that kernels read.
    #[getter]
    fn offsets(&self) -> Vec<(usize, u32)> {
        self.layout.flat_ranges().map(|(tensor, range)| (range.start, tensor.offset)).collect()
    }

    #[getter]
    fn has_grid(&self) -> bool {
        self.layout.levels() > 0
    }

    /// The spec as JSON, with every default filled in.
    #[getter]
    fn canonical(&self) -> String {
        hashfield_core::config::Setting::write(&self.spec).to_string()
    }

    /// The f32s that kernels need in `constants`, such as an octree's nodes. Most fields have none.
    fn constants<'py>(&self, py: Python<'py>) -> Bound<'py, PyByteArray> {
        PyByteArray::new(py, bytemuck::cast_slice(self.layout.constant_values()))
    }

    /// The flat f32 vector to start from.
    fn initial<'py>(&self, py: Python<'py>, seed: u32) -> Result<Bound<'py, PyByteArray>> {
        let flat = py.detach(|| {
            let parameters = Model::new(&hashfield_cpu::open(), self.layout.clone(), Precision::F32, seed)?;
            parameters.read_flat(Set::Training)?.wait()
        })?;
        Ok(PyByteArray::new(py, bytemuck::cast_slice(&flat)))
    }

    /// `inputs` → `outputs`, which are f16 if `packed`. With `half`, grids are read from `tables`, the parameters as f16.
    fn forward(&self, half: bool, packed: bool) -> Result<Kernel> {
        Kernel::trace("field", |tape| {
            let x = reals(tape.this("inputs", self.inputs()), self.inputs());
            store(tape, "outputs", &self.trace(tape, &x, half), packed, poison(tape, &x));
        })
    }

    /// `inputs`, `d_outputs` → `state`. If `twice`, each row of `inputs` goes on with the gradient of its `d_inputs`.
    fn measure(&self, packed: bool, twice: bool) -> Result<Kernel> {
        Kernel::trace("field_measure", |tape| {
            let given = self.given(tape, packed, twice);
            let unit = Cotangents::unit(given.cotangents(&self.model).magnitude(tape));
            // A bad row must not set the scale of the good ones.
            let (finite, state) = (given.poison.equals(0), tape.first(tape.slot("state", 1)));
            state.max_int(UNIT, finite.select(unit, Cotangents::unit(tape.real(0.0))).to_bits());
            state.or_int(FAULT, (!finite).to_int());
        })
    }

    /// As `measure`, with its `state` → those asked for of `d_inputs`, of `gradients`, which is added to, and, if `twice`,
    /// of `d_d_outputs`.
    fn backward(&self, half: bool, packed: bool, twice: bool, wanted: [bool; 3]) -> Result<Kernel> {
        let [to_inputs, to_parameters, to_d_outputs] = wanted;
        Kernel::trace(if twice { "field_double_backward" } else { "field_backward" }, |tape| {
            let (given, slot) = (self.given(tape, packed, twice), tape.slot("state", 1));
            let sums = to_parameters.then(|| sums(tape));
            let (y, unit) = (self.trace(tape, &given.x, half), tape.first(slot).real(UNIT));
            let [d_inputs, d_d_outputs] = given.cotangents(&self.model).pull_back(tape, (&given.x, &y), unit, sums);
            if to_inputs {
                store(tape, "d_inputs", &d_inputs, false, given.poison);
            }
            if to_d_outputs {
                store(tape, "d_d_outputs", &d_d_outputs, packed, given.poison);
            }
        })
    }

    /// Differentiates a second backward pass, all in f32. A row of `inputs` has that pass's inputs, the gradient of its
    /// `d_inputs` and its `d_outputs`, and then the gradients of its `d_inputs` and `d_d_outputs`. The gradients of the
    /// first three go to `d_inputs`. Those of the parameters are added to any `gradients`, times the first word of `state`.
    fn third_backward(&self, to_parameters: bool) -> Result<Kernel> {
        Kernel::trace("field_third_backward", |tape| {
            let (n, m, columns) = (self.spec.inputs, self.model.outputs(), 3 * self.inputs() + 2 * self.outputs());
            let row = reals(tape.this("inputs", columns), columns);
            let (arguments, cotangents) = row.split_at(2 * n + m);
            let (x, d_d_inputs, d_outputs) = (&arguments[..n], &arguments[n..2 * n], &arguments[2 * n..]);

            let d_inputs = tape.gradient(&seeds(&self.trace(tape, x, false), d_outputs), x);
            let second = tape.gradient(&seeds(&d_inputs, d_d_inputs), &[x, d_outputs].concat());
            let third = match to_parameters {
                true => tape.backward(&seeds(&second, cotangents), arguments, sums(tape)),
                false => tape.gradient(&seeds(&second, cotangents), arguments),
            };
            store(tape, "d_inputs", &third, false, poison(tape, &row));
        })
    }
}

/// A row of a backward pass's arguments.
struct Given<'t> {
    x: Vec<Real<'t>>,
    d_outputs: Vec<Real<'t>>,
    /// Empty in a first-order pass.
    d_d_inputs: Vec<Real<'t>>,
    poison: Int<'t>,
}

impl<'t> Given<'t> {
    fn cotangents<'a>(&'a self, model: &'a FieldModel) -> Cotangents<'a, 't> {
        match self.d_d_inputs.is_empty() {
            true => Cotangents::of_outputs(model, &self.d_outputs),
            false => Cotangents::of_input_gradient(model, &self.d_outputs, &self.d_d_inputs),
        }
    }
}

impl Field {
    fn trace<'t>(&self, tape: &'t Tape, x: &[Real<'t>], half: bool) -> Vec<Real<'t>> {
        self.model.trace(&Weights::new(tape, &self.layout, half), x)
    }

    fn given<'t>(&self, tape: &'t Tape, packed: bool, twice: bool) -> Given<'t> {
        let columns = self.inputs() << u32::from(twice);
        let mut x = reals(tape.this("inputs", columns), columns);
        let d_outputs = if packed {
            let words = (0..self.outputs() / 2).map(|column| tape.this("d_outputs", self.outputs() / 2).int(column));
            words.flat_map(|word| [word.low_half(), (word >> 16).low_half()]).collect()
        } else {
            reals(tape.this("d_outputs", self.outputs()), self.outputs())
        };
        let poison = poison(tape, &[&x[..], &d_outputs].concat());
        Given { d_d_inputs: x.split_off(self.spec.inputs), x, d_outputs, poison }
    }
}

fn sums(tape: &Tape) -> Gradients {
    let [factor, fault] = [UNIT, FAULT].map(|column| Cell { slot: tape.slot("state", 1), column });
    Gradients { sums: tape.slot("gradients", 1), factor, fault }
}

fn seeds<'t>(values: &[Real<'t>], gradients: &[Real<'t>]) -> Vec<(Real<'t>, Real<'t>)> {
    values.iter().copied().zip(gradients.iter().copied()).collect()
}

/// Writes this row of the slot `name`: as f16 if `packed`, and as NaN if there is `poison`.
fn store<'t>(tape: &'t Tape, name: &str, values: &[Real<'t>], packed: bool, poison: Int<'t>) {
    let values = poisoned(values, poison);
    if !packed {
        return tape.this(name, values.len() as u32).set_reals(0, &values);
    }
    let (row, words) =
        (tape.this(name, values.len() as u32 / 2), values.chunks(2).map(|pair| pair[0].pack_halves(pair[1])));
    words.collect::<Vec<_>>().into_iter().zip(0..).for_each(|(word, column)| row.set_int(column, word));
}

/// Fills `gradients`, eight to a row, with NaN if the backward pass of `state` met a value that is not finite. They hold
/// anything then, and `GradScaler` must see it.
#[pyfunction]
pub fn spread_fault() -> Result<Kernel> {
    Kernel::trace("spread_fault", |tape| {
        tape.guard(!tape.first(tape.slot("state", 1)).int(FAULT).equals(0));
        (0..8).for_each(|column| tape.this("gradients", 8).set_int(column, f32::NAN.to_bits()));
    })
}
