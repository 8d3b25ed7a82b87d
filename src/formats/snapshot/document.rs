//! A MessagePack file, perhaps compressed, as JSON with its binary values kept aside.

use std::fmt;
use std::io::Read;

use flate2::read::{GzDecoder, ZlibDecoder};
use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use crate::formats::values::Parsed;

/// A file may unpack to this many bytes plus `MAX_RATIO` times its size. Only the density grid, of at most
/// 32 MiB, and unused optimizer state compress well.
const FREE_BYTES: u64 = 128 << 20;
const MAX_RATIO: u64 = 32;
/// The most values outside binaries. An image takes about 150.
const MAX_VALUES: usize = 1 << 22;
const MAX_DEPTH: usize = 64;

pub(super) struct Document {
    /// Each binary value stands here as its index in `binaries`. Infinities and NaN are `null`.
    pub json: Value,
    pub binaries: Vec<Vec<u8>>,
}

impl Document {
    pub fn parse(file: &[u8]) -> Parsed<Self> {
        let unpacked;
        let bytes = match file {
            [] => return Err("the file is empty".to_owned()),
            [0x1f, 0x8b, ..] | [0x78, ..] => {
                unpacked = unpack(file)?;
                &unpacked
            }
            _ => file,
        };
        let mut builder = Builder { binaries: Vec::new(), values: 0 };
        let mut source = rmp_serde::Deserializer::from_read_ref(bytes);
        source.set_max_depth(MAX_DEPTH);
        let json =
            builder.deserialize(&mut source).map_err(|cause| format!("it is cut short or not MessagePack: {cause}"))?;
        Ok(Self { json, binaries: builder.binaries })
    }
}

fn unpack(file: &[u8]) -> Parsed<Vec<u8>> {
    let limit = FREE_BYTES + MAX_RATIO * file.len() as u64;
    let decoder: Box<dyn Read> =
        if file[0] == 0x78 { Box::new(ZlibDecoder::new(file)) } else { Box::new(GzDecoder::new(file)) };
    let mut bytes = Vec::new();
    decoder.take(limit).read_to_end(&mut bytes).map_err(|cause| format!("it is cut short or damaged: {cause}"))?;
    if bytes.len() as u64 == limit {
        return Err(format!("it unpacks to more than {} MiB, which no snapshot of its size does", limit >> 20));
    }
    Ok(bytes)
}

struct Builder {
    binaries: Vec<Vec<u8>>,
    values: usize,
}

impl<'de> DeserializeSeed<'de> for &mut Builder {
    type Value = Value;

    fn deserialize<D: de::Deserializer<'de>>(self, source: D) -> Result<Value, D::Error> {
        self.values += 1;
        if self.values > MAX_VALUES {
            return Err(de::Error::custom(format!("it holds more than {MAX_VALUES} values")));
        }
        source.deserialize_any(self)
    }
}

macro_rules! scalars {
    ($($method:ident: $type:ty),*) => {$(
        fn $method<E>(self, value: $type) -> Result<Value, E> {
            Ok(value.into())
        }
    )*};
}

impl<'de> Visitor<'de> for &mut Builder {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a JSON value or a binary")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Value, E> {
        self.binaries.push(bytes.to_vec());
        Ok((self.binaries.len() - 1).into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element_seed(&mut *self).transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut object = Map::new();
        while let Some(key) = entries.next_key()? {
            object.insert(key, entries.next_value_seed(&mut *self)?);
        }
        Ok(object.into())
    }
}
