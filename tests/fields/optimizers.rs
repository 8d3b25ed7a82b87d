//! Every optimizer against its definition in f64: nested objects, as the format describes them, where the library has
//! fused kernels. Both are given the gradients that the device computed.

use hashfield::spec::*;
use hashfield::{Field, Trainer};
use hashfield_core::Device;

use crate::support::{Outcome, Rng, Suite, close, ensure, refused};
use crate::{matrices, near, random_array, random_field, small_grid, small_spec};

/// The flat vector of `small_spec(16)`, which has no padding: two matrices, then the table.
const TENSORS: [(&str, usize); 3] = [("network.0.weight", 256), ("network.1.weight", 256), ("encoding.table", 576)];

/// A step moves a weight by about 0.01. In f32, `1 - 0.999^k` is good to 10^-4 of that, and errors add over steps.
const TOLERANCE: f64 = 2e-5;

pub fn add(suite: &mut Suite) {
    for (name, optimizer) in cases() {
        suite.on_every_device(&format!("optimizer/{name}"), move |device| check(device, &optimizer));
    }
    suite.on_every_device("optimizer/quantized", quantized);
    suite.on_every_device("optimizer/impossible-parts", |device| {
        let start = |optimizer| Trainer::new(Field::new(device, &small_spec(16))?, Loss::L2, optimizer);
        let composite = |count, part| Optimizer::composite([(256, Optimizer::default()), (count, part)]);
        refused(start(composite(300, Optimizer::default())), "nested[1].n_params_to_optimize: is 300")?;
        refused(start(composite(256, Optimizer::default().ema(0.9))), "around the Composite")
    });
    suite.on_every_device("optimizer/unknown-group", |device| {
        let optimizer = Optimizer::default().freeze("net");
        refused(
            Trainer::new(Field::new(device, &small_spec(1))?, Loss::L2, &optimizer),
            "groups.net: matches no tensor",
        )
    });
}

/// Features keep within their codes' range, freeze a few at a time as the rate falls, and are then what inference reads.
fn quantized(device: &Device) -> Outcome {
    let (spec, rng) = (FieldSpec::new(3, small_grid().bits(2)).network(Network::new(16, 1), 1), &mut Rng::new(5));
    let mut trainer = Trainer::new(random_field(device, &spec, rng)?, Loss::L2, Adam::new(1e-3))?;
    let (inputs, targets) = (random_array(device, 256, 3, rng)?, random_array(device, 256, 1, rng)?);
    let mut inner_codes = Vec::new();
    for factor in [0.1, 1.0, 0.5, 0.05] {
        trainer.set_learning_rate_factor(factor)?;
        (0..2).try_for_each(|_| trainer.step(&inputs, &targets))?;
        let table = trainer.field().tensor("encoding.table")?;
        ensure(table.iter().all(|value| value.abs() <= 0.250_001), || "a feature is out of range".into())?;
        let count = |code: f32| table.iter().filter(|value| (value.abs() - code).abs() <= 1e-6).count();
        inner_codes.push((count(0.25 / 3.0), count(0.25 / 3.0) + count(0.25)));
    }
    let [(warming, _), (highest, _), (half, _), (last, all)] = inner_codes[..] else { unreachable!() };
    let is_gradual = warming + highest == 0 && 4 * half > last && 4 * half < 3 * last && all == TENSORS[2].1;
    ensure(is_gradual, || format!("the features at the inner codes and at any were {inner_codes:?}"))?;
    let mut twin = Field::new(device, &spec)?;
    twin.set_parameters(&trainer.field().parameters()?)?;
    near("the outputs", &trainer.field().infer(&inputs)?.to_vec()?, &twin.infer(&inputs)?.to_vec()?, 1e-6)
}

pub fn cases() -> Vec<(&'static str, Optimizer)> {
    let adam = || Adam::new(1e-2);
    let plain = || Optimizer::from(adam());
    let stairs = Decay::new(0.5).start(2).interval(2).end(5);
    let lookahead = || Wrapper::Lookahead { alpha: 0.3, steps: 3 };
    let on_gradients = Shampoo::new(1e-2).identity(0.5).cg_on_momentum(false).frobenius_normalization(false);
    let parts = [(256, Muon::new(0.02).into()), (256, Optimizer::from(Sgd::new(0.02)).decay(stairs)), (576, plain())];
    vec![
        ("adam", plain()),
        ("adam-l2", adam().l2_reg(0.5).non_matrix_l2_reg(0.2).non_matrix_learning_rate_factor(3.0).into()),
        ("adam-dense", adam().beta1(0.0).epsilon(0.1).skip_zero_grad_non_matrix_params(false).into()),
        // On the CPU, counts pass the end of the table of bias corrections; and no table would be long enough.
        ("adam-short-memory", adam().beta1(0.02).beta2(0.03).into()),
        ("adam-long-memory", adam().beta2(0.9999).into()),
        ("adam-decays", adam().relative_decay(2.0).absolute_decay(0.3).into()),
        ("adam-clipping", adam().gradient_clipping_magnitude(0.05).clipping_magnitude(0.3).into()),
        ("adabound", adam().beta2(0.5).adabound(true).into()),
        ("matrices-only", adam().optimize_non_matrix_params(false).into()),
        ("tables-only", adam().optimize_matrix_params(false).into()),
        ("groups", plain().freeze("network").group("network.1", 0.5).group("encoding", 2.0)),
        ("sgd", Sgd::new(0.02).l2_reg(0.5).into()),
        ("novograd", Novograd::new(0.1).beta2(0.8).relative_decay(0.1).into()),
        ("muon", Muon::new(1e-2).relative_decay(0.5).into()),
        ("shampoo", Shampoo::new(1e-2).identity(0.1).l2_reg(0.1).relative_decay(0.5).into()),
        ("shampoo-on-gradients", Optimizer::from(on_gradients).wrap(Wrapper::Batched(2)).ema(0.8)),
        ("composite", Optimizer::composite(parts).decay(stairs).ema(0.8)),
        ("composite-with-a-rest", Optimizer::composite([(256, Novograd::new(0.1).into()), (256, plain())])),
        ("ema-decay", plain().decay(stairs).ema(0.8)),
        ("average", plain().wrap(Wrapper::Average(3))),
        ("lookahead", plain().wrap(lookahead())),
        ("batched-inside", plain().wrap(Wrapper::Batched(2)).decay(stairs).ema(0.8)),
        ("batched-outside", plain().decay(stairs).ema(0.8).wrap(Wrapper::Batched(2))),
        ("all-averages", plain().wrap(lookahead()).wrap(Wrapper::Average(2)).ema(0.5)),
    ]
}

fn check(device: &Device, optimizer: &Optimizer) -> Outcome {
    let (rng, spec) = (&mut Rng::new(6), small_spec(16).precision(Precision::F16));
    let mut trainer = Trainer::new(random_field(device, &spec, rng)?, Loss::L2, optimizer)?;
    let mut weights: Vec<f64> = trainer.field().parameters()?.into_iter().map(f64::from).collect();
    let mut reference = Reference::new(optimizer, &weights);
    for step in 0..if matches!(optimizer.rule, Rule::Shampoo(_)) { 12 } else { 9 } {
        // So few rows leave most of the table without a gradient.
        let (x, dy) = (random_array(device, 3, 3, rng)?, random_array(device, 3, 16, rng)?);
        let field = trainer.field();
        field.backward(&field.forward(&x)?).outputs(&dy).run()?;
        let gradients: Vec<f64> = field.gradients()?.into_iter().map(f64::from).collect();
        let factor = if step < 7 { 1.0 } else { 0.5 };
        trainer.set_learning_rate_factor(factor)?;
        trainer.apply()?;
        reference.step(optimizer.wrappers.len(), &mut weights, &gradients, factor.into());

        let shown = reference.shown(optimizer.wrappers.len(), &weights);
        close(&format!("step {step}"), &trainer.field().parameters()?, &shown, TOLERANCE, 0.0)?;
        ensure(trainer.field().gradients()?.iter().all(|&g| g == 0.0), || "gradients were left".into())?;
    }

    // The half copies of both sets have followed.
    let (x, mut fresh) = (random_array(device, 40, 3, rng)?, Field::new(device, &spec)?);
    fresh.set_parameters(&trainer.field().parameters()?)?;
    near("inference", &trainer.field().infer(&x)?.to_vec()?, &fresh.infer(&x)?.to_vec()?, 0.0)?;
    fresh.set_parameters(&weights.iter().map(|&weight| weight as f32).collect::<Vec<_>>())?;
    near("training", &trainer.field().forward(&x)?.outputs().to_vec()?, &fresh.infer(&x)?.to_vec()?, 2e-3)
}

#[derive(Clone, Default)]
struct Moments {
    first: f64,
    second: f64,
    count: i32,
}

/// What a wrapper keeps.
#[derive(Clone)]
struct Memory {
    steps: u32,
    shown: Vec<f64>,
    history: Vec<Vec<f64>>,
}

struct Reference<'a> {
    spec: &'a Optimizer,
    updates: i32,
    moments: Vec<Moments>,
    matrices: [matrices::Memory; 3],
    memories: Vec<Memory>,
}

impl<'a> Reference<'a> {
    fn new(spec: &'a Optimizer, weights: &[f64]) -> Self {
        let memory = Memory { steps: 0, shown: weights.to_vec(), history: Vec::new() };
        Self {
            spec,
            updates: 0,
            matrices: Default::default(),
            moments: vec![Moments::default(); weights.len()],
            memories: vec![memory; spec.wrappers.len()],
        }
    }

    /// What the `depth` innermost wrappers give to inference.
    fn shown(&self, depth: usize, weights: &[f64]) -> Vec<f64> {
        let shows = |wrapper: &Wrapper| !matches!(wrapper, Wrapper::Decay(_) | Wrapper::Batched(_));
        self.spec.wrappers[..depth].iter().rposition(shows).map_or(weights, |at| &self.memories[at].shown).to_vec()
    }

    fn step(&mut self, depth: usize, weights: &mut [f64], gradients: &[f64], factor: f64) {
        let Some(inner) = depth.checked_sub(1) else {
            return self.update(weights, gradients, factor);
        };
        let (done, length) = (self.memories[inner].steps, weights.len());
        self.memories[inner].steps += 1;
        let mean = |vectors: &[Vec<f64>], count: u32| -> Vec<f64> {
            (0..length)
                .map(|at| vectors.iter().rev().take(count as usize).map(|v| v[at]).sum::<f64>() / f64::from(count))
                .collect()
        };
        match self.spec.wrappers[inner] {
            ref decay @ Wrapper::Decay(_) => {
                return self.step(inner, weights, gradients, factor * decayed(decay, done));
            }
            Wrapper::Batched(count) => {
                self.memories[inner].history.push(gradients.to_vec());
                if (done + 1).is_multiple_of(count) {
                    self.step(inner, weights, &mean(&self.memories[inner].history, count), factor);
                }
                return;
            }
            _ => self.step(inner, weights, gradients, factor),
        }
        let (below, memory) = (self.shown(inner, weights), &mut self.memories[inner]);
        match self.spec.wrappers[inner] {
            Wrapper::Ema(decay) => {
                let (d, n) = (f64::from(decay), done as i32 + 1);
                let average = |(e, w): (&f64, f64)| (d * (1.0 - d.powi(n - 1)) * e + (1.0 - d) * w) / (1.0 - d.powi(n));
                memory.shown = memory.shown.iter().zip(below).map(average).collect();
            }
            Wrapper::Average(count) => {
                memory.history.push(below);
                memory.shown = mean(&memory.history, count);
            }
            Wrapper::Lookahead { alpha, steps } if (done + 1).is_multiple_of(steps) => {
                for (slow, fast) in memory.shown.iter_mut().zip(weights) {
                    *slow = (1.0 - f64::from(alpha)) * *slow + f64::from(alpha) * *fast;
                    *fast = *slow;
                }
            }
            _ => {}
        }
    }

    fn update(&mut self, weights: &mut [f64], gradients: &[f64], factor: f64) {
        self.updates += 1;
        let mut start = 0;
        for (index, (name, length)) in TENSORS.into_iter().enumerate() {
            let range = start..start + length;
            start = range.end;
            let group = self.spec.groups.iter().filter(|g| name.starts_with(&g.name)).max_by_key(|g| g.name.len());
            // In these trials a composite's parts are single tensors.
            let (rule, decays) = match &self.spec.rule {
                Rule::Composite(parts) if index >= parts.len() => continue,
                Rule::Composite(parts) => (&parts[index].1.rule, &parts[index].1.wrappers[..]),
                rule => (rule, &[][..]),
            };
            let factor =
                decays.iter().fold(factor, |factor, wrapper| factor * decayed(wrapper, self.updates as u32 - 1));
            let rate = factor * f64::from(rule.learning_rate() * group.map_or(1.0, |g| g.learning_rate_factor));
            let (matrix, norm) =
                (name.starts_with("network"), gradients[range.clone()].iter().map(|g| g * g).sum::<f64>());
            let (own, memory) = (&gradients[range.clone()], &mut self.matrices[index]);
            let steps = match rule {
                Rule::Muon(spec) if matrix => memory.muon(spec, own),
                Rule::Shampoo(spec) if matrix => memory.shampoo(spec, self.updates, &weights[range.clone()], own),
                _ => Vec::new(),
            };
            for (place, at) in range.enumerate() {
                let (w, g, moments) = (&mut weights[at], gradients[at], &mut self.moments[at]);
                match rule {
                    Rule::Muon(Muon { relative_decay, .. }) | Rule::Shampoo(Shampoo { relative_decay, .. })
                        if matrix =>
                    {
                        *w -= rate * (f64::from(*relative_decay) * *w + steps[place]);
                    }
                    Rule::Muon(spec) => {
                        let rest = Adam::new(0.0).beta2(0.99).epsilon(1e-15).relative_decay(spec.relative_decay);
                        adam(&rest, false, rate, self.updates, w, g, moments);
                    }
                    Rule::Shampoo(spec) => {
                        let rest = Adam::new(0.0).beta2(0.99).l2_reg(spec.l2_reg).relative_decay(spec.relative_decay);
                        adam(&rest, true, rate, self.updates, w, g, moments);
                    }
                    Rule::Adam(spec) => adam(spec, matrix, rate, self.updates, w, g, moments),
                    Rule::Sgd(spec) => *w -= rate * (g + f64::from(spec.l2_reg) * *w),
                    Rule::Novograd(spec) if matrix => {
                        let [beta1, beta2] =
                            [spec.beta1, spec.beta2].map(|b| if self.updates == 1 { 0.0 } else { f64::from(b) });
                        moments.second = beta2 * moments.second + (1.0 - beta2) * norm;
                        moments.first = beta1 * moments.first
                            + (1.0 - beta1) * g / (moments.second.sqrt() + f64::from(spec.epsilon));
                        *w -= rate * (f64::from(spec.relative_decay) * *w + moments.first);
                    }
                    _ => {}
                }
            }
        }
    }
}

/// What a wrapper multiplies the rate by, once so many steps are `done`.
fn decayed(wrapper: &Wrapper, done: u32) -> f64 {
    let &Wrapper::Decay(Decay { base, start, interval, end, .. }) = wrapper else { return 1.0 };
    f64::from(base).powi((start..=end.min(done)).step_by(interval as usize).count() as i32)
}

fn adam(spec: &Adam, matrix: bool, rate: f64, step: i32, w: &mut f64, g: f64, moments: &mut Moments) {
    let (trained, l2, factor) = match matrix {
        true => (spec.optimize_matrix_params, spec.l2_reg, 1.0),
        false => (spec.optimize_non_matrix_params, spec.non_matrix_l2_reg, spec.non_matrix_learning_rate_factor),
    };
    if !trained || (!matrix && g == 0.0 && spec.skip_zero_grad_non_matrix_params) {
        return;
    }
    let clip = |x: f64, limit: f32| if limit > 0.0 { x.clamp(-f64::from(limit), limit.into()) } else { x };
    let (beta1, beta2) = (f64::from(spec.beta1), f64::from(spec.beta2));
    let g = clip(g + f64::from(l2) * *w, spec.gradient_clipping_magnitude);
    moments.first = beta1 * moments.first + (1.0 - beta1) * g;
    moments.second = beta2 * moments.second + (1.0 - beta2) * g * g;
    moments.count += 1;
    let rate = rate * f64::from(factor) * (1.0 - beta2.powi(moments.count)).sqrt() / (1.0 - beta1.powi(moments.count));
    let mut rho = rate / (moments.second.sqrt() + f64::from(spec.epsilon));
    if spec.adabound {
        let progress = (1.0 - beta2) * f64::from(step);
        rho = rho.clamp(0.1 - 0.1 / (progress + 1.0), 0.1 + 0.1 / progress);
    }
    let decayed =
        (1.0 - f64::from(spec.relative_decay) * rate) * *w - f64::from(spec.absolute_decay) * rate * w.signum();
    *w = clip(decayed - rho * moments.first, spec.clipping_magnitude);
}
