//! What a kernel's closure is given.

use super::{Flag, Int, Real, Tape};

/// One of a kernel's threads, each of which computes one row.
///
/// A closure that takes it runs once, on the host. What it does with [`Real`]s, [`Int`]s and [`Flag`]s is recorded and
/// compiled: straight-line maths, with [`Flag::select`] in place of branches. Numbers that it captures become constants
/// of the kernel, so those that change belong in an array. Any such value has its [`thread`](Real::thread).
#[derive(Clone, Copy)]
pub struct Thread<'t>(pub(crate) &'t Tape);

impl<'t> Thread<'t> {
    /// The number of its row.
    pub fn index(self) -> Int<'t> {
        self.0.row_number()
    }

    /// A constant.
    pub fn real(self, value: f32) -> Real<'t> {
        self.0.real(value)
    }

    /// A constant.
    pub fn int(self, value: u32) -> Int<'t> {
        self.0.int(value)
    }

    /// A constant.
    pub fn flag(self, value: bool) -> Flag<'t> {
        self.0.flag(value)
    }

    /// The gradient of `Σ output · weight` over `seeds` with respect to each of `inputs`. The weights count as
    /// constants. The result can be trained on, and differentiated again.
    pub fn gradient(self, seeds: &[(Real<'t>, Real<'t>)], inputs: &[Real<'t>]) -> Vec<Real<'t>> {
        self.0.gradient(seeds, inputs)
    }

    /// Adds a term to the loss that the graph's backward pass differentiates.
    ///
    /// In a map whose results go only to a [composite](crate::rays::Samples::composite), only the samples that get a
    /// gradient from it count, as a regulariser needs.
    pub fn add_loss(self, term: Real<'t>) {
        self.0.0.borrow_mut().losses.push(term.value);
    }

    /// Ends the threads where `proceed` is false: they write nothing that is recorded from here on. Not for a kernel with
    /// a field in it, or a gradient.
    pub fn guard(self, proceed: Flag<'t>) {
        self.0.guard(proceed);
    }

    /// Says that consecutive threads tend to look up neighbouring positions, as samples along rays do. Backends pick their
    /// methods by it, and no result changes.
    pub fn expect_coherent_rows(self) {
        self.0.expect_coherent_rows();
    }
}

impl Tape {
    /// The thread that it records.
    pub fn thread(&self) -> Thread<'_> {
        Thread(self)
    }
}
