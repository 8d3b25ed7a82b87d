//! `hashfield._native`: the kernels behind the PyTorch modules, what runs them on tensors, and the tasks.

mod error;
mod kernels;
mod runner;
mod tensor;

use pyo3::pymodule;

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
        march::{emit_samples, limit_blocks, mark_blocks, plan_rays, walk_blocks},
        packing::{compact_samples, regular_spans, spans_of_indices},
        resample::{invert_cdf, search_sorted},
        weights::{light_steps, light_steps_backward, visibility, weights, weights_backward},
    };
    #[pymodule_export]
    use crate::runner::Runner;
}
