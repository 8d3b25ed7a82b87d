//! A `torch.Tensor` as a run of words, reached through its Python methods so that nothing links to libtorch.

use hashfield::Error;
use pyo3::intern;
use pyo3::prelude::*;

use crate::error::Result;

/// What an op needs of a tensor.
#[derive(Clone, Copy)]
pub struct Need<'a> {
    pub name: &'a str,
    /// In words.
    pub alignment: u32,
    pub written: bool,
}

/// A dense, aligned tensor, kept alive.
pub struct Tensor<'py> {
    object: Bound<'py, PyAny>,
    pub address: usize,
    pub words: usize,
    pub written: bool,
}

impl<'py> Tensor<'py> {
    /// `object`, which must be on `device`, or a copy of it if it is only read and does not lie as the op needs.
    pub fn new(object: Bound<'py, PyAny>, device: &Bound<'py, PyAny>, need: Need) -> Result<Self> {
        let (py, name) = (object.py(), need.name);
        let home = object.getattr(intern!(py, "device"))?;
        if !home.eq(device)? {
            return Err(Error::invalid(format!("`{name}` is on {home}, and the other tensors are on {device}")).into());
        }
        let dense = object.call_method0(intern!(py, "contiguous"))?;
        let in_place = dense.is(&object);
        let tensor = Self { written: need.written, ..Self::of_dense(dense)? };
        let aligned = tensor.address.is_multiple_of(4 * need.alignment as usize);
        if need.written && !(in_place && aligned) {
            let bytes = 4 * need.alignment;
            return Err(Error::invalid(format!("`{name}` must be contiguous, and aligned to {bytes} bytes")).into());
        }
        if aligned { Ok(tensor) } else { Self::of_dense(tensor.object.call_method0(intern!(py, "clone"))?) }
    }

    fn of_dense(object: Bound<'py, PyAny>) -> Result<Self> {
        let py = object.py();
        let address: usize = object.call_method0(intern!(py, "data_ptr"))?.extract()?;
        let words = object.getattr(intern!(py, "nbytes"))?.extract::<usize>()? / 4;
        if address == 0 && words > 0 {
            return Err(Error::invalid("a tensor has no memory, as meta and fake tensors have none").into());
        }
        Ok(Self { object, address, words, written: false })
    }

    /// This tensor if it is in the host's memory, else a copy there.
    pub fn on_host(&self) -> Result<Self> {
        Self::of_dense(self.object.call_method0("detach")?.call_method0("cpu")?)
    }

    /// Takes over what was written to its [`on_host`](Self::on_host).
    pub fn update_from(&self, host: &Self) -> Result<()> {
        if host.address != self.address {
            self.object.call_method0("detach")?.call_method1("copy_", (&host.object,))?;
        }
        Ok(())
    }
}
