//! Describes a network once: for the reference to evaluate, and for a tape to record.

use half::f16;
use hashfield_core::grid::{GridShape, Interpolation, Storage};
use hashfield_core::kernel::{Matrix, Real, Table, Tape, Vector};

use crate::reference::grid::{Blend, Grid, Kind};
use crate::reference::network::{Activation, FEATURES, LEAK, Layer, Network, SIDE, Source, layer};
use crate::support::{Outcome, Rng};

/// Tables repeat with this prime period, so that even the largest is quick to make.
const TABLE_PERIOD: usize = 65_521;

#[derive(Clone)]
pub struct Model {
    pub network: Network,
    /// Whether the kernel reads the grid from f16.
    pub half_table: bool,
}

impl Model {
    /// A grid, or else a side input, as the output. Each layer that is added takes over as the output.
    pub fn new(grid: Option<Grid>, side: usize) -> Self {
        let network = Network { grid, side, layers: Vec::new(), outputs: Vec::new(), table: 8, half: false };
        let model = Self { network, half_table: false };
        let last = model.last();
        model.outputs(&[(last, usize::MAX)])
    }

    /// Lets the device round to f16, and gives it an f16 table.
    pub fn half(mut self) -> Self {
        self.network.half = true;
        self.half_table()
    }

    pub fn half_table(self) -> Self {
        Self { half_table: true, ..self }
    }

    /// Adds a layer on the last one.
    pub fn dense(self, rows: usize, activation: Activation) -> Self {
        let last = self.last();
        self.dense_on(&[last], rows, activation)
    }

    pub fn dense_on(mut self, from: &[Source], rows: usize, activation: Activation) -> Self {
        let columns = from.iter().map(|&source| self.width(source)).sum();
        let weights = self.end_of_layers();
        let from = from.to_vec();
        self.network.layers.push(Layer { from, rows, columns, weights, biases: None, activation, residual: None });
        let last = self.last();
        self.with_table_last().outputs(&[(last, rows)])
    }

    /// Gives the last layer biases.
    pub fn biased(mut self) -> Self {
        let end = self.end_of_layers();
        self.network.layers.last_mut().expect("a layer").biases = Some(end);
        self.with_table_last()
    }

    /// Adds an earlier layer's output to the last layer's.
    pub fn plus(mut self, source: Source) -> Self {
        self.network.layers.last_mut().expect("a layer").residual = Some(source);
        self
    }

    /// Outputs at most so many columns of each source.
    pub fn outputs(mut self, outputs: &[(Source, usize)]) -> Self {
        let columns = |&(source, most): &(Source, usize)| (0..self.width(source).min(most)).map(move |c| (source, c));
        self.network.outputs = outputs.iter().flat_map(columns).collect();
        self
    }

    fn last(&self) -> Source {
        match self.network.layers.len() {
            0 if self.network.grid.is_some() => FEATURES,
            0 => SIDE,
            layers => layer(layers - 1),
        }
    }

    fn width(&self, source: Source) -> usize {
        match source {
            FEATURES => self.network.grid.map_or(0, |grid| grid.columns()),
            SIDE => self.network.side,
            _ => self.network.layers[source - layer(0)].rows,
        }
    }

    fn end_of_layers(&self) -> usize {
        let end = |l: &Layer| l.biases.map_or(l.weights + l.rows * l.columns, |at| at + l.rows);
        self.network.layers.last().map_or(0, end)
    }

    /// Leaves a gap that no gradient belongs in.
    fn with_table_last(mut self) -> Self {
        self.network.table = self.end_of_layers().next_multiple_of(8) + 8;
        self
    }

    /// Parameters that keep every vector's elements near 1. With `whole`, they are −1, 0 and 1.
    pub fn parameters(&self, rng: &mut Rng, whole: bool) -> Vec<f32> {
        let mut draw = |bound: f32| match whole {
            true if rng.uniform(0.0, 3.0) > bound * bound => 0.0,
            true => 1.0 - 2.0 * rng.below(2) as f32,
            false => rng.uniform(-bound, bound),
        };
        let mut parameters = Vec::new();
        for layer in &self.network.layers {
            let gain = if layer.activation == Activation::Relu { 6.0 } else { 3.0 };
            let bound = (gain / layer.columns as f32).sqrt();
            parameters.extend((0..layer.rows * layer.columns).map(|_| draw(bound)));
            parameters.extend((0..layer.biases.map_or(0, |_| layer.rows)).map(|_| draw(1.0)));
        }
        parameters.resize(self.network.table, f32::NAN);
        let entries = self.network.parameters() - self.network.table;
        let entry = |x: f32| if self.half_table { f16::from_f32(x).to_f32() } else { x };
        let period: Vec<_> = (0..entries.min(TABLE_PERIOD)).map(|_| entry(draw(1.7))).collect();
        parameters.extend_from_slice(&period.repeat(entries.div_ceil(TABLE_PERIOD))[..entries]);
        parameters
    }

    /// The words of the slot `halves`: an f16 table where the f32 one is among the parameters, and NaNs before it.
    pub fn halves(&self, parameters: &[f32]) -> Vec<u32> {
        use half::slice::HalfFloatSliceExt;
        let length = if self.half_table { parameters.len() } else { self.network.table };
        let mut words = vec![u32::MAX; length.div_ceil(2)];
        let table = self.network.table..length;
        bytemuck::cast_slice_mut::<_, f16>(&mut words)[table.clone()].convert_from_f32_slice(&parameters[table]);
        words
    }

    /// Records the forward pass, which reads the slots `parameters` and `halves`.
    pub fn record<'t>(&self, tape: &'t Tape, inputs: &[Real<'t>]) -> Outcome<Vec<Real<'t>>> {
        let network = &self.network;
        tape.allow_half(network.half);
        let (position, side) = inputs.split_at(network.dimensions());
        let features = match network.grid {
            Some(grid) => tape.grid(&self.table(tape, grid)?, position),
            None => Vec::new(),
        };
        let mut columns = vec![features, side.to_vec()];
        let mut vectors: Vec<Vector> = Vec::new();
        for this in &network.layers {
            let input = match this.from[..] {
                [source] if source >= layer(0) => vectors[source - layer(0)],
                _ => tape.vector(&this.from.iter().flat_map(|&s| columns[s].clone()).collect::<Vec<_>>()),
            };
            let matrix = Matrix {
                slot: tape.slot("parameters", 1),
                offset: this.weights as u32,
                rows: this.rows as u32,
                columns: this.columns as u32,
                bias: this.biases.map(|at| at as u32),
            };
            let output = input.dense(matrix).map(|z| activate(this.activation, z));
            let output = this.residual.map_or(output, |source| output + vectors[source - layer(0)]);
            columns.push(output.columns());
            vectors.push(output);
        }
        Ok(network.outputs.iter().map(|&(source, column)| columns[source][column]).collect())
    }

    fn table(&self, tape: &Tape, grid: Grid) -> Outcome<Table> {
        let shape = GridShape {
            dimensions: grid.dimensions as u32,
            features: grid.features as u32,
            levels: grid.levels as u32,
            base_resolution: grid.base,
            per_level_scale: grid.growth,
            storage: match grid.kind {
                Kind::Hash(log2_entries) => Storage::Hash { log2_entries },
                Kind::Dense => Storage::Dense,
                Kind::Tiled => Storage::Tiled,
            },
            primes: match grid.first_prime {
                1 => hashfield_core::grid::COHERENT_PRIMES,
                _ => grid.primes(),
            },
            interpolation: match grid.blend {
                Blend::Nearest => Interpolation::Nearest,
                Blend::Linear => Interpolation::Linear,
                Blend::Smoothstep => Interpolation::Smoothstep,
            },
            periodic: grid.periodic,
        };
        Ok(Table {
            slot: tape.slot(if self.half_table { "halves" } else { "parameters" }, 1),
            offset: self.network.table as u32,
            half: self.half_table,
            layout: shape.layout()?.into(),
        })
    }
}

/// Some slopes need only the output, so the product is fused with its activation. The rest keep the product as a tile.
fn activate(activation: Activation, z: Real<'_>) -> Real<'_> {
    match activation {
        Activation::None => z,
        Activation::Relu => z.with_slope(z.max(0.0), |_, y| y.gt(0.0).select(1.0, 0.0)),
        Activation::LeakyRelu => z.gt(0.0).select(z, z * LEAK),
        Activation::Sigmoid => z.with_slope(1.0 / (1.0 + (-z).exp()), |_, y| y * (1.0 - y)),
        Activation::Tanh => z.tanh(),
        Activation::Sine => z.sin(),
        Activation::Softplus => (1.0 + z.exp()).ln(),
    }
}
