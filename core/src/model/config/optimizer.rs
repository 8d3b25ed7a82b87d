//! The `optimizer` section.

use serde_json::{Value, json};

use super::{Place, Section, Setting};
use crate::Result;
use crate::spec::{Adam, Decay, Muon, Novograd, Optimizer, Rule, Sgd, Shampoo, Wrapper};

/// Reads and writes a rule whose fields are named like its keys.
macro_rules! rule {
    ($type:ident, $otype:literal: $($key:ident),*) => {
        impl $type {
            fn read(section: &mut Section) -> Result<Optimizer> {
                let default = Self::new(1e-3);
                Ok(Self { $($key: section.or(stringify!($key), default.$key)?),* }.into())
            }

            fn write(&self) -> Value {
                let mut value = json!({ "otype": $otype });
                $(value[stringify!($key)] = self.$key.write();)*
                value
            }
        }
    };
}

rule!(Sgd, "SGD": learning_rate, l2_reg);
rule!(Novograd, "Novograd": learning_rate, beta1, beta2, epsilon, relative_decay, absolute_decay);
rule!(Adam, "Adam": learning_rate, beta1, beta2, epsilon, l2_reg, non_matrix_l2_reg, non_matrix_learning_rate_factor,
    relative_decay, absolute_decay, gradient_clipping_magnitude, clipping_magnitude, adabound,
    optimize_matrix_params, optimize_non_matrix_params, skip_zero_grad_non_matrix_params);
rule!(Muon, "Muon": learning_rate, momentum, beta1, beta2, epsilon, relative_decay);
rule!(Shampoo, "Shampoo": learning_rate, beta1, beta2, beta3, beta_shampoo, epsilon, identity, l2_reg, relative_decay,
    absolute_decay, cg_on_momentum, frobenius_normalization);

type Reader = fn(&mut Section) -> Result<Optimizer>;

const TYPES: &[(&str, Reader)] = &[
    ("Adam", Adam::read),
    ("SGD", Sgd::read),
    ("Novograd", Novograd::read),
    ("Muon", Muon::read),
    ("Shampoo", Shampoo::read),
    ("Composite", |s| {
        let (parts, place) = s.raw("nested").ok_or_else(|| s.place().key("nested").error("is missing"))?;
        let part = |part: &mut Section| Ok((part.required("n_params_to_optimize")?, optimizer(part)?));
        place.array(parts, |value, place| place.object(value, part)).map(Optimizer::composite)
    }),
    ("Ema", |s| {
        // The average is always kept in f32.
        s.get::<bool>("full_precision")?;
        Ok(nested(s)?.ema(s.or("decay", 0.99)?))
    }),
    ("ExponentialDecay", |s| {
        let default = Decay::new(0.1);
        Ok(nested(s)?.decay(Decay {
            base: s.or("decay_base", default.base)?,
            start: s.or("decay_start", default.start)?,
            interval: s.or("decay_interval", default.interval)?,
            end: s.or("decay_end", default.end)?,
        }))
    }),
    ("Average", |s| Ok(nested(s)?.wrap(Wrapper::Average(s.or("n_samples", 128)?)))),
    ("Batched", |s| Ok(nested(s)?.wrap(Wrapper::Batched(s.or("batch_size_multiplier", 16)?)))),
    ("Lookahead", |s| {
        Ok(nested(s)?.wrap(Wrapper::Lookahead { alpha: s.or("alpha", 0.5)?, steps: s.or("n_steps", 16)? }))
    }),
];

fn optimizer(section: &mut Section) -> Result<Optimizer> {
    let mut optimizer = section.otype(TYPES)?(section)?;
    if let Some((groups, place)) = section.raw("groups") {
        let named = groups.as_object().filter(|named| named.len() <= 1024);
        for (name, group) in named.ok_or_else(|| place.mismatch(groups, "an object of at most 1024 groups"))? {
            let factor = place.key(name).object(group, |group| {
                let factor = group.or("learning_rate_factor", 1.0)?;
                Ok(if group.or("frozen", false)? { 0.0 } else { factor })
            })?;
            optimizer = optimizer.group(name, factor);
        }
    }
    Ok(optimizer)
}

fn nested(section: &mut Section) -> Result<Optimizer> {
    section.raw("nested").map_or_else(|| Ok(Optimizer::default()), |(value, place)| place.object(value, optimizer))
}

impl Setting for Optimizer {
    fn read(value: &Value, place: &Place) -> Result<Self> {
        let optimizer = place.object(value, optimizer)?;
        optimizer.validate(place.path())?;
        Ok(optimizer)
    }

    fn write(&self) -> Value {
        let rule = match &self.rule {
            Rule::Adam(rule) => rule.write(),
            Rule::Sgd(rule) => rule.write(),
            Rule::Novograd(rule) => rule.write(),
            Rule::Muon(rule) => rule.write(),
            Rule::Shampoo(rule) => rule.write(),
            Rule::Composite(parts) => {
                let part = |(count, part): &(usize, Self)| {
                    let mut value = part.write();
                    value["n_params_to_optimize"] = (*count).into();
                    value
                };
                json!({ "otype": "Composite", "nested": parts.iter().map(part).collect::<Value>() })
            }
        };
        let mut value = self.wrappers.iter().fold(rule, |nested, wrapper| match wrapper {
            Wrapper::Decay(decay) => json!({
                "otype": "ExponentialDecay",
                "decay_base": decay.base.write(),
                "decay_start": decay.start,
                "decay_interval": decay.interval,
                "decay_end": decay.end,
                "nested": nested,
            }),
            Wrapper::Ema(decay) => json!({ "otype": "Ema", "decay": decay.write(), "nested": nested }),
            Wrapper::Average(samples) => json!({ "otype": "Average", "n_samples": samples, "nested": nested }),
            Wrapper::Batched(count) => json!({ "otype": "Batched", "batch_size_multiplier": count, "nested": nested }),
            Wrapper::Lookahead { alpha, steps } => {
                json!({ "otype": "Lookahead", "alpha": alpha.write(), "n_steps": steps, "nested": nested })
            }
        });
        for group in &self.groups {
            value["groups"][&group.name] = json!({ "learning_rate_factor": group.learning_rate_factor.write() });
        }
        value
    }
}
