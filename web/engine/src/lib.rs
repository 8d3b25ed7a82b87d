//! hashfield as the web page's worker calls it: read an [`Input`], open a [`Gpu`], and start a [`Session`] of the two.
//!
//! Structured values cross as JSON, and `web/site/types.d.ts` has their types. One call must finish before the next begins.

mod files;
mod input;
mod reports;
mod subject;

use hashfield::{Backend, Device, DeviceRequest, Error, MeshOptions};
use serde_json::json;
use wasm_bindgen::prelude::*;

pub use self::input::Input;
use self::reports::{failure, parse};
use self::subject::Subject;

/// The browser's adapter, once it has passed the self-check.
#[wasm_bindgen]
pub struct Gpu(Device);

#[wasm_bindgen]
impl Gpu {
    /// Opens it.
    pub async fn open() -> Result<Gpu, JsValue> {
        DeviceRequest::new(Backend::Wgpu).open_async().await.map(Self).map_err(failure)
    }

    /// Whether it runs on the processor.
    #[wasm_bindgen(getter, js_name = isSoftware)]
    pub fn is_software(&self) -> bool {
        !self.0.info().is_gpu
    }
}

/// A model, finished or in training.
#[wasm_bindgen]
pub struct Session(Box<dyn Subject>);

#[wasm_bindgen]
impl Session {
    /// Loads the model, or sets its training up with these `Settings`. The input must outlive the session.
    pub async fn start(gpu: &Gpu, input: &Input, settings: String) -> Result<Session, JsValue> {
        input.start(&gpu.0, &parse(&settings)?).await.map(Self).map_err(failure)
    }

    /// Its `Subject`.
    pub fn subject(&self) -> String {
        self.0.about().to_string()
    }

    /// Trains for about so many `seconds`, and gives the `Progress`: `null` for a model that was loaded.
    pub async fn train(&mut self, seconds: f64) -> Result<String, JsValue> {
        Ok(json!(self.0.train(seconds).await.map_err(failure)?).to_string())
    }

    /// The PSNR of held-out photos, or of an image's pixels.
    pub async fn psnr(&self) -> Result<Option<f64>, JsValue> {
        self.0.psnr().await.map_err(failure)
    }

    /// Premultiplied sRGB, alpha and distance for each pixel of a `Shot`.
    pub async fn render(&self, shot: String) -> Result<Vec<f32>, JsValue> {
        Ok(self.0.render(&parse(&shot)?).await.map_err(failure)?.into_flattened())
    }

    /// The model's file.
    pub async fn model(&self) -> Result<Vec<u8>, JsValue> {
        self.0.checkpoint().await.and_then(|checkpoint| checkpoint.to_bytes()).map_err(failure)
    }

    /// Its surface as a GLB file, from so many cells a side.
    pub async fn mesh(&self, resolution: u32) -> Result<Vec<u8>, JsValue> {
        let mesh = self.0.mesh(&MeshOptions::new().resolution(resolution)).await.map_err(failure)?;
        if mesh.triangles().is_empty() {
            return Err(failure(Error::invalid("the model has no surface yet")));
        }
        Ok(mesh.encode("mesh.glb").map_err(failure)?.into_iter().flat_map(|(_, bytes)| bytes).collect())
    }
}
