//! The parts of the comparison, on one device.

mod calls;
mod captures;
mod endurance;
mod fields;
mod frame;
mod moving;
mod rays;
mod scenes;
mod surfaces;

use std::path::{Path, PathBuf};

use clap::ValueEnum;
use hashfield::{Device, DeviceRequest, Result, Tier};
use serde_json::{Value, json};

use crate::Args;
use crate::peers::{self, Best, Targets};
use crate::row::{self, Row};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Part {
    /// The six workloads at batches of 2^18 and 2^14, and compiling
    Fields,
    /// The time per row at a batch of 2^21
    Large,
    /// Forward, backward and apply against the fused step, and the host's time for a call
    Calls,
    /// A step with an eikonal term
    Eikonal,
    /// A radiance cache's training and inference, in the frame of an application that owns the wgpu device
    Frame,
    /// Weights and accumulation of 2^22 samples
    Rays,
    /// The PSNR of image2d on kodim23.png
    Image,
    /// Time to quality, frame time and memory
    Lego,
    /// The PSNR after a minute
    LegoMinute,
    /// PSNR and frame time
    Fox,
    /// The PSNR of a ray-traced scene that moves, with motion and without
    Moving,
    /// The IoU of a signed distance field, from a mesh and from a point cloud
    Armadillo,
    /// How much refinement wins back of what wrong poses cost lego
    Poses,
    /// 300 photos of 12 megapixels in 4 GiB
    Stream,
    /// 100,000 steps on the demo scene, which must end finite, with flat memory and step time
    Endurance,
}

/// The suite on one device.
pub struct Sheet<'a> {
    args: &'a Args,
    request: DeviceRequest,
    device: Device,
    /// Whether the device is the one that the peers' figures and the targets are for.
    is_comparable: bool,
    /// None for the CPU.
    targets: Option<&'static Targets>,
    rows: Vec<Row>,
    notes: Vec<String>,
}

impl<'a> Sheet<'a> {
    pub fn new(args: &'a Args, request: DeviceRequest) -> Result<Self> {
        let device = request.open()?;
        let info = device.info();
        let targets = match (info.backend, info.tier.parse()) {
            ("cuda", _) => Some(&peers::CUDA),
            ("wgpu", Ok(Tier::Matrix)) => Some(&peers::MATRIX),
            ("wgpu", Ok(Tier::Native)) => Some(&peers::NATIVE),
            ("wgpu", _) => Some(&peers::BASELINE),
            _ => None,
        };
        let is_comparable = info.name.contains(peers::CARD);
        let notes = Vec::from_iter(
            (!is_comparable).then(|| "No ratios: the peers' figures are from another machine.".to_owned()),
        );
        args.show(format_args!("{} ({}, {})\n{}", info.name, info.backend, info.tier, row::header()));
        Ok(Self { args, request, device, is_comparable, targets, rows: Vec::new(), notes })
    }

    /// Shows the notes, and gives everything as JSON.
    pub fn finish(self) -> Value {
        let Self { args, device, is_comparable, rows, notes, .. } = self;
        args.show(notes.join("\n") + "\n");
        let info = device.info();
        json!({
            "backend": info.backend, "device": info.name, "tier": info.tier,
            "comparable": is_comparable, "rows": rows, "notes": notes,
        })
    }

    pub fn run(&mut self, part: Part) -> Result<()> {
        let path = match part {
            Part::Image => "images/kodim23.png",
            Part::Lego | Part::LegoMinute | Part::Poses => "nerf/lego",
            Part::Fox => "nerf/fox",
            Part::Armadillo => "meshes/armadillo.obj",
            _ => "",
        };
        match (part, self.device.info().is_gpu, self.find(path)) {
            (Part::Fields, true, _) => self.fields(),
            (Part::Fields, false, _) => self.fields_without_gpu(),
            (Part::Large, true, _) => self.large_batches(),
            (Part::Calls, true, _) => self.calls(),
            (Part::Moving, true, _) => self.moving(),
            (Part::Eikonal, true, _) => self.eikonal(),
            (Part::Frame, ..) if self.device.info().backend == "wgpu" => self.frame(),
            (Part::Frame, ..) => {
                self.note(part, "skipped: it needs wgpu");
                Ok(())
            }
            (Part::Rays, ..) => self.rays(),
            (Part::Image, true, Some(path)) => self.image(&path),
            (Part::Lego, true, Some(path)) => self.lego(&path),
            (Part::Lego, false, Some(path)) => self.lego_without_gpu(&path),
            (Part::LegoMinute, true, Some(path)) => self.lego_minute(&path),
            (Part::Fox, true, Some(path)) => self.fox(&path),
            (Part::Armadillo, true, Some(path)) => self.armadillo(&path),
            (Part::Endurance, is_gpu, _) => self.endurance(if is_gpu { 100_000 } else { 1000 }),
            (Part::Poses, _, Some(path)) => self.poses(&path),
            (Part::Stream, ..) => self.stream(),
            (Part::Lego | Part::Poses, false, None) | (_, true, None) => {
                self.note(part, format_args!("skipped: it needs {path} in --data"));
                Ok(())
            }
            (_, false, _) => {
                self.note(part, "skipped: it needs a GPU");
                Ok(())
            }
        }
    }

    /// A file of the data, at its place or directly in the folder.
    fn find(&self, path: &str) -> Option<PathBuf> {
        let data = self.args.data.as_ref()?;
        [data.join(path), data.join(Path::new(path).file_name()?)].into_iter().find(|path| path.exists())
    }

    /// Adds a row, and shows it at once: a run that is cut short still leaves its figures.
    fn push(&mut self, row: Row) {
        let row = if self.is_comparable { row.judged() } else { row };
        self.args.show(&row);
        self.rows.push(row);
    }

    pub fn note(&mut self, part: Part, text: impl std::fmt::Display) {
        self.notes.extend(part.to_possible_value().map(|part| format!("{} {text}", part.get_name())));
    }

    /// Those of `--seconds` from the shortest up, or else the `usual` ones.
    fn budgets(&self, usual: &[f64]) -> Vec<f64> {
        let mut budgets = if self.args.seconds.is_empty() { usual } else { &self.args.seconds }.to_vec();
        budgets.sort_by(f64::total_cmp);
        budgets
    }

    fn target<T>(&self, pick: impl FnOnce(Best) -> T) -> Option<T> {
        self.targets?.best.map(pick)
    }
}
