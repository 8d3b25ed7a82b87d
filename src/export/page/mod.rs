//! A model as one web page: its compact file, a recording of the work that renders it, and a player for that.

mod recorder;
mod text;

use std::io::Read;

use flate2::Compression;
use flate2::read::DeflateEncoder;
use serde_json::{Value, json};

use self::recorder::{Recorder, Span};
use self::text::{base122, escaped};
use super::Compact;
use crate::fit::{Fit, Signal};
use crate::nerf::Nerf;
use crate::sdf::Sdf;
use crate::tasks::replay::Replay;
use crate::{Bounds, Camera, Checkpoint, Error, FloatPicture, Material, RenderOptions, Result, Series, Volume};

const HTML: &str = include_str!("../../../web/player/page.html");
const STYLE: &str = include_str!("../../../web/site/viewer/viewer.css");

/// Each imports only from those before it, on lines of their own, so without those lines they are one module.
const SCRIPTS: [&str; 9] = [
    include_str!("../../../web/site/viewer/vectors.js"),
    include_str!("../../../web/site/viewer/navigator.js"),
    include_str!("../../../web/site/viewer/picture.js"),
    include_str!("../../../web/site/viewer/viewer.js"),
    include_str!("../../../web/site/viewer/browser.js"),
    include_str!("../../../web/player/unpack.js"),
    include_str!("../../../web/player/player.js"),
    include_str!("../../../web/player/source.js"),
    include_str!("../../../web/player/main.js"),
];

/// A view is recorded for so many pixels at a time. Part of a run's cost goes with that number, so a small picture on a slow
/// device gets the first. The second fills a GPU.
const PIXELS: [u32; 2] = [1 << 12, 1 << 16];

impl Compact {
    /// An HTML file that shows the model in a browser with WebGPU, and loads nothing. It needs no device to be made.
    ///
    /// # Errors
    /// If the model is a bare field, or is too large for WebGPU.
    pub fn page(&self, title: &str) -> Result<String> {
        let model = self.0.to_bytes()?;
        let mut recording = Vec::new();
        DeflateEncoder::new(self.record(&model)?.to_string().as_bytes(), Compression::best())
            .read_to_end(&mut recording)
            .map_err(Error::invalid)?;
        let data = |id: &str, bytes: &[u8]| {
            format!(r#"<script type="text/plain" id="{id}" data-bytes="{}">{}</script>"#, bytes.len(), base122(bytes))
        };
        let lines = SCRIPTS.iter().flat_map(|script| script.split_inclusive('\n'));
        let script: String = lines.filter(|line| !line.starts_with("import ")).collect();
        let head =
            format!("<title>{}</title><style>{STYLE}</style><script type=\"module\">{script}</script>", escaped(title));
        let data = data("recording", &recording) + &data("model", &model);
        // The byte-order mark outranks whatever encoding a server claims.
        Ok(format!("\u{feff}{HTML}").replacen("<!-- head -->", &head, 1).replacen("<!-- data -->", &data, 1))
    }

    /// A `Recording` of `web/player/types.d.ts`, for the `model`'s file.
    fn record(&self, model: &[u8]) -> Result<Value> {
        let recorder = Recorder::new();
        let (device, layers) = (recorder.device(), [RenderOptions::new(), RenderOptions::new().normals()]);
        match self.0.kind() {
            "nerf" | "neus" => {
                let nerf = Nerf::from_checkpoint(&device, Checkpoint::from_bytes(model, "the model")?)?;
                let mut subject = in_space(nerf.bounds(), nerf.orbit(4));
                (subject["moves"], subject["backdrop"]) = (json!(nerf.times().is_some()), json!(nerf.backdrop()));
                self.recording(&recorder, subject, &layers, |pixels, layer| nerf.replay(pixels, layer))
            }
            "sdf" => {
                let sdf = Sdf::from_checkpoint(&device, &self.0)?;
                let subject = in_space(sdf.bounds(), sdf.orbit(4));
                self.recording(&recorder, subject, &layers, |pixels, layer| sdf.replay(pixels, layer))
            }
            "image" => self.record_fit::<FloatPicture>(&recorder),
            "volume" => self.record_fit::<Volume>(&recorder),
            "series" => self.record_fit::<Series>(&recorder),
            "material" => self.record_fit::<Material>(&recorder),
            kind => Err(self.0.error(format!("the model's kind is {kind}, which has nothing for a page to show"))),
        }
    }

    fn record_fit<S: Signal>(&self, recorder: &Recorder) -> Result<Value> {
        let fit = Fit::<S>::from_checkpoint(&recorder.device(), &self.0)?;
        self.recording(recorder, json!({ "samples": fit.size() }), &[RenderOptions::new()], |pixels, _| {
            fit.replay(pixels)
        })
    }

    /// What the `recorder` has seen of loading a model, and then of making and running each of its `layers`.
    fn recording(
        &self,
        recorder: &Recorder,
        subject: Value,
        layers: &[RenderOptions],
        replay: impl Fn(u32, &RenderOptions) -> Result<Replay>,
    ) -> Result<Value> {
        let setup = recorder.take_commands(&self.0);
        let record = |pixels, layer| {
            let (Replay { words, slots, pixels, run }, setup) =
                (replay(pixels, layer)?, recorder.take_commands(&self.0));
            run()?;
            let (words, pixels, run) =
                (Span::of(words.view()), Span::of(pixels.view()), recorder.take_commands(&self.0));
            Ok(json!({ "setup": setup, "words": words, "slots": slots, "run": run, "pixels": pixels }))
        };
        let sizes = |layer| PIXELS.into_iter().map(|pixels| record(pixels, layer)).collect();
        let layers = layers.iter().map(sizes).collect::<Result<Vec<Vec<_>>>>()?;
        Ok(json!({ "subject": subject, "resources": recorder.take_resources(), "setup": setup, "layers": layers }))
    }
}

fn in_space(bounds: &Bounds, orbit: Vec<Camera>) -> Value {
    let (center, side, rotation) = (bounds.center(), bounds.scale().recip(), bounds.rotation().transpose());
    json!({ "center": center, "side": side, "gridAxes": rotation.to_cols_array_2d(), "orbit": orbit })
}
