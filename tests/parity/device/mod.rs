//! The device itself: its queue, what it refuses, and what it holds on to.

mod queue;
mod refusals;
mod resources;

use std::sync::Arc;

use hashfield_core::kernel::{Kernel, Tape};

use crate::harness::Cases;
use crate::support::{Outcome, Suite};

pub fn add(cases: &mut Cases, suite: &mut Suite) {
    queue::add(cases);
    refusals::add(suite);
    resources::add(suite);
}

/// Adds `amount` to each word of the slot `words`.
fn adder(amount: u32) -> Outcome<Arc<Kernel>> {
    let tape = Tape::new();
    let row = tape.row(tape.slot("words", 1));
    row.set_int(0, row.int(0) + amount);
    Ok(tape.finish("adder")?)
}
