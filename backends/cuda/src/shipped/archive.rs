//! Many modules of PTX as one stream of LZMA2.
//!
//! PTX gives each result a new register, so unrolled code never repeats as text. It does repeat once each register is
//! told by its distance from the last of its kind, and so do modules that differ by a few instructions.

use std::collections::HashMap;
use std::fmt::Write as _;
use std::io::{self, Read, Write};

use lzma_rust2::{Lzma2Options, Lzma2Reader, Lzma2Writer};

pub type Key = u128;

/// Each module starts with this, and then its key on a line.
const SEPARATOR: char = '\u{c}';

/// The prefixes of what is numbered: registers, labels and blanks.
const NUMBERED: [&str; 7] = ["%r", "%f", "%p", "%rd", "%rs", "$L__BB", "/*=*/"];

/// The preset's dictionary reaches over the largest module and its neighbours.
const PRESET: u32 = 6;
const DICTIONARY: u32 = 8 << 20;

/// Each module's text, with relative numbers.
pub struct Archive(HashMap<Key, String>);

impl Archive {
    pub fn pack(modules: &[(Key, String)]) -> io::Result<Vec<u8>> {
        let mut options = Lzma2Options::with_preset(PRESET);
        options.lzma_options.dict_size = DICTIONARY;
        let mut writer = Lzma2Writer::new(Vec::new(), options);
        for (key, ptx) in modules {
            writer.write_all(format!("{SEPARATOR}{key:x}\n{}", renumber(ptx, true)).as_bytes())?;
        }
        writer.finish()
    }

    /// A damaged archive is an empty one.
    pub fn unpack(bytes: &[u8]) -> Self {
        let mut text = String::new();
        if Lzma2Reader::new(bytes, DICTIONARY, None).read_to_string(&mut text).is_err() {
            text.clear();
        }
        let module = |module: &str| {
            let (key, ptx) = module.split_once('\n')?;
            Some((Key::from_str_radix(key, 16).ok()?, ptx.to_owned()))
        };
        Self(text.split(SEPARATOR).filter_map(module).collect())
    }

    pub fn get(&self, key: Key) -> Option<String> {
        self.0.get(&key).map(|ptx| renumber(ptx, false))
    }

    pub fn contains(&self, key: Key) -> bool {
        self.0.contains_key(&key)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }
}

/// Turns absolute numbers into relative ones, or back.
fn renumber(ptx: &str, to_relative: bool) -> String {
    let (mut result, mut rest, mut last) = (String::with_capacity(ptx.len()), ptx, [0i64; NUMBERED.len()]);
    while let Some(start) = rest.find(|c: char| c.is_ascii_digit() || c == '-') {
        let (before, after) = rest.split_at(start);
        let (digits, after) =
            after.split_at(after[1..].find(|c: char| !c.is_ascii_digit()).map_or(after.len(), |n| n + 1));
        result += before;
        match (NUMBERED.iter().position(|prefix| before.ends_with(prefix)), digits.parse::<i64>()) {
            (Some(kind), Ok(number)) => {
                let written = if to_relative { number - last[kind] } else { number + last[kind] };
                last[kind] = if to_relative { number } else { written };
                _ = write!(result, "{written}");
            }
            _ => result += digits,
        }
        rest = after;
    }
    result + rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn modules_come_back_as_they_were() {
        let ptx = ".reg .b32 %r<40>;\nadd.s32 %r31, %r2, -07;\nld.f32 %f1, [%rd10+-4];\n@%p3 bra $L__BB0_12;\nmov %r9, /*=*/5";
        let modules = [(u128::MAX, ptx.to_owned()), (0, String::new())];
        let bytes = Archive::pack(&modules).unwrap();
        let archive = Archive::unpack(&bytes);
        assert!(modules.iter().all(|(key, ptx)| archive.get(*key).as_ref() == Some(ptx)));
        assert_eq!((archive.len(), Archive::unpack(&bytes[..bytes.len() / 2]).len()), (2, 0));
    }
}
