//! Configuration files: tiny-cuda-nn's JSON, read into [specs](crate::spec) and written back.
//!
//! [`FieldConfig`] is the whole file of a plain field. A task with sections of its own reads a [`Document`]:
//!
//! ```
//! # use hashfield_core::{config::Document, spec::{Encoding, Network}};
//! let document = Document::parse(r#"{ "rgb_network": { "n_neurons": 64, "n_hiden_layers": 2 } }"#)?;
//! let ((directions, colour), warnings) = document.extract(|root| {
//!     Ok((root.or("dir_encoding", Encoding::SphericalHarmonics(4))?, root.or("rgb_network", Network::new(64, 2))?))
//! })?;
//! assert_eq!(warnings, ["rgb_network.n_hiden_layers: unknown key, ignored; did you mean n_hidden_layers?"]);
//! # Ok::<(), hashfield_core::Error>(())
//! ```

mod document;
mod encoding;
mod field;
mod json;
mod network;
mod optimizer;
mod section;

pub use document::Document;
pub use field::FieldConfig;
pub use json::{decode_text, parse_json, read_json};
pub use section::{Place, Section, Setting, excerpt, number};

use crate::spec::{Encoding, FieldSpec, Loss, Network, Optimizer};

/// Lets a spec stand in any serde type, in the form that it has in a config file.
macro_rules! serde_as_config {
    ($($spec:ty),*) => {$(
        impl serde::Serialize for $spec {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                self.write().serialize(serializer)
            }
        }

        impl<'de> serde::Deserialize<'de> for $spec {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let value = serde_json::Value::deserialize(deserializer)?;
                Setting::read(&value, &Place::root(&Default::default())).map_err(serde::de::Error::custom)
            }
        }
    )*};
}
serde_as_config!(Encoding, Network, Loss, Optimizer, FieldSpec);

#[cfg(test)]
mod tests;
