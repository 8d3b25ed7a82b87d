//! Sphere tracing (Hart 1996) that jumps from one sample to the next.

use crate::graph::{Array, KernelBuilder};
use crate::kernel::{Flag, Real};
use crate::{Error, Result};

use super::Samples;
use super::faults::Fault;

/// How [`Samples::sphere_trace`] walks.
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Tracing {
    steps: usize,
    factor: f32,
    tolerance: f32,
}

impl Tracing {
    /// Asks the field `steps` times, takes its distances at their word, and arrives within 10⁻⁴.
    pub fn new(steps: usize) -> Self {
        Self { steps, factor: 1.0, tolerance: 1e-4 }
    }

    /// Walks only this share of each distance, for a field that may overstate it.
    pub fn factor(self, factor: f32) -> Self {
        Self { factor, ..self }
    }

    /// A ray has arrived where the field's distance is less than this.
    pub fn tolerance(self, tolerance: f32) -> Self {
        Self { tolerance, ..self }
    }
}

/// Where rays meet a surface.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Hits {
    /// Rays × 2: 1 and the distance for a ray that arrived, and zeros for one that left its samples or ran out of steps.
    pub depths: Array,
    /// Rays × 3: where each ray stopped.
    pub positions: Array,
}

/// The columns of a walk. Flags are 0 or 1.
const DISTANCE: usize = 0;
const IS_WALKING: usize = 1;
const HAS_ARRIVED: usize = 2;

impl Samples {
    /// Finds where each ray first meets the surface of a signed distance field, looking only within its samples. With
    /// those of [`Rays::in_cells`](super::Rays::in_cells), it skips all empty cells.
    ///
    /// `field` takes rays × 3 points, and gives their distances in the first column of its result. A ray whose distance is
    /// not finite misses, and [`Rays::check`](super::Rays::check) reports it.
    ///
    /// # Errors
    /// Those of `field`; or if its result has other rows, or the factor or the tolerance is not positive and finite.
    pub fn sphere_trace(&self, tracing: Tracing, mut field: impl FnMut(&Array) -> Result<Array>) -> Result<Hits> {
        let (Tracing { steps, factor, tolerance }, rays) = (tracing, &self.rays);
        if ![factor, tolerance].iter().all(|x| x.is_finite() && *x > 0.0) {
            return Err(Error::invalid(format!(
                "the factor is {factor} and the tolerance {tolerance}, but both must be positive and finite"
            )));
        }
        let positions =
            |walks: &Array| rays.map("trace_positions", &[walks], |ray, walk| ray.at(walk[DISTANCE]).into());
        let kernel = self.kernel();
        let (start, has_any) = self.onward(&kernel, kernel.tape.real(0.0));
        let walk = [has_any.select(start, 0.0), has_any.select(1.0, 0.0), kernel.tape.real(0.0)];
        let mut walks = kernel.write("trace_start", rays.count.clone(), &walk)?;
        for _ in 0..steps {
            let distances = field(&positions(&walks)?)?;
            rays.expect("field's distances", &distances, None)?;
            let kernel = self.kernel();
            let [factor, tolerance] = kernel.numbers(&[factor, tolerance].map(f32::to_bits))?.reals(0);
            let (walk, distance) = (kernel.read(&[&walks]), kernel.read(&[&distances])[0]);
            let was_walking = walk[IS_WALKING].gt(0.0);
            rays.report(&kernel, Fault::Distance, was_walking & !distance.is_finite());
            let is_asked = was_walking & distance.is_finite();
            let (next, has_next) = self.onward(&kernel, walk[DISTANCE] + factor * distance);
            let walks_on = is_asked & distance.ge(tolerance) & has_next;
            let has_arrived = (is_asked & distance.lt(tolerance)).select(1.0, walk[HAS_ARRIVED]);
            let walk = [walks_on.select(next, walk[DISTANCE]), walks_on.select(1.0, 0.0), has_arrived];
            walks = kernel.write("trace_step", rays.count.clone(), &walk)?;
        }
        let depths =
            rays.map("trace_depths", &[&walks], |_, walk| vec![walk[HAS_ARRIVED], walk[HAS_ARRIVED] * walk[DISTANCE]])?;
        Ok(Hits { depths, positions: positions(&walks)? })
    }

    /// For the ray being computed: the least distance from `distance` on that is in a sample, and whether there is one.
    fn onward<'t>(&self, kernel: &'t KernelBuilder, distance: Real<'t>) -> (Real<'t>, Flag<'t>) {
        let (span, ends) = (self.span(kernel, None), |index| self.load(kernel, Some(index)).0.ends());
        let passed = span.leading(|index| ends(index)[1].le(distance));
        (distance.max(ends(span.start + passed)[0]), passed.lt(span.count))
    }
}
