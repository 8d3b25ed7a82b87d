//! Fitting a kernel to a device that cannot bind all its buffers.
//!
//! A kernel before it loads the values that it needs of some of them, and leaves them side by side in one.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Expr, Index, Kernel, Let, Slot, Step, Value, lower};
use crate::{Error, Result};

/// The slot of the packed values.
const PACKED: &str = "packed";

/// Two kernels that do what one did. Both call their buffers as it did, and one more `slot`, of `width` words a row.
pub(crate) struct Packed {
    pub first: Arc<Kernel>,
    /// It has fewer slots than the original, though perhaps still too many.
    pub second: Arc<Kernel>,
    pub slot: String,
    pub width: u32,
}

impl Kernel {
    /// How many slots it has too many for a device that binds `limit` buffers. A backend may want one of those for a
    /// kernel with grids or tiles.
    pub(crate) fn excess(&self, limit: u32) -> usize {
        (self.slots.len() + usize::from(self.has_primitives())).saturating_sub(limit as usize)
    }
}

impl Packed {
    pub fn new(kernel: &Kernel, limit: u32) -> Result<Self> {
        let mut candidates: Vec<_> = (0..kernel.slots.len() as u32).filter_map(|at| loads(kernel, Slot(at))).collect();
        candidates.sort_by_key(Vec::len);
        let (mut packed, mut emptied) = (Vec::new(), 0);
        for values in candidates {
            let more = [packed.clone(), values].concat();
            let is_needed = emptied <= kernel.excess(limit);
            if is_needed && cone(kernel, &more).is_some_and(|steps| slots_of(&steps) < limit as usize) {
                (packed, emptied) = (more, emptied + 1);
            }
        }
        let Some(mut steps) = cone(kernel, &packed).filter(|_| emptied > 1) else {
            let cause = format!("it uses {} buffers, and too few are only read to fit {limit}", kernel.slots.len());
            return Err(Error::invalid(format!("kernel {}: {cause}", kernel.label)));
        };

        let (slot, width) = (Slot(kernel.slots.len() as u32), packed.len() as u32);
        let name = format!("{PACKED}{}", slot.0);
        let declared: Vec<_> =
            kernel.slots.iter().map(|slot| (slot.name.clone(), slot.stride)).chain([(name.clone(), width)]).collect();
        steps.extend((0..).zip(&packed).map(|(column, &value)| Step::Store(slot, Index::This, column, value)));
        let blank = Kernel {
            slots: Vec::new(),
            steps: Vec::new(),
            results: Vec::new(),
            tiles: Vec::new(),
            adam: None,
            ..*kernel
        };
        let first = Kernel { label: "pack", steps, gradients: None, exact: false, half: false, ..blank };

        let unpack = |step: &Step| match step {
            Step::Let(own) if let Some(column) = packed.iter().position(|&value| value == own.value) => {
                Step::Let(Let { expr: Expr::Load(slot, Index::This, column as u32), ..*own })
            }
            other => other.clone(),
        };
        let steps = without_unused(kernel.steps.iter().map(unpack).collect());
        let second = Kernel {
            steps,
            tiles: kernel.tiles.clone(),
            slots: Vec::new(),
            results: Vec::new(),
            adam: None,
            ..*kernel
        };
        let [first, second] = [first, second].map(|kernel| lower::seal(kernel, &declared).map(Arc::new));
        Ok(Self { first: first?, second: second?, slot: name, width })
    }
}

/// What `kernel` loads from `slot`, if it does nothing else with it.
fn loads(kernel: &Kernel, slot: Slot) -> Option<Vec<Value>> {
    let is_parameters = |step: &Step| match step {
        Step::Gather(lookup) => lookup.table.slot == slot,
        Step::Dense { matrix, .. } => matrix.slot == slot,
        _ => false,
    };
    let is_factor = kernel.gradients.is_some_and(|gradients| gradients.factor.slot == slot);
    let load = |step: &Step| match *step {
        Step::Let(Let { value, expr: Expr::Load(from, ..), .. }) if from == slot => Some(value),
        _ => None,
    };
    let is_only_loaded =
        !(kernel.slots[slot.0 as usize].written || is_factor || kernel.steps.iter().any(is_parameters));
    is_only_loaded.then(|| kernel.steps.iter().filter_map(load).collect())
}

/// The steps that compute `values`, if all are scalar maths.
fn cone(kernel: &Kernel, values: &[Value]) -> Option<Vec<Step>> {
    let (mut needed, mut steps): (BTreeSet<_>, Vec<_>) = (values.iter().copied().collect(), Vec::new());
    for step in kernel.steps.iter().rev() {
        if matches!(step, Step::Let(own) if needed.remove(&own.value)) {
            needed.extend(step.values_read());
            steps.push(step.clone());
        }
    }
    steps.reverse();
    needed.is_empty().then_some(steps)
}

fn slots_of(steps: &[Step]) -> usize {
    let slot = |step: &Step| match *step {
        Step::Let(Let { expr: Expr::Load(slot, ..), .. }) => Some(slot),
        _ => None,
    };
    steps.iter().filter_map(slot).collect::<BTreeSet<_>>().len()
}

/// Drops the scalars that served only to index what is now packed.
fn without_unused(steps: Vec<Step>) -> Vec<Step> {
    let mut needed = BTreeSet::new();
    let is_used = |step: &Step| {
        let is_used = !matches!(step, Step::Let(own) if !needed.contains(&own.value));
        needed.extend(step.values_read().into_iter().filter(|_| is_used));
        is_used
    };
    let mut steps: Vec<_> = steps.into_iter().rev().filter(is_used).collect();
    steps.reverse();
    steps
}
