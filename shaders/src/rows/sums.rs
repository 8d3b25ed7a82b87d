//! How a launch adds to the sums of gradients.

use hashfield_core::kernel::exact;

use super::Layout;
use crate::shader::Element;
use crate::template::{Template, wgsl};

impl Layout<'_> {
    /// The elements of the buffer `sums`, and the file that defines `add_to_sums`. `fault` is the index of the word of
    /// faults in the buffer of that name.
    pub(super) fn sums(&self, fault: &str) -> (Element, Template) {
        if !self.kernel.exact {
            let sum = Element::sum(self.capabilities);
            return (sum, sum.adder("sums"));
        }
        let file = wgsl!("exact")
            .text("FAULT", fault)
            .number("HEADER_WORDS", exact::HEADER_WORDS)
            .number("WORDS", exact::WORDS)
            .number("FRACTION_BITS", exact::FRACTION_BITS)
            .number("TERM_BITS", exact::TERM_BITS);
        (Element::AtomicWord, file)
    }
}
