//! OpenEXR, with every channel of every part.

use std::io::{Cursor, Read};

use exr::meta::attribute::Chromaticities;
use exr::prelude::{
    AnyChannel, AnyChannels, Encoding, FlatSamples, Image, ImageAttributes, IntegerBounds, Layer, LayerAttributes,
    MetaData, ReadChannels, ReadLayers, Text, Vec2, WritableImage,
};

use super::{Fallible, Header, MAX_PIXELS_PER_BYTE, check_values};
use crate::data::picture::format::{Channel, Depth, Format, Window, Windows};
use crate::data::picture::{ColorSpace, FloatPicture, area, check_size};

/// What the headers of a file's parts say.
pub(super) struct Contents {
    /// Those of all parts, in the file's order.
    channels: Vec<Channel>,
    /// The data window is the one around those of all parts.
    windows: Windows,
}

impl Contents {
    /// Reads the headers of a file of so many `bytes`.
    pub fn read(file: impl Read, bytes: u64) -> Fallible<Self> {
        let headers = MetaData::read_from_buffered(file, false)?.headers;
        if headers.iter().any(|part| part.deep) {
            return Err("it holds deep data, which must be flattened first".into());
        }
        let data =
            headers.iter().map(|part| window(part.data_window())).reduce(Window::union).ok_or("it has no part")?;
        let display = window(headers[0].shared_attributes.display_window);
        let names = headers.iter().enumerate().flat_map(|(part, header)| {
            header.channels.list.iter().map(move |channel| Channel { part, name: channel.name.to_string() })
        });
        let channels: Vec<_> = names.collect();
        check_values(data.size, channels.len(), bytes.saturating_mul(MAX_PIXELS_PER_BYTE))?;
        check_size(display.size)?;
        Ok(Self { channels, windows: Windows { data, display } })
    }

    pub fn header(&self) -> Fallible<Header> {
        if self.picture().is_none() {
            let names: Vec<_> = self.channels.iter().map(|channel| &channel.name).collect();
            return Err(format!("its channels are {names:?}; expected R, G and B, or Y, or only one").into());
        }
        Ok(Header { size: self.windows.display.size, is_linear: true, orientation: 1 })
    }

    /// The channels that make a picture: one layer's colour or grey, then its alpha if it has one.
    fn picture(&self) -> Option<Vec<usize>> {
        // Blender writes names such as `ViewLayer.Combined.R`.
        let split = |index: usize| {
            let Channel { part, name } = &self.channels[index];
            let (layer, letter) = name.rsplit_once('.').unwrap_or(("", name));
            ((*part, layer), letter)
        };
        let all = || 0..self.channels.len();
        let find =
            |layer, letter: &str| all().find(|&i| split(i).0 == layer && split(i).1.eq_ignore_ascii_case(letter));
        let mut layers: Vec<_> = all().map(|index| split(index).0).collect();
        layers.sort_by_key(|&(part, name)| (!name.is_empty(), !name.contains("Combined"), part));
        let color = layers
            .iter()
            .find_map(|&layer| Some((layer, vec![find(layer, "R")?, find(layer, "G")?, find(layer, "B")?])));
        // Beside an X, a Y is a coordinate.
        let grey = |&layer| Some((layer, vec![find(layer, "Y").filter(|_| find(layer, "X").is_none())?]));
        match color.or_else(|| layers.iter().find_map(grey)) {
            Some((layer, colors)) => Some(colors.into_iter().chain(find(layer, "A")).collect()),
            None => (self.channels.len() == 1).then(|| vec![0]),
        }
    }
}

fn window(bounds: IntegerBounds) -> Window {
    let size = [bounds.size.0, bounds.size.1].map(|side| u32::try_from(side).unwrap_or(u32::MAX));
    Window { corner: [bounds.position.0, bounds.position.1], size }
}

pub(super) fn read(bytes: &[u8]) -> Fallible<FloatPicture> {
    let contents = Contents::read(bytes, bytes.len() as u64)?;
    let Contents { channels, windows } = &contents;
    let reader = exr::prelude::read().no_deep_data().largest_resolution_level().all_channels();
    let image = reader.all_layers().all_attributes().from_buffered(Cursor::new(bytes))?;
    let planes: Vec<_> = image.layer_data.iter().flat_map(|part| &part.channel_data.list).collect();
    let interleaved = |chosen: &[usize]| {
        let mut values = vec![0.0; area(windows.data.size) * chosen.len()];
        for (column, &index) in chosen.iter().enumerate() {
            let part = &image.layer_data[channels[index].part];
            for (from, to) in window(part.absolute_bounds()).overlap(windows.data) {
                values[to * chosen.len() + column] = planes[index].sample_data.value_by_flat_index(from).to_f32();
            }
        }
        values
    };

    let (chosen, space) = contents.picture().map_or((vec![0], ColorSpace::Data), |chosen| (chosen, ColorSpace::Linear));
    let others: Vec<_> = (0..channels.len()).filter(|index| !chosen.contains(index)).collect();
    let named = |indices: &[usize]| indices.iter().map(|&index| channels[index].clone()).collect();
    let parts = image.layer_data.iter().filter(|_| image.layer_data.len() > 1);
    let ImageAttributes { pixel_aspect, chromaticities, .. } = image.attributes;
    let format = Format {
        depth: Depth::Unbounded,
        names: named(&chosen),
        extras: named(&others),
        parts: parts.map(|part| part.attributes.layer_name.as_ref().map(Text::to_string).unwrap_or_default()).collect(),
        windows: Some(*windows).filter(|windows| windows.data != windows.display),
        pixel_aspect: Some(pixel_aspect).filter(|&aspect| aspect != 1.0 && aspect.is_normal()),
        chromaticities: chromaticities
            .map(|c| [c.red, c.green, c.blue, c.white].map(|Vec2(x, y)| [x, y]))
            .filter(|corners| corners.as_flattened().iter().all(|x| x.is_finite())),
    };
    let picture = FloatPicture::new(windows.data.size, chosen.len(), space, interleaved(&chosen))?;
    Ok(FloatPicture { extras: interleaved(&others), format, ..picture })
}

pub(super) fn encode(picture: &FloatPicture) -> Fallible<Vec<u8>> {
    let FloatPicture { size, channels, values, extras, format, .. } = picture.to_space(ColorSpace::Linear);
    let usual: &[&str] = if channels < 3 { &["Y", "A"] } else { &["R", "G", "B", "A"] };
    let usual: Vec<_> = usual[..channels].iter().map(|&name| Channel { part: 0, name: name.into() }).collect();
    let names = if format.names.is_empty() { &usual } else { &format.names };
    let text = |name: &str| Text::new_or_none(name).ok_or_else(|| format!("an EXR cannot hold the name {name:?}"));

    let mut parts = vec![Vec::new(); format.parts.len().max(1)];
    for (names, values) in [(names, &values), (&format.extras, &extras)] {
        for (column, Channel { part, name }) in names.iter().enumerate() {
            let plane = FlatSamples::F32(values.iter().skip(column).step_by(names.len()).copied().collect());
            parts.get_mut(*part).ok_or("a channel has no part")?.push(AnyChannel::new(text(name)?, plane));
        }
    }
    let whole = Window { corner: [0; 2], size };
    let Windows { data, display } = format.windows.unwrap_or(Windows { data: whole, display: whole });
    let [data, display] = [data, display].map(|Window { corner: [x, y], size: [width, height] }| {
        IntegerBounds::new((x, y), (width as usize, height as usize))
    });
    let layer = |(index, planes): (usize, Vec<_>)| -> Fallible<_> {
        let mut attributes = LayerAttributes::default().with_position(data.position);
        attributes.layer_name = format.parts.get(index).map(|name| text(name)).transpose()?;
        Ok(Layer::new(data.size, attributes, Encoding::default(), AnyChannels::sort(planes.into())))
    };
    let mut attributes = ImageAttributes::new(display);
    attributes.pixel_aspect = format.pixel_aspect.unwrap_or(1.0);
    attributes.chromaticities = format.chromaticities.map(|corners| {
        let [red, green, blue, white] = corners.map(|[x, y]| Vec2(x, y));
        Chromaticities { red, green, blue, white }
    });
    let layers = parts.into_iter().enumerate().map(layer).collect::<Fallible<Vec<_>>>()?;
    let mut file = Cursor::new(Vec::new());
    Image::from_layers(attributes, layers).write().to_buffered(&mut file)?;
    Ok(file.into_inner())
}
