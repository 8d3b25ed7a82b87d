//! Every file in `$HASHFIELD_TEST_DATA/tcnn-vectors`, recorded from tiny-cuda-nn 2.0, on every backend.
//!
//! Networks were recorded in f16, so the tolerances are mostly that recording's own error: two to four times what an
//! f64 implementation differs from it by. In f16 our error adds to it, and they double. Errors are relative L2 norms.

#[path = "support/mod.rs"]
mod support;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use hashfield::spec::{Activation, Encoding, Loss, Precision, Rule};
use hashfield::{Array, Field, FieldConfig, Trainer};
use hashfield_core::Device;
use safetensors::SafeTensors;
use support::{Outcome, Suite, ensure};

fn main() -> ExitCode {
    let mut suite = Suite::end_to_end(&[]);
    match files() {
        Err(stop) => suite.add("tcnn-vectors", || Err(stop)),
        Ok(files) => files.into_iter().for_each(|path| add_trials(&mut suite, path)),
    }
    suite.run()
}

fn files() -> Outcome<Vec<PathBuf>> {
    let folder = support::data("tcnn-vectors")?;
    let mut files = std::fs::read_dir(&folder)?.map(|entry| Ok(entry?.path())).collect::<Outcome<Vec<_>>>()?;
    files.retain(|path| path.extension().is_some_and(|extension| extension == "safetensors"));
    files.sort();
    ensure(!files.is_empty(), || format!("{} holds no vectors", folder.display()))?;
    Ok(files)
}

fn add_trials(suite: &mut Suite, path: PathBuf) {
    let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    let precisions = [("f32", Precision::F32), ("f16", Precision::F16)];
    for (label, precision) in &precisions[..if name.starts_with("enc-") { 1 } else { 2 }] {
        let (path, precision) = (path.clone(), *precision);
        suite.on_every_device(&format!("{name}/{label}"), move |device| Vectors::read(&path, precision)?.check(device));
    }
}

struct Vectors {
    config: FieldConfig,
    /// Each with its last dimension.
    tensors: HashMap<String, (usize, Vec<f32>)>,
}

impl Vectors {
    fn read(path: &Path, precision: Precision) -> Outcome<Self> {
        let bytes = std::fs::read(path)?;
        let (_, index) = SafeTensors::read_metadata(&bytes)?;
        let json = index.metadata().as_ref().and_then(|metadata| metadata.get("config")).ok_or("no config")?;
        let mut config = FieldConfig::parse(json)?;
        config.precision = precision;
        if path.file_name().is_some_and(|name| name.to_string_lossy().starts_with("enc-")) {
            config.network = None;
        }
        let tensors = SafeTensors::deserialize(&bytes)?.tensors().into_iter().map(|(name, view)| {
            (name, (view.shape().last().copied().unwrap_or(1), bytemuck::pod_collect_to_vec(view.data())))
        });
        Ok(Self { config, tensors: tensors.collect() })
    }

    fn check(&self, device: &Device) -> Outcome {
        let mut field = Field::new(device, &self.config.spec()?)?;
        field.set_parameters(self.get("params").unwrap_or_default())?;
        if self.has("losses") { self.check_training(field) } else { self.check_derivatives(&field) }
    }

    fn check_derivatives(&self, field: &Field) -> Outcome {
        let is_kinked = |activation| matches!(activation, Activation::Relu | Activation::LeakyRelu);
        let (of_output, of_gradients) = match &self.config.network {
            None if has_grid(&self.config.encoding) => (1e-4, 1e-4),
            None => (1e-5, 1e-5),
            // A few hidden units are so near zero that f16 gave them the other sign.
            Some(network) if is_kinked(network.activation) || is_kinked(network.output_activation) => (3e-3, 8e-2),
            Some(_) => (3e-3, 5e-3),
        };
        let of_output = if self.is_flat()? { 5e-4 } else { of_output };

        let (inputs, d_outputs) = (self.array(field, "input")?, self.array(field, "d_output")?);
        self.compare("output", &field.infer(&inputs)?.to_vec()?, of_output)?;
        let forward = field.forward(&inputs)?;
        let d_inputs = field.backward(&forward).outputs(&d_outputs).with_inputs().run()?.inputs;
        let d_inputs = d_inputs.ok_or("no input gradient")?.to_vec()?;
        self.compare("d_input", &d_inputs, of_gradients)?;
        if self.has("params") {
            self.compare("d_params", &field.gradients()?, of_gradients)?;
        }
        if self.config.network.is_some() {
            // The loose bound for kinks would hide real faults; most rows have no flipped unit.
            let error = median_row_error(&d_inputs, self.get("d_input")?, field.inputs());
            self.require("the median row of d_input", error, 2e-3)?;
        }

        if self.has("v") {
            let (forward, v) = (field.forward_with_gradient(&inputs, &d_outputs)?, self.array(field, "v")?);
            self.compare("d_input", &forward.input_gradient().ok_or("no input gradient")?.to_vec()?, of_gradients)?;
            let second =
                field.backward(&forward).input_gradient(&v).overwrite().with_inputs().with_output_weights().run()?;
            self.compare("dd_params", &field.gradients()?, of_gradients)?;
            self.compare("dd_input", &second.inputs.ok_or("no dd_input")?.to_vec()?, of_gradients)?;
            self.compare("dd_d_output", &second.output_weights.ok_or("no dd_d_output")?.to_vec()?, of_gradients)?;
        }
        Ok(())
    }

    fn check_training(&self, field: Field) -> Outcome {
        let (of_losses, of_output) = match (self.config.loss, &self.config.optimizer.rule) {
            (Loss::Mape | Loss::Smape, _) => (5e-2, 2e-2),
            (_, Rule::Sgd(_)) => (2e-4, 3e-3),
            _ => (1e-2, 2e-2),
        };
        let (inputs, targets) = (self.array(&field, "input")?, self.array(&field, "target")?);
        let mut trainer = Trainer::new(field, self.config.loss, &self.config.optimizer)?;
        for (step, &expected) in self.get("losses")?.iter().enumerate() {
            trainer.step(&inputs, &targets)?;
            let status = trainer.status()?;
            ensure(status.skipped_steps == 0, || format!("step {step} was skipped"))?;
            let tolerance = if step == 0 { 1e-4 } else { of_losses };
            self.require(&format!("loss {step}"), relative_error(&[status.loss], &[expected]), tolerance)?;
        }
        match self.has("final_output") {
            true => self.compare("final_output", &trainer.field().infer(&inputs)?.to_vec()?, of_output),
            false => Ok(()),
        }
    }

    /// Whether a constant for each column would pass for a network's output, at the usual tolerance.
    fn is_flat(&self) -> Outcome<bool> {
        let (output, columns) = (self.get("output")?, self.tensors["output"].0);
        let rows = output.len() / columns;
        let mean = |column| output.iter().skip(column).step_by(columns).sum::<f32>() / rows as f32;
        let constants = (0..columns).map(mean).collect::<Vec<_>>().repeat(rows);
        Ok(self.config.network.is_some() && relative_error(&constants, output) <= 3e-3)
    }

    fn has(&self, name: &str) -> bool {
        self.tensors.contains_key(name)
    }

    fn get(&self, name: &str) -> Outcome<&[f32]> {
        Ok(&self.tensors.get(name).ok_or_else(|| format!("the file has no {name}"))?.1)
    }

    fn array(&self, field: &Field, name: &str) -> Outcome<Array> {
        let values = self.get(name)?;
        Ok(Array::new(field.device(), self.tensors[name].0, values)?)
    }

    fn compare(&self, name: &str, actual: &[f32], tolerance: f64) -> Outcome {
        let expected = self.get(name)?;
        ensure(actual.len() == expected.len(), || {
            format!("{name} has {} values, not {}", actual.len(), expected.len())
        })?;
        self.require(name, relative_error(actual, expected), tolerance)
    }

    fn require(&self, what: &str, error: f64, tolerance: f64) -> Outcome {
        let tolerance = if self.config.precision == Precision::F16 { 2.0 * tolerance } else { tolerance };
        ensure(error <= tolerance, || format!("{what}: the error is {error:.2e}, above {tolerance:.0e}"))
    }
}

fn has_grid(encoding: &Encoding) -> bool {
    match encoding {
        Encoding::Composite(children, _) => children.iter().any(|child| has_grid(&child.encoding)),
        other => matches!(other, Encoding::Grid(_)),
    }
}

fn length(values: impl Iterator<Item = f32>) -> f64 {
    values.map(|value| f64::from(value).powi(2)).sum::<f64>().sqrt()
}

fn distance(actual: &[f32], expected: &[f32]) -> f64 {
    length(actual.iter().zip(expected).map(|(a, b)| a - b))
}

/// Where zeros are expected, anything else is an enormous error.
fn relative_error(actual: &[f32], expected: &[f32]) -> f64 {
    distance(actual, expected) / length(expected.iter().copied()).max(f64::MIN_POSITIVE)
}

/// The median error of a row, over the root mean square of the rows' lengths.
fn median_row_error(actual: &[f32], expected: &[f32], columns: usize) -> f64 {
    let mut errors: Vec<_> =
        actual.chunks(columns).zip(expected.chunks(columns)).map(|(a, b)| distance(a, b)).collect();
    errors.sort_by(f64::total_cmp);
    let typical = length(expected.iter().copied()) / (errors.len() as f64).sqrt();
    errors[errors.len() / 2] / typical.max(f64::MIN_POSITIVE)
}
