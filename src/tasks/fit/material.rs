//! A material is fitted as its maps would be, with their channels side by side. The third axis is the mip level.

use glam::Vec2;
use serde::{Deserialize, Serialize};

use super::domain::{Coding, Domain, Spread, psnr};
use super::image;
use super::raster::{Numbers, Raster, Signal, Values};
use super::shown::Shown;
use crate::data::material::{Map, check_name};
use crate::data::picture::{linear_to_srgb, srgb_to_linear};
use crate::spec::{Boundary, Encoding, GridSpec};
use crate::{ColorSpace, Error, FloatPicture, Material, Result, Volume};

/// The bins that the mip level is encoded in.
const MIP_BINS: usize = 8;

#[derive(Clone, Serialize, Deserialize)]
pub struct Label {
    maps: Vec<MapLabel>,
    wraps: bool,
}

#[derive(Clone, Serialize, Deserialize)]
struct MapLabel {
    name: String,
    weight: f64,
    channels: usize,
    label: image::Label,
}

impl Signal for Material {}

impl Raster for Material {
    const KIND: &'static str = "material";
    const GRID_AXES: usize = 2;
    type Size = [u32; 3];
    type Label = Label;

    fn shape(&self) -> ([u32; 3], Label) {
        let label = |Map { name, weight, levels }: &Map| {
            let (_, label) = levels[0].shape();
            MapLabel { name: name.clone(), weight: *weight, channels: levels[0].samples(&label).channels, label }
        };
        (self.size(), Label { maps: self.maps.iter().map(label).collect(), wraps: self.wraps })
    }

    fn count(size @ [width, height, _]: [u32; 3], channels: usize) -> Result<usize> {
        FloatPicture::count([width, height], channels)?;
        Ok(Volume::count(size, channels)? / channels)
    }

    fn encoding(label: &Label, [.., mip_levels]: [u32; 3], grid: GridSpec) -> Encoding {
        let level = if mip_levels > 1 { Encoding::OneBlob(MIP_BINS) } else { Encoding::Empty };
        Encoding::concatenate([
            grid.boundary(if label.wraps { Boundary::Wrap } else { Boundary::Clamp }).on(2),
            level.on(1),
        ])
    }

    fn samples(&self, label: &Label) -> Values<'_> {
        let (own, [width, height, mip_levels]) = (self.shape().1, self.size());
        let labels = if label.maps.len() == own.maps.len() { &label.maps } else { &own.maps };
        let (mut numbers, mut channels) = (Vec::new(), 0);
        for level in 0..mip_levels {
            let tables: Vec<_> =
                self.maps.iter().zip(labels).map(|(map, it)| map.rows(&it.label, level, self.wraps)).collect();
            channels = tables.iter().map(|(columns, _)| columns).sum();
            for pixel in 0..width as usize * height as usize {
                tables.iter().for_each(|(columns, rows)| numbers.extend(&rows[pixel * columns..][..*columns]));
            }
        }
        Values { channels, numbers: Numbers::Single(numbers.into()) }
    }

    fn may_have_fills(_: &Label) -> bool {
        false
    }

    /// A map's outputs are stretched by the root of its weight, which gives its squared errors that weight.
    fn coding(label: &Label, channel: usize, spread: Spread) -> Coding {
        let mut channels = label.maps.iter().flat_map(|map| (0..map.channels).map(move |own| (map, own)));
        let Some((map, own)) = channels.nth(channel) else { return Coding::IDENTITY };
        let coding = FloatPicture::coding(&map.label, own, spread);
        Coding { span: coding.span / map.weight.sqrt(), ..coding }
    }

    fn assemble(
        [width, height, mip_levels]: [u32; 3],
        label: &Label,
        Values { channels, numbers }: Values,
    ) -> Result<Self> {
        if label.maps.iter().try_fold(0usize, |sum, map| sum.checked_add(map.channels)) != Some(channels) {
            return Err(Error::invalid(format!("the material's maps do not have its {channels} channels")));
        }
        let (numbers, mut first, mut maps) = (numbers.into_singles(), 0, Vec::new());
        for MapLabel { name, weight, channels: own, label } in &label.maps {
            check_name(name)?;
            let picture = |level: &[f32]| {
                let numbers: Vec<_> =
                    level.chunks(channels).flat_map(|row| &row[first..first + own]).copied().collect();
                FloatPicture::assemble(
                    [width, height],
                    label,
                    Values { channels: *own, numbers: Numbers::Single(numbers.into()) },
                )
            };
            let levels = numbers.chunks(numbers.len() / mip_levels as usize).map(picture).collect::<Result<_>>()?;
            maps.push(Map { name: name.clone(), weight: *weight, levels });
            first += own;
        }
        Ok(Self { maps, wraps: label.wraps, mip_levels })
    }

    fn scores(&self, truth: &Self) -> Result<(f64, Option<f64>)> {
        let (size, mut label) = truth.shape();
        label.maps.iter_mut().for_each(|map| map.weight = 1.0);
        let (rendered, truth) = (self.samples(&label), truth.samples(&label));
        let domain = Domain::<Self>::new(size, label, &truth);
        Ok((psnr((0..truth.count()).filter_map(|index| domain.compare(&rendered, &truth, index))), None))
    }

    /// That of the first map.
    fn shown(domain: &Domain<Self>) -> Shown {
        let (channels, weight) = domain.label.maps.first().map_or((1, 1.0), |first| (first.channels, first.weight));
        Shown { gain: weight.sqrt().recip(), ..Shown::shares(channels.min(domain.ranges.len())) }
    }
}

impl Map {
    /// The number of columns, and a row for each pixel of the full size: what a bilinear lookup in a mip `level` gives there.
    /// sRGB colours are averaged as light.
    fn rows(&self, label: &image::Label, level: u32, wraps: bool) -> (usize, Vec<f32>) {
        let picture = self.levels.get(level as usize).unwrap_or(&self.levels[0]);
        let Values { channels, numbers } = picture.samples(label);
        let mut rows = numbers.into_singles();
        if level as usize >= self.levels.len() {
            let colors = if picture.space() == ColorSpace::Srgb { picture.color_channels() } else { 0 };
            let convert = |rows: &mut [f32], curve: fn(f32) -> f32| {
                rows.chunks_mut(channels).flat_map(|row| &mut row[..colors]).for_each(|value| *value = curve(*value));
            };
            convert(&mut rows, srgb_to_linear);
            let [width, height] = picture.size().map(|side| side as usize);
            rows = rows.chunks(width * channels).flat_map(|line| blurred(line, channels, level, wraps)).collect();
            rows = blurred(&rows, rows.len() / height, level, wraps);
            convert(&mut rows, linear_to_srgb);
        }
        (channels, rows)
    }
}

/// A line of items with so many `values` each: averaged into the texels of a mip `level`, and interpolated back.
fn blurred(line: &[f32], values: usize, level: u32, wraps: bool) -> Vec<f32> {
    let items = line.len() / values;
    let texels = (items >> level).max(1);
    let mut means = vec![Vec2::ZERO; texels * values];
    for (item, own) in line.chunks(values).enumerate() {
        let sums = &mut means[item * texels / items * values..][..values];
        sums.iter_mut().zip(own).for_each(|(sum, &value)| *sum += Vec2::new(value, 1.0));
    }
    let mean = |texel: isize, value: usize| {
        let texel = if wraps { texel.rem_euclid(texels as isize) } else { texel.clamp(0, texels as isize - 1) };
        let sum = means[texel as usize * values + value];
        sum.x / sum.y
    };
    let interpolated = |index: usize| {
        let place = ((index / values) as f32 + 0.5) * texels as f32 / items as f32 - 0.5;
        let [low, high] = [0, 1].map(|step| mean(place.floor() as isize + step, index % values));
        low + (high - low) * (place - place.floor())
    };
    (0..line.len()).map(interpolated).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mip_levels_average_colours_as_light_and_wrap_if_the_material_does() -> Result<()> {
        let map = |space| FloatPicture::new([4, 1], 1, space, vec![0.0, 1.0, 0.0, 0.0]);
        let material =
            Material::new("color", map(ColorSpace::Srgb)?, 1.0)?.with_map("height", map(ColorSpace::Data)?, 1.0)?;
        let material = material.with_mip_levels(2)?;
        for (material, heights) in
            [(material.clone(), [0.5, 0.375, 0.125, 0.0]), (material.wrapping(), [0.375, 0.375, 0.125, 0.125])]
        {
            let rows = material.samples(&material.shape().1).numbers.into_singles();
            assert_eq!(rows[..8], [0.0, 0.0, 1.0, 1.0, 0.0, 0.0, 0.0, 0.0]);
            let is_right =
                |(row, height): (&[f32], f32)| row[1] == height && (row[0] - linear_to_srgb(height)).abs() < 1e-6;
            assert!(rows[8..].chunks(2).zip(heights).all(is_right), "{rows:?}");
        }
        Ok(())
    }
}
