//! What the `hostile` cases share. Each spoils some rows, and requires that the op ends, that guards hold, and that
//! the other rows come out the same to the bit.

use crate::support::{Outcome, ensure};

pub const HOSTILE: [f32; 8] = [f32::NAN, f32::INFINITY, f32::NEG_INFINITY, 1e38, -1e38, -1.0, -0.0, 1e-41];

/// The rows to spoil: every third, so the first, the middle and the last of `6k + 1`.
pub fn victims(rows: usize) -> impl Iterator<Item = usize> {
    (0..rows).filter(|&row| is_victim(row))
}

pub fn is_victim(row: usize) -> bool {
    row.is_multiple_of(3)
}

pub fn others_identical(stride: usize, spoilt: &[u32], clean: &[u32]) -> Outcome {
    for (row, (spoilt, clean)) in spoilt.chunks(stride).zip(clean.chunks(stride)).enumerate() {
        ensure(is_victim(row) || spoilt == clean, || {
            let reals = bytemuck::cast_slice::<u32, f32>;
            format!("row {row} was not spoilt, but changed from {:?} to {:?}", reals(clean), reals(spoilt))
        })?;
    }
    Ok(())
}
