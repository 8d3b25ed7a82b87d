//! What models learn from and make, in memory. Reading and writing it is the work of `formats`.

pub(crate) mod material;
pub(crate) mod mesh;
pub(crate) mod path;
pub(crate) mod picture;
pub(crate) mod scene;
pub(crate) mod series;
pub(crate) mod volume;
