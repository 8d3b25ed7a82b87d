//! What identifies a shader, and its assembly into one WGSL module.

use std::fmt::Write;
use std::sync::Arc;

use hashfield_core::kernel::Kernel;
use hashfield_core::{Error, Result};
use naga::valid::{self, ModuleInfo, ValidationFlags, Validator};

use crate::Capabilities;
use crate::launch::{MAX_JOBS, WINDOW_WORDS};
use crate::rows::Layout;
use crate::template::{Template, wgsl};

/// What standard WGSL needs for subgroups. Their operations need a whole subgroup, where the rule asks for a whole
/// workgroup.
const SUBGROUP_DIRECTIVES: &str = "enable subgroups;\ndiagnostic(off, subgroup_uniformity);\n";

/// The type of a storage buffer's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Element {
    /// So many `u32`: 1, 2 or 4.
    Words(u32),
    Real,
    RealVector,
    HalfVector,
    /// What `matrix/types.wgsl` says matrices of each precision lie in. Only for scratch, which starts at no offset.
    MatrixHalves,
    MatrixReals,
    AtomicWord,
    AtomicReal,
}

impl Element {
    /// What `add.wgsl` adds to.
    pub fn sum(capabilities: &Capabilities) -> Self {
        if capabilities.float_atomics { Self::AtomicReal } else { Self::AtomicWord }
    }

    /// `add.wgsl` for an array of these.
    pub fn adder(self, array: &str) -> Template {
        wgsl!("add").text("ARRAY", array).flag("FLOAT_ATOMICS", self == Self::AtomicReal)
    }

    pub fn words(self) -> u32 {
        match self {
            Self::Words(words) => words,
            Self::Real | Self::AtomicWord | Self::AtomicReal => 1,
            Self::HalfVector | Self::MatrixHalves => 2,
            Self::RealVector | Self::MatrixReals => 4,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Words(1) => "u32",
            Self::Words(2) => "vec2u",
            Self::Words(_) => "vec4u",
            Self::Real => "f32",
            Self::RealVector => "vec4f",
            Self::HalfVector => "vec4<f16>",
            Self::MatrixHalves => "HalfElement",
            Self::MatrixReals => "RealElement",
            Self::AtomicWord => "atomic<u32>",
            Self::AtomicReal => "atomic<f32>",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Buffer {
    pub name: String,
    pub element: Element,
    pub written: bool,
}

impl Buffer {
    /// `code`, which only reads this buffer, for when that continues in further `bindings`.
    fn paged(&self, code: &str, bindings: impl Iterator<Item = usize>, page_words: u32) -> String {
        let (name, element, length) = (&self.name, self.element.name(), page_words / self.element.words());
        let (mut out, mut cases) = (String::new(), String::new());
        let mut rest = code;
        while let Some((before, after)) = rest.split_once(&format!("{name}[")) {
            out += before;
            rest = after;
            if before.ends_with(|c: char| c.is_alphanumeric() || c == '_') {
                _ = write!(out, "{name}[");
                continue;
            }
            let mut depth = 1;
            let closes = |c: char| {
                depth += i32::from(c == '[') - i32::from(c == ']');
                depth == 0
            };
            let (index, after) = after.split_once(closes).expect("brackets are balanced");
            _ = write!(out, "paged_{name}({index})");
            rest = after;
        }
        out += rest;
        for (binding, page) in bindings.zip(1..) {
            _ = writeln!(out, "@group(0) @binding({binding}) var<storage, read> {name}_{page}: array<{element}>;");
            _ = writeln!(cases, "    if index / {length}u == {page}u {{ return {name}_{page}[index % {length}u]; }}");
        }
        out + &format!("fn paged_{name}(index: u32) -> {element} {{\n{cases}    return {name}[index];\n}}\n")
    }
}

/// A piece of a shader.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Part {
    File(Template),
    Text(String),
    /// The kernel's `steps` and all that they call. Printed only when the shader has to be compiled.
    Steps(Arc<Kernel>),
}

/// Everything that decides a shader's source on one device, and so the key of its pipeline. It holds structure only.
///
/// Its entry point is `main`. In group 0, binding 0 is the launch's parameters and binding 1 the window that holds its
/// live count, both uniform. The storage buffers follow.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Shader {
    pub(crate) matrices: bool,
    /// The names and types of the words in `params`.
    pub(crate) parameters: Vec<(String, &'static str)>,
    /// The names of the words in each of `params.jobs`.
    pub(crate) job_fields: Vec<&'static str>,
    pub(crate) buffers: Vec<Buffer>,
    /// For each further binding, the buffer whose next page it shows.
    pub(crate) pages: Vec<usize>,
    pub(crate) parts: Vec<Part>,
}

impl Shader {
    /// For each storage buffer, whether the shader may write it.
    pub fn writes(&self) -> impl Iterator<Item = bool> {
        self.buffers.iter().map(|buffer| buffer.written).chain(self.pages.iter().map(|_| false))
    }

    pub(crate) fn wgsl(&self, capabilities: &Capabilities) -> String {
        let mut out = String::new();
        if capabilities.subgroups.is_some() {
            out += SUBGROUP_DIRECTIVES;
        }
        if self.matrices {
            // Matrix operations need a whole subgroup; naga would ask for a whole workgroup under this rule's name.
            out += "enable f16;\nenable wgpu_cooperative_matrix;\ndiagnostic(off, derivative_uniformity);\n";
        }
        self.declare(&mut out);
        let declarations = out.len();
        wgsl!("prelude").flag("UNROLL", capabilities.unroll).expand(capabilities.unroll, &mut out);
        for part in &self.parts {
            match part {
                Part::File(template) => template.expand(capabilities.unroll, &mut out),
                Part::Text(text) => out += text,
                Part::Steps(kernel) => Layout::new(kernel, capabilities).print(&mut out),
            }
        }
        let mut bindings = 2 + self.buffers.len()..;
        for pages in self.pages.chunk_by(PartialEq::eq) {
            let (buffer, code) = (&self.buffers[pages[0]], out.split_off(declarations));
            out += &buffer.paged(&code, bindings.by_ref().take(pages.len()), capabilities.binding_words);
        }
        out
    }

    fn declare(&self, out: &mut String) {
        let mut fields: Vec<_> = self.parameters.iter().map(|(name, ty)| format!("{name}: {ty}")).collect();
        if !self.job_fields.is_empty() {
            _ = writeln!(out, "struct Job {{ @align(16) {}: u32 }}", self.job_fields.join(": u32, "));
            fields.push(format!("@align(16) jobs: array<Job, {MAX_JOBS}>"));
        }
        _ = writeln!(out, "struct Params {{ {} }}", fields.join(", "));
        *out += "@group(0) @binding(0) var<uniform> params: Params;\n";
        _ = writeln!(out, "@group(0) @binding(1) var<uniform> live: array<vec4u, {}>;", WINDOW_WORDS / 4);
        for (Buffer { name, element, written }, binding) in self.buffers.iter().zip(2..) {
            let (access, element) = (if *written { "read_write" } else { "read" }, element.name());
            _ = writeln!(out, "@group(0) @binding({binding}) var<storage, {access}> {name}: array<{element}>;");
        }
    }
}

/// A whole WGSL module.
#[derive(Clone, Debug)]
pub struct Source {
    /// The label of the launch that it is for.
    pub label: String,
    /// The text, as a browser takes it.
    pub wgsl: String,
}

impl Source {
    /// The text as naga takes it, which has subgroups unasked and refuses the directive for them.
    pub fn for_naga(&self) -> &str {
        self.wgsl.strip_prefix(SUBGROUP_DIRECTIVES).unwrap_or(&self.wgsl)
    }

    /// Parses the module, and checks that it is valid and needs no more than `capabilities`.
    ///
    /// # Errors
    /// With naga's account of what is wrong.
    pub fn validate(&self, capabilities: &Capabilities) -> Result<(naga::Module, ModuleInfo)> {
        use valid::Capabilities as Naga;
        let mut allowed = Naga::SHADER_FLOAT16_IN_FLOAT32;
        allowed.set(Naga::SUBGROUP, capabilities.subgroups.is_some());
        allowed.set(Naga::SHADER_FLOAT32_ATOMIC, capabilities.float_atomics);
        allowed.set(
            Naga::COOPERATIVE_MATRIX | Naga::SHADER_FLOAT16 | Naga::SUBGROUP_BARRIER,
            capabilities.matrix_tile.is_some(),
        );
        let module = naga::front::wgsl::parse_str(self.for_naga())
            .map_err(|error| Error::device(&self.label, error.emit_to_string(self.for_naga())))?;
        let info = Validator::new(ValidationFlags::all(), allowed)
            .validate(&module)
            .map_err(|error| Error::device(&self.label, error.emit_to_string(self.for_naga())))?;
        Ok((module, info))
    }
}
