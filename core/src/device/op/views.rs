//! Every view that an op has.

use super::*;

impl Op {
    /// Its views, for pointing it at other buffers.
    pub fn views_mut(&mut self) -> Vec<&mut View> {
        let (count, views) = self.parts_mut();
        views.into_iter().chain(count.and_then(|count| count.live.as_mut())).collect()
    }

    /// Its count, and its views but for that count's.
    pub(crate) fn parts_mut(&mut self) -> (Option<&mut Count>, Vec<&mut View>) {
        // The patterns name every field, so that a new one cannot be overlooked.
        let (count, views) = match self {
            Self::Clear(view) => return (None, vec![view]),
            Self::Copy { from, to } => return (None, vec![from, to]),
            Self::Rows(count, call) => (count, call.views.iter_mut().collect()),
            Self::Scan(Scan { count, counts, room: _, spans, totals }) => (count, vec![counts, spans, totals]),
            Self::SegmentedScan(SegmentedScan {
                count,
                spans,
                values,
                channels: _,
                affine: _,
                start: _,
                reversed: _,
                partials,
                totals,
            }) => (count, [spans, values, totals].into_iter().chain(partials).collect()),
            Self::March(March { sampling, spans, samples, totals }) => sampling.with(vec![spans, samples, totals]),
            Self::Composite(Composite { samples, cutoff: _, blends, kept, met_nan }) => {
                samples.with(vec![blends, kept, met_nan])
            }
            Self::CompositeBackward(CompositeBackward { samples, end, kept, blends, d_blends, d_values }) => {
                samples.with([kept, blends, d_blends, d_values].into_iter().chain(end).collect())
            }
            Self::Render(Render { sampling, field, cutoff: _, blends }) => {
                sampling.with(field.views.iter_mut().chain([blends]).collect())
            }
        };
        (Some(count), views)
    }
}

impl Sampling {
    fn with<'a>(&'a mut self, mut views: Vec<&'a mut View>) -> (&'a mut Count, Vec<&'a mut View>) {
        let Self { count, rays, schedule: _, occupancy } = self;
        views.extend([rays, &mut occupancy.bits]);
        (count, views)
    }
}

impl Samples {
    fn with<'a>(&'a mut self, mut views: Vec<&'a mut View>) -> (&'a mut Count, Vec<&'a mut View>) {
        let Self { count, spans, values, channels: _ } = self;
        views.extend([spans, values]);
        (count, views)
    }
}
