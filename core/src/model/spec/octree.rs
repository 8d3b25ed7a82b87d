//! Sparse octrees: which cells they have, and what those hold.

use std::fmt;
use std::sync::Arc;

use super::{Reduction, require, within};
use crate::{Error, Result};

const MAX_DEPTH: u32 = 12;

/// An octree over the unit cube, whose deepest levels have features on their cells' corners. A level gives zeros where it has
/// no cell. The number of active levels is a continuous level of detail.
///
/// ```
/// use hashfield::spec::{FieldSpec, OctreeCells, OctreeSpec};
///
/// let cells = OctreeCells::containing([[0.1, 0.2, 0.3]], 9)?;
/// let octree = OctreeSpec::new(9).levels(2).margin(0).cells(cells);
/// assert_eq!(FieldSpec::new(3, octree).parameters()?, 2 * 8 * 4);
/// # Ok::<(), hashfield::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct OctreeSpec {
    /// The finest cells are 2 to this power to a side. From 1 to 12.
    pub max_depth: u32,
    /// How many depths have features. Default 6, or all below the root.
    pub levels: usize,
    /// Features per corner: 1, 2, 4 or 8. Default 4.
    pub features: usize,
    /// The levels' features are concatenated, which is the default, or summed.
    pub reduction: Reduction,
    /// Each depth also has the cells within so many of those that hold anything. Default 1.
    pub margin: u32,
    /// What it is built around. Unset, a task uses its subject, and a field has every cell.
    pub cells: Option<OctreeCells>,
    /// As [`GridSpec::bits`](super::GridSpec::bits).
    pub bits: Option<u32>,
}

impl OctreeSpec {
    /// An octree this deep.
    pub fn new(max_depth: u32) -> Self {
        let (levels, reduction) = (max_depth.min(6) as usize, Reduction::Concatenation);
        Self { max_depth, levels, features: 4, reduction, margin: 1, cells: None, bits: None }
    }

    setters!(levels: usize, features: usize, reduction: Reduction, margin: u32, cells: OctreeCells, bits: u32);

    pub(super) fn validate(&self, path: &str) -> Result<()> {
        within(path, "max_depth", self.max_depth, 1..=MAX_DEPTH)?;
        within(path, "n_levels", self.levels, 1..=self.max_depth as usize)?;
        require(path, "n_features_per_level", self.features, [1, 2, 4, 8].contains(&self.features), "1, 2, 4 or 8")?;
        require(path, "reduction", "Product", self.reduction != Reduction::Product, "Concatenation or Sum")?;
        within(path, "margin", self.margin, 0..=4)?;
        self.bits.map_or(Ok(()), |bits| within(path, "bits", bits, 1..=8))
    }
}

/// The cells of one depth that hold anything: at least one. A clone costs nothing.
#[derive(Clone, PartialEq, Eq)]
pub struct OctreeCells {
    depth: u32,
    /// In order.
    keys: Arc<[Key]>,
}

impl OctreeCells {
    /// Those at `depth` that contain any of `points`: a point cloud, points on a mesh, or those of depth maps. Points outside
    /// the unit cube are left out.
    ///
    /// # Errors
    /// If that leaves none, or `depth` is above 12.
    pub fn containing(points: impl IntoIterator<Item = [f32; 3]>, depth: u32) -> Result<Self> {
        within("", "max_depth", depth, 0..=MAX_DEPTH)?;
        let inside = points.into_iter().filter(|point| point.iter().all(|x| (0.0..=1.0).contains(x)));
        let side = 1u32 << depth;
        let keys = in_order(inside.map(|point| Key::new(point.map(|x| ((x * side as f32) as u32).min(side - 1)))));
        match keys.is_empty() {
            true => Err(Error::invalid("the octree would be empty: no point is inside the unit cube")),
            false => Ok(Self { depth, keys: keys.into() }),
        }
    }

    /// The whole cube.
    pub fn all() -> Self {
        Self { depth: 0, keys: [Key(0)].into() }
    }

    /// The cells at `depth` within `margin` of these, in order; unless they are more than `limit`.
    pub(crate) fn around(&self, depth: u32, margin: u32, limit: usize) -> Option<Vec<Key>> {
        let mut keys = self.keys.to_vec();
        for _ in depth..self.depth {
            keys = in_order(keys.into_iter().map(Key::parent));
        }
        for _ in self.depth..depth {
            (keys.len() <= limit / 8).then_some(())?;
            keys = in_order((0..8).flat_map(|octant| keys.iter().map(move |key| key.child(octant))));
        }
        for _ in 0..margin {
            (keys.len() <= limit).then_some(())?;
            keys = Key::spread(&keys, [-1, 0, 1], (1 << depth) - 1);
        }
        (keys.len() <= limit).then_some(keys)
    }

    /// For each cell from the root down, depth by depth, a byte with a bit for each child that it has.
    pub(crate) fn to_masks(&self) -> Vec<u8> {
        let (mut children, mut depths) = (self.keys.to_vec(), Vec::new());
        for _ in 0..self.depth {
            let parents = in_order(children.iter().map(|key| key.parent()));
            let has =
                |parent: &Key, octant: u32| u8::from(children.binary_search(&parent.child(octant)).is_ok()) << octant;
            depths
                .push(parents.iter().map(|parent| (0..8).map(|octant| has(parent, octant)).sum()).collect::<Vec<u8>>());
            children = parents;
        }
        depths.into_iter().rev().flatten().collect()
    }

    /// Undoes [`to_masks`](Self::to_masks), if the bytes are such.
    pub(crate) fn from_masks(mut masks: &[u8]) -> Option<Self> {
        let (mut depth, mut keys) = (0, vec![Key(0)]);
        while !masks.is_empty() {
            let own = masks.split_off(..keys.len()).filter(|own| depth < MAX_DEPTH && !own.contains(&0))?;
            let children = |(key, &mask): (Key, &u8)| {
                (0..8).filter(move |bit| mask >> bit & 1 == 1).map(move |bit| key.child(bit))
            };
            (depth, keys) = (depth + 1, in_order(keys.into_iter().zip(own).flat_map(children)));
        }
        Some(Self { depth, keys: keys.into() })
    }
}

impl fmt::Debug for OctreeCells {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "OctreeCells({} at depth {})", self.keys.len(), self.depth)
    }
}

/// A cell's or a corner's coordinates, ordered by z, then y, then x. An octant has x in its lowest bit.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Key(u64);

impl Key {
    /// The largest coordinate.
    pub const LAST: u32 = 0xffff;

    fn new([x, y, z]: [u32; 3]) -> Self {
        Self(u64::from(x) | u64::from(y) << 16 | u64::from(z) << 32)
    }

    fn coordinate(self, axis: u32) -> u32 {
        (self.0 >> (16 * axis)) as u32 & Self::LAST
    }

    fn parent(self) -> Self {
        Self::new([0, 1, 2].map(|axis| self.coordinate(axis) / 2))
    }

    pub fn child(self, octant: u32) -> Self {
        Self(2 * self.0).corner(octant)
    }

    pub fn corner(self, octant: u32) -> Self {
        Self(self.0 + Self::new([0, 1, 2].map(|axis| octant >> axis & 1)).0)
    }

    /// `keys`, moved by each of `shifts` along each axis, with coordinates from 0 to `last`.
    pub fn spread<const N: usize>(keys: &[Self], shifts: [i32; N], last: u32) -> Vec<Self> {
        (0..3).fold(keys.to_vec(), |keys, axis| {
            in_order(shifts.into_iter().flat_map(|shift| {
                let fits =
                    move |key: &&Self| key.coordinate(axis).checked_add_signed(shift).is_some_and(|it| it <= last);
                keys.iter()
                    .filter(fits)
                    .map(move |key| Self(key.0.wrapping_add_signed(i64::from(shift) << (16 * axis))))
            }))
        })
    }
}

/// The stable sort merges runs, which is what most of these keys come in.
fn in_order(keys: impl Iterator<Item = Key>) -> Vec<Key> {
    let mut keys: Vec<_> = keys.collect();
    keys.sort();
    keys.dedup();
    keys
}
