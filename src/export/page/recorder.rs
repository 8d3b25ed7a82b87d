//! A backend that computes nothing, and notes what WebGPU would have to do. `web/player/player.js` does that.

use std::any::Any;
use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use hashfield_core::View;
use hashfield_core::backend::{Backend, BackendCounters, Executable, Pending, Timing};
use hashfield_core::op::Op;
use hashfield_shaders::{Capabilities, Launch, Memory, Scratch, Shader, WINDOW_WORDS, window};
use serde::Serialize;

use crate::{Checkpoint, Device, DeviceInfo, Error, Result};

/// The player times each run and keeps the next short, so no dispatch is cut up for a watchdog.
const CAPABILITIES: Capabilities = Capabilities { work_per_second: u64::MAX, ..Capabilities::BASELINE };

/// The player asks for the adapter's own limit on the size of a buffer, which may be as high as this.
const MAX_ALLOCATION_WORDS: u32 = 1 << 28;

/// A smaller tensor takes no more room as words than by its name.
const LEAST_TENSOR_BYTES: usize = 64;

/// An octree's tables have eight numbers for each cell, which differ little from the last cell's.
const LAG: usize = 8;

/// So many `words` of a buffer, from word `at` on.
#[derive(Serialize)]
pub(super) struct Span {
    buffer: usize,
    at: u32,
    words: u64,
}

impl Span {
    pub fn of(view: &View) -> Self {
        Self { buffer: *view.storage(), at: view.offset(), words: view.words().into() }
    }

    fn around(view: &View) -> Self {
        let window = window(view);
        Self { buffer: *view.storage(), at: window.start, words: window.len() as u64 }
    }
}

#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Command {
    Write {
        buffer: usize,
        at: u32,
        words: Vec<u32>,
    },
    /// A write of one of the model's tensors.
    Load {
        buffer: usize,
        at: u32,
        tensor: String,
    },
    /// A write of whole reals, each given by its difference from the one that is [`LAG`] before it.
    Count {
        buffer: usize,
        at: u32,
        differences: Vec<i32>,
    },
    Dispatch(usize),
}

#[derive(Serialize)]
struct Module {
    label: String,
    wgsl: String,
    /// For each storage buffer, whether it is written.
    writes: Vec<bool>,
}

#[derive(Serialize)]
struct Dispatch {
    module: usize,
    groups: [u32; 2],
    parameters: Vec<u32>,
    live: Option<Span>,
    storage: Vec<Span>,
}

/// What commands refer to by index.
#[derive(Default, Serialize)]
pub(super) struct Resources {
    /// Each one's words.
    buffers: Vec<u64>,
    modules: Vec<Module>,
    dispatches: Vec<Dispatch>,
}

#[derive(Default)]
struct Log {
    resources: Resources,
    modules: HashMap<Shader, usize>,
    scratch: HashMap<Scratch, usize>,
    commands: Vec<Command>,
}

impl Log {
    fn add(&mut self, launch: Launch) -> usize {
        let Resources { buffers, modules, dispatches } = &mut self.resources;
        let module = *self.modules.entry(launch.shader.clone()).or_insert_with(|| {
            let source = launch.source(&CAPABILITIES);
            modules.push(Module { label: source.label, wgsl: source.wgsl, writes: launch.shader.writes().collect() });
            modules.len() - 1
        });
        let bind = |memory: &Memory| match *memory {
            Memory::View(ref view) => Span::around(view),
            Memory::Scratch(kind, words) => {
                let buffer = *self.scratch.entry(kind).or_insert_with(|| {
                    buffers.push(0);
                    buffers.len() - 1
                });
                buffers[buffer] = buffers[buffer].max(padded(words));
                Span { buffer, at: 0, words: padded(words) }
            }
        };
        let (live, storage) = (launch.live.as_ref().map(Span::around), launch.memory.iter().map(bind).collect());
        dispatches.push(Dispatch { module, groups: launch.groups, parameters: launch.parameters(), live, storage });
        dispatches.len() - 1
    }
}

fn padded(words: u64) -> u64 {
    words.max(1).next_multiple_of(WINDOW_WORDS.into())
}

#[derive(Clone)]
pub(super) struct Recorder {
    info: DeviceInfo,
    log: Arc<Mutex<Log>>,
}

impl Recorder {
    pub fn new() -> Self {
        let mut info = DeviceInfo::new("wgpu", "a web page".into(), "baseline".into());
        (info.is_gpu, info.prefers_half, info.max_bindings) = (true, true, CAPABILITIES.storage_buffers);
        (info.max_buffer_words, info.max_allocation_words) = (CAPABILITIES.binding_words, MAX_ALLOCATION_WORDS);
        Self { info, log: Arc::default() }
    }

    pub fn device(&self) -> Device {
        Device::new(self.clone())
    }

    /// The commands since the last call. What they write of the `model`, they name.
    pub fn take_commands(&self, model: &Checkpoint) -> Vec<Command> {
        let mut tensors: Vec<_> = model.raw_tensors().collect();
        tensors.retain(|(_, bytes)| bytes.len() >= LEAST_TENSOR_BYTES && bytes.len().is_multiple_of(4));
        tensors.sort_by_key(|(_, bytes)| Reverse(bytes.len()));
        let shorten = |command| match command {
            Command::Write { buffer, at, words } => writes(buffer, at, &words, &tensors),
            other => vec![other],
        };
        std::mem::take(&mut self.log().commands).into_iter().flat_map(shorten).collect()
    }

    pub fn take_resources(&self) -> Resources {
        std::mem::take(&mut self.log().resources)
    }

    fn log(&self) -> MutexGuard<'_, Log> {
        self.log.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The commands that write `words`, with any of `tensors` among them by name.
fn writes(buffer: usize, at: u32, words: &[u32], tensors: &[(&str, &[u8])]) -> Vec<Command> {
    let found = tensors.iter().find_map(|&(name, bytes)| {
        let start = memchr::memmem::find(bytemuck::cast_slice(words), bytes).filter(|start| start % 4 == 0)?;
        Some((name, start / 4, (start + bytes.len()) / 4))
    });
    match found {
        None if words.is_empty() => Vec::new(),
        None => vec![match differences(words) {
            Some(differences) => Command::Count { buffer, at, differences },
            None => Command::Write { buffer, at, words: words.into() },
        }],
        Some((name, start, end)) => {
            let mut commands = writes(buffer, at, &words[..start], tensors);
            commands.push(Command::Load { buffer, at: at + start as u32, tensor: name.into() });
            commands.extend(writes(buffer, at + end as u32, &words[end..], tensors));
            commands
        }
    }
}

fn differences(words: &[u32]) -> Option<Vec<i32>> {
    let whole = |&word: &u32| Some(f32::from_bits(word) as i32).filter(|&it| it >= 0 && (it as f32).to_bits() == word);
    let numbers: Vec<_> = words.iter().map(whole).collect::<Option<_>>()?;
    Some(numbers.iter().zip([0; LAG].iter().chain(&numbers)).map(|(number, earlier)| number - earlier).collect())
}

fn unanswerable() -> Error {
    Error::invalid("a recording has no results to read")
}

impl Backend for Recorder {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn allocate(&self, _: &str, words: u32) -> Result<Box<dyn Any + Send + Sync>> {
        let buffers = &mut self.log().resources.buffers;
        buffers.push(padded(words.into()));
        Ok(Box::new(buffers.len() - 1))
    }

    fn write(&self, view: &View, words: &[u32]) -> Result<()> {
        self.log().commands.push(Command::Write { buffer: *view.storage(), at: view.offset(), words: words.into() });
        Ok(())
    }

    fn read(&self, _: &View) -> Result<Box<dyn Pending>> {
        Err(unanswerable())
    }

    fn prepare(&self, ops: &[Op]) -> Result<Box<dyn Executable>> {
        let mut dispatches = Vec::new();
        for op in ops {
            let launches = hashfield_shaders::plan(op, &CAPABILITIES)?.into_iter();
            dispatches.extend(launches.filter(|it| !it.groups.contains(&0)).map(|launch| self.log().add(launch)));
        }
        Ok(Box::new(Recorded { recorder: self.clone(), dispatches }))
    }

    fn finish(&self) -> Result<()> {
        Ok(())
    }

    fn counters(&self) -> BackendCounters {
        BackendCounters::default()
    }
}

struct Recorded {
    recorder: Recorder,
    dispatches: Vec<usize>,
}

impl Executable for Recorded {
    fn run(&self) -> Result<()> {
        self.recorder.log().commands.extend(self.dispatches.iter().copied().map(Command::Dispatch));
        Ok(())
    }

    fn profile(&self) -> Result<Vec<Timing>> {
        Err(unanswerable())
    }
}
