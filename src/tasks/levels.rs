//! Bringing a grid's levels in, coarse to fine. The coarse ones then carry the shape, and the fine ones only its detail.

use crate::Result;
use crate::model::Model;

/// The share of the levels that training starts with.
const FIRST_LEVELS: f32 = 0.25;

/// Sets the levels for a `fraction` of the way to the horizon, if all are in after the share `ramp` of it. No level is
/// taken away again, as the later horizon of a resumed run would have it.
pub(super) fn ramp_levels(model: &mut Model, ramp: f32, fraction: f32) -> Result<()> {
    let levels = model.layout().levels() as f32;
    let share = if fraction < ramp { FIRST_LEVELS + (1.0 - FIRST_LEVELS) * fraction / ramp } else { 1.0 };
    let count = (share * levels).max(1.0);
    match model.active_levels() {
        Some(active) if active >= count => Ok(()),
        _ => model.set_active_levels(Some(count)),
    }
}

/// How far the levels have come in, from 0 to 1.
pub(super) fn ramp_progress(model: &Model) -> f32 {
    let share = model.active_levels().map_or(1.0, |active| active / model.layout().levels().max(1) as f32);
    ((share - FIRST_LEVELS) / (1.0 - FIRST_LEVELS)).clamp(0.0, 1.0)
}
