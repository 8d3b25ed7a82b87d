//! Optimizers: an update rule, the wrappers around it, and exceptions for groups of parameters.

use std::mem::discriminant;

use super::{Muon, Shampoo, join, positive, require, within};
use crate::{Error, Result};

/// How gradients become new parameters.
///
/// ```
/// use hashfield::spec::{Adam, Decay, Optimizer};
///
/// let optimizer = Optimizer::from(Adam::new(1e-2).beta2(0.99).epsilon(1e-15))
///     .decay(Decay::new(0.33).start(20_000))
///     .ema(0.95)
///     .freeze("encoding");
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Optimizer {
    /// The update itself.
    pub rule: Rule,
    /// What surrounds it, innermost first; at most one of each kind.
    pub wrappers: Vec<Wrapper>,
    /// Parameters with a rate of their own. Where groups overlap, the one with the longer name decides.
    pub groups: Vec<Group>,
}

impl Optimizer {
    /// An optimizer for each of some consecutive parts of the flat vector, given by their lengths. Parts hold whole tensors,
    /// and what they leave is not trained. Each may have its own [decay](Self::decay), and no other wrapper or group.
    pub fn composite(parts: impl IntoIterator<Item = (usize, Self)>) -> Self {
        Self { rule: Rule::Composite(parts.into_iter().collect()), wrappers: Vec::new(), groups: Vec::new() }
    }

    /// Wraps the optimizer in [`Wrapper::Decay`].
    #[must_use]
    pub fn decay(self, decay: Decay) -> Self {
        self.wrap(Wrapper::Decay(decay))
    }

    /// Wraps the optimizer in [`Wrapper::Ema`].
    #[must_use]
    pub fn ema(self, decay: f32) -> Self {
        self.wrap(Wrapper::Ema(decay))
    }

    /// Adds `wrapper` outside those already there.
    #[must_use]
    pub fn wrap(mut self, wrapper: Wrapper) -> Self {
        self.wrappers.push(wrapper);
        self
    }

    /// Multiplies the learning rate of a part (`encoding`) or tensor (`network.0.weight`) by `factor`.
    #[must_use]
    pub fn group(mut self, name: impl Into<String>, factor: f32) -> Self {
        let name = name.into();
        self.groups.retain(|group| group.name != name);
        self.groups.push(Group { name, learning_rate_factor: factor });
        self.groups.sort_by(|a, b| a.name.cmp(&b.name));
        self
    }

    /// Keeps a part or tensor as it is.
    #[must_use]
    pub fn freeze(self, name: impl Into<String>) -> Self {
        self.group(name, 0.0)
    }

    /// Checks every value. `path` is the optimizer's key.
    pub fn validate(&self, path: &str) -> Result<()> {
        for group in &self.groups {
            let path = join(path, &format!("groups.{}", group.name));
            non_negative(&path, &[("learning_rate_factor", group.learning_rate_factor)])?;
        }
        let mut path = path.to_owned();
        for (index, wrapper) in self.wrappers.iter().enumerate().rev() {
            if self.wrappers[..index].iter().any(|inner| discriminant(inner) == discriminant(wrapper)) {
                return Err(Error::config(join(&path, "otype"), "is nested in itself, but may appear only once"));
            }
            wrapper.validate(&path)?;
            path = join(&path, "nested");
        }
        self.rule.validate(&path)
    }
}

impl From<&Optimizer> for Optimizer {
    fn from(optimizer: &Self) -> Self {
        optimizer.clone()
    }
}

impl Default for Optimizer {
    fn default() -> Self {
        Adam::new(1e-3).into()
    }
}

/// The update of one step.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Rule {
    /// See [`Adam`].
    Adam(Adam),
    /// See [`Sgd`].
    Sgd(Sgd),
    /// See [`Novograd`].
    Novograd(Novograd),
    /// See [`Muon`].
    Muon(Muon),
    /// See [`Shampoo`].
    Shampoo(Shampoo),
    /// See [`Optimizer::composite`].
    Composite(Vec<(usize, Optimizer)>),
}

macro_rules! rules {
    ($($rule:ident),*) => {$(
        impl From<$rule> for Optimizer {
            fn from(rule: $rule) -> Self {
                Self { rule: Rule::$rule(rule), wrappers: Vec::new(), groups: Vec::new() }
            }
        }
    )*};
}
rules!(Adam, Sgd, Novograd, Muon, Shampoo);

impl Rule {
    /// The learning rate before any decay. A composite's is 1, and multiplies those of its parts.
    pub fn learning_rate(&self) -> f32 {
        match self {
            Self::Adam(rule) => rule.learning_rate,
            Self::Sgd(rule) => rule.learning_rate,
            Self::Novograd(rule) => rule.learning_rate,
            Self::Muon(rule) => rule.learning_rate,
            Self::Shampoo(rule) => rule.learning_rate,
            Self::Composite(_) => 1.0,
        }
    }

    fn validate(&self, path: &str) -> Result<()> {
        non_negative(path, &[("learning_rate", self.learning_rate())])?;
        let moments = |beta1, beta2, epsilon, relative, absolute| {
            fraction(path, "beta1", beta1)?;
            fraction(path, "beta2", beta2)?;
            non_negative(path, &[("epsilon", epsilon), ("relative_decay", relative), ("absolute_decay", absolute)])
        };
        match self {
            Self::Muon(muon) => fraction(path, "momentum", muon.momentum).and(Self::Adam(muon.adam()).validate(path)),
            Self::Shampoo(shampoo) => shampoo.validate(path).and(Self::Adam(shampoo.adam()).validate(path)),
            Self::Composite(parts) => {
                require(
                    path,
                    "nested",
                    format_args!("{} long", parts.len()),
                    (1..=64).contains(&parts.len()),
                    "from 1 to 64 long",
                )?;
                parts.iter().enumerate().try_for_each(|(index, (_, part))| {
                    let path = join(path, &format!("nested[{index}]"));
                    if !part.groups.is_empty() || part.wrappers.iter().any(|it| !matches!(it, Wrapper::Decay(_))) {
                        let cause = "may be wrapped in ExponentialDecay alone; put other wrappers, and groups, around the Composite";
                        return Err(Error::config(path, cause));
                    }
                    part.validate(&path)
                })
            }
            Self::Sgd(sgd) => non_negative(path, &[("l2_reg", sgd.l2_reg)]),
            Self::Novograd(r) => moments(r.beta1, r.beta2, r.epsilon, r.relative_decay, r.absolute_decay),
            Self::Adam(r) => {
                moments(r.beta1, r.beta2, r.epsilon, r.relative_decay, r.absolute_decay)?;
                let values = [
                    ("l2_reg", r.l2_reg),
                    ("non_matrix_l2_reg", r.non_matrix_l2_reg),
                    ("non_matrix_learning_rate_factor", r.non_matrix_learning_rate_factor),
                    ("gradient_clipping_magnitude", r.gradient_clipping_magnitude),
                    ("clipping_magnitude", r.clipping_magnitude),
                ];
                non_negative(path, &values)
            }
        }
    }
}

/// Adam, with a step count per scalar. "Matrix" parameters are a network's weights; the rest are "non-matrix".
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Adam {
    /// The step size.
    pub learning_rate: f32,
    /// The decay of the first moment. Default 0.9.
    pub beta1: f32,
    /// The decay of the second moment. Default 0.999.
    pub beta2: f32,
    /// Added to the root of the second moment, before its bias is corrected. Default 1e-8.
    pub epsilon: f32,
    /// This multiple of a matrix weight joins its gradient. Default 1e-8.
    pub l2_reg: f32,
    /// The same for other parameters. Default 0.
    pub non_matrix_l2_reg: f32,
    /// Multiplies the step size of non-matrix parameters. Default 1.
    pub non_matrix_learning_rate_factor: f32,
    /// Decoupled weight decay, in proportion to the weight. Default 0.
    pub relative_decay: f32,
    /// Decoupled weight decay by a constant amount. Default 0.
    pub absolute_decay: f32,
    /// Each gradient is limited to this magnitude, unless it is 0.
    pub gradient_clipping_magnitude: f32,
    /// Each weight is limited to this magnitude, unless it is 0.
    pub clipping_magnitude: f32,
    /// Whether the step size is confined to bounds that close in on 0.1 (Luo et al. 2019).
    pub adabound: bool,
    /// Whether matrix parameters are trained. Default true.
    pub optimize_matrix_params: bool,
    /// Whether other parameters are trained. Default true.
    pub optimize_non_matrix_params: bool,
    /// Whether a non-matrix scalar with a zero gradient keeps its value, moments and count. Default true.
    pub skip_zero_grad_non_matrix_params: bool,
}

impl Adam {
    /// Adam with this learning rate.
    pub fn new(learning_rate: f32) -> Self {
        Self {
            learning_rate,
            beta1: 0.9,
            beta2: 0.999,
            epsilon: 1e-8,
            l2_reg: 1e-8,
            non_matrix_l2_reg: 0.0,
            non_matrix_learning_rate_factor: 1.0,
            relative_decay: 0.0,
            absolute_decay: 0.0,
            gradient_clipping_magnitude: 0.0,
            clipping_magnitude: 0.0,
            adabound: false,
            optimize_matrix_params: true,
            optimize_non_matrix_params: true,
            skip_zero_grad_non_matrix_params: true,
        }
    }

    setters! {
        beta1: f32,
        beta2: f32,
        epsilon: f32,
        l2_reg: f32,
        non_matrix_l2_reg: f32,
        non_matrix_learning_rate_factor: f32,
        relative_decay: f32,
        absolute_decay: f32,
        gradient_clipping_magnitude: f32,
        clipping_magnitude: f32,
        adabound: bool,
        optimize_matrix_params: bool,
        optimize_non_matrix_params: bool,
        skip_zero_grad_non_matrix_params: bool,
    }
}

/// Gradient descent without momentum.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Sgd {
    /// The step size.
    pub learning_rate: f32,
    /// This multiple of each parameter joins its gradient. Default 1e-8.
    pub l2_reg: f32,
}

impl Sgd {
    /// Gradient descent with this learning rate.
    pub fn new(learning_rate: f32) -> Self {
        Self { learning_rate, l2_reg: 1e-8 }
    }

    setters!(l2_reg: f32);
}

/// Novograd (Ginsburg et al. 2019): one second moment per tensor. It leaves grids as they are.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Novograd {
    /// The step size.
    pub learning_rate: f32,
    /// The decay of the first moment. Default 0.9.
    pub beta1: f32,
    /// The decay of the second moment. Default 0.999.
    pub beta2: f32,
    /// Added to the root of the second moment. Default 1e-8.
    pub epsilon: f32,
    /// Decoupled weight decay, in proportion to the weight. Default 0.
    pub relative_decay: f32,
    /// Decoupled weight decay by a constant amount. Default 0.
    pub absolute_decay: f32,
}

impl Novograd {
    /// Novograd with this learning rate.
    pub fn new(learning_rate: f32) -> Self {
        Self { learning_rate, beta1: 0.9, beta2: 0.999, epsilon: 1e-8, relative_decay: 0.0, absolute_decay: 0.0 }
    }

    setters!(beta1: f32, beta2: f32, epsilon: f32, relative_decay: f32, absolute_decay: f32);
}

/// Something done around the update.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Wrapper {
    /// The learning rate falls in stairs.
    Decay(Decay),
    /// Inference uses a moving average of the weights with this decay, corrected for its start at zero.
    Ema(f32),
    /// Inference uses the mean of the weights after this many last steps, up to 1024.
    Average(u32),
    /// What is inside takes one step on the mean of this many gradients.
    Batched(u32),
    /// Every `steps` steps, slow weights move by `alpha` towards the trained ones, which restart from there.
    /// Inference uses the slow weights (Zhang et al. 2019).
    Lookahead {
        /// How far the slow weights move, from 0 to 1.
        alpha: f32,
        /// How often.
        steps: u32,
    },
}

impl Wrapper {
    fn validate(&self, path: &str) -> Result<()> {
        match *self {
            Self::Decay(Decay { base, interval, .. }) => {
                positive(path, "decay_base", base)?;
                within(path, "decay_interval", interval, 1..=u32::MAX)
            }
            Self::Ema(decay) => fraction(path, "decay", decay),
            Self::Average(samples) => within(path, "n_samples", samples, 1..=1024),
            Self::Batched(batches) => within(path, "batch_size_multiplier", batches, 1..=1 << 20),
            Self::Lookahead { alpha, steps } => {
                within(path, "alpha", alpha, 0.0..=1.0)?;
                within(path, "n_steps", steps, 1..=1 << 20)
            }
        }
    }
}

/// The learning rate is multiplied by `base` once `start + j * interval` steps are done, for every `j` from 0.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Decay {
    /// The factor of each stair.
    pub base: f32,
    /// Where the first stair is. Default 10,000.
    pub start: u32,
    /// The steps between stairs. Default 10,000.
    pub interval: u32,
    /// There is no stair after this step. Default 10,000,000.
    pub end: u32,
}

impl Decay {
    /// Stairs of factor `base`.
    pub fn new(base: f32) -> Self {
        Self { base, start: 10_000, interval: 10_000, end: 10_000_000 }
    }

    setters!(start: u32, interval: u32, end: u32);
}

/// Parameters with a rate of their own. Made by [`Optimizer::group`] and [`Optimizer::freeze`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Group {
    /// A tensor's name, or its beginning up to a dot.
    pub name: String,
    /// Multiplies the learning rate. At 0 the group is frozen: neither its weights nor their moments change.
    pub learning_rate_factor: f32,
}

pub(super) fn non_negative(path: &str, values: &[(&str, f32)]) -> Result<()> {
    values.iter().try_for_each(|&(key, x)| require(path, key, x, x.is_finite() && x >= 0.0, "finite and not negative"))
}

pub(super) fn fraction(path: &str, key: &str, value: f32) -> Result<()> {
    require(path, key, value, (0.0..1.0).contains(&value), "at least 0 and below 1")
}
