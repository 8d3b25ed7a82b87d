//! Model files: named tensors and JSON metadata in one safetensors file.
//!
//! The safetensors metadata has one key, `hashfield`. Its value is JSON: the format's `version`, the model's `kind`,
//! the kind's own `metadata`, and a `crc32` of everything else. Tensors are logical, without any device's padding.
//!
//! A compact file has version 2, and under `packed` says how each of its tensors is to be decoded.

mod compact;
mod packing;

use std::collections::{BTreeMap, HashMap};
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};

use bytemuck::Pod;
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub(crate) use self::packing::Coding;
use self::packing::Packed;
pub use self::packing::Run;
use crate::model::Layout;
use crate::{Error, Result, file};

/// The latest version. All earlier ones are read, and a file without packed tensors is written as version 1.
const VERSION: u64 = 2;

/// The largest model that a device can hold takes 36 GiB with Adam's state and a moving average.
const MAX_BYTES: u64 = 64 << 30;

/// The safetensors format's own limit.
const MAX_HEADER_BYTES: u64 = 100_000_000;

const HEADER_KEY: &str = "hashfield";

/// A type that a tensor can hold.
pub trait Element: Pod {
    /// What safetensors calls it.
    const DTYPE: Dtype;
}

macro_rules! elements {
    ($($type:ty => $dtype:ident),*) => {$(
        impl Element for $type {
            const DTYPE: Dtype = Dtype::$dtype;
        }
    )*};
}
elements!(f32 => F32, half::f16 => F16, u32 => U32, u16 => U16, u8 => U8);

#[derive(Serialize, Deserialize)]
struct Header {
    version: u64,
    kind: String,
    metadata: Map<String, Value>,
    /// A tool that edits the file may drop it.
    crc32: Option<u32>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    packed: BTreeMap<String, Packed>,
}

struct Stored {
    dtype: Dtype,
    shape: Vec<usize>,
    bytes: Vec<u8>,
}

/// A model file in memory.
pub struct Checkpoint {
    kind: String,
    metadata: Map<String, Value>,
    tensors: BTreeMap<String, Stored>,
    /// How the file stores its tensors, if it is compact. Here they are decoded.
    codings: BTreeMap<String, Coding>,
    /// Whether models that are loaded from it keep those codes.
    pub(crate) is_kept_packed: bool,
    /// Where it was read from, for errors.
    path: PathBuf,
}

fn is_safetensors(bytes: &[u8]) -> bool {
    bytes.get(4..9) == Some(b"\0\0\0\0{")
}

impl Checkpoint {
    /// An empty checkpoint of a `kind` of model, such as `field` or `nerf`.
    pub fn new(kind: &str) -> Self {
        Self {
            kind: kind.into(),
            metadata: Map::new(),
            tensors: BTreeMap::new(),
            codings: BTreeMap::new(),
            is_kept_packed: false,
            path: "checkpoint".into(),
        }
    }

    /// Whether the file begins as a safetensors file does. Reads nine bytes.
    pub fn sniff(path: impl AsRef<Path>) -> bool {
        let mut start = [0; 9];
        let is_read = file::open(path.as_ref(), u64::MAX).and_then(|mut file| file.read_exact(&mut start)).is_ok();
        is_read && is_safetensors(&start)
    }

    /// Whether the file's header is that of a hashfield model, of any version. The tensors are not read.
    pub fn is_model(path: impl AsRef<Path>) -> bool {
        let header = || -> Option<Value> {
            let (mut file, mut length) = (file::open(path.as_ref(), u64::MAX).ok()?, [0; 8]);
            file.read_exact(&mut length).ok()?;
            serde_json::from_reader(BufReader::new(file.take(u64::from_le_bytes(length).min(MAX_HEADER_BYTES)))).ok()
        };
        header().is_some_and(|header| header["__metadata__"][HEADER_KEY].is_string())
    }

    /// Reads a file.
    ///
    /// # Errors
    /// [`Error::File`] if it is missing, of another format, truncated, damaged, or of a newer version.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let unreadable = |cause| Error::file(path, cause);
        // Of what is no model, and may be huge, only the start is read.
        let mut bytes = Vec::new();
        file::open(path, MAX_BYTES).and_then(|file| file.take(9).read_to_end(&mut bytes)).map_err(unreadable)?;
        if is_safetensors(&bytes) {
            bytes = file::read(path, MAX_BYTES).map_err(unreadable)?;
        }
        Self::from_bytes(&bytes, path)
    }

    /// Reads the contents of a file, which errors call `name`.
    ///
    /// # Errors
    /// As [`read`](Self::read).
    pub fn from_bytes(bytes: &[u8], name: impl AsRef<Path>) -> Result<Self> {
        let path = name.as_ref();
        let refuse = |cause: String| Error::file(path, cause);
        if !is_safetensors(bytes) {
            return Err(refuse("not a hashfield model, nor any safetensors file".into()));
        }
        let damaged = |cause: &dyn std::fmt::Display| refuse(format!("the model is truncated or damaged: {cause}"));
        let (_, index) = SafeTensors::read_metadata(bytes).map_err(|cause| damaged(&cause))?;
        let header = index.metadata().as_ref().and_then(|metadata| metadata.get(HEADER_KEY));
        let header = header.ok_or_else(|| refuse("a safetensors file, but not a hashfield model".into()))?;
        let header: Value = serde_json::from_str(header).map_err(|cause| damaged(&cause))?;
        if let Some(version) = header["version"].as_u64().filter(|&version| version > VERSION) {
            return Err(refuse(format!(
                "the model has format {version}, and this hashfield reads up to {VERSION}: upgrade it"
            )));
        }
        let Header { kind, metadata, crc32, packed, .. } =
            Header::deserialize(header).map_err(|cause| damaged(&cause))?;
        let store = |(name, view): (String, TensorView)| {
            (name, Stored { dtype: view.dtype(), shape: view.shape().into(), bytes: view.data().into() })
        };
        let tensors = SafeTensors::deserialize(bytes).map_err(|cause| damaged(&cause))?.tensors();
        let tensors = tensors.into_iter().map(store).collect();
        let mut checkpoint = Self { metadata, tensors, path: path.into(), ..Self::new(&kind) };
        if crc32.is_some_and(|expected| expected != checkpoint.crc32(&packed, &checkpoint.tensors.iter().collect())) {
            return Err(damaged(&"its checksum is wrong"));
        }
        for (name, packed) in packed {
            let stored =
                checkpoint.tensors.get_mut(&name).ok_or_else(|| damaged(&format!("it has no tensor {name}")))?;
            *stored = packed.decode(&stored.bytes).map_err(|cause| damaged(&format!("tensor {name}: {cause}")))?;
            checkpoint.codings.insert(name, packed.coding);
        }
        Ok(checkpoint)
    }

    /// Writes the file beside `path` and then renames it, so that `path` holds the old model or the new one, whole.
    ///
    /// # Errors
    /// [`Error::File`] if the folder is missing or cannot be written.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let written = self.encode().and_then(|bytes| Ok(file::replace(path, |file| file.write_all(&bytes))?));
        written.map_err(|cause| Error::file(path, format!("cannot write the model: {cause}")))
    }

    /// The contents of the file that [`write`](Self::write) makes.
    ///
    /// # Errors
    /// If a tensor's shape is not that of its values.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        self.encode().map_err(|cause| self.error(format!("cannot write the model: {cause}")))
    }

    fn encode(&self) -> Result<Vec<u8>, Box<dyn std::error::Error>> {
        let encode = |(name, coding): (_, &Coding)| Ok((name, Packed::encode(&self.tensors[name], coding)?));
        let encoded = self.codings.iter().map(encode).collect::<std::io::Result<Vec<(&String, _)>>>()?;
        let encoded = encoded.iter().filter(|(_, (packed, _))| packed.is_needed());
        let packed = encoded.clone().map(|(name, (packed, _))| (String::clone(name), packed.clone())).collect();
        let tensors = self.tensors.iter().chain(encoded.map(|(name, (_, stored))| (*name, stored))).collect();
        let header = Header {
            version: if self.codings.is_empty() { 1 } else { VERSION },
            kind: self.kind.clone(),
            metadata: self.metadata.clone(),
            crc32: Some(self.crc32(&packed, &tensors)),
            packed,
        };
        let header = HashMap::from([(HEADER_KEY.to_owned(), serde_json::to_string(&header)?)]);
        let views = tensors
            .into_iter()
            .map(|(name, t)| TensorView::new(t.dtype, t.shape.clone(), &t.bytes).map(|view| (name, view)));
        Ok(safetensors::serialize(views.collect::<Result<Vec<_>, _>>()?, Some(header))?)
    }

    /// Of the `tensors` as the file has them.
    fn crc32(&self, packed: &BTreeMap<String, Packed>, tensors: &BTreeMap<&String, &Stored>) -> u32 {
        let mut hasher = crc32fast::Hasher::new();
        hasher.update(serde_json::json!([self.kind, self.metadata]).to_string().as_bytes());
        packed.iter().for_each(|entry| hasher.update(serde_json::json!(entry).to_string().as_bytes()));
        for (name, tensor) in tensors {
            hasher.update(name.as_bytes());
            hasher.update(&tensor.bytes);
        }
        hasher.finalize()
    }

    /// The bytes that its metadata and its tensors take in a file, unpacked. The file's index of them adds a few.
    pub fn contents_bytes(&self) -> u64 {
        let quoted = Value::from(serde_json::json!(self.metadata).to_string()).to_string();
        (quoted.len() + self.tensors.values().map(|tensor| tensor.bytes.len()).sum::<usize>()) as u64
    }

    /// What kind of model it holds.
    pub fn kind(&self) -> &str {
        &self.kind
    }

    /// Fails unless it holds this kind of model.
    pub fn expect_kind(&self, kind: &str) -> Result<()> {
        if self.kind == kind {
            Ok(())
        } else {
            Err(self.error(format!("the model's kind is {}, not {kind}", self.kind)))
        }
    }

    /// An error that names the file.
    pub fn error(&self, cause: impl ToString) -> Error {
        Error::file(&self.path, cause.to_string())
    }

    /// All metadata.
    pub fn metadata(&self) -> &Map<String, Value> {
        &self.metadata
    }

    /// Sets the metadata under `key`.
    pub fn set(&mut self, key: &str, value: &impl Serialize) -> Result<()> {
        let value = serde_json::to_value(value).map_err(|cause| Error::invalid(format!("{key}: {cause}")))?;
        self.metadata.insert(key.into(), value);
        Ok(())
    }

    /// The metadata under `key`. An absent key reads as `null`, so ask for an `Option` if it may be missing.
    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Result<T> {
        match self.metadata.get(key) {
            Some(value) => T::deserialize(value).map_err(|cause| self.error(format!("{key}: {cause}"))),
            None => T::deserialize(Value::Null).map_err(|_| self.error(format!("the model has no {key}"))),
        }
    }

    /// Adds a tensor. `shape` multiplies to the length of `values`.
    pub fn insert<T: Element>(&mut self, name: &str, shape: &[usize], values: &[T]) {
        let bytes = bytemuck::cast_slice(values).to_vec();
        self.tensors.insert(name.into(), Stored { dtype: T::DTYPE, shape: shape.into(), bytes });
        self.codings.remove(name);
    }

    /// Whether it has a tensor called `name`.
    pub fn has_tensor(&self, name: &str) -> bool {
        self.tensors.contains_key(name)
    }

    /// The tensor called `name`, which must have this type and shape.
    pub fn tensor<T: Element>(&self, name: &str, shape: &[usize]) -> Result<Vec<T>> {
        self.bytes::<T>(name, shape).map(bytemuck::pod_collect_to_vec)
    }

    /// Each tensor's name, and its values as little-endian bytes.
    pub fn raw_tensors(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.tensors.iter().map(|(name, tensor)| (name.as_str(), tensor.bytes.as_slice()))
    }

    fn bytes<T: Element>(&self, name: &str, shape: &[usize]) -> Result<&[u8]> {
        match self.tensors.get(name) {
            Some(tensor) if tensor.dtype == T::DTYPE && tensor.shape == shape => Ok(&tensor.bytes),
            Some(Stored { dtype, shape: found, .. }) => {
                Err(self.error(format!("tensor {name} is {dtype:?} {found:?}, but must be {:?} {shape:?}", T::DTYPE)))
            }
            None => Err(self.error(format!("the model has no tensor {name}"))),
        }
    }

    /// Adds each tensor of a buffer with an element for each word of `layout`, with `prefix` before its name.
    pub(crate) fn insert_buffer<T: Element>(&mut self, prefix: &str, layout: &Layout, buffer: &[T]) {
        for tensor in layout.tensors().iter().filter(|tensor| tensor.codes.is_none()) {
            self.insert(&format!("{prefix}{}", tensor.name), &tensor.shape, &buffer[tensor.range()]);
        }
    }

    /// Undoes [`insert_buffer`](Self::insert_buffer), as words. Allocates only if the file really holds that much.
    pub(crate) fn buffer<T: Element>(&self, prefix: &str, layout: &Layout) -> Result<Vec<u32>> {
        let find = |tensor: &crate::model::Tensor| self.bytes::<T>(&format!("{prefix}{}", tensor.name), &tensor.shape);
        let tensors = layout.tensors().iter().filter(|tensor| tensor.codes.is_none());
        let parts = tensors.clone().map(find).collect::<Result<Vec<_>>>()?;
        let mut words = vec![0u32; layout.words() as usize * size_of::<T>() / 4];
        for (tensor, bytes) in tensors.zip(parts) {
            bytemuck::cast_slice_mut(&mut words)[tensor.offset as usize * size_of::<T>()..][..bytes.len()]
                .copy_from_slice(bytes);
        }
        Ok(words)
    }
}
