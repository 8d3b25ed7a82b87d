//! `hashfield._native`: the kernels behind the PyTorch modules, what runs them on tensors, and the tasks.

mod error;
mod kernels;
mod runner;
mod tasks;
mod tensor;

use std::ffi::OsString;
use std::sync::Arc;

use pyo3::prelude::*;

/// Runs the `hashfield` command, whose name is the first of `arguments`, alone or among `peers`. Gives its exit status.
#[pyfunction]
fn command(py: Python, arguments: Vec<OsString>, peers: Option<Bound<PyAny>>) -> PyResult<u8> {
    load_nvrtc(py)?;
    let peers = peers.map(tasks::peers::Peers::new).transpose()?;
    Ok(py.detach(|| hashfield_cli::run_among(arguments, peers.map(|peers| Arc::new(peers) as _))))
}

/// To be called before CUDA is opened.
fn load_nvrtc(py: Python) -> PyResult<()> {
    py.import("hashfield._nvrtc")?.call_method0("load").map(drop)
}

#[pymodule]
mod _native {
    #[pymodule_export]
    #[expect(non_upper_case_globals, reason = "Python's name for it")]
    const __version__: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_export]
    use crate::kernels::{
        Kernel,
        adam::{adam, adam_factors},
        blend::{blend_backward, blend_terms, pixels, pixels_backward},
        field::{Field, spread_fault},
        grid::{box_distances, contraction, query_grid},
        lens::undistort,
        march::{emit_samples, limit_blocks, mark_blocks, plan_rays, walk_blocks},
        packing::{compact_samples, regular_spans, spans_of_indices},
        resample::{invert_cdf, search_sorted},
        weights::{light_steps, light_steps_backward, visibility, weights, weights_backward},
    };
    #[pymodule_export]
    use crate::tasks::{
        camera::Camera,
        device::Device,
        models::{ImageFit, Nerf, Rendering, Sdf, VolumeFit, load},
        scene::{Frame, Scene},
        signals::{Image, Mesh, Volume},
        trainer::Training,
    };
    #[pymodule_export]
    use crate::{command, runner::Runner};
}
