//! What other libraries take for the suite's workloads, and what hashfield aims for. These are recorded figures: the
//! suite does not run those libraries.

use std::collections::HashMap;

use hashfield::config::Document;
use hashfield::{FieldConfig, Result};

pub const SOURCE: &str = "\
The peers' figures were recorded on one NVIDIA H100 80GB HBM3 (driver 580, CUDA 13.0), and hold for that card only:
tiny-cuda-nn 2.0 (commit 6ee3546), the faster of JIT fusion on and off, and instant-ngp 2.0 (commit abe236e), the best
PSNR of three set-ups. On the CPU the peer is Dr.Jit 1.5 on two AVX2 cores; only runs in turn give a fair ratio.
A ratio is the peer's time over ours, and means are geometric.";

/// The card that the figures hold for.
pub const CARD: &str = "H100 80GB HBM3";

/// The bandwidth of its memory, by its data sheet.
pub const BYTES_PER_SECOND: f64 = 3.35e12;

/// tiny-cuda-nn's figures for a file of `bench/configs`.
pub struct Workload {
    pub name: &'static str,
    /// In µs, at batches of 2¹⁸ and 2¹⁴.
    pub train: [f64; 2],
    pub infer: [f64; 2],
    /// Its first step with JIT fusion, in seconds.
    pub setup: f64,
}

pub const WORKLOADS: [Workload; 6] = [
    Workload { name: "grid3d", train: [910.0, 240.0], infer: [187.0, 20.5], setup: 7.6 },
    Workload { name: "grid3d-f4", train: [767.0, 192.0], infer: [97.8, 13.2], setup: 4.9 },
    Workload { name: "image2d", train: [447.0, 59.7], infer: [75.1, 13.8], setup: 5.4 },
    Workload { name: "composite", train: [667.0, 81.3], infer: [157.0, 19.8], setup: 10.8 },
    Workload { name: "nrc", train: [242.0, 36.8], infer: [43.7, 15.4], setup: 6.2 },
    Workload { name: "mlp128", train: [1157.0, 128.5], infer: [151.0, 31.8], setup: 38.7 },
];

/// Dr.Jit's training step and inference in µs, at a batch of 2¹⁶.
pub const CPU_WORKLOADS: [(&str, f64, f64); 2] = [("grid3d", 188e3, 45e3), ("image2d", 89e3, 20e3)];

/// tiny-cuda-nn's PSNR for image2d on kodim23.png, after 1000 steps of 2¹⁸ pixels at a constant rate, and the target.
pub const IMAGE_PSNR: f64 = 40.22;
pub const IMAGE_TARGET: f64 = 40.0;

/// instant-ngp's figures for a scene.
pub struct Scene {
    pub name: &'static str,
    /// Seconds of training, and the PSNR then.
    psnr: &'static [(f64, f64)],
    pub frame_ms: f64,
}

impl Scene {
    pub fn psnr_after(&self, seconds: f64) -> Option<f64> {
        self.psnr.iter().find(|point| point.0 == seconds).map(|point| point.1)
    }
}

pub const LEGO: Scene = Scene {
    name: "lego",
    psnr: &[(1.0, 29.00), (2.0, 31.59), (5.0, 33.89), (15.0, 35.31), (60.0, 36.11)],
    frame_ms: 2.65,
};

/// Scored through fox's lens, which instant-ngp's Python renderer leaves out by default. The frame's time is without it.
pub const FOX: Scene = Scene { name: "fox", psnr: &[(15.0, 30.61)], frame_ms: 27.7 };

/// The point of [`LEGO`] that time to quality is measured against.
pub const LEGO_QUALITY: (f64, f64) = LEGO.psnr[3];
pub const FOX_TARGET: f64 = FOX.psnr[0].1;
pub const LEGO_MEBIBYTES: f64 = 1024.0;

/// instant-ngp's IoU on armadillo.obj after 1000 steps; and the aim for a cloud of so many of its points.
pub const ARMADILLO_IOU: f64 = 0.9993;
pub const CLOUD_IOU: f64 = 0.99;
pub const CLOUD_POINTS: u32 = 200_000;

/// The aims of a backend or a tier on the [`CARD`]. Those that name no unit are ratios.
pub struct Targets {
    /// The mean over the workloads at 2¹⁸ rows, and the least for any one.
    pub train: (f64, Option<f64>),
    pub infer: (f64, Option<f64>),
    pub lego_seconds: f64,
    /// What only the fastest tier of a backend aims for.
    pub best: Option<Best>,
}

#[derive(Clone, Copy)]
pub struct Best {
    /// Compositing, over the time that its bytes need.
    pub composite_over_bytes: f64,
    pub small_train_mean: f64,
    pub setup_seconds: f64,
    pub cached_setup_seconds: Option<f64>,
    pub eikonal_us: f64,
    pub lego_minute_psnr: f64,
    pub lego_frame_ms: f64,
    pub fox_frame_ms: f64,
    pub armadillo_seconds: f64,
}

pub const CUDA: Targets = Targets {
    train: (2.5, Some(2.0)),
    infer: (1.75, Some(1.35)),
    lego_seconds: 1.5,
    best: Some(Best {
        composite_over_bytes: 2.0,
        small_train_mean: 1.7,
        setup_seconds: 1.5,
        cached_setup_seconds: Some(0.3),
        eikonal_us: 750.0,
        lego_minute_psnr: 37.0,
        lego_frame_ms: 1.0,
        fox_frame_ms: 4.5,
        armadillo_seconds: 5.0,
    }),
};

pub const MATRIX: Targets = Targets {
    train: (1.1, None),
    infer: (0.8, None),
    lego_seconds: 3.0,
    best: Some(Best {
        composite_over_bytes: 3.0,
        small_train_mean: 1.0,
        setup_seconds: 3.0,
        cached_setup_seconds: None,
        eikonal_us: 2200.0,
        lego_minute_psnr: 36.1,
        lego_frame_ms: 5.0,
        fox_frame_ms: 50.0,
        armadillo_seconds: 10.0,
    }),
};

pub const NATIVE: Targets = Targets { train: (0.55, None), infer: (0.45, None), lego_seconds: 7.0, best: None };
pub const BASELINE: Targets = Targets { train: (0.42, None), infer: (0.38, None), lego_seconds: 9.0, best: None };

/// A workload's config. The binary holds them all, so that it needs no checkout.
pub fn document(name: &str) -> Result<Document> {
    macro_rules! configs {
        ($($name:literal),*) => { [$(($name, include_str!(concat!("../configs/", $name, ".json")))),*] };
    }
    let configs = configs!("grid3d", "grid3d-f4", "image2d", "composite", "nrc", "mlp128");
    Document::parse(HashMap::from(configs)[name])
}

pub fn config(name: &str) -> Result<FieldConfig> {
    FieldConfig::from_document(&document(name)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_workloads_have_the_peers_parameters() {
        let counts = [12_203_408, 11_684_864, 715_536, 1_000_448, 21_504, 83_968];
        for (Workload { name, .. }, count) in WORKLOADS.iter().zip(counts) {
            assert_eq!(config(name).unwrap().spec().unwrap().parameters().unwrap(), count);
        }
    }
}
