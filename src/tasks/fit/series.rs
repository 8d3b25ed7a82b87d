//! A series is fitted as its volumes are, with time as a fourth axis of the grid.

use super::domain::{Coding, Spread};
use super::raster::{Raster, Signal, Values};
use crate::{Result, Series, Volume};

impl Signal for Series {}

impl Raster for Series {
    const KIND: &'static str = "series";
    const GRID_AXES: usize = 4;
    type Size = [u32; 4];
    type Label = <Volume as Raster>::Label;

    fn shape(&self) -> ([u32; 4], Self::Label) {
        (self.size(), self.stack.bounds())
    }

    fn count(size: [u32; 4], channels: usize) -> Result<usize> {
        <Volume as Raster>::count(Self::stacked(size), channels)
    }

    fn samples(&self, label: &Self::Label) -> Values<'_> {
        self.stack.samples(label)
    }

    fn may_have_fills(label: &Self::Label) -> bool {
        Volume::may_have_fills(label)
    }

    fn coding(label: &Self::Label, channel: usize, spread: Spread) -> Coding {
        Volume::coding(label, channel, spread)
    }

    fn assemble(size: [u32; 4], label: &Self::Label, samples: Values) -> Result<Self> {
        Ok(Self { stack: Volume::assemble(Self::stacked(size), label, samples)?, count: size[3] })
    }

    fn scores(&self, truth: &Self) -> Result<(f64, Option<f64>)> {
        self.stack.scores(&truth.stack)
    }
}
