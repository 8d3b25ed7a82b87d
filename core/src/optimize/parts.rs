//! Which rule steps which tensor.

use super::OPTIMIZER;
use crate::model::{Layout, Role, Tensor};
use crate::spec::{Decay, Optimizer, Rule, Sgd, Wrapper};
use crate::{Error, Result};

/// What steps some tensors.
#[derive(Clone, PartialEq)]
pub(super) struct Part {
    /// Never a composite. Muon and Shampoo get only matrices.
    pub rule: Rule,
    /// What multiplies the run's learning rate, inside a composite.
    pub factor: f32,
    pub decays: Vec<Decay>,
}

/// Consecutive tensors that the optimizer treats alike.
pub(super) struct Segment<'a> {
    pub tensors: &'a [Tensor],
    /// The first of them.
    pub tensor: &'a Tensor,
    /// The number of their [`Part`].
    pub part: usize,
    /// What their group multiplies the learning rate by.
    pub factor: f32,
}

pub(super) fn divide<'a>(layout: &'a Layout, spec: &Optimizer) -> Result<(Vec<Part>, Vec<Segment<'a>>)> {
    if let Some(group) = spec.groups.iter().find(|group| !layout.tensors().iter().any(|t| t.is_in(&group.name))) {
        let cause = format!("matches no tensor; there are {}", layout.names());
        return Err(Error::config(format!("{OPTIMIZER}.groups.{}", group.name), cause));
    }
    let starts: Vec<_> = layout.flat_ranges().map(|(_, range)| range.start).chain([layout.flat_len()]).collect();
    check_ends(&spec.rule, 0, &starts, OPTIMIZER)?;

    let (mut parts, mut owners) = (Vec::new(), Vec::new());
    for (tensor, range) in layout.flat_ranges() {
        let part = Part { rule: spec.rule.clone(), factor: 1.0, decays: Vec::new() }.narrowed(tensor, range.start);
        if !parts.contains(&part) {
            parts.push(part.clone());
        }
        owners.push((tensor.offset, parts.iter().position(|known| *known == part).expect("it was just added")));
    }
    let part = |tensor: &Tensor| owners.iter().find(|owner| owner.0 == tensor.offset).map_or(0, |owner| owner.1);
    let group = |tensor: &Tensor| spec.groups.iter().filter(|g| tensor.is_in(&g.name)).max_by_key(|g| g.name.len());
    let class = |it: &Tensor| (it.role == Role::Network, it.bits, part(it), group(it).map(|group| &group.name));
    let alike = |a: &Tensor, b: &Tensor| class(a) == class(b) && !matches!(parts[part(a)].rule, Rule::Novograd(_));
    let segment = |tensors: &'a [Tensor]| {
        let tensor = &tensors[0];
        Segment { tensors, tensor, part: part(tensor), factor: group(tensor).map_or(1.0, |g| g.learning_rate_factor) }
    };
    let segments = layout.tensors().chunk_by(alike).map(segment).collect();
    Ok((parts, segments))
}

impl Part {
    /// What steps `tensor`, which starts so far into this part's parameters.
    fn narrowed(mut self, tensor: &Tensor, mut start: usize) -> Self {
        let is_matrix = tensor.role == Role::Network && tensor.shape.len() == 2;
        let rule = match self.rule {
            Rule::Muon(muon) if !is_matrix => Rule::Adam(muon.adam()),
            Rule::Shampoo(shampoo) if !is_matrix => Rule::Adam(shampoo.adam()),
            Rule::Composite(parts) => {
                for (count, Optimizer { rule, wrappers, .. }) in parts {
                    if start < count {
                        let decay = |wrapper| if let Wrapper::Decay(decay) = wrapper { Some(decay) } else { None };
                        self.decays.extend(wrappers.into_iter().filter_map(decay));
                        return Self { factor: rule.learning_rate(), rule, decays: self.decays }
                            .narrowed(tensor, start);
                    }
                    start -= count;
                }
                return Self { rule: Rule::Sgd(Sgd::new(0.0)), factor: 0.0, decays: Vec::new() };
            }
            rule => rule,
        };
        Self { rule, ..self }
    }
}

/// Fails unless each part of a composite that begins at `end` ends where a tensor `starts`.
fn check_ends(rule: &Rule, mut end: usize, starts: &[usize], path: &str) -> Result<()> {
    let Rule::Composite(parts) = rule else { return Ok(()) };
    parts.iter().enumerate().try_for_each(|(index, (count, part))| {
        let path = format!("{path}.nested[{index}]");
        check_ends(&part.rule, end, starts, &path)?;
        let lengths: Vec<_> = starts.iter().filter_map(|start| start.checked_sub(end)).collect();
        if !lengths.contains(count) {
            let cause = format!("is {count}, but must cover whole tensors: one of {lengths:?}");
            return Err(Error::config(format!("{path}.n_params_to_optimize"), cause));
        }
        end += count;
        Ok(())
    })
}
