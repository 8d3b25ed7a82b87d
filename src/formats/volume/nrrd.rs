//! Teem's NRRD: lines of `field: value`, then a blank one and the data, or the name of the file that has it.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::Path;
use std::str::FromStr;

use bzip2::bufread::MultiBzDecoder;
use encoding_rs::UTF_8;
use flate2::bufread::MultiGzDecoder;
use hashfield_core::{Error, Result, file};

use super::layout::{Axis, Encoding, Layout};
use super::{Scalar, open, spaced, unreadable};
use crate::Volume;
use crate::formats::companion::companion;

const MAX_HEADER_BYTES: u64 = 1 << 24;

/// The fields, by their names in lower case and without spaces.
struct Header(HashMap<String, String>);

pub(super) fn parse(mut file: BufReader<file::Reader>, path: &Path) -> Result<Volume> {
    let header = Header::read(&mut file)?;
    let (layout, spacing) = header.layout()?;
    if let Some(name) = header.get("datafile") {
        if name.starts_with("LIST") || (name.contains('%') && name.split_whitespace().count() >= 4) {
            return Err(Error::invalid("its data is spread over several files: join them, as `unu save` does"));
        }
        file = open(&companion(path, name)?)?.0;
    }
    for _ in 0..header.number::<u32>("lineskip")? {
        if file.skip_until(b'\n').map_err(unreadable)? == 0 {
            break;
        }
    }

    let (scalar, skip) = (header.scalar()?, header.number::<i64>("byteskip")?);
    let encoding = header.require("encoding")?.to_ascii_lowercase();
    let mut data: Box<dyn Read> = match encoding.as_str() {
        // A skip of -1 says that the data ends the file.
        "raw" if skip == -1 => {
            let start = SeekFrom::End(-((layout.count() * scalar.bytes()) as i64));
            file.seek(start).map_err(|_| Error::invalid("the file is cut short"))?;
            Box::new(file)
        }
        _ if skip < 0 => {
            return Err(Error::invalid(format!("a byte skip of {skip} is impossible for {encoding} data")));
        }
        "raw" | "ascii" | "text" | "txt" => Box::new(file),
        "gzip" | "gz" => Box::new(MultiGzDecoder::new(file)),
        "bzip2" | "bz2" => Box::new(MultiBzDecoder::new(file)),
        _ => {
            return Err(Error::invalid(format!("its encoding is {encoding:?}, but must be raw, ascii, gzip or bzip2")));
        }
    };
    io::copy(&mut data.by_ref().take(skip.max(0) as u64), &mut io::sink()).map_err(unreadable)?;
    let volume = match encoding.as_str() {
        "ascii" | "text" | "txt" => text(data, layout)?,
        _ if scalar.bytes() == 1 => layout.read(data, Encoding::new(scalar, false))?,
        _ => layout.read(data, Encoding::new(scalar, header.is_big_endian()?))?,
    };
    spaced(volume, spacing)
}

fn text(mut data: impl Read, mut layout: Layout) -> Result<Volume> {
    let mut bytes = Vec::new();
    data.read_to_end(&mut bytes).map_err(unreadable)?;
    for word in UTF_8.decode(&bytes).0.split_whitespace() {
        layout.extend(&[number("the data", word)?])?;
    }
    layout.finish()
}

fn number<T: FromStr>(field: &str, word: &str) -> Result<T> {
    let shown = || word.chars().take(32).collect::<String>();
    word.trim()
        .parse()
        .map_err(|_| Error::invalid(format!("{field} has {:?}, which is no number of its kind", shown())))
}

impl Header {
    fn read(file: &mut impl BufRead) -> Result<Self> {
        let mut lines = file.take(MAX_HEADER_BYTES).split(b'\n').map(|line| line.map_err(unreadable));
        if !lines.next().transpose()?.is_some_and(|magic| UTF_8.decode(&magic).0.starts_with("NRRD")) {
            return Err(Error::invalid("this is not a NRRD file, which starts with NRRD"));
        }
        let mut fields = HashMap::new();
        for line in lines {
            let line = line?;
            let line = UTF_8.decode(&line).0;
            match line.trim().split_once(':') {
                _ if line.trim().is_empty() => break,
                // `key:=value` is the writer's own.
                Some((name, value)) if !name.starts_with('#') && !value.starts_with('=') => {
                    fields.insert(name.to_ascii_lowercase().replace(' ', ""), value.trim().to_owned());
                }
                _ => {}
            }
        }
        Ok(Self(fields))
    }

    fn get(&self, field: &str) -> Option<&str> {
        self.0.get(field).map(String::as_str)
    }

    fn require(&self, field: &str) -> Result<&str> {
        self.get(field).ok_or_else(|| Error::invalid(format!("its header has no field \"{field}\"")))
    }

    /// Zero if the field is absent.
    fn number<T: FromStr>(&self, field: &str) -> Result<T> {
        number(field, self.get(field).unwrap_or("0"))
    }

    fn is_big_endian(&self) -> Result<bool> {
        match self.require("endian")?.to_ascii_lowercase().as_str() {
            "big" => Ok(true),
            "little" => Ok(false),
            other => Err(Error::invalid(format!("its endian is {other:?}, but must be little or big"))),
        }
    }

    /// The specification allows most of C's names.
    fn scalar(&self) -> Result<Scalar> {
        let name = self.require("type")?.to_ascii_lowercase();
        let words: Vec<_> = name.split_whitespace().collect();
        let sign = if name.starts_with('u') { "u" } else { "" };
        let bare = words.iter().find(|word| !word.ends_with("signed")).unwrap_or(&"");
        let standard = match bare.trim_start_matches('u').trim_end_matches("_t") {
            "char" => "int8",
            "short" => "int16",
            "int" => "int32",
            "long" | "longlong" => "int64",
            "float" => "float32",
            "double" => "float64",
            other => other,
        };
        format!("{sign}{standard}")
            .parse()
            .map_err(|_| Error::invalid(format!("its type is {name:?}, which is no number")))
    }

    /// The length of each axis's step in space, or NaN for an axis that has none. Empty if no field says.
    fn steps(&self) -> Result<Vec<f64>> {
        let numbers = |field: &str| -> Result<Vec<f64>> {
            self.get(field).unwrap_or_default().split_whitespace().map(|word| number(field, word)).collect()
        };
        if let Some(directions) = self.get("spacedirections") {
            // Vectors may have spaces inside: `none (1, 0, 0) (0, 1, 0)`.
            let vectors = directions.to_ascii_lowercase().replace("none", "(nan)");
            let length = |vector: &str| {
                let parts = vector.trim_start_matches([' ', '\t', '(']).split(',');
                parts
                    .map(|part| Ok(number::<f64>("space directions", part)?.powi(2)))
                    .sum::<Result<f64>>()
                    .map(f64::sqrt)
            };
            return vectors.split_terminator(')').map(length).collect();
        }
        if self.get("spacings").is_some() {
            return numbers("spacings");
        }
        let ends = numbers("axismins")?.into_iter().zip(numbers("axismaxs")?);
        Ok(ends.zip(numbers("sizes")?).map(|((least, greatest), size)| (greatest - least) / size).collect())
    }

    /// The axes, and the spacing of those in space. Any others are channels.
    fn layout(&self) -> Result<(Layout, [f64; 3])> {
        let sizes: Vec<u64> =
            self.require("sizes")?.split_whitespace().map(|word| number("sizes", word)).collect::<Result<_>>()?;
        let (steps, kinds) = (self.steps()?, self.get("kinds").unwrap_or_default().to_ascii_lowercase());
        let kinds: Vec<_> = kinds.split_whitespace().collect();
        let by_kind =
            |axis: &usize| kinds.get(*axis).is_none_or(|kind| matches!(*kind, "domain" | "space" | "???" | "none"));
        let mut spatial: Vec<_> = (0..sizes.len()).filter(by_kind).collect();
        if spatial.len() > 3 {
            spatial.retain(|&axis| steps.get(axis).is_none_or(|step| !step.is_nan()));
        }
        // Where nothing tells them apart, a short axis at either end is the channels.
        if let [first, _, _, last] = spatial[..] {
            let channels = if sizes[first] <= sizes[last] { first } else { last };
            log::warn!(
                "the NRRD header does not say which axes are space: that of length {} is taken for channels",
                sizes[channels]
            );
            spatial.retain(|&axis| axis != channels);
        }
        if !(2..=3).contains(&spatial.len()) {
            return Err(Error::invalid(format!("its sizes are {sizes:?}, but a volume has three axes in space")));
        }
        let role = |axis| {
            spatial.iter().position(|&other| other == axis).map_or(Axis::Channel, |at| [Axis::X, Axis::Y, Axis::Z][at])
        };
        let step = |at: usize| spatial.get(at).and_then(|&axis| steps.get(axis)).copied().unwrap_or(1.0);
        Ok((Layout::new((0..).map(role).zip(sizes))?, [0, 1, 2].map(step)))
    }
}
