//! Results to ship: small model files, web pages, shaders, textured meshes and films. `docs/export.md` has their formats.
//!
//! ```no_run
//! use hashfield::export::{Compact, Language};
//!
//! let compact = Compact::open("photo.safetensors")?;
//! compact.save("small.safetensors")?;
//! let shader = compact.shader(Language::Wgsl, "photo")?;
//! std::fs::write("photo.wgsl", shader.source)?;
//! std::fs::write("photo.bin", shader.weights)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod asset;
mod compact;
mod film;
mod page;
mod rendering;
mod shader;
mod sheet;
mod translate;

pub use asset::AssetOptions;
pub use compact::Compact;
pub use film::Film;
pub use shader::{Language, Shader};
pub use sheet::Sheet;
