//! Choosing a device.

use hashfield::DeviceRequest;
use pyo3::prelude::*;

use super::interruptible;
use crate::error::Result;

/// A GPU or the CPU. `backend` is "auto", "cuda", "wgpu" or "cpu"; `index` is as `hashfield devices` lists it.
///
/// Wherever a device is asked for, a backend's name will do.
#[pyclass(frozen, module = "hashfield")]
pub struct Device(hashfield::Device);

#[pymethods]
impl Device {
    #[new]
    #[pyo3(signature = (backend="auto", index=None))]
    fn new(py: Python, backend: &str, index: Option<usize>) -> Result<Self> {
        crate::load_nvrtc(py)?;
        let request = DeviceRequest::new(backend.parse()?);
        let request = index.map_or(request, |index| request.index(index));
        interruptible(py, move || request.open()).map(Self)
    }

    /// The name that its driver gives.
    #[getter]
    fn name(&self) -> &str {
        &self.0.info().name
    }

    /// "cuda", "wgpu" or "cpu".
    #[getter]
    fn backend(&self) -> &str {
        self.0.info().backend
    }

    fn __repr__(&self) -> String {
        format!("Device({}, {})", self.backend(), self.name())
    }
}

/// The device that an argument is or names. Without one, it is the best there is.
pub fn open(py: Python, device: Option<Bound<PyAny>>) -> Result<hashfield::Device> {
    match device {
        None => Ok(Device::new(py, "auto", None)?.0),
        Some(device) => match device.cast::<Device>() {
            Ok(device) => Ok(device.get().0.clone()),
            Err(_) => Ok(Device::new(py, &device.extract::<String>()?, None)?.0),
        },
    }
}
