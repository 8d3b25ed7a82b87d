//! What the self-check asks, each time as a kernel and as plain Rust.
//!
//! | Question | Relies on |
//! |---|---|
//! | A grid's features | Reading f16 |
//! | Its gradients | Atomics, on floats and in workgroup memory |
//! | A network's outputs and gradients | Cooperative matrices or tensor cores, and barriers |
//! | Blending along rays | Shuffles within a subgroup |
//! | A gradient that overflows | Tests for NaN and infinity that outlast the compiler's fast maths |

use std::sync::Arc;

use half::f16;

use super::failure;
use crate::grid::{COHERENT_PRIMES, GridLayout, GridShape, Interpolation, Storage};
use crate::kernel::{Cell, Gradients, Kernel, Matrix, Real, Table, Tape};
use crate::op::{Composite, Count, Op, Samples};
use crate::{Device, Result, View};

/// One level that fits workgroup memory, and one that is hashed.
const GRID: GridShape = GridShape {
    dimensions: 3,
    features: FEATURES as u32,
    levels: 2,
    base_resolution: 16,
    per_level_scale: 4.0,
    storage: Storage::Hash { log2_entries: 15 },
    primes: COHERENT_PRIMES,
    interpolation: Interpolation::Linear,
    periodic: false,
};
const FEATURES: usize = 4;
const COLUMNS: usize = FEATURES * GRID.levels as usize;

/// The network's widths. It has no activation, at whose kink rounding could change a gradient by much.
const INPUTS: usize = 32;
const HIDDEN: usize = 64;
const OUTPUTS: usize = 16;
const WEIGHTS: usize = HIDDEN * (INPUTS + OUTPUTS);

/// Neither is a multiple of a workgroup, and the grid's rows contend for its entries.
const GRID_ROWS: usize = 4099;
const NETWORK_ROWS: usize = 301;

/// The words of a kernel's state. Each gradient is multiplied twice by the gain.
const FACTOR: u32 = 0;
const FAULT: u32 = 1;
const GAIN: u32 = 2;

/// A buffer, and what it should hold once its op has run.
pub(super) struct Question {
    pub subject: &'static str,
    pub view: View,
    pub expected: Vec<f32>,
}

/// The two halves of a field, apart, so that a wrong answer tells which is at fault.
pub(super) struct Field {
    device: Device,
    layout: Arc<GridLayout>,
    grid: Part,
    network: Part,
}

/// A kernel that goes forwards and backwards on rows of [`noise`], and keeps the first rows' outputs.
struct Part {
    kernel: Arc<Kernel>,
    parameters: View,
    outputs: View,
    sums: View,
    state: View,
}

impl Field {
    pub fn new(device: &Device) -> Result<Self> {
        let layout = Arc::new(GRID.layout()?);
        let entries = layout.parameters() as usize;
        let halves: Vec<_> = (0..entries).map(|index| f16::from_f32(parameter(index))).collect();
        let table = device.upload::<u32>("the self-check's table", &bytemuck::pod_collect_to_vec(&halves))?;
        let grid = Part::new(device, "check_grid", table, entries, [GRID_ROWS, COLUMNS], |tape| {
            let table = Table { slot: tape.slot("parameters", 1), offset: 0, half: true, layout: layout.clone() };
            tape.grid(&table, &[0, 1, 2].map(|axis| traced_noise(tape, axis) + 0.5))
        })?;
        let weights = device.upload("the self-check's weights", &(0..WEIGHTS).map(parameter).collect::<Vec<_>>())?;
        let network = Part::new(device, "check_network", weights, WEIGHTS, [NETWORK_ROWS, OUTPUTS], |tape| {
            let layer = |offset: usize, rows: usize, columns: usize| {
                let [offset, rows, columns] = [offset, rows, columns].map(|number| number as u32);
                Matrix { slot: tape.slot("parameters", 1), offset, rows, columns, bias: None }
            };
            let inputs = tape.vector(&(0..INPUTS).map(|column| traced_noise(tape, column)).collect::<Vec<_>>());
            inputs.dense(layer(0, HIDDEN, INPUTS)).dense(layer(HIDDEN * INPUTS, OUTPUTS, HIDDEN)).columns()
        })?;
        Ok(Self { device: device.clone(), layout, grid, network })
    }

    /// Both halves on `rows` rows.
    pub fn step(&self, rows: u32) -> Result<Vec<Op>> {
        [&self.grid, &self.network].into_iter().map(|part| part.op(rows as usize)).collect()
    }

    pub fn grid(&self) -> Result<(Op, Vec<Question>)> {
        let (mut outputs, mut sums) = (vec![0.0; GRID_ROWS * COLUMNS], vec![0.0; self.layout.parameters() as usize]);
        for (row, outputs) in outputs.chunks_mut(COLUMNS).enumerate() {
            for (level, first_column) in self.layout.levels.iter().zip((0..).step_by(FEATURES)) {
                let place = [0, 1, 2].map(|axis| level.scale * (noise(row, axis) + 0.5) + 0.5);
                for corner in 0..8 {
                    let vertex = [0, 1, 2].map(|axis| place[axis] as u32 + (corner >> axis & 1));
                    let weight: f32 = (0..3).map(|axis| 1.0 - (place[axis] - vertex[axis] as f32).abs()).product();
                    let entry = (level.first + self.layout.entry(level, &vertex)) as usize;
                    for (index, column) in (entry * FEATURES..).zip(first_column..first_column + FEATURES) {
                        outputs[column] += weight * parameter(index);
                        sums[index] += weight * d_output(row, column);
                    }
                }
            }
        }
        let questions = self.grid.questions([("an f16 table's features", outputs), ("atomic sums", sums)]);
        Ok((self.grid.op(GRID_ROWS)?, questions))
    }

    pub fn network(&self) -> Result<(Op, Vec<Question>)> {
        let weights: Vec<_> = (0..WEIGHTS).map(parameter).collect();
        let (mut outputs, mut sums) = (Vec::new(), vec![0.0; WEIGHTS]);
        let ((first, last), (d_first, d_last)) =
            (weights.split_at(HIDDEN * INPUTS), sums.split_at_mut(HIDDEN * INPUTS));
        let forward = |weights: &[f32], inputs: &[f32]| -> Vec<f32> {
            weights.chunks(inputs.len()).map(|line| line.iter().zip(inputs).map(|(w, x)| w * x).sum()).collect()
        };
        let backward = |weights: &[f32], d_weights: &mut [f32], inputs: &[f32], d_outputs: &[f32]| {
            let mut d_inputs = vec![0.0; inputs.len()];
            for (index, (weight, d_weight)) in weights.iter().zip(d_weights).enumerate() {
                let (output, input) = (index / inputs.len(), index % inputs.len());
                *d_weight += d_outputs[output] * inputs[input];
                d_inputs[input] += d_outputs[output] * weight;
            }
            d_inputs
        };
        for row in 0..NETWORK_ROWS {
            let inputs: Vec<_> = (0..INPUTS).map(|column| noise(row, column)).collect();
            let d_outputs: Vec<_> = (0..OUTPUTS).map(|column| d_output(row, column)).collect();
            let hidden = forward(first, &inputs);
            outputs.extend(forward(last, &hidden));
            backward(first, d_first, &inputs, &backward(last, d_last, &hidden, &d_outputs));
        }
        let questions = self.network.questions([("a network's outputs", outputs), ("a network's gradients", sums)]);
        Ok((self.network.op(NETWORK_ROWS)?, questions))
    }

    /// Both halves raise the fault if their gradients overflow, and not before. This spoils their sums.
    pub async fn check_overflow(&self) -> Result<()> {
        let (device, parts) = (&self.device, [&self.grid, &self.network]);
        let expect = async |fault: u32, otherwise: &str| {
            for part in parts {
                if device.read::<u32>(&part.state.slice(FAULT, 1))?.await? != [fault] {
                    return Err(failure(otherwise));
                }
            }
            Ok(())
        };
        expect(0, "it takes finite gradients for an overflow").await?;
        parts.iter().try_for_each(|part| device.write(&part.state.slice(GAIN, 1), &[1e30f32]))?;
        device.run(&self.step(NETWORK_ROWS as u32)?)?;
        expect(1, "it overlooks gradients that are not finite").await
    }
}

impl Part {
    fn new(
        device: &Device,
        label: &'static str,
        parameters: View,
        gradients: usize,
        [rows, columns]: [usize; 2],
        forward: impl FnOnce(&Tape) -> Vec<Real<'_>>,
    ) -> Result<Self> {
        let tape = Tape::new();
        tape.allow_half(true);
        let (outputs, state) = (forward(&tape), tape.slot("state", 1));
        tape.row_at(tape.slot("outputs", columns as u32), tape.row_number()).set_reals(0, &outputs);
        let gain = tape.first(state).real(GAIN);
        let seed = |(column, output)| (output, traced_noise(&tape, INPUTS + column) * gain * gain);
        let seeds: Vec<_> = outputs.into_iter().enumerate().map(seed).collect();
        let [factor, fault] = [FACTOR, FAULT].map(|column| Cell { slot: state, column });
        tape.backward(&seeds, &[], Gradients { sums: tape.slot("sums", 1), factor, fault });
        Ok(Self {
            kernel: tape.finish(label)?,
            parameters,
            outputs: device.zeros(label, (rows * columns) as u64)?,
            sums: device.zeros(label, gradients as u64)?,
            state: device.upload(label, &[1f32, 0.0, 1.0])?,
        })
    }

    fn op(&self, rows: usize) -> Result<Op> {
        let Self { kernel, parameters, outputs, sums, state } = self;
        let views = [("parameters", parameters), ("outputs", outputs), ("sums", sums), ("state", state)];
        Op::rows(kernel, Count::fixed(rows as u32), &views)
    }

    /// About its outputs, and about its gradients.
    fn questions(&self, answers: [(&'static str, Vec<f32>); 2]) -> Vec<Question> {
        let question = |((subject, expected), view): (_, &View)| Question { subject, view: view.clone(), expected };
        answers.into_iter().zip([&self.outputs, &self.sums]).map(question).collect()
    }
}

/// Rays of every length up to more than a subgroup, whose samples have a thickness and one channel.
pub(super) fn rays(device: &Device) -> Result<(Op, Vec<Question>)> {
    const RAYS: u32 = 70;
    let (mut spans, mut values, mut expected) = (Vec::new(), Vec::new(), Vec::new());
    for length in 0..RAYS {
        spans.push([values.len() as u32, length]);
        let (mut transmittance, mut channel) = (1.0, 0.0);
        for _ in 0..length {
            let [thickness, value] = [0.2 * (noise(values.len(), 0) + 0.5), 4.0 * noise(values.len(), 1)];
            values.push([thickness, value]);
            channel += transmittance * (1.0 - (-thickness).exp()) * value;
            transmittance *= (-thickness).exp();
        }
        expected.extend([1.0 - transmittance, channel]);
    }
    let label = "the self-check's rays";
    let (spans, values) = (device.upload(label, &spans)?, device.upload(label, &values)?);
    let (blends, kept) = (device.zeros(label, expected.len() as u64)?, device.zeros(label, RAYS.into())?);
    let question = Question { subject: "sums along rays", view: blends.clone(), expected };
    let samples = Samples { count: Count::fixed(RAYS), spans, values, channels: 1 };
    Ok((
        Op::Composite(Composite { samples, cutoff: 0.0, blends, kept, met_nan: device.zeros("a check", 1)? }),
        vec![question],
    ))
}

/// A column's odd factor, whose multiples spread evenly over the 32-bit words.
fn stride(column: usize) -> u32 {
    0x9e37_79b9_u32.wrapping_pow(column as u32 + 1)
}

/// A number from −½ to ½ that is exact in f16.
fn noise(row: usize, column: usize) -> f32 {
    ((row as u32).wrapping_mul(stride(column)) >> 22) as f32 / 1024.0 - 0.5
}

/// [`noise`] for the row that a kernel computes.
fn traced_noise(tape: &Tape, column: usize) -> Real<'_> {
    ((tape.row_number() * stride(column)) >> 22).to_real() * (1.0 / 1024.0) - 0.5
}

fn d_output(row: usize, column: usize) -> f32 {
    noise(row, INPUTS + column)
}

fn parameter(index: usize) -> f32 {
    noise(index.wrapping_mul(index), 0)
}
