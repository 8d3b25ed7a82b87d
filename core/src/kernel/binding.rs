//! Slots that know their buffers, and what a backward pass must know of them.

use std::any::Any;
use std::sync::Arc;

use super::tape::{Effect, Node};
use super::{Expr, Index, Int, Real, Slot, Tape, Value};
use crate::View;

/// A real that was loaded from an array which can have a gradient.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Read {
    pub slot: Slot,
    pub index: Index,
    /// Among the values of the whole row.
    pub column: u32,
    pub value: Value,
}

#[derive(Clone, Default)]
pub(super) struct Bindings {
    views: Vec<(Slot, View)>,
    /// Whatever owns them: arrays and models, which the layers above know.
    owners: Vec<Arc<dyn Any + Send + Sync>>,
    reads: Vec<Read>,
    /// The buffer of the parameters that are being trained.
    trained: Option<u64>,
    /// The slots of all other parameters.
    pub frozen: Vec<Slot>,
}

impl Tape {
    /// The slot of `view`. Its `name` gets a number if another view has it.
    pub(crate) fn bind(&self, name: &str, view: &View, stride: u32) -> Slot {
        let recording = self.0.borrow();
        let suits =
            |(slot, other): &&(Slot, View)| other == view && recording.slots[slot.0 as usize].1 == stride.max(1);
        if let Some(&(slot, _)) = recording.bindings.views.iter().find(suits) {
            return slot;
        }
        let taken =
            recording.slots.iter().filter(|(other, _)| other.trim_end_matches(char::is_numeric) == name).count();
        drop(recording);
        let slot = self.slot(&if taken == 0 { name.into() } else { format!("{name}{taken}") }, stride);
        self.0.borrow_mut().bindings.views.push((slot, view.clone()));
        slot
    }

    /// The bound views, by the names of their slots.
    pub(crate) fn views(&self) -> Vec<(String, View)> {
        let recording = self.0.borrow();
        let named = |(slot, view): &(Slot, View)| (recording.slots[slot.0 as usize].0.clone(), view.clone());
        recording.bindings.views.iter().map(named).collect()
    }

    /// The view and the stride of a bound slot.
    pub(crate) fn view(&self, slot: Slot) -> (View, u32) {
        let recording = self.0.borrow();
        let (_, view) = recording.bindings.views.iter().find(|(bound, _)| *bound == slot).expect("the slot is bound");
        (view.clone(), recording.slots[slot.0 as usize].1)
    }

    pub(crate) fn note_owner(&self, owner: Arc<dyn Any + Send + Sync>) {
        self.0.borrow_mut().bindings.owners.push(owner);
    }

    /// The owners that are a `T`.
    pub(crate) fn owners<T: Any + Send + Sync>(&self) -> Vec<Arc<T>> {
        self.0.borrow().bindings.owners.iter().filter_map(|owner| owner.clone().downcast().ok()).collect()
    }

    pub(super) fn note_read(&self, read: Read) {
        let reads = &mut self.0.borrow_mut().bindings.reads;
        if !reads.contains(&read) {
            reads.push(read);
        }
    }

    pub(crate) fn reads(&self) -> Vec<Read> {
        self.0.borrow().bindings.reads.clone()
    }

    /// Has the model with these `parameters` use them, and not their average.
    pub(crate) fn train(&self, parameters: &View) {
        self.0.borrow_mut().bindings.trained = Some(parameters.buffer_id());
    }

    pub(crate) fn is_trained(&self, parameters: &View) -> bool {
        self.0.borrow().bindings.trained == Some(parameters.buffer_id())
    }

    /// Whether the model that is being trained is on the tape.
    pub(crate) fn has_trained_model(&self) -> bool {
        let recording = self.0.borrow();
        recording.bindings.views.iter().any(|(_, view)| recording.bindings.trained == Some(view.buffer_id()))
    }

    /// Keeps [`backward`](Self::backward) from the parameters in `slot`.
    pub(crate) fn freeze(&self, slot: Slot) {
        self.0.borrow_mut().bindings.frozen.push(slot);
    }

    /// A real that was recorded on this tape, or on the one that it is a clone of.
    pub(crate) fn recorded(&self, value: Value) -> Real<'_> {
        Real { tape: self, value }
    }

    pub(crate) fn recorded_int(&self, value: Value) -> Int<'_> {
        Int { tape: self, value }
    }

    pub(crate) fn losses(&self) -> Vec<Value> {
        self.0.borrow().losses.clone()
    }

    pub(crate) fn allows_half(&self) -> bool {
        self.0.borrow().half == Some(true)
    }

    pub(crate) fn is_coherent(&self) -> bool {
        self.0.borrow().coherent
    }

    pub(crate) fn has_guard(&self) -> bool {
        self.0.borrow().effects.iter().any(|(_, effect)| matches!(effect, Effect::Guard(_)))
    }

    /// Whether `value` is the constant 0, as a gradient is where there is no path.
    pub(crate) fn is_zero(&self, value: Real<'_>) -> bool {
        self.0.borrow().constant(value.value) == Some(0)
    }

    /// Keeps the values, for a kernel that computes them again, and forgets what was done with them.
    pub(crate) fn forget_effects(&self) {
        self.0.borrow_mut().effects.clear();
    }

    /// Has all that is recorded so far be of the row whose number is in `column` of `slot`, and not of the thread's own.
    /// The tape's first value is the row's number.
    pub(crate) fn redirect(&self, slot: Slot, column: u32) {
        let recording = &mut *self.0.borrow_mut();
        debug_assert_eq!(recording.entries[0].node, Node::Expr(Expr::Row));
        for entry in &mut recording.entries {
            if let Node::Expr(Expr::Load(_, index @ Index::This, _)) = &mut entry.node {
                *index = Index::At(Value(0));
            }
        }
        for (_, effect) in &mut recording.effects {
            if let Effect::Store(_, index @ Index::This, ..) = effect {
                *index = Index::At(Value(0));
            }
        }
        recording.entries[0].node = Node::Expr(Expr::Load(slot, Index::This, column));
        let known = (0..).zip(&recording.entries).map(|(at, entry)| ((entry.node.clone(), entry.ty), Value(at)));
        recording.known = known.collect();
    }
}
