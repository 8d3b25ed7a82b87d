//! [`PlainAdam`] as a compiled loop over eight parameters at a time. Memory bounds it, and the interpreter takes three
//! times as long.

use bytemuck::cast_slice_mut;
use hashfield_core::kernel::{Expr, Index, Kernel, PlainAdam, Step, Value};
use hashfield_core::op::Call;

use crate::machine::evaluate;
use crate::simd::{Isa, Octet, WIDTH, array};
use crate::{memory, pool};

/// The kernel's rows in a vector.
const VECTOR_ROWS: usize = 2;

/// The fewest vectors that are worth waking a thread for.
const GRAIN: usize = 1 << 12;

/// A tensor's values of a [`PlainAdam`].
#[derive(Clone, Copy)]
struct Rule {
    updates: bool,
    sparse: bool,
    rate: f32,
    l2: f32,
    clip: f32,
    betas: [f32; 2],
    epsilon: f32,
    average_step: f32,
}

impl Rule {
    fn of_row(Call { kernel, views, uniforms }: &Call, adam: &PlainAdam, row: u32) -> Self {
        let mut values = vec![0; kernel.values as usize];
        for step in &kernel.steps {
            let Step::Let(binding) = step else { continue };
            values[binding.value.0 as usize] = match binding.expr {
                Expr::Row => row,
                Expr::Uniform(index) => uniforms[index as usize],
                Expr::Load(slot, Index::First, column) => memory::read(&views[slot.0 as usize])[column as usize],
                Expr::Load(..) => 0,
                ref expr => evaluate(expr, &values),
            };
        }
        let real = |value: Value| f32::from_bits(values[value.0 as usize]);
        let [updates, sparse] = [adam.updates, adam.sparse].map(|flag| values[flag.0 as usize] != 0);
        let [rate, l2, clip, epsilon] = [adam.rate, adam.l2, adam.clip, adam.epsilon].map(real);
        let average_step = adam.average_step.map_or(0.0, real);
        Self { updates, sparse, rate, l2, clip, betas: adam.betas.map(real), epsilon, average_step }
    }
}

/// The same vectors of each buffer.
struct Part<'a> {
    parameters: &'a mut [Octet],
    gradients: &'a mut [Octet],
    moments: [&'a mut [Octet]; 2],
    counts: &'a mut [[u16; WIDTH]],
    /// Empty if there is no moving average.
    averaged: &'a mut [Octet],
}

impl<'a> Part<'a> {
    fn split_off(&mut self, vectors: usize) -> Self {
        fn take<'a, T>(all: &mut &'a mut [T], count: usize) -> &'a mut [T] {
            all.split_off_mut(..count).unwrap_or_default()
        }
        Self {
            parameters: take(&mut self.parameters, vectors),
            gradients: take(&mut self.gradients, vectors),
            moments: self.moments.each_mut().map(|moment| take(moment, vectors)),
            counts: take(&mut self.counts, vectors),
            averaged: take(&mut self.averaged, vectors),
        }
    }

    #[inline(always)]
    fn update<I: Isa>(self, isa: I, rule: Rule, corrections: &[u32]) {
        let Self { parameters, gradients, moments: [first, second], counts, averaged } = self;
        let Rule { betas: [beta1, beta2], .. } = rule;
        let (dense, last) = (isa.int(u32::from(!rule.sparse).wrapping_neg()), corrections.len() - 1);
        for (index, (parameter, gradient)) in parameters.iter_mut().zip(gradients).enumerate() {
            let g = isa.load(gradient);
            let moves = !(g << 1).int_eq(0) | dense;
            if moves.bits() != 0 {
                *gradient = [0; WIDTH];
            }
            if moves.bits() != 0 && rule.updates {
                let (w, m, v) = (isa.load(parameter), isa.load(&first[index]), isa.load(&second[index]));
                let count = isa.load(&counts[index].map(u32::from)).int_add(moves & 1).int_min(0xffff).words();
                let rate = isa.load(&array(|lane| corrections[last.min(count[lane] as usize)])) * rule.rate;
                let g = (g + w * rule.l2).max_number(isa.real(-rule.clip)).min_number(isa.real(rule.clip));
                let (new_m, new_v) = (m * beta1 + g * (1.0 - beta1), v * beta2 + g * (1.0 - beta2) * g);
                *parameter = moves.select(w - rate / (new_v.sqrt() + rule.epsilon) * new_m, w).words();
                (first[index], second[index]) = (moves.select(new_m, m).words(), moves.select(new_v, v).words());
                counts[index] = count.map(|count| count as u16);
            }
            if let Some(average) = averaged.get_mut(index) {
                *average = (isa.load(average) + (isa.load(parameter) - isa.load(average)) * rule.average_step).words();
            }
        }
    }
}

/// Runs the first `rows` rows of `call`, which `adam` describes.
pub fn run<I: Isa>(isa: I, rows: usize, call: &Call, adam: &PlainAdam) {
    let rules: Vec<_> = adam.tensors.iter().map(|&row| Rule::of_row(call, adam, row)).collect();
    let Kernel { slots, .. } = &*call.kernel;
    let view = |name: &str| slots.iter().position(|slot| slot.name == name).map(|slot| &call.views[slot]);
    let corrections = memory::read(view("corrections").expect("a plain Adam has them"));
    let mut buffers = ["parameters", "gradients", "first_moment", "second_moment", "count", "averaged"]
        .map(|name| view(name).map(memory::write));
    let [parameters, gradients, first, second, counts, averaged] =
        buffers.each_mut().map(|words| words.as_deref_mut().unwrap_or_default());
    let [parameters, gradients, first, second, averaged] =
        [parameters, gradients, first, second, averaged].map(|words| words.as_chunks_mut().0);
    let counts = cast_slice_mut(counts).as_chunks_mut().0;
    let mut rest = Part { parameters, gradients, moments: [first, second], counts, averaged };

    let (share, mut tasks, mut start) = (pool::share(rows / VECTOR_ROWS, GRAIN), Vec::new(), 0);
    let ends = adam.tensors[1..].iter().map(|&row| row as usize).chain([rows]);
    for (rule, end) in rules.into_iter().zip(ends.map(|row| row / VECTOR_ROWS)) {
        tasks.extend((start..end).step_by(share).map(|first| (rule, rest.split_off(share.min(end - first)))));
        start = end;
    }
    let corrections = &*corrections;
    let work = |(rule, part): (Rule, Part)| {
        isa.enable(
            #[inline(always)]
            move || part.update(isa, rule, corrections),
        )
    };
    match rows / VECTOR_ROWS {
        ..GRAIN => tasks.into_iter().for_each(work),
        _ => pool::each(tasks.into_iter(), work),
    }
}
