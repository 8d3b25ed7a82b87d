//! `cameras.txt`, `images.txt` and `points3D.txt`: a record to a line, with `#` comments.

use std::path::Path;
use std::str::FromStr;

use glam::DVec3;
use hashfield_core::config::decode_text;
use hashfield_core::file;

use super::model::{self, CameraModel, Image, Point};
use crate::formats::values::{Parsed, excerpt};
use crate::formats::{Intrinsics, MAX_FILE_BYTES};

pub(super) fn cameras(path: &Path) -> Parsed<Vec<(u32, Intrinsics)>> {
    records(path, |mut line| {
        let (id, model) = (line.whole("CAMERA_ID")?, CameraModel::named(line.word("MODEL")?)?);
        let size = [line.whole("WIDTH")?, line.whole("HEIGHT")?].map(u64::from);
        let mut parameters = Vec::new();
        while !line.0.is_empty() && !line.0.starts_with('#') {
            parameters.push(line.number("PARAMS")?);
        }
        Ok(Some((id, model.intrinsics(size, &parameters)?)))
    })
}

pub(super) fn images(path: &Path) -> Parsed<Vec<Image>> {
    let mut after_pose = false;
    records(path, |mut line| {
        // Each pose is followed by a line of keypoints, which scripts leave empty or leave out.
        if std::mem::take(&mut after_pose) && line.is_keypoints() {
            return Ok(None);
        }
        after_pose = true;
        let id = line.whole("IMAGE_ID")?;
        // Windows writes a lost pose as `-nan(ind)`, which is no reason to refuse the other lines.
        let (fields, mut start) = (["QW", "QX", "QY", "QZ", "TX", "TY", "TZ"], Line(line.0));
        fields.iter().try_for_each(|field| line.word(field).map(drop))?;
        let pose = start.numbers(fields).and_then(model::pose);
        let camera = line.whole("CAMERA_ID")?;
        match line.0.trim_matches('"') {
            "" => Err("NAME is missing".to_owned()),
            name => Ok(Some(Image { id, name: name.to_owned(), camera, pose })),
        }
    })
}

pub(super) fn points(path: &Path) -> Parsed<Vec<Point>> {
    records(path, |mut line| {
        let [_, x, y, z] = line.numbers(["POINT3D_ID", "X", "Y", "Z"])?;
        // The colour and the error come first, and then pairs of an image's id and a keypoint's.
        let track = line.0.split_whitespace().skip(4).step_by(2).map_while(|id| id.parse().ok()).collect();
        Ok(Some(Point { position: DVec3::new(x, y, z), track }))
    })
}

fn records<T>(path: &Path, mut record: impl FnMut(Line) -> Parsed<Option<T>>) -> Parsed<Vec<T>> {
    let bytes = file::read(path, MAX_FILE_BYTES).map_err(|cause| cause.to_string())?;
    let text = decode_text(&bytes).map_err(|cause| cause.to_string())?;
    if text.lines().any(|line| line.trim().contains('\r')) {
        return Err("its lines end in CR alone; save it with LF or CRLF".to_owned());
    }
    let lines = text.lines().map(str::trim).zip(1..).filter(|(line, _)| !line.is_empty() && !line.starts_with('#'));
    let parsed = lines.map(|(line, number)| record(Line(line)).map_err(|cause| format!("line {number}: {cause}")));
    parsed.filter_map(Result::transpose).collect()
}

/// What is left of a line, without space at either end.
struct Line<'a>(&'a str);

impl<'a> Line<'a> {
    fn word(&mut self, field: &str) -> Parsed<&'a str> {
        let (word, rest) = self.0.split_once(char::is_whitespace).unwrap_or((self.0, ""));
        self.0 = rest.trim_start();
        if word.is_empty() { Err(format!("{field} is missing")) } else { Ok(word) }
    }

    fn number(&mut self, field: &str) -> Parsed<f64> {
        let word = self.word(field)?;
        word.parse().map_err(|_| format!("{field} is \"{}\"; expected a number", excerpt(word)))
    }

    fn numbers<const N: usize>(&mut self, fields: [&str; N]) -> Parsed<[f64; N]> {
        let mut values = [0.0; N];
        for (value, field) in values.iter_mut().zip(fields) {
            *value = self.number(field)?;
        }
        Ok(values)
    }

    /// NumPy writes whole numbers as `1.0` too.
    fn whole(&mut self, field: &str) -> Parsed<u32> {
        let value = self.number(field)?;
        let whole = value as u32;
        if f64::from(whole) == value { Ok(whole) } else { Err(format!("{field} is {value}; expected a whole number")) }
    }

    /// Whether the line starts with triples of numbers, which the nine numbers and the name of a pose do not.
    fn is_keypoints(&self) -> bool {
        let mut start = self.0.split_whitespace().take(12);
        start.clone().count().is_multiple_of(3) && start.all(|word| f64::from_str(word).is_ok())
    }
}
