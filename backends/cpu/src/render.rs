//! Marches, evaluates and blends in one.
//!
//! Each thread keeps a batch of rays in flight, takes one sample from each, and replaces those that end. A ray's result
//! does not depend on which others it travels with.

use bytemuck::cast_slice_mut;
use hashfield_core::Result;
use hashfield_core::op::{RENDER_ARGUMENTS, Render};

use crate::composite::Light;
use crate::machine::{Constants, Machine};
use crate::march::{Ray, RayWords, Space};
use crate::memory::{self, Words};
use crate::plan::{LANES, Plan};
use crate::pool::{self, Queue};
use crate::port::Port;
use crate::simd::Isa;

/// How many rays a thread claims at a time.
const CLAIM: usize = 128;

struct Flight<'a> {
    ray: Ray,
    light: Light,
    blend: &'a mut [f32],
    /// How many samples it has in the batch.
    samples: usize,
}

pub fn run<I: Isa>(isa: I, op: &Render, plan: &Plan, growth: &[f32], scratch: &mut Words) -> Result<()> {
    let threads = |rays: usize| rays.div_ceil(CLAIM).min(pool::threads());
    let task_words = Machine::<I>::words(plan);
    let scratch =
        scratch.scratch(Constants::words(plan) + threads(op.sampling.count.capacity as usize) * task_words)?;
    let (packed, scratch) = scratch.split_at_mut(Constants::words(plan));

    let (count, width) = (memory::live(&op.sampling.count), plan.results.len());
    let slots: Vec<_> = op.field.views.iter().map(memory::read).collect();
    let slots: Vec<_> = slots.iter().map(|words| &**words).collect();
    let constants = Constants::new(&op.field, plan, &slots, packed);
    let (rays, bits) = (memory::read(&op.sampling.rays), memory::read(&op.sampling.occupancy.bits));
    let space = Space::new(&op.sampling, growth, &bits);
    let mut blends = memory::write(&op.blends);
    let blends = cast_slice_mut(&mut blends).chunks_mut(CLAIM * width);
    let claims = Queue::new(rays.as_chunks().0[..count].chunks(CLAIM).zip(blends));

    pool::each(scratch.chunks_mut(task_words).take(threads(count)), |scratch| {
        let ports = slots.iter().map(|words| Port::Read(words)).collect();
        let rays = (&claims).flat_map(|(rays, blends)| rays.iter().zip(blends.chunks_mut(width)));
        fly(Machine::new(isa, &constants, ports, scratch), plan, &space, op.cutoff, rays);
    });
    Ok(())
}

fn fly<'a, I: Isa>(
    mut machine: Machine<I>,
    plan: &Plan,
    space: &Space,
    cutoff: f32,
    rays: impl Iterator<Item = (&'a RayWords, &'a mut [f32])>,
) {
    let isa = machine.batch.isa;
    let mut waiting = rays.filter_map(|(words, blend)| {
        let mut ray = space.ray(words);
        blend.fill(0.0);
        space.has_next(isa, &mut ray).then_some(Flight { ray, light: Light::FULL, blend, samples: 0 })
    });
    let mut flights = Vec::with_capacity(LANES);
    loop {
        flights.extend(waiting.by_ref().take(LANES - flights.len()));
        // The last few rays fill the batch between them.
        let Some(each) = LANES.checked_div(flights.len()) else { return };
        let mut lane = 0;
        for Flight { ray, samples, .. } in &mut flights {
            *samples = 0;
            while *samples < each
                && let Some(index) = space.next(isa, ray)
            {
                let [middle, length] = space.interval(ray, index);
                let [x, y, z] = [0, 1, 2].map(|axis| ray.origin[axis] + middle * ray.direction[axis]);
                let [u, v, w] = ray.direction;
                let arguments: [_; RENDER_ARGUMENTS as usize] = [x, y, z, u, v, w, middle, length];
                for &(number, reg) in &plan.arguments {
                    machine.batch.registers[reg][lane] = arguments[number as usize].to_bits();
                }
                (*samples, lane) = (*samples + 1, lane + 1);
            }
        }
        machine.start(0, lane);
        machine.execute(&plan.instructions, &mut []);
        let mut first = 0;
        flights.retain_mut(|flight| {
            for lane in first..first + flight.samples {
                let result = |&reg: &usize| f32::from_bits(machine.batch.registers[reg][lane]);
                if flight.light.reaches(cutoff) {
                    flight.light.blend(result(&plan.results[0]), plan.results[1..].iter().map(result), flight.blend);
                }
            }
            first += flight.samples;
            flight.light.reaches(cutoff) && space.has_next(isa, &mut flight.ray)
        });
    }
}
