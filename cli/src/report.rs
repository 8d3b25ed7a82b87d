//! What a command found, for people and as JSON.

use std::fmt::{self, Display};
use std::path::Path;
use std::time::Duration;

use hashfield::{Device, Error, Result};
use serde::Serialize;
use serde_json::{Map, Value, json};

/// A JSON object, and labelled lines and tables that say the same.
#[derive(Default)]
pub struct Report {
    values: Map<String, Value>,
    lines: Vec<(String, String)>,
    blocks: Vec<String>,
    failure: Option<Error>,
}

impl Report {
    /// A report that begins with the device.
    pub fn on(device: &Device) -> Self {
        let info = device.info();
        let mut report = Self::default();
        report.set("backend", info.backend).set("device", &info.name).set("tier", &info.tier);
        report.line("device", describe(device));
        report
    }

    /// Adds a key to the JSON only.
    pub fn set(&mut self, key: &str, value: impl Serialize) -> &mut Self {
        self.values.insert(key.to_owned(), json!(value));
        self
    }

    /// Adds each field of a struct to the JSON only.
    pub fn extend(&mut self, fields: impl Serialize) -> &mut Self {
        if let Value::Object(fields) = json!(fields) {
            self.values.extend(fields);
        }
        self
    }

    /// Adds a line to the text only.
    pub fn line(&mut self, label: &str, text: impl Display) -> &mut Self {
        self.lines.push((label.to_owned(), text.to_string()));
        self
    }

    /// Adds a paragraph to the text only, below all lines.
    pub fn block(&mut self, text: impl Display) -> &mut Self {
        self.blocks.push(text.to_string());
        self
    }

    /// Adds a value that reads the same in both.
    pub fn fact(&mut self, key: &str, value: impl Serialize + Display) -> &mut Self {
        self.line(key, &value).set(key, value)
    }

    pub fn path(&mut self, key: &str, path: &Path) -> &mut Self {
        self.fact(key, path.display().to_string())
    }

    /// Adds the key `bytes`.
    pub fn file_size(&mut self, path: &Path) -> Result<&mut Self> {
        let bytes = path.metadata().map_err(|cause| Error::file(path, cause))?.len();
        Ok(self.set("bytes", bytes).line("size", format_args!("{} bytes", grouped(bytes))))
    }

    pub fn parameters(&mut self, count: usize) -> &mut Self {
        self.set("parameters", count).line("parameters", grouped(count as u64))
    }

    /// Adds sentences: an array in the JSON, and a line each.
    pub fn list(&mut self, key: &str, label: &str, sentences: &[String]) -> &mut Self {
        self.lines.extend(sentences.iter().map(|sentence| (label.to_owned(), sentence.clone())));
        self.set(key, sentences)
    }

    /// Adds the key `profile`: for each named program, its launches in order with their times on the device.
    pub fn profile(&mut self, programs: &[(&str, &[(String, Duration)])]) -> &mut Self {
        let mut profile = Map::new();
        for &(name, launches) in programs {
            let total: Duration = launches.iter().map(|launch| launch.1).sum();
            let row = |label: &str, time: Duration| {
                let share = 100.0 * time.div_duration_f64(total.max(Duration::from_nanos(1)));
                [label.to_owned(), format!("{:.1}", microseconds(time)), format!("{share:.0}%")]
            };
            let rows = launches.iter().map(|(label, time)| row(label, *time));
            self.block(table([name, "µs", "share"], rows.chain([row("total", total)])));
            let entry = |(label, time): &(String, _)| json!({ "launch": label, "us": microseconds(*time) });
            profile.insert(name.to_owned(), launches.iter().map(entry).collect());
        }
        self.set("profile", profile)
    }

    /// Has the command fail once the report is printed: what did work is still worth having.
    pub fn fail(&mut self, error: Error) {
        self.failure.get_or_insert(error);
    }

    pub fn outcome(&self) -> Result<()> {
        self.failure.clone().map_or(Ok(()), Err)
    }

    pub fn json(&self) -> Value {
        self.values.clone().into()
    }
}

impl Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = self.lines.iter().map(|(label, _)| label.len()).max().unwrap_or(0);
        let lines = self.lines.iter().map(|(label, text)| format!("{label:width$}  {text}"));
        let lines = lines.collect::<Vec<_>>().join("\n");
        let paragraphs = [&lines].into_iter().chain(&self.blocks).filter(|text| !text.is_empty());
        writeln!(f, "{}", paragraphs.cloned().collect::<Vec<_>>().join("\n\n"))
    }
}

/// Aligned columns. One whose cells all start with a digit, or are empty, is set to the right.
pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = [header.map(str::to_owned)].into_iter().chain(rows).collect();
    let layout: [_; N] = std::array::from_fn(|column| {
        let cells = || rows.iter().map(|row| &row[column]);
        let is_numeric = cells().skip(1).all(|cell| cell.chars().next().is_none_or(|c| c.is_ascii_digit()));
        (cells().map(|cell| cell.chars().count()).max().unwrap_or(0), is_numeric)
    });
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(layout).map(|(cell, (width, is_numeric))| match is_numeric {
            true => format!("{cell:>width$}"),
            false => format!("{cell:width$}"),
        });
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

pub fn describe(device: &Device) -> String {
    let info = device.info();
    format!("{} ({}, {})", info.name, info.backend, info.tier)
}

/// `1,234,567`.
pub fn grouped(number: u64) -> String {
    indicatif::HumanCount(number).to_string()
}

/// `768×512`.
pub fn dimensions(size: &[u32]) -> String {
    size.iter().map(u32::to_string).collect::<Vec<_>>().join("×")
}

pub fn mebibytes(bytes: u64) -> f64 {
    bytes as f64 / f64::from(1 << 20)
}

pub fn microseconds(time: Duration) -> f64 {
    time.as_nanos() as f64 / 1e3
}
