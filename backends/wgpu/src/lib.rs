//! The wgpu backend of hashfield.
