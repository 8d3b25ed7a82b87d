//! What the first network's outputs mean: a density, or a surface.

use crate::model::Weights;
use crate::rays::{Sample, Triple, unit};
use crate::{Flag, Real};

/// A point of grid space, with the first network's first output there.
#[derive(Clone, Copy)]
pub(in crate::tasks) struct Point<'a, 't> {
    pub weights: Weights<'a, 't>,
    pub position: Triple<'t>,
    pub raw: Real<'t>,
}

/// How a model turns its field into opacity. Every model has a density. A shading may put something else in its place.
pub(in crate::tasks) trait Shading: Send + Sync {
    /// Which output is the logarithm of the density.
    fn density_output(&self) -> usize;

    /// A sample's optical thickness, given that `by_density`, and any eikonal loss. It may change the `features` that the
    /// colour network gets.
    fn thickness<'t>(
        &self,
        point: Point<'_, 't>,
        sample: Sample<'t>,
        by_density: Real<'t>,
        features: &mut [Real<'t>],
    ) -> (Real<'t>, Option<Real<'t>>);

    /// What a survey should find in a cell of this `side`, which is occupied above the `threshold`.
    fn presence<'t>(&self, point: Point<'_, 't>, density: Real<'t>, side: f32, threshold: f32) -> Real<'t>;

    /// The signed distance and whether it applies here, if the model has one.
    fn distance<'t>(&self, point: Point<'_, 't>) -> Option<(Real<'t>, Flag<'t>)>;

    /// The unit normal.
    fn normal<'t>(&self, point: Point<'_, 't>) -> Triple<'t>;
}

/// A radiance field's: the density is all there is.
pub(super) struct Density;

impl Shading for Density {
    fn density_output(&self) -> usize {
        0
    }

    fn thickness<'t>(
        &self,
        _: Point<'_, 't>,
        _: Sample<'t>,
        by_density: Real<'t>,
        _: &mut [Real<'t>],
    ) -> (Real<'t>, Option<Real<'t>>) {
        (by_density, None)
    }

    fn presence<'t>(&self, _: Point<'_, 't>, density: Real<'t>, _: f32, _: f32) -> Real<'t> {
        density
    }

    fn distance<'t>(&self, _: Point<'_, 't>) -> Option<(Real<'t>, Flag<'t>)> {
        None
    }

    /// The direction in which the density falls fastest.
    fn normal<'t>(&self, Point { position, raw, .. }: Point<'_, 't>) -> Triple<'t> {
        let fall = raw.thread().gradient(&[(raw, raw.constant(-1.0))], &position);
        unit([fall[0], fall[1], fall[2]])
    }
}
