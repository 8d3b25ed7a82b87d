//! The kernel that turns gradients into new weights.
//!
//! With millions of parameters it is bound by memory traffic, so it does all its work in one pass, and a row that has
//! no gradient leaves before it touches its moments. Loads and stores stand in runs of four for backends to merge.

use std::array::from_fn;
use std::sync::Arc;

use super::parts::{Part, Segment};
use super::plan::{AVERAGED, CORRECTIONS, Extra, LANES, Plan, Saved};
use super::state::{GRADIENTS, State, cell};
use super::wrappers::towards;
use crate::Result;
use crate::kernel::{Flag, Int, Kernel, PlainAdam, Real, Tape};
use crate::model::{PARAMETERS, Role, write_half_copy};
use crate::spec::{Adam, Novograd, Rule};

/// Gradients are limited to this even without clipping, so that their squares stay finite.
const MAX_GRADIENT: f32 = 1e18;

/// Keeps `0 / 0` from a parameter that has never had a gradient.
const MIN_EPSILON: f32 = 1e-30;

/// A row's parameters, and what is known about them.
struct Lanes<'t> {
    state: State<'t>,
    weights: [Real<'t>; LANES],
    gradients: [Real<'t>; LANES],
    /// The learning rate, with every factor.
    rate: Real<'t>,
    /// Whether the row changes in this step.
    updates: Flag<'t>,
    /// Whether a parameter with a zero gradient is left alone.
    sparse: Flag<'t>,
}

impl Plan<'_> {
    /// Applies a part's rule and clears its gradients. `ema` is the position of a moving average to update on the way.
    pub(super) fn update(&mut self, part: usize, ema: Option<usize>) -> Result<Arc<Kernel>> {
        let (tape, Part { rule, factor: own, decays }) = (&Tape::new(), &self.parts[part].clone());
        if self.parts.len() > 1 {
            tape.guard(self.by_segment(tape, |_, _, segment| tape.real((segment.part == part).into())).gt(0.0));
        }
        let state = State::on(tape);
        let [parameters, sums, averaged] = [PARAMETERS, GRADIENTS, AVERAGED].map(|name| tape.row(tape.slot(name, 4)));
        let gradients = sums.reals(0);

        // The average moves even where the weights do not. Rows that go on store it again, while it is in cache.
        let ema = ema.map(|position| {
            let (before, weights) = (averaged.reals(0), parameters.reals(0));
            let step = self.acts(state, position).select(state.cells.real(cell::EMA_STEP), 0.0);
            averaged.set_reals(0, &towards(before, weights, step));
            (before, step)
        });

        let sparse = self.by_segment(tape, |_, _, segment| tape.real(is_sparse(rule, segment).into())).gt(0.0);
        let bits = gradients.iter().fold(tape.int(0), |bits, gradient| bits | gradient.to_bits());
        tape.guard(!(sparse & is_zero(bits)));
        sums.set_reals(0, &[tape.real(0.0); LANES]);

        let factor = self.by_segment(tape, |plan, _, segment| plan.real(state, own * rate_factor(rule, segment)));
        let updates = self.updates(state) & factor.gt(0.0);
        tape.guard(updates);
        let rate = state.cells.real(cell::RATE) * state.cells.real(cell::RATE_MULTIPLIER) * factor;
        let rate =
            decays.iter().fold(rate, |rate, &decay| rate * self.decayed(state, decay, state.cells.int(cell::UPDATES)));
        let lanes = Lanes { state, weights: parameters.reals(0), gradients, rate, updates, sparse };
        let mut plain = None;
        let (label, weights) = match rule {
            Rule::Adam(adam) => {
                let weights;
                (weights, plain) = self.adam(adam, &lanes);
                ("adam", weights)
            }
            Rule::Novograd(novograd) => ("novograd", self.novograd(novograd, &lanes)),
            Rule::Muon(muon) => ("muon", self.follow(&lanes, muon.relative_decay, 0.0)),
            Rule::Shampoo(shampoo) => ("shampoo", self.follow(&lanes, shampoo.relative_decay, shampoo.absolute_decay)),
            Rule::Composite(_) => unreachable!("a part has one rule"),
            Rule::Sgd(sgd) => {
                let (l2, weights) = (self.real(state, sgd.l2_reg), lanes.weights);
                ("sgd", from_fn(|i| weights[i] - rate * (gradients[i] + l2 * weights[i])))
            }
        };
        parameters.set_reals(0, &weights);
        if self.half_copy && !self.is_quantized() {
            write_half_copy(tape, weights);
        }
        if let Some((before, step)) = ema {
            averaged.set_reals(0, &towards(before, weights, step));
        }
        let mut kernel = Arc::into_inner(tape.finish(label)?).expect("it is new");
        kernel.adam = plain.map(|plain| PlainAdam { average_step: ema.map(|(_, step)| step.value), ..plain });
        Ok(Arc::new(kernel))
    }

    /// For gradients that have been [replaced](super::matrices) by the steps to take.
    fn follow<'t>(&mut self, lanes: &Lanes<'t>, relative: f32, absolute: f32) -> [Real<'t>; LANES] {
        let decay = self.weight_decay(lanes.state, relative, absolute);
        from_fn(|i| decay(lanes.weights[i], lanes.rate) - lanes.rate * lanes.gradients[i])
    }

    /// The new weights, and the rule's description if it is plain.
    fn adam<'t>(&mut self, adam: &Adam, lanes: &Lanes<'t>) -> ([Real<'t>; LANES], Option<PlainAdam>) {
        let &Lanes { state, weights, gradients, rate, updates, sparse } = lanes;
        let tape = state.tape;
        let first = self.extra(tape, Extra::zeros("first_moment"));
        let second = self.extra(tape, Extra::zeros("second_moment"));
        let counts = self.extra(tape, Extra { narrow: true, ..Extra::zeros("count") });
        let (m, v, pairs) = (first.reals::<LANES>(0), second.reals::<LANES>(0), [counts.int(0), counts.int(1)]);

        let [beta1, beta2, epsilon] =
            [adam.beta1, adam.beta2, adam.epsilon.max(MIN_EPSILON)].map(|x| self.real(state, x));
        let corrected = self.bias_correction(state, adam);
        let clip = if adam.gradient_clipping_magnitude > 0.0 { adam.gradient_clipping_magnitude } else { f32::MAX };
        let clip = self.real(state, clip.min(MAX_GRADIENT));
        let limit = (adam.clipping_magnitude > 0.0).then(|| self.real(state, adam.clipping_magnitude));
        let l2 = self.by_segment(tape, |plan, _, segment| {
            plan.real(state, if segment.tensor.role == Role::Network { adam.l2_reg } else { adam.non_matrix_l2_reg })
        });
        let decay = self.weight_decay(state, adam.relative_decay, adam.absolute_decay);
        let global_count = state.cells.int(cell::UPDATES).to_real() + 1.0;

        let updated: [_; LANES] = from_fn(|i| {
            let skip = sparse & is_zero(gradients[i].to_bits());
            let count = if i % 2 == 0 { pairs[i / 2] & 0xffff } else { pairs[i / 2] >> 16 };
            let count = skip.select_int(count, (count + 1).min(0xffff));
            let rate = corrected(rate, count, global_count);

            let g = (gradients[i] + l2 * weights[i]).clamp(-clip, clip);
            let (new_m, new_v) = (beta1 * m[i] + (1.0 - beta1) * g, beta2 * v[i] + (1.0 - beta2) * g * g);
            let mut step = rate / (new_v.sqrt() + epsilon);
            if adam.adabound {
                let progress = (1.0 - beta2) * global_count;
                step = step.clamp(0.1 - 0.1 / (progress + 1.0), 0.1 + 0.1 / progress);
            }
            let weight = decay(weights[i], rate) - step * new_m;
            let weight = limit.map_or(weight, |limit| weight.clamp(-limit, limit));
            (skip.select(weights[i], weight), skip.select(m[i], new_m), skip.select(v[i], new_v), count)
        });
        let pairs = [0, 2].map(|i| updated[i].3 | (updated[i + 1].3 << 16));
        first.set_reals(0, &updated.map(|lane| lane.1));
        second.set_reals(0, &updated.map(|lane| lane.2));
        counts.set_int(0, pairs[0]);
        counts.set_int(1, pairs[1]);

        let has_options = adam.adabound || limit.is_some() || adam.relative_decay > 0.0 || adam.absolute_decay > 0.0;
        let plain = (self.corrections.is_some() && !has_options).then(|| PlainAdam {
            tensors: self.segments.iter().map(|segment| segment.tensor.offset / LANES as u32).collect(),
            updates: updates.value,
            sparse: sparse.value,
            rate: rate.value,
            l2: l2.value,
            clip: clip.value,
            betas: [beta1.value, beta2.value],
            epsilon: epsilon.value,
            average_step: None,
        });
        (updated.map(|lane| lane.0), plain)
    }

    /// Adam's bias correction, as a function of a rate, a parameter's count of updates and the global one. The latter
    /// stands in for a saturated count, which matters only for a beta above 0.9998.
    fn bias_correction<'t>(
        &mut self,
        state: State<'t>,
        adam: &Adam,
    ) -> impl Fn(Real<'t>, Int<'t>, Real<'t>) -> Real<'t> + use<'t> {
        let [ln_beta1, ln_beta2] = [adam.beta1, adam.beta2].map(|beta| self.logarithm(state, beta));
        self.corrections = self.tabulates.then(|| corrections(adam)).flatten();
        let table = self.corrections.is_some().then(|| state.tape.slot(CORRECTIONS, 1));
        move |rate, count, global_count| match table {
            Some(table) => rate * state.tape.row_at(table, count).real(0),
            None => {
                let k = count.equals(0xffff).select(global_count, count.to_real());
                rate * (1.0 - (k * ln_beta2).exp()).sqrt() / (1.0 - (k * ln_beta1).exp())
            }
        }
    }

    /// Sums each tensor's squared gradients, for Novograd.
    pub(super) fn measure_norms(&mut self) -> Result<Arc<Kernel>> {
        let tape = &Tape::new();
        let gradients =
            tape.row(tape.slot(GRADIENTS, 4)).reals::<LANES>(0).map(|g| g.clamp(-MAX_GRADIENT, MAX_GRADIENT));
        let square = gradients.into_iter().fold(tape.real(0.0), |sum, g| sum + g * g);
        let own = self.by_segment(tape, |_, index, _| tape.real(index as f32)).to_int();
        for (index, segment) in (0..).zip(self.segments.clone().iter()) {
            let (norm, moment) = (self.cell(0), self.cell(0));
            self.norms.push(norm);
            // Another part may have a second moment for each parameter.
            let name =
                format!("{}.{}", if self.parts.len() == 1 { "second_moment" } else { "norm" }, segment.tensor.name);
            self.saved.push(Saved { name, cell: moment, real: true });
            State::on(tape).cells.add_real(norm, own.equals(index).select(square, 0.0));
        }
        tape.finish("gradient_norms")
    }

    /// Novograd's second moment after this step, for the segment whose cells start at `norm`.
    pub(super) fn second_moment<'t>(&mut self, state: State<'t>, novograd: &Novograd, norm: u32) -> Real<'t> {
        let beta2 = self.after_first_update(state, novograd.beta2);
        beta2 * state.cells.real(norm + 1) + (1.0 - beta2) * state.cells.real(norm).min(f32::MAX / 2.0)
    }

    fn novograd<'t>(&mut self, novograd: &Novograd, lanes: &Lanes<'t>) -> [Real<'t>; LANES] {
        let &Lanes { state, weights, gradients, rate, .. } = lanes;
        let first = self.extra(state.tape, Extra::zeros("first_moment"));
        let before = first.reals::<LANES>(0);
        let second =
            self.by_segment(state.tape, |plan, index, _| plan.second_moment(state, novograd, plan.norms[index]));
        let length = second.sqrt() + self.real(state, novograd.epsilon.max(MIN_EPSILON));
        let beta1 = self.after_first_update(state, novograd.beta1);
        let decay = self.weight_decay(state, novograd.relative_decay, novograd.absolute_decay);
        let moments: [_; LANES] = from_fn(|i| beta1 * before[i] + (1.0 - beta1) * gradients[i] / length);
        first.set_reals(0, &moments);
        from_fn(|i| decay(weights[i], rate) - rate * moments[i])
    }

    /// `beta`, but 0 in the first update, so that a moment starts as its first sample.
    fn after_first_update<'t>(&mut self, state: State<'t>, beta: f32) -> Real<'t> {
        state.cells.int(cell::UPDATES).equals(0).select(0.0, self.real(state, beta))
    }

    /// Decoupled weight decay, as a function of a weight and its learning rate.
    fn weight_decay<'t>(
        &mut self,
        state: State<'t>,
        relative: f32,
        absolute: f32,
    ) -> impl Fn(Real<'t>, Real<'t>) -> Real<'t> + use<'t> {
        let decays = (relative > 0.0 || absolute > 0.0).then(|| [relative, absolute].map(|x| self.real(state, x)));
        move |w, rate| {
            decays.map_or(w, |[relative, absolute]| w - rate * (relative * w + w.lt(0.0).select(-absolute, absolute)))
        }
    }
}

/// Adam's bias correction for each count, up to the first at which it is 1: a load past the end gets the last. None if a
/// count saturates before that.
fn corrections(adam: &Adam) -> Option<Vec<f32>> {
    let remaining = |count: i32| [adam.beta1, adam.beta2].map(|beta| f64::from(beta).powi(count));
    let last = (1..0xffff).find(|&count| remaining(count).iter().all(|&share| share < 1e-8))?;
    let corrections = (1..=last).map(remaining).map(|[first, second]| ((1.0 - second).sqrt() / (1.0 - first)) as f32);
    // No rate is applied at a count of zero.
    Some([1.0].into_iter().chain(corrections).collect())
}

/// Whether these are the bits of ±0. A comparison of reals would be unreliable for the NaN of a faulty step.
fn is_zero(bits: Int<'_>) -> Flag<'_> {
    (bits << 1).equals(0)
}

fn is_sparse(rule: &Rule, segment: &Segment) -> bool {
    match rule {
        Rule::Adam(adam) => adam.skip_zero_grad_non_matrix_params && segment.tensor.role != Role::Network,
        Rule::Novograd(_) => segment.tensor.role == Role::Table,
        _ => false,
    }
}

/// What multiplies the learning rate of a segment; 0 if it is frozen.
fn rate_factor(rule: &Rule, segment: &Segment) -> f32 {
    let own = match (rule, segment.tensor.role) {
        (Rule::Adam(adam), Role::Network) => adam.optimize_matrix_params.into(),
        (Rule::Adam(adam), _) => f32::from(adam.optimize_non_matrix_params) * adam.non_matrix_learning_rate_factor,
        (Rule::Novograd(_), Role::Table) => 0.0,
        _ => 1.0,
    };
    own * segment.factor
}
