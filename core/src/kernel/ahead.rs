//! Looking a grid up in a launch of its own, ahead of the kernel that needs its features.
//!
//! That launch takes a level at a time, which then has the cache to itself, and runs many more threads than tiles leave
//! registers for. It hands [plain](Lookup::is_plain) features on as f16, and others as f32.

use std::collections::HashSet;
use std::sync::Arc;

use super::{Kernel, Lookup, Step, Value, lower};
use crate::grid::{Derivative, Interpolation};

impl Lookup {
    /// Whether it is of the features alone, without derivatives.
    pub fn is_plain(&self) -> bool {
        matches!(&self.features[..], [only] if only.derivative == Derivative::default())
    }
}

impl Kernel {
    /// The steps that compute the position of `lookup`, if it can be looked up ahead: it blends halves that go into
    /// tiles of halves, and its position depends on no tile or other lookup.
    pub fn steps_ahead_of(&self, lookup: &Lookup) -> Option<Vec<&Step>> {
        let (table, grid) = (&lookup.table, &lookup.table.layout);
        let is_rounded = self.half && !self.tiles.is_empty() && table.half && grid.features > 1;
        if !is_rounded || grid.interpolation == Interpolation::Nearest || self.has_arguments {
            return None;
        }
        let mut needed: HashSet<Value> = lookup.position.iter().copied().collect();
        let mut steps = Vec::new();
        for step in self.steps.iter().rev() {
            if matches!(step, Step::Let(binding) if needed.remove(&binding.value)) {
                needed.extend(step.values_read());
                steps.push(step);
            }
        }
        steps.reverse();
        needed.is_empty().then_some(steps)
    }

    /// Those [steps](Self::steps_ahead_of) as a kernel, whose results are the position. Its slots keep their names.
    pub fn position_of(&self, lookup: &Lookup) -> Option<Arc<Self>> {
        let kernel = Self {
            steps: self.steps_ahead_of(lookup)?.into_iter().cloned().collect(),
            results: lookup.position.clone(),
            slots: Vec::new(),
            tiles: Vec::new(),
            gradients: None,
            exact: false,
            settled: None,
            adam: None,
            ..*self
        };
        let slots: Vec<_> = self.slots.iter().map(|slot| (slot.name.clone(), slot.stride)).collect();
        lower::seal(kernel, &slots).ok().map(Arc::new)
    }
}
