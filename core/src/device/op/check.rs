//! The rules that an op meets before a backend sees it.

use super::*;
use crate::kernel::{Expr, Index, Let, Step};

impl Op {
    /// Checks the op's sizes and ranges, and each of its views with `owned`.
    pub(crate) fn check(&self, owned: impl Fn(&View) -> Result<()>) -> Result<()> {
        let mut needs = Needs::default();
        needs.op(self);
        needs.views.iter().try_for_each(|need| owned(need.view))?;
        match needs.mistake.take().or_else(|| needs.first_unmet()) {
            Some(cause) => Err(Error::invalid(format!("{}: {cause}", self.label()))),
            None => Ok(()),
        }
    }

    /// The buffers that it uses, and whether it writes each.
    pub(crate) fn buffers(&self) -> Vec<(u64, bool)> {
        let mut needs = Needs::default();
        needs.op(self);
        needs.views.iter().map(|need| (need.view.buffer_id(), need.access == Write)).collect()
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Access {
    Read,
    Write,
}

use Access::{Read, Write};

struct Need<'a> {
    name: &'a str,
    view: &'a View,
    access: Access,
    words: u64,
    alignment: u32,
}

#[derive(Default)]
struct Needs<'a> {
    views: Vec<Need<'a>>,
    mistake: Option<String>,
}

impl<'a> Needs<'a> {
    fn op(&mut self, op: &'a Op) {
        match op {
            Op::Clear(view) => self.rows("the buffer", view, Write, 0, 1),
            Op::Copy { from, to } => {
                self.rows("the source", from, Read, 0, 1);
                self.rows("the destination", to, Write, from.words(), 1);
            }
            Op::Rows(count, call) => {
                let rows = self.count(count);
                let plain = call.kernel.results.is_empty() && !call.kernel.has_arguments;
                self.require(plain, || "only a rendered kernel has arguments and results".into());
                self.call(call, rows);
            }
            Op::Scan(scan) => {
                let rays = self.count(&scan.count);
                self.require(scan.room <= i32::MAX as u32, || format!("a room of {} is not below 2^31", scan.room));
                self.rows("counts", &scan.counts, Read, rays, 1);
                self.allocation(&scan.spans, &scan.totals, rays);
            }
            Op::SegmentedScan(scan) => self.segmented_scan(scan),
            Op::March(march) => {
                let rays = self.sampling(&march.sampling);
                self.rows("samples", &march.samples, Write, 0, SAMPLE_WORDS);
                self.allocation(&march.spans, &march.totals, rays);
            }
            Op::Composite(op) => {
                let (rays, width) = self.samples(&op.samples);
                self.cutoff(op.cutoff);
                self.rows("blends", &op.blends, Write, rays, width);
                self.rows("kept", &op.kept, Write, rays, 1);
                self.rows("met_nan", &op.met_nan, Write, 1, 1);
            }
            Op::CompositeBackward(op) => {
                let (rays, width) = self.samples(&op.samples);
                self.rows("kept", &op.kept, Read, rays, if op.compacts() { SPAN_WORDS } else { 1 });
                op.end.iter().for_each(|end| self.rows("end", end, Read, 1, 1));
                self.rows("blends", &op.blends, Read, rays, width);
                self.rows("d_blends", &op.d_blends, Read, rays, width);
                self.rows("d_values", &op.d_values, Write, 0, op.stride());
            }
            Op::Render(render) => self.render(render),
        }
    }

    fn segmented_scan(&mut self, scan: &'a SegmentedScan) {
        let (rays, channels) = (self.count(&scan.count), scan.channels);
        if !(1..=1 << 16).contains(&channels) {
            return self.require(false, || format!("there are 1 to 65536 channels, not {channels}"));
        }
        self.rows("spans", &scan.spans, Read, rays, SPAN_WORDS);
        self.rows("values", &scan.values, Read, 0, scan.stride());
        if let Some(partials) = &scan.partials {
            self.rows("partials", partials, Write, scan.samples(), channels);
        }
        self.rows("totals", &scan.totals, Write, rays, channels);
    }

    fn render(&mut self, render: &'a Render) {
        let rays = self.sampling(&render.sampling);
        let kernel = &render.field.kernel;
        let foreign = |expr: &Expr| {
            matches!(expr, Expr::Row | Expr::Load(_, Index::This, _) | Expr::Argument(RENDER_ARGUMENTS..))
        };
        let suitable = (1..=MAX_CHANNELS as usize + 1).contains(&kernel.results.len())
            && kernel.slots.len() <= 4
            && !kernel.slots.iter().any(|slot| slot.written)
            && !uses(&render.field, foreign);
        self.require(suitable, || "a rendered kernel has results, at most four slots, no writes and no rows".into());
        self.cutoff(render.cutoff);
        self.call(&render.field, 0);
        self.rows("blends", &render.blends, Write, rays, kernel.results.len() as u32);
    }

    fn call(&mut self, Call { kernel, views, uniforms }: &'a Call, rows: u32) {
        self.require(uniforms.len() >= kernel.uniforms as usize, || {
            format!("{} uniforms for a kernel that needs {}", uniforms.len(), kernel.uniforms)
        });
        self.require(views.len() == kernel.slots.len(), || {
            format!("{} buffers for {} slots", views.len(), kernel.slots.len())
        });
        for (slot, view) in kernel.slots.iter().zip(views) {
            let in_rows = if slot.per_row { u64::from(rows) * u64::from(slot.stride) } else { 0 };
            let (access, words) = (if slot.written { Write } else { Read }, in_rows.max(slot.reach.into()));
            self.views.push(Need { name: &slot.name, view, access, words, alignment: slot.alignment });
        }
    }

    fn count(&mut self, count: &'a Count) -> u32 {
        self.require(count.capacity <= i32::MAX as u32, || format!("{} rows are not below 2^31", count.capacity));
        if let Some(live) = &count.live {
            self.rows("the live count", live, Read, 1, 1);
        }
        count.capacity
    }

    fn allocation(&mut self, spans: &'a View, sums: &'a View, rays: u32) {
        self.rows("spans", spans, Write, rays, SPAN_WORDS);
        self.rows("totals", sums, Write, totals::WORDS, 1);
    }

    fn sampling(&mut self, sampling: &'a Sampling) -> u32 {
        let rays = self.count(&sampling.count);
        self.rows("rays", &sampling.rays, Read, rays, RAY_WORDS);
        let schedule @ StepSchedule { step, cone, max_steps } = sampling.schedule;
        self.require(
            step.is_normal() && step > 0.0 && (0.0..=1.0).contains(&cone) && (1..=8192).contains(&max_steps),
            || format!("{schedule:?} needs a positive step, a cone from 0 to 1 and 1 to 8192 steps"),
        );
        let Occupancy { ref bits, resolution, cascades } = sampling.occupancy;
        if (4..=512).contains(&resolution) && resolution.is_multiple_of(4) && (1..=16).contains(&cascades) {
            self.rows("the occupancy grid", bits, Read, (resolution / 4).pow(3) * cascades, 2);
        } else {
            self.mistake = Some(format!(
                "an occupancy grid has 1 to 16 cascades of 4, 8, ... 512 cells a side, not {cascades} of {resolution}"
            ));
        }
        rays
    }

    /// Returns the number of rays and the words in a row of values.
    fn samples(&mut self, samples: &'a Samples) -> (u32, u32) {
        let (rays, channels) = (self.count(&samples.count), samples.channels);
        self.require(channels <= MAX_CHANNELS, || format!("{channels} channels are more than {MAX_CHANNELS}"));
        let width = channels.saturating_add(1);
        self.rows("spans", &samples.spans, Read, rays, SPAN_WORDS);
        self.rows("values", &samples.values, Read, 0, width);
        (rays, width)
    }

    fn cutoff(&mut self, cutoff: f32) {
        self.require((0.0..=1.0).contains(&cutoff), || format!("the cutoff is {cutoff}, not from 0 to 1"));
    }

    fn rows(&mut self, name: &'a str, view: &'a View, access: Access, rows: u32, stride: u32) {
        let (words, alignment) = (u64::from(rows) * u64::from(stride), 1 << stride.trailing_zeros().min(2));
        self.views.push(Need { name, view, access, words, alignment });
    }

    fn require(&mut self, holds: bool, cause: impl FnOnce() -> String) {
        if !holds {
            self.mistake.get_or_insert_with(cause);
        }
    }

    fn first_unmet(&self) -> Option<String> {
        self.views.iter().enumerate().find_map(|(index, &Need { name, view, access, words, alignment })| {
            if u64::from(view.words()) < words {
                return Some(format!("{name} has {} words and needs {words}", view.words()));
            }
            if !view.offset().is_multiple_of(alignment) {
                return Some(format!("{name} starts at word {}, not on a multiple of {alignment}", view.offset()));
            }
            let clashes =
                |other: &&Need| other.view.buffer_id() == view.buffer_id() && [access, other.access].contains(&Write);
            let other = self.views[..index].iter().find(clashes)?;
            Some(format!("{name} and {} share a buffer that is written", other.name))
        })
    }
}

fn uses(call: &Call, wanted: impl Fn(&Expr) -> bool) -> bool {
    call.kernel.steps.iter().any(|step| matches!(step, Step::Let(Let { expr, .. }) if wanted(expr)))
}
