//! An encoding, resolved for a number of inputs: which inputs each part reads, and how it is padded.
//!
//! Padding follows tiny-cuda-nn, whose weights expect it: zeros after a grid, ones before spherical harmonics, and
//! ones after everything else. The ones give a network without biases a bias in its first layer.

use std::iter::repeat_n;
use std::sync::Arc;

use super::custom::Custom;
use super::initialize::Start;
use super::weights::Signature;
use super::{Layout, Role, Weights, analytic, octree, permutohedral};
use crate::kernel::Real;
use crate::spec::{Boundary, Child, Encoding, GridSpec, MAX_WIDTH, Reduction, require, within};
use crate::{Error, Result};

/// The range that a grid's features start in.
pub(super) const FEATURES: [f32; 2] = [-1e-4, 1e-4];

/// The same for planes that are multiplied, where the usual range would give no gradient (Fridovich-Keil et al. 2023).
const FACTORS: [f32; 2] = [0.1, 0.5];

/// An encoding in a [`Layout`].
#[derive(Clone, Debug)]
pub struct Encoder {
    root: Node,
    signature: Signature,
    steepness: f32,
}

#[derive(Clone, Debug)]
struct Node {
    kind: Kind,
    /// Features, before this node's own padding.
    width: usize,
    /// The node starts on a multiple of this in a concatenation. A power of two.
    alignment: usize,
}

#[derive(Clone, Debug)]
enum Kind {
    /// Its tensor, and whether it is trained stochastically.
    Grid(usize, Boundary, bool),
    Identity {
        scale: f32,
        offset: f32,
    },
    Frequency(usize),
    TriangleWave(usize),
    OneBlob(usize),
    SphericalHarmonics(usize),
    Empty,
    Custom(Custom),
    /// At least one part, each with the inputs that it reads.
    Composite(Vec<(Vec<usize>, Node)>, Reduction),
}

/// A node's name as a part of the model, and its key in the config.
pub(super) struct Names {
    pub part: String,
    pub key: String,
}

impl Layout {
    /// Adds an encoding of `inputs` inputs, whose features are padded to a multiple of `multiple`: 16 before a
    /// network, else 1. `name` is its key in the config, and begins the names of its tensors.
    ///
    /// # Errors
    /// [`Error::Config`] if the encoding is impossible, or does not suit that many inputs.
    pub fn encoding(&mut self, name: &str, spec: &Encoding, inputs: usize, multiple: usize) -> Result<Encoder> {
        within("", "n_input_dims", inputs, 1..=MAX_WIDTH)?;
        spec.validate(name)?;
        let root = self.node(&Names { part: name.into(), key: name.into() }, spec, inputs)?;
        let signature = Signature { layout: self.id, inputs, outputs: root.width.next_multiple_of(multiple.max(1)) };
        Ok(Encoder { signature, steepness: root.steepness(self), root })
    }

    fn node(&mut self, names: &Names, spec: &Encoding, inputs: usize) -> Result<Node> {
        let leaf = |kind, width| Node { kind, width, alignment: 1 };
        let custom = |custom: Custom| leaf(Kind::Custom(custom.clone()), custom.width);
        let node = match *spec {
            Encoding::Triplane(..) | Encoding::SphericalHarmonics(_) | Encoding::Octree(_) | Encoding::Codebook(..)
                if inputs != 3 =>
            {
                return Err(Error::config(&names.key, format!("is given {inputs} inputs, but takes exactly 3")));
            }
            Encoding::Grid(ref grid) => self.grid(names, grid, inputs, FEATURES)?,
            Encoding::Triplane(ref grid, reduction) => {
                let start = if reduction == Reduction::Product { FACTORS } else { FEATURES };
                let planes = [("xy", [0, 1]), ("xz", [0, 2]), ("yz", [1, 2])].into_iter().map(|(plane, axes)| {
                    let names = Names { part: format!("{}.{plane}", names.part), key: names.key.clone() };
                    Ok((axes.to_vec(), self.grid(&names, grid, 2, start)?))
                });
                composite(names, planes.collect::<Result<_>>()?, reduction)?
            }
            Encoding::Identity { scale, offset } => leaf(Kind::Identity { scale, offset }, inputs),
            Encoding::Frequency(count) => leaf(Kind::Frequency(count), 2 * count * inputs),
            Encoding::TriangleWave(count) => leaf(Kind::TriangleWave(count), count * inputs),
            Encoding::OneBlob(bins) => leaf(Kind::OneBlob(bins), bins * inputs),
            Encoding::SphericalHarmonics(degree) => leaf(Kind::SphericalHarmonics(degree), degree * degree),
            Encoding::Empty => leaf(Kind::Empty, 0),
            Encoding::Permutohedral(ref grid) => custom(permutohedral::lattice(self, names, grid, inputs)?),
            Encoding::Octree(ref tree) => custom(octree::with_features(self, names, tree)?),
            Encoding::Codebook(ref tree, bits) => custom(octree::with_codebook(self, names, tree, bits)?),
            Encoding::Custom { ref otype, ref config } => {
                custom(Custom::new(otype, config, self, &names.part, inputs)?)
            }
            Encoding::Composite(ref children, reduction) => {
                composite(names, self.children(names, children, inputs)?, reduction)?
            }
        };
        if node.width > MAX_WIDTH {
            let cause = format!("gives {} features, but may give at most {MAX_WIDTH}", node.width);
            return Err(Error::config(&names.key, cause));
        }
        Ok(node)
    }

    fn grid(&mut self, names: &Names, spec: &GridSpec, inputs: usize, range: [f32; 2]) -> Result<Node> {
        if inputs > 4 {
            return Err(Error::config(&names.key, format!("is given {inputs} inputs, but a grid takes 1 to 4")));
        }
        let (name, shape) = (format!("{}.table", names.part), spec.shape(inputs as u32));
        let grid = match self.saved_grids.remove(&name) {
            None => shape.layout(),
            Some(saved)
                if (saved.dimensions, saved.features, saved.levels.len())
                    == (shape.dimensions, shape.features, spec.levels) =>
            {
                saved.check().map(|()| saved)
            }
            Some(_) => Err(Error::invalid("does not match the saved level table")),
        };
        let grid = grid.map_err(|cause| Error::config(&names.key, cause))?;
        let shape = vec![grid.parameters() as usize / spec.features, spec.features];
        let tensor = self.add(name, shape, Role::Table, 0, Some(Arc::new(grid)))?;
        self.tensors[tensor].bits = spec.bits;
        self.starts.push(Start::Uniform(tensor, range));
        Ok(Node {
            kind: Kind::Grid(tensor, spec.boundary, spec.stochastic_interpolation),
            width: spec.levels * spec.features,
            alignment: spec.features,
        })
    }

    /// The children that get any inputs, with those inputs.
    fn children(&mut self, names: &Names, children: &[Child], inputs: usize) -> Result<Vec<(Vec<usize>, Node)>> {
        let rest = inputs.saturating_sub(children.iter().filter_map(|child| child.inputs).sum());
        let (mut parts, mut next) = (Vec::new(), 0);
        for (index, child) in children.iter().enumerate() {
            let names =
                Names { part: format!("{}.{index}", names.part), key: format!("{}.nested[{index}]", names.key) };
            let (first, count) = (child.begin.unwrap_or(next), child.inputs.unwrap_or(rest));
            next = first + count;
            let allowed = format!("at most {}, from input {first} of {inputs} on", inputs.saturating_sub(first));
            require(&names.key, "n_dims_to_encode", count, next <= inputs || count == 0, &allowed)?;
            if count > 0 {
                parts.push(((first..next).collect(), self.node(&names, &child.encoding, count)?));
            }
        }
        Ok(parts)
    }
}

fn composite(names: &Names, parts: Vec<(Vec<usize>, Node)>, reduction: Reduction) -> Result<Node> {
    let Some(alignment) = parts.iter().map(|(_, part)| part.alignment).max() else {
        return Ok(Node { kind: Kind::Empty, width: 0, alignment: 1 });
    };
    let width = if reduction == Reduction::Concatenation {
        parts.iter().fold(0, |end: usize, (_, part)| end.next_multiple_of(part.alignment) + part.width)
    } else {
        let widths: Vec<_> = parts.iter().map(|(_, part)| part.width.next_multiple_of(alignment)).collect();
        let equal = widths.iter().all(|&width| width == widths[0]);
        let allowed = format!("Concatenation for children of unequal widths, {widths:?}");
        require(&names.key, "reduction", format_args!("{reduction:?}"), equal, &allowed)?;
        widths[0]
    };
    Ok(Node { kind: Kind::Composite(parts, reduction), width, alignment })
}

impl Encoder {
    /// The number of features, with their padding.
    pub fn width(&self) -> usize {
        self.signature.outputs
    }

    /// Roughly the largest slope of a feature, if the entries of grids differ by 1.
    pub(super) fn steepness(&self) -> f32 {
        self.steepness
    }

    /// The features of `inputs`.
    pub fn trace<'t>(&self, weights: &Weights<'_, 't>, inputs: &[Real<'t>]) -> Vec<Real<'t>> {
        weights.checked(self.signature, inputs.len(), || self.root.trace(weights, inputs, self.width()))
    }
}

impl Node {
    fn steepness(&self, layout: &Layout) -> f32 {
        match self.kind {
            Kind::Grid(tensor, ..) => {
                let levels = layout.tensors()[tensor].grid.iter().flat_map(|grid| &grid.levels);
                levels.map(|level| level.scale).fold(0.0, f32::max)
            }
            Kind::Identity { scale, .. } => scale.abs(),
            Kind::Frequency(count) | Kind::TriangleWave(count) => 2f32.powi(count as i32 + 1),
            Kind::OneBlob(bins) => bins as f32,
            Kind::SphericalHarmonics(degree) => (degree * degree) as f32,
            Kind::Empty => 0.0,
            Kind::Custom(ref custom) => custom.steepness,
            Kind::Composite(ref parts, _) => parts.iter().map(|(_, part)| part.steepness(layout)).fold(0.0, f32::max),
        }
    }

    /// The features, padded to `width`.
    fn trace<'t>(&self, weights: &Weights<'_, 't>, inputs: &[Real<'t>], width: usize) -> Vec<Real<'t>> {
        let padding = |value| repeat_n(weights.tape.real(value), width - self.width);
        let each = inputs.iter().copied();
        match self.kind {
            Kind::Grid(tensor, boundary, is_stochastic) => {
                grid(weights, tensor, boundary, is_stochastic, inputs).chain(padding(0.0)).collect()
            }
            Kind::Identity { scale, offset } => each.map(|x| x * scale + offset).chain(padding(1.0)).collect(),
            Kind::Frequency(count) => each.flat_map(|x| analytic::frequency(x, count)).chain(padding(1.0)).collect(),
            Kind::TriangleWave(n) => each.flat_map(|x| analytic::triangle_wave(x, n)).chain(padding(1.0)).collect(),
            Kind::OneBlob(bins) => each.flat_map(|x| analytic::one_blob(x, bins)).chain(padding(1.0)).collect(),
            Kind::SphericalHarmonics(n) => padding(1.0).chain(analytic::spherical_harmonics(inputs, n)).collect(),
            Kind::Empty => padding(1.0).collect(),
            Kind::Custom(ref custom) => custom.trace(weights, inputs).into_iter().chain(padding(0.0)).collect(),
            Kind::Composite(ref parts, reduction) => {
                let mut all = Vec::new();
                for (index, (reads, part)) in parts.iter().enumerate() {
                    let inputs: Vec<_> = reads.iter().map(|&input| inputs[input]).collect();
                    if reduction == Reduction::Concatenation {
                        // Each part pads up to where the next may start, and the last up to the end.
                        let next = parts.get(index + 1).map(|(_, next)| next.alignment);
                        let end = next.map_or(width, |alignment| (all.len() + part.width).next_multiple_of(alignment));
                        all.extend(part.trace(weights, &inputs, end - all.len()));
                    } else {
                        let features = part.trace(weights, &inputs, width);
                        let combine = |(&a, b): (&Real<'t>, _)| {
                            if reduction == Reduction::Sum { a + b } else { a * b }
                        };
                        all = if index == 0 { features } else { all.iter().zip(features).map(combine).collect() };
                    }
                }
                all
            }
        }
    }
}

fn grid<'t>(
    weights: &Weights<'_, 't>,
    tensor: usize,
    boundary: Boundary,
    is_stochastic: bool,
    inputs: &[Real<'t>],
) -> impl Iterator<Item = Real<'t>> {
    let (table, position) = (weights.grid(tensor), boundary.applied(inputs));
    let features = match weights.codes(tensor) {
        Some(codes) => codes.interpolate(weights, &table.layout, &position),
        None if is_stochastic => weights.tape.stochastic_grid(&table, &position),
        None => weights.tape.grid(&table, &position),
    };
    let width = table.layout.features as usize;
    features.into_iter().enumerate().map(move |(column, feature)| feature * weights.level_gain(column / width))
}

impl Boundary {
    /// The position that is looked up for `inputs`.
    pub(super) fn applied<'t>(self, inputs: &[Real<'t>]) -> Vec<Real<'t>> {
        let bound = |&x: &Real<'t>| match self {
            Self::Spill => x,
            Self::Clamp => x.clamp(0.0, 1.0),
            Self::Wrap => x - x.floor(),
        };
        inputs.iter().map(bound).collect()
    }
}
