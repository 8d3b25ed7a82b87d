//! `hashfield export`.

use std::path::PathBuf;

use clap::Args;
use hashfield::export::{Compact, Language};
use hashfield::{Checkpoint, Error, Result};

use crate::args::DeviceArgs;
use crate::files;
use crate::outputs::{Kind, Outputs};
use crate::report::Report;

const EXAMPLES: &str = "\
Examples:
  hashfield export lego.safetensors -o small.safetensors
  hashfield export lego.safetensors -o lego.html
  hashfield export photo.safetensors -o photo.wgsl --name photo

Every command opens a compact model. A shader's weights are written beside it, as NAME.bin.";

/// Write a model as a compact file, as a web page that shows it, or as a shader with its weights
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Export {
    /// A model that `hashfield train` wrote
    model: PathBuf,
    /// The file to write: .safetensors, .html, .wgsl, .hlsl, .glsl, .metal or .cu
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// The bits for each of a grid's features [default: those that it was trained for, or 8]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=16))]
    bits: Option<u32>,
    /// What to call a shader's function
    #[arg(long, default_value = "field")]
    name: String,
    /// Taken as by every command, though none is opened.
    #[command(flatten)]
    _device: DeviceArgs,
}

impl Export {
    pub fn run(&self) -> Result<Report> {
        let extension = files::extension(&self.output);
        let language = Language::ALL.into_iter().find_map(|(own, language)| (own == extension).then_some(language));
        if language.is_none() && !["safetensors", "html"].contains(&extension.as_str()) {
            return Err(Error::file(
                &self.output,
                "its name must end in .safetensors, .html, .wgsl, .hlsl, .glsl, .metal or .cu",
            ));
        }
        let (checkpoint, outputs) = (Checkpoint::read(&self.model)?, Outputs::default());
        outputs.reading([&self.model]);
        let mut report = Report::default();
        report.set("task", checkpoint.kind());
        let compact = Compact::new(checkpoint, self.bits)?;
        match language {
            Some(language) => {
                let (shader, weights) = (compact.shader(language, &self.name)?, self.output.with_extension("bin"));
                outputs.write_all(&[(weights.clone(), shader.weights), (self.output.clone(), shader.source.into())])?;
                report.path("output", &self.output).path("weights", &weights).file_size(&weights)?;
            }
            None if extension == "html" => {
                let page = compact.page(&self.output.file_stem().unwrap_or_default().to_string_lossy())?;
                outputs.write_all(&[(self.output.clone(), page.into())])?;
                report.path("output", &self.output).file_size(&self.output)?;
            }
            None => {
                files::prepare_folder(files::folder_of(&self.output))?;
                outputs.check(&self.output, Kind::Model)?;
                outputs.write(&self.output, Kind::Model, |path| compact.save(path))?;
                report.path("output", &self.output).file_size(&self.output)?;
            }
        }
        outputs.report(&mut report);
        Ok(report)
    }
}
