//! Encodings: what turns a row of inputs into the features that a network reads.

use super::{MAX_WIDTH, OctreeCells, OctreeSpec, join, require, within};
use crate::Result;
use crate::grid::{COHERENT_PRIMES, GridShape, Interpolation, Storage};

/// The deepest nesting of composites.
const MAX_DEPTH: usize = 32;

/// The most encodings in one tree, composites aside. They all go into one kernel.
const MAX_SIZE: usize = 1024;

/// A map from inputs, usually in [0, 1], to features. `docs/config.md` has each formula.
///
/// ```
/// use hashfield::spec::{Encoding, FieldSpec, GridSpec};
///
/// // A position in a grid, and a direction as spherical harmonics.
/// let encoding = Encoding::concatenate([GridSpec::hash().levels(8).on(3), Encoding::SphericalHarmonics(4).on(3)]);
/// assert_eq!(FieldSpec::new(6, encoding).outputs()?, 8 * 2 + 4 * 4);
/// # Ok::<(), hashfield::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Encoding {
    /// Trainable features on the vertices of several grids, for 1 to 4 inputs.
    Grid(GridSpec),
    /// Three 2D grids, on the planes xy, xz and yz of 3 inputs.
    Triplane(GridSpec, Reduction),
    /// As a hash grid, on a lattice of simplices, for 1 to 8 inputs. It reads n + 1 vertices on a level, and not 2ⁿ.
    Permutohedral(GridSpec),
    /// Trainable features on a sparse octree, for 3 inputs.
    Octree(OctreeSpec),
    /// An octree whose corners each choose from their level's dictionary, with an index of so many bits, from 1 to 6.
    Codebook(OctreeSpec, u32),
    /// `scale * x + offset`.
    Identity {
        /// The factor.
        scale: f32,
        /// What is added after it.
        offset: f32,
    },
    /// The sine and cosine of `2^k π x` for this many `k`, from 1 to 32.
    Frequency(usize),
    /// Triangle waves at this many octaves, from 1 to 32.
    TriangleWave(usize),
    /// A smooth one-hot code with this many bins, a power of two. It wraps around [0, 1].
    OneBlob(usize),
    /// The real spherical harmonics below this degree, from 1 to 8, of the direction `2x - 1`.
    SphericalHarmonics(usize),
    /// No features at all.
    Empty,
    /// Several encodings, each on its own inputs.
    Composite(Vec<Child>, Reduction),
    /// One that a user wrote. Made by [`custom`](Self::custom).
    Custom {
        /// Its [name](crate::model::Encode::OTYPE).
        otype: String,
        /// Its other keys.
        config: serde_json::Map<String, serde_json::Value>,
    },
}

impl Encoding {
    /// The inputs as they are.
    pub const IDENTITY: Self = Self::Identity { scale: 1.0, offset: 0.0 };

    /// The features of `children`, one after another.
    pub fn concatenate(children: impl IntoIterator<Item = Child>) -> Self {
        Self::Composite(children.into_iter().collect(), Reduction::Concatenation)
    }

    /// The encoding of neural radiance caching: triangle waves on 3 inputs, one-blob on 5, the rest as they are.
    pub fn nrc(frequencies: usize, bins: usize) -> Self {
        Self::concatenate([Self::TriangleWave(frequencies).on(3), Self::OneBlob(bins).on(5), Self::IDENTITY.on_rest()])
    }

    /// This encoding as the child of a composite that takes the next `inputs` inputs.
    pub fn on(self, inputs: usize) -> Child {
        Child { encoding: self, inputs: Some(inputs), begin: None }
    }

    /// This encoding as the child of a composite that takes the inputs which the others leave.
    pub fn on_rest(self) -> Child {
        Child { encoding: self, inputs: None, begin: None }
    }

    /// Gives every grid that has no `per_level_scale` the one at which its finest level has `resolution`
    /// cells an axis. This is how a task fits a grid to its data.
    #[must_use]
    pub fn reaching(mut self, resolution: f64) -> Self {
        self.reach(resolution);
        self
    }

    fn reach(&mut self, resolution: f64) {
        match self {
            Self::Grid(grid) | Self::Triplane(grid, _) | Self::Permutohedral(grid) => {
                grid.per_level_scale.get_or_insert(grid.scale_to(resolution).max(1.0));
            }
            Self::Composite(children, _) => children.iter_mut().for_each(|child| child.encoding.reach(resolution)),
            _ => {}
        }
    }

    /// Builds every octree that has no cells around what `cells` gives for its depth. This is how a task fits one to its data.
    ///
    /// # Errors
    /// Those of `cells`.
    pub fn around(mut self, cells: &mut dyn FnMut(u32) -> Result<OctreeCells>) -> Result<Self> {
        match &mut self {
            Self::Octree(tree) | Self::Codebook(tree, _) if tree.cells.is_none() => {
                tree.cells = Some(cells(tree.max_depth)?)
            }
            Self::Composite(children, _) => {
                for child in children {
                    child.encoding = std::mem::take(&mut child.encoding).around(cells)?;
                }
            }
            _ => {}
        }
        Ok(self)
    }

    /// Checks all that does not depend on the number of inputs. `path` is the encoding's key.
    pub fn validate(&self, path: &str) -> Result<()> {
        self.validate_at(path, 0)?;
        let size = self.size();
        require(path, "nested", format_args!("{size} encodings in all"), size <= MAX_SIZE, "at most 1024")
    }

    fn size(&self) -> usize {
        match self {
            Self::Composite(children, _) => children.iter().map(|child| child.encoding.size()).sum(),
            _ => 1,
        }
    }

    fn validate_at(&self, path: &str, depth: usize) -> Result<()> {
        match *self {
            Self::Grid(ref grid) | Self::Triplane(ref grid, _) => grid.validate(path),
            Self::Permutohedral(ref grid) => {
                require(
                    path,
                    "type",
                    format_args!("{:?}", grid.kind),
                    grid.kind == GridKind::Hash,
                    "Hash on a lattice",
                )?;
                require(path, "boundary", "Wrap", grid.boundary != Boundary::Wrap, "Spill or Clamp on a lattice")?;
                require(path, "stochastic_interpolation", true, !grid.stochastic_interpolation, "false on a lattice")?;
                grid.validate(path)
            }
            Self::Octree(ref tree) => tree.validate(path),
            Self::Codebook(ref tree, bits) => {
                require(path, "bits", "set on the octree", tree.bits.is_none(), "the codebook's own")?;
                within(path, "bits", bits, 1..=6).and(tree.validate(path))
            }
            Self::Identity { scale, offset } => {
                require(path, "scale", scale, scale.is_finite(), "finite")?;
                require(path, "offset", offset, offset.is_finite(), "finite")
            }
            Self::Frequency(count) | Self::TriangleWave(count) => within(path, "n_frequencies", count, 1..=32),
            Self::OneBlob(bins) => {
                require(path, "n_bins", bins, bins.is_power_of_two() && bins <= 1024, "a power of two up to 1024")
            }
            Self::SphericalHarmonics(degree) => within(path, "degree", degree, 1..=8),
            Self::Empty | Self::Custom { .. } => Ok(()),
            Self::Composite(ref children, _) => {
                require(path, "nested", format_args!("{} deep", depth + 1), depth < MAX_DEPTH, "at most 32 deep")?;
                let count = children.len();
                require(
                    path,
                    "nested",
                    format_args!("{count} long"),
                    (1..=256).contains(&count),
                    "from 1 to 256 long",
                )?;
                let mut may_omit = children.iter().all(|child| child.begin.is_none());
                children.iter().enumerate().try_for_each(|(index, child)| {
                    let path = join(path, &format!("nested[{index}]"));
                    let allowed = "given: only one child may omit it, and none if any has dims_to_encode_begin";
                    let known = child.inputs.is_some() || std::mem::take(&mut may_omit);
                    require(&path, "n_dims_to_encode", "missing", known, allowed)?;
                    within(&path, "n_dims_to_encode", child.inputs.unwrap_or(0), 0..=MAX_WIDTH)?;
                    within(&path, "dims_to_encode_begin", child.begin.unwrap_or(0), 0..=MAX_WIDTH)?;
                    child.encoding.validate_at(&path, depth + 1)
                })
            }
        }
    }
}

impl Default for Encoding {
    fn default() -> Self {
        Self::OneBlob(16)
    }
}

impl From<GridSpec> for Encoding {
    fn from(grid: GridSpec) -> Self {
        Self::Grid(grid)
    }
}

impl From<OctreeSpec> for Encoding {
    fn from(tree: OctreeSpec) -> Self {
        Self::Octree(tree)
    }
}

/// One encoding of a composite, with the inputs that it reads. Made by [`Encoding::on`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Child {
    /// The encoding.
    pub encoding: Encoding,
    /// How many consecutive inputs it reads; `None` for all that the others leave.
    pub inputs: Option<usize>,
    /// Its first input; `None` to follow the child before it. Children may overlap.
    pub begin: Option<usize>,
}

impl Child {
    setters!(begin: usize);
}

/// How the features of several encodings become one row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reduction {
    /// One after another.
    #[default]
    Concatenation,
    /// Added, column by column.
    Sum,
    /// Multiplied, column by column.
    Product,
}

/// How a grid level with more vertices than entries shares them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum GridKind {
    /// By a spatial hash.
    Hash,
    /// Not at all: every vertex has its own entry.
    Dense,
    /// By repeating a table of the coarsest level's size.
    Tiled,
}

/// The factors by which a spatial hash multiplies a vertex's coordinates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum GridHash {
    /// 1 for the first axis, which keeps neighbours close in memory, and primes for the others.
    CoherentPrime,
    /// Primes for all axes.
    Prime,
    /// Other primes for all axes.
    ReversedPrime,
}

/// What a grid does with a position outside [0, 1].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Boundary {
    /// It reads whichever entries its index spills into, as in tiny-cuda-nn.
    #[default]
    Spill,
    /// It moves to the nearest point inside.
    Clamp,
    /// The grid repeats with period 1, without a seam.
    Wrap,
}

/// A multiresolution grid. It gives `levels * features` features, coarsest level first.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct GridSpec {
    /// How vertices map to entries.
    pub kind: GridKind,
    /// The number of levels, from 1 to 128. Default 16.
    pub levels: usize,
    /// Features per level: 1, 2, 4 or 8. Default 2.
    pub features: usize,
    /// A hashed level has 2 to this power entries. Default 19.
    pub log2_hashmap_size: u32,
    /// The coarsest level's resolution. Default 16.
    pub base_resolution: u32,
    /// The ratio of one level's resolution to the last's. Unset, it is 2, or for a dense grid whatever reaches 256.
    pub per_level_scale: Option<f32>,
    /// How the vertices around a point are blended. Default linear.
    pub interpolation: Interpolation,
    /// What happens outside [0, 1]. The default is tiny-cuda-nn's.
    pub boundary: Boundary,
    /// The hash of a hashed level. Default coherent.
    pub hash_function: GridHash,
    /// Trains the features to be stored in this many bits each, from 1 to 8. Unset, they are reals.
    pub bits: Option<u32>,
    /// Gives a level's whole gradient to one of the vertices around a point, drawn by their weights. Default false.
    pub stochastic_interpolation: bool,
}

impl GridSpec {
    /// A hash grid.
    pub fn hash() -> Self {
        Self {
            kind: GridKind::Hash,
            levels: 16,
            features: 2,
            log2_hashmap_size: 19,
            base_resolution: 16,
            per_level_scale: None,
            interpolation: Interpolation::Linear,
            boundary: Boundary::default(),
            hash_function: GridHash::CoherentPrime,
            bits: None,
            stochastic_interpolation: false,
        }
    }

    /// A dense grid.
    pub fn dense() -> Self {
        Self { kind: GridKind::Dense, ..Self::hash() }
    }

    /// A tiled grid.
    pub fn tiled() -> Self {
        Self { kind: GridKind::Tiled, ..Self::hash() }
    }

    setters! {
        levels: usize,
        features: usize,
        log2_hashmap_size: u32,
        base_resolution: u32,
        per_level_scale: f32,
        interpolation: Interpolation,
        boundary: Boundary,
        hash_function: GridHash,
        bits: u32,
        stochastic_interpolation: bool,
    }

    /// See [`Encoding::on`].
    pub fn on(self, inputs: usize) -> Child {
        Encoding::from(self).on(inputs)
    }

    /// What the level table for `dimensions` inputs is computed from.
    pub(crate) fn shape(&self, dimensions: u32) -> GridShape {
        let [_, y, z, w] = COHERENT_PRIMES;
        GridShape {
            dimensions,
            features: self.features as u32,
            levels: self.levels as u32,
            base_resolution: self.base_resolution,
            per_level_scale: self.scale(),
            storage: match self.kind {
                GridKind::Hash => Storage::Hash { log2_entries: self.log2_hashmap_size },
                GridKind::Dense => Storage::Dense,
                GridKind::Tiled => Storage::Tiled,
            },
            primes: match self.hash_function {
                GridHash::CoherentPrime => COHERENT_PRIMES,
                GridHash::Prime => [1_958_374_283, y, z, w],
                GridHash::ReversedPrime => [2_165_219_737, 1_434_869_437, 2_097_192_037, w],
            },
            interpolation: self.interpolation,
            periodic: self.boundary == Boundary::Wrap,
        }
    }

    /// The ratio between levels, given or by default.
    pub(crate) fn scale(&self) -> f32 {
        self.per_level_scale.unwrap_or(if self.kind == GridKind::Dense { self.scale_to(256.0) } else { 2.0 })
    }

    /// Worked out in f64, so that a ratio of exactly 2 comes out so: one ulp more changes every level.
    fn scale_to(&self, resolution: f64) -> f32 {
        let steps = self.levels.saturating_sub(1).max(1);
        (resolution / f64::from(self.base_resolution)).powf(1.0 / steps as f64) as f32
    }

    fn validate(&self, path: &str) -> Result<()> {
        within(path, "n_levels", self.levels, 1..=128)?;
        require(path, "n_features_per_level", self.features, [1, 2, 4, 8].contains(&self.features), "1, 2, 4 or 8")?;
        within(path, "log2_hashmap_size", self.log2_hashmap_size, 0..=30)?;
        within(path, "base_resolution", self.base_resolution, 1..=1 << 24)?;
        self.bits.map_or(Ok(()), |bits| within(path, "bits", bits, 1..=8))?;
        super::positive(path, "per_level_scale", self.scale())
    }
}
