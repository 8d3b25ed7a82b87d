//! JSON as people and their editors save it.

use std::io::Read;
use std::path::Path;

use jsonc_parser::ParseOptions;
use serde_json::Value;

use crate::{Error, Result};

/// The largest file read. A capture of 100,000 posed frames takes about a third of this.
const MAX_BYTES: u64 = 256 << 20;

/// The deepest nesting read. The parser recurses, so this bounds its stack.
const MAX_DEPTH: usize = 128;

/// Reads a JSON file in UTF-8 or UTF-16, with or without a byte-order mark, as [`parse_json`] reads text.
///
/// # Errors
/// [`Error::File`] if the file is unreadable, empty, malformed (with line and column) or above 256 MiB.
pub fn read_json(path: impl AsRef<Path>) -> Result<Value> {
    let path = path.as_ref();
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|cause| Error::file(path, cause))?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(Error::file(path, format!("a JSON file may hold at most {} MiB", MAX_BYTES >> 20)));
    }
    parse_json(&decode(bytes)).map_err(|cause| Error::file(path, cause))
}

/// Parses JSON that may hold comments, trailing commas, single quotes and bare keys.
///
/// The bare `NaN` and `Infinity` that Python writes become strings, so only a key that is used can fail on them.
///
/// # Errors
/// [`Error::Invalid`] if the text is empty, malformed (with line and column) or nested more than 128 deep.
pub fn parse_json(text: &str) -> Result<Value> {
    // Old DOS tools end a file with Ctrl-Z, and some writers pad it with zeros.
    let text = text.trim_start_matches('\u{feff}').trim_end_matches(['\u{1a}', '\0']);
    // A lone CR must end a line comment too.
    let text = prescan(&text.replace("\r\n", "\n").replace('\r', "\n"))?;
    // A missing comma may as well be a missing digit or sign, so it is not guessed at.
    let options = ParseOptions { allow_missing_commas: false, ..ParseOptions::default() };
    jsonc_parser::parse_to_serde_value(&text, &options)
        .map_err(|cause| Error::invalid(format!("not valid JSON: {cause}")))?
        .ok_or_else(|| Error::invalid("empty, where JSON was expected"))
}

/// Checks the depth and quotes the non-finite numbers. Malformed text is left for the parser to describe.
fn prescan(text: &str) -> Result<String> {
    let bytes = text.as_bytes();
    let (mut quoted, mut copied) = (String::with_capacity(text.len()), 0);
    let (mut at, mut depth) = (0, 0usize);
    let past = |from: usize, end: &str| text[from..].find(end).map_or(text.len(), |found| from + found + end.len());
    while at < bytes.len() {
        let start = at;
        at += 1;
        match bytes[start..] {
            [b'{' | b'[', ..] if depth == MAX_DEPTH => {
                return Err(Error::invalid(format!("JSON may nest at most {MAX_DEPTH} deep")));
            }
            [b'{' | b'[', ..] => depth += 1,
            [b'}' | b']', ..] => depth = depth.saturating_sub(1),
            [b'/', b'/', ..] => at = past(start + 2, "\n"),
            [b'/', b'*', ..] => at = past(start + 2, "*/"),
            [quote @ (b'"' | b'\''), ..] => {
                while at < bytes.len() && bytes[at] != quote {
                    at += 1 + usize::from(bytes[at] == b'\\');
                }
                at += 1;
            }
            [b'N' | b'I' | b'-', ..] => {
                if let Some(word) = ["NaN", "Infinity", "-Infinity"].into_iter().find(|w| text[start..].starts_with(w))
                {
                    quoted.extend([&text[copied..start], "\"", word, "\""]);
                    (at, copied) = (start + word.len(), start + word.len());
                }
            }
            _ => {}
        }
    }
    Ok(quoted + &text[copied..])
}

/// The text of a file in UTF-8, UTF-16 or Latin-1. A byte-order mark is kept.
///
/// JSON starts with an ASCII character, so a zero among the first two bytes reveals unmarked UTF-16.
pub fn decode(bytes: Vec<u8>) -> String {
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&bytes.as_chunks().0.iter().map(|&pair| unit(pair)).collect::<Vec<_>>())
    };
    match bytes[..] {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => utf16(u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => utf16(u16::from_be_bytes),
        // What is not UTF-8 is most likely a Western code page, whose letters Latin-1 shares.
        _ => String::from_utf8(bytes).unwrap_or_else(|error| error.as_bytes().iter().map(|&b| char::from(b)).collect()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_encoding_and_line_ending_reads_alike() {
        let text = "{ // caf\u{e9}\n \"name\": \"caf\u{e9}\", /* x */ \"list\": [1, 2.5,],\n}";
        let marked = format!("\u{feff}{text}");
        let files: [Vec<u8>; 8] = [
            text.into(),
            marked.clone().into(),
            text.replace('\n', "\r\n").into(),
            text.replace('\n', "\r").into(),
            marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            text.chars().map(|c| c as u8).collect(),
        ];
        for bytes in files {
            assert_eq!(parse_json(&decode(bytes)).unwrap(), json!({"name": "caf\u{e9}", "list": [1, 2.5]}));
        }
    }

    #[test]
    fn non_finite_numbers_become_strings() {
        assert_eq!(parse_json("[NaN, -1, -Infinity, \"\\\"NaN\"]").unwrap(), json!(["NaN", -1, "-Infinity", "\"NaN"]));
    }

    #[test]
    fn malformed_text_is_refused_with_its_cause() {
        let deep = "[".repeat(100_000);
        for (text, cause) in [("", "empty"), ("{\n\"a\": 1 \"b\": 2}", "line 2"), (&deep, "128 deep")] {
            let message = parse_json(text).unwrap_err().to_string();
            assert!(message.contains(cause), "{message}");
        }
    }
}
