//! A batch's code, with its traffic to and from scratch memory placed to hold values in registers briefly.
//!
//! The compiler moves no load or store across the instructions on tiles, so it cannot do that itself.

use std::collections::HashMap;

use hashfield_core::kernel::{Step, Value};

/// Statements that load or store `values`.
pub struct Transfer {
    pub values: Vec<Value>,
    pub code: String,
}

#[derive(Default)]
pub struct Listing {
    /// The code of each step so far.
    steps: Vec<String>,
    /// In which of those each value is defined.
    definitions: HashMap<Value, usize>,
    loads: Vec<Transfer>,
}

impl Listing {
    /// Starts the code of `step` with the loads that it needs, and returns that.
    pub fn begin(&mut self, step: &Step) -> &mut String {
        let (reads, mut defines, mut code) = (step.values_read(), step.values_defined(), String::new());
        for load in self.loads.extract_if(.., |load| load.values.iter().any(|value| reads.contains(value))) {
            defines.extend(load.values);
            code += &load.code;
        }
        self.definitions.extend(defines.into_iter().map(|value| (value, self.steps.len())));
        self.steps.push_mut(code)
    }

    /// Has each load wait for the first step that reads one of its values.
    pub fn load_late(&mut self, loads: Vec<Transfer>) {
        self.loads.extend(loads);
    }

    /// Has each store follow the step that defines the last of its values.
    pub fn store_early(&mut self, stores: Vec<Transfer>) {
        for store in stores {
            let after = store.values.iter().map(|value| self.definitions[value]).max();
            self.steps[after.unwrap_or(0)] += &store.code;
        }
    }

    pub fn finish(self) -> String {
        self.steps.concat()
    }
}
