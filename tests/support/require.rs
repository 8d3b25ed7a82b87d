//! What a machine may lack, and whether that is a skip or a failure.

use std::fmt::Display;
use std::path::PathBuf;

use hashfield_core::Error;

use super::Outcome;

/// Something that not every machine has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    Data,
    Wgpu,
    Hardware,
    Native,
    Matrix,
    Nvrtc,
    Cuda,
}

const WORDS: [(&str, Need); 7] = [
    ("data", Need::Data),
    ("wgpu", Need::Wgpu),
    ("hardware", Need::Hardware),
    ("native", Need::Native),
    ("matrix", Need::Matrix),
    ("nvrtc", Need::Nvrtc),
    ("cuda", Need::Cuda),
];

impl Need {
    pub fn is_required(self) -> bool {
        required().is_ok_and(|needs| needs.contains(&self))
    }
}

/// What `HASHFIELD_REQUIRE` lists. A misspelt word would require nothing, so it is an error.
pub fn required() -> Result<Vec<Need>, String> {
    let list = std::env::var_os("HASHFIELD_REQUIRE").unwrap_or_default();
    let need = |word: &str| match WORDS.iter().find(|(known, _)| *known == word) {
        Some(&(_, need)) => Ok(need),
        None => Err(format!(
            "HASHFIELD_REQUIRE holds {word:?}, which is not one of {}",
            WORDS.map(|(known, _)| known).join(",")
        )),
    };
    list.to_string_lossy().split([',', ' ']).filter(|word| !word.is_empty()).map(need).collect()
}

/// Why a trial did not pass.
#[derive(Clone, Debug)]
pub enum Stop {
    Skipped(String),
    Failed(String),
}

impl Stop {
    /// Says where a failure happened.
    pub fn during(self, what: impl Display) -> Self {
        match self {
            Self::Failed(cause) => Self::Failed(format!("{what}: {cause}")),
            skipped => skipped,
        }
    }
}

impl<E: Display> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Failed(error.to_string())
    }
}

/// A skip, or a failure if any of `needs` is required.
pub fn missing(needs: &[Need], cause: impl Display) -> Stop {
    match WORDS.iter().find(|(_, need)| needs.contains(need) && need.is_required()) {
        Some((word, _)) => Stop::Failed(format!("HASHFIELD_REQUIRE lists {word}, but {cause}")),
        None => Stop::Skipped(cause.to_string()),
    }
}

/// `result`, where [`Error::Unavailable`] counts as [`missing`]. Every other error is a failure.
pub fn available<T>(needs: &[Need], result: Result<T, Error>) -> Outcome<T> {
    result.map_err(|error| match error {
        Error::Unavailable { .. } => missing(needs, error),
        _ => error.into(),
    })
}

/// The file or folder `relative` in the test data.
pub fn data(relative: &str) -> Outcome<PathBuf> {
    let Some(folder) = std::env::var_os("HASHFIELD_TEST_DATA") else {
        return Err(missing(&[Need::Data], "HASHFIELD_TEST_DATA is not set"));
    };
    let path = PathBuf::from(folder).join(relative);
    if path.exists() {
        Ok(path)
    } else {
        Err(missing(&[Need::Data], format_args!("{} does not exist", path.display())))
    }
}
