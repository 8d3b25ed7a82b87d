//! The peers of a data-parallel run, reached through `hashfield._distributed`.

use hashfield::{Array, Error, Result};
use numpy::{PyArray1, PyArrayMethods};
use pyo3::prelude::*;

/// A `hashfield._distributed.Peers`.
#[derive(Debug)]
pub struct Peers {
    object: Py<PyAny>,
    rank: u32,
    count: u32,
}

impl Peers {
    pub fn new(object: Bound<PyAny>) -> PyResult<Self> {
        Ok(Self {
            rank: object.getattr("rank")?.extract()?,
            count: object.getattr("count")?.extract()?,
            object: object.unbind(),
        })
    }

    fn call<T>(&self, work: impl FnOnce(&Bound<PyAny>) -> PyResult<T>) -> Result<T> {
        Python::attach(|py| {
            work(self.object.bind(py)).map_err(|cause| Error::device("reaching the other ranks", cause.to_string()))
        })
    }
}

impl hashfield::train::Peers for Peers {
    fn rank(&self) -> u32 {
        self.rank
    }

    fn count(&self) -> u32 {
        self.count
    }

    fn gather(&self, words: &[u32]) -> Result<Vec<u32>> {
        self.call(|peers| peers.call_method1("gather", (words,))?.extract())
    }

    fn average(&self, array: &Array) -> Result<()> {
        if let Some(address) = hashfield_cuda::address(array.view()) {
            return self.call(|peers| peers.call_method1("average_on_gpu", (address, array.view().words())).map(drop));
        }
        let values = array.to_vec()?;
        let means = self.call(|peers| {
            let values = PyArray1::from_vec(peers.py(), values);
            peers.call_method1("average", (&values,))?;
            Ok(values.to_vec()?)
        })?;
        array.write_words(0, &means)
    }
}
