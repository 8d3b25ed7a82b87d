//! One line of the suite's table.

use std::fmt;

use serde::Serialize;

#[derive(Clone, Copy, PartialEq, Serialize)]
pub enum Unit {
    #[serde(rename = "us")]
    Microseconds,
    #[serde(rename = "ms")]
    Milliseconds,
    #[serde(rename = "s")]
    Seconds,
    #[serde(rename = "dB")]
    Decibels,
    #[serde(rename = "MiB")]
    Mebibytes,
    #[serde(rename = "ratio")]
    Ratio,
    #[serde(rename = "IoU")]
    Iou,
}

impl Unit {
    fn show(self, value: f64) -> String {
        match self {
            Self::Microseconds => format!("{value:.1} µs"),
            Self::Milliseconds => format!("{value:.2} ms"),
            Self::Seconds => format!("{value:.2} s"),
            Self::Decibels => format!("{value:.2} dB"),
            Self::Mebibytes => format!("{value:.0} MiB"),
            Self::Ratio => format!("{value:.2}×"),
            Self::Iou => format!("{value:.5}"),
        }
    }

    fn is_more_better(self) -> bool {
        matches!(self, Self::Decibels | Self::Ratio | Self::Iou)
    }
}

#[derive(Serialize)]
pub struct Row {
    what: String,
    unit: Unit,
    /// None if a goal was not reached at all.
    value: Option<f64>,
    peer: Option<f64>,
    ratio: Option<f64>,
    /// In the row's unit.
    target: Option<f64>,
    met: Option<bool>,
}

impl Row {
    pub fn new(what: impl Into<String>, value: impl Into<Option<f64>>, unit: Unit) -> Self {
        Self { what: what.into(), unit, value: value.into(), peer: None, ratio: None, target: None, met: None }
    }

    pub fn peer(self, peer: impl Into<Option<f64>>) -> Self {
        Self { peer: peer.into(), ..self }
    }

    pub fn target(self, target: impl Into<Option<f64>>) -> Self {
        Self { target: target.into(), ..self }
    }

    /// With the ratio and the verdict, which mean something only on the machine that the figures are for.
    pub fn judged(self) -> Self {
        let is_more_better = self.unit.is_more_better();
        let meets =
            |target| self.value.is_some_and(|value| if is_more_better { value >= target } else { value <= target });
        let ratio = self.peer.zip(self.value).filter(|_| !is_more_better).map(|(peer, value)| peer / value);
        Self { ratio, met: self.target.map(meets), ..self }
    }

    fn cells(&self) -> [String; 6] {
        let show = |value: Option<f64>, unit: Unit| value.map(|value| unit.show(value)).unwrap_or_default();
        [
            self.what.clone(),
            self.value.map_or("not reached".to_owned(), |value| self.unit.show(value)),
            show(self.peer, self.unit),
            show(self.ratio, Unit::Ratio),
            show(self.target.filter(|_| self.met.is_some()), self.unit),
            self.met.map_or("", |met| if met { "met" } else { "missed" }).to_owned(),
        ]
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&line(self.cells().each_ref().map(String::as_str)))
    }
}

pub fn header() -> String {
    line(["what", "hashfield", "peer", "ratio", "target", ""])
}

fn line([what, value, peer, ratio, target, verdict]: [&str; 6]) -> String {
    format!("{what:56} {value:>12} {peer:>11} {ratio:>7} {target:>11}  {verdict}").trim_end().to_owned()
}

pub fn mebibytes(bytes: u64) -> f64 {
    bytes as f64 / f64::from(1 << 20)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_must_stay_under_their_targets_and_scores_reach_theirs() {
        let cells = |value, unit| Row::new("x", value, unit).peer(30.0).target(20.0).judged().cells()[1..].join("|");
        assert_eq!(cells(Some(15.0), Unit::Seconds), "15.00 s|30.00 s|2.00×|20.00 s|met");
        assert_eq!(cells(Some(15.0), Unit::Decibels), "15.00 dB|30.00 dB||20.00 dB|missed");
        assert_eq!(cells(None, Unit::Seconds), "not reached|30.00 s||20.00 s|missed");
        assert!(cells(Some(f64::NAN), Unit::Decibels).ends_with("missed"));
    }
}
