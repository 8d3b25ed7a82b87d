//! A field as a function of one row, for backends to print into an application's own shaders and kernels.

use std::sync::Arc;

use super::Field;
use crate::kernel::{Kernel, Tape, poison, poisoned};
use crate::model::{Set, Weights};
use crate::{Device, Result, View, invalid};

/// What a field computes for one row.
#[derive(Clone, Debug)]
pub struct Function {
    /// An identifier in WGSL and in CUDA.
    pub name: String,
    /// How many arguments the kernel has.
    pub inputs: u32,
    /// Its results are the outputs. It only reads, in f32, and from no slot but that of the parameters.
    pub kernel: Arc<Kernel>,
    /// Those that inference uses. Unlike their half copy, they are up to date after every step.
    pub parameters: View,
}

impl Field {
    /// The field as a function called `name`, for a backend to print for code that runs on `device`.
    pub fn function(&self, device: &Device, name: &str) -> Result<Function> {
        check_name(name)?;
        let (layout, parameters) = (self.model.layout(), self.model.values(Set::Inference).clone());
        device.owns(&parameters, name)?;

        let tape = Tape::new();
        let weights = self.model.complete(Weights::new(&tape, layout, false));
        let inputs: Vec<_> = (0..self.inputs() as u32).map(|index| tape.argument(index)).collect();
        let (outputs, poison) = (self.parts.trace(&weights, &inputs), poison(&tape, &inputs));
        tape.set_results(&poisoned(&outputs, poison));
        Ok(Function { name: name.into(), inputs: inputs.len() as u32, kernel: tape.finish("function")?, parameters })
    }
}

pub(super) fn check_name(name: &str) -> Result<()> {
    let is_word = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if is_word && name.starts_with(|c: char| c.is_ascii_alphabetic()) {
        return Ok(());
    }
    invalid(format!("a function's name is a letter, then letters, digits and _, not {name:?}"))
}
