//! JSON as people and their editors save it.

use std::borrow::Cow;
use std::io::Read;
use std::path::Path;

use jsonc_parser::ParseOptions;
use serde_json::Value;

use crate::{Error, Result};

/// The largest file read. A capture of 100,000 posed frames takes about a third of this.
const MAX_BYTES: u64 = 256 << 20;

/// The deepest nesting read. The parser recurses, so this bounds its stack.
const MAX_DEPTH: usize = 128;

/// Reads a JSON file that [`decode_text`] accepts, as [`parse_json`] reads text.
///
/// # Errors
/// [`Error::File`] if the file is unreadable, empty, malformed (with line and column) or above 256 MiB.
pub fn read_json(path: impl AsRef<Path>) -> Result<Value> {
    let path = path.as_ref();
    let mut bytes = Vec::new();
    crate::file::stream(path)
        .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|cause| Error::file(path, cause))?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(Error::file(path, format!("a JSON file may hold at most {} MiB", MAX_BYTES >> 20)));
    }
    decode_text(&bytes).and_then(|text| parse_json(&text)).map_err(|cause| Error::file(path, cause))
}

/// Parses JSON that may hold comments, trailing commas, single quotes and bare keys.
///
/// The bare `NaN` and `Infinity` that Python writes, and C's `nan` and `inf`, become strings, so only a key that is
/// used can fail on them.
///
/// # Errors
/// [`Error::Invalid`] if the text is empty, malformed (with line and column) or nested more than 128 deep.
pub fn parse_json(text: &str) -> Result<Value> {
    let text = prescan(text)?;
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
            [b'a'..=b'z' | b'A'..=b'Z' | b'_' | b'-', ..] => {
                at += bytes[at..].iter().take_while(|&&byte| byte.is_ascii_alphanumeric() || byte == b'_').count();
                let word = &text[start..at];
                if word.parse().is_ok_and(|number: f64| !number.is_finite()) {
                    quoted.extend([&text[copied..start], "\"", word, "\""]);
                    copied = at;
                }
            }
            _ => {}
        }
    }
    Ok(quoted + &text[copied..])
}

/// The text of a file in UTF-8, or in UTF-16 with a byte-order mark.
///
/// # Errors
/// [`Error::Invalid`] with the first line that is in another encoding, or holds a zero as no text does.
pub fn decode_text(bytes: &[u8]) -> Result<Cow<'_, str>> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    match if is_malformed { text.find(char::REPLACEMENT_CHARACTER) } else { text.find('\0') } {
        Some(at) => {
            let line = 1 + text[..at].matches('\n').count();
            Err(Error::invalid(format!("line {line} is not UTF-8 text; save the file as UTF-8")))
        }
        None => Ok(text),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const TEXT: &str = "{\n // caf\u{e9}\n \"name\": \"caf\u{e9}\", /* x */ \"list\": [1, 2.5,],\n}";

    #[test]
    fn files_read_as_windows_saves_them() {
        let marked = format!("\u{feff}{}", TEXT.replace('\n', "\r\n"));
        let files: [Vec<u8>; 4] = [
            TEXT.into(),
            marked.clone().into(),
            marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        ];
        for bytes in files {
            let read = parse_json(&decode_text(&bytes).unwrap()).unwrap();
            assert_eq!(read, json!({"name": "caf\u{e9}", "list": [1, 2.5]}));
        }
    }

    #[test]
    fn no_encoding_is_guessed() {
        let latin: Vec<_> = TEXT.chars().map(|letter| letter as u8).collect();
        let unmarked: Vec<_> = "{}".encode_utf16().flat_map(u16::to_le_bytes).collect();
        for (bytes, start) in [(latin, "line 2 is not UTF-8"), (unmarked, "line 1 is not UTF-8")] {
            let message = decode_text(&bytes).unwrap_err().to_string();
            assert!(message.starts_with(start), "{message}");
        }
    }

    #[test]
    fn non_finite_numbers_become_strings() {
        let read = parse_json("[NaN, -1e-3, -Infinity, -nan, inf, { info: \"\\\"NaN\" }]").unwrap();
        assert_eq!(read, json!(["NaN", -1e-3, "-Infinity", "-nan", "inf", { "info": "\"NaN" }]));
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
