//! Views that are larger than a binding.
//!
//! A launch that keeps [within](Launch::within) a part of one is given only that part. One that reads all over it gets it
//! as *pages*, a binding each.

use std::ops::Range;

use hashfield_core::{Error, Result, View};

use super::{Launch, Memory, WINDOW_WORDS};
use crate::Capabilities;

impl Capabilities {
    /// Whether one binding shows all of `view`.
    pub(crate) fn binds(&self, view: &View) -> bool {
        view.offset() % WINDOW_WORDS + view.words() <= self.binding_words
    }

    /// The most words that one binding shows, wherever they start.
    pub(crate) fn part_words(&self) -> u32 {
        self.binding_words - WINDOW_WORDS
    }
}

impl Launch {
    /// The same launch, with no binding larger than the device allows.
    pub(crate) fn fit(mut self, capabilities: &Capabilities) -> Result<Self> {
        let limit = u64::from(capabilities.binding_words);
        let refuse = |launch: &Self, words: u64, purpose: &str| {
            let (label, needed, limit) = (&launch.label, 4 * words, 4 * limit);
            Err(Error::invalid(format!(
                "{label} needs {needed} bytes for {purpose}, and a binding of this device holds at most {limit}"
            )))
        };
        for index in 0..self.memory.len() {
            match (self.memory[index].clone(), self.reaches[index].clone()) {
                (Memory::Scratch(_, words), _) if words > limit => return refuse(&self, words, "intermediate values"),
                (Memory::View(view), reach) if !capabilities.binds(&view) => {
                    match reach.filter(|reach| reach.len() as u32 <= capabilities.part_words()) {
                        Some(reach) => self.narrow(index, &view, reach),
                        None if self.shader.buffers[index].written => {
                            return refuse(&self, view.words().into(), "an array that it writes out of order");
                        }
                        None => self.page(index, &view, capabilities.binding_words),
                    }
                    if self.memory.len() as u32 > capabilities.storage_buffers {
                        return refuse(&self, view.words().into(), "a table, with too few bindings to spare");
                    }
                }
                _ => {}
            }
        }
        Ok(self)
    }

    /// Binds only `reach`. The shader's indices stay as they are: the view's start then lies before the binding's, and
    /// unsigned sums wrap.
    fn narrow(&mut self, index: usize, view: &View, reach: Range<u32>) {
        let (buffer, part) = (&self.shader.buffers[index], view.slice(reach.start, reach.len() as u32));
        let [start, skipped] = [part.offset() % WINDOW_WORDS, reach.start].map(|words| words / buffer.element.words());
        let at = self.shader.parameters.iter().position(|(name, _)| *name == format!("{}_at", buffer.name));
        self.words[at.expect("each buffer has one")] = start.wrapping_sub(skipped);
        self.memory[index] = Memory::View(part);
    }

    /// The first page keeps the buffer's binding, and the others are added at the end.
    fn page(&mut self, index: usize, view: &View, page_words: u32) {
        let first_words = page_words - view.offset() % WINDOW_WORDS;
        self.memory[index] = Memory::View(view.slice(0, first_words));
        for start in (first_words..view.words()).step_by(page_words as usize) {
            self.memory.push(Memory::View(view.slice(start, page_words.min(view.words() - start))));
            self.shader.pages.push(index);
        }
    }
}
