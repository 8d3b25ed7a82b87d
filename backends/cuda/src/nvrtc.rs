//! NVRTC 12 or 13, from a toolkit or a pip wheel.
//!
//! It is loaded here and not through cudarc, which knows one major version's file names and cannot be told a folder.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{env, fs, panic, ptr, thread};

use hashfield_core::disk::dump;
use hashfield_core::{Error, Result};
use hashfield_cuda_kernels::Target;
use libloading::Library;

use crate::driver::{self, Version};
use crate::unavailable;

/// Names the folder that holds NVRTC, where the system's loader would not find it.
const FOLDER_VARIABLE: &str = "HASHFIELD_NVRTC";

/// Version 12 comes first, because every driver that runs version 13's code runs its code too.
const FILE_NAMES: &[&str] = if cfg!(windows) {
    &["nvrtc64_120_0.dll", "nvrtc64_130_0.dll"]
} else {
    &["libnvrtc.so.12", "libnvrtc.so.13", "libnvrtc.so"]
};

/// Approximate division and roots are within two ulps, which is all that WGSL promises too.
pub const OPTIONS: [&str; 5] = [
    "--std=c++17",
    "--device-as-default-execution-space",
    "--prec-div=false",
    "--prec-sqrt=false",
    "--diag-suppress=177,550", // A kernel uses few of the functions that it is assembled with.
];

/// NVRTC recurses along chains of values, and a network of 768 outputs overflows a thread's usual 2 MiB. Only the pages
/// that it reaches take memory.
const STACK_BYTES: usize = 256 << 20;

type Program = *mut c_void;
type Status = c_int;

/// A way to get bytes out of a program: their number, then the bytes.
type Output = (unsafe extern "C" fn(Program, *mut usize) -> Status, unsafe extern "C" fn(Program, *mut u8) -> Status);

pub struct Nvrtc {
    pub version: Version,
    capabilities: Vec<c_int>,
    create:
        unsafe extern "C" fn(*mut Program, *const c_char, *const c_char, c_int, *const c_void, *const c_void) -> Status,
    compile: unsafe extern "C" fn(Program, c_int, *const *const c_char) -> Status,
    destroy: unsafe extern "C" fn(*mut Program) -> Status,
    log: Output,
    cubin: Output,
    ptx: Output,
    _libraries: Vec<Library>,
}

pub struct Compiled {
    /// A cubin, or PTX that ends in a NUL.
    pub image: Vec<u8>,
    /// Warnings.
    pub log: String,
}

impl Nvrtc {
    /// The process's NVRTC, found on first use. One whose code the driver could not load is passed over.
    pub fn get() -> Result<&'static Self> {
        static FOUND: OnceLock<Result<Nvrtc>> = OnceLock::new();
        let search = || {
            let paths = folders().into_iter().flat_map(|folder| FILE_NAMES.iter().map(move |name| folder.join(name)));
            first_usable(paths.filter_map(|path| Self::load(&path).ok()), |nvrtc| nvrtc.version, driver::version().ok())
        };
        FOUND.get_or_init(search).as_ref().map_err(Error::clone)
    }

    fn load(path: &Path) -> Result<Self, libloading::Error> {
        // SAFETY: these are NVIDIA's libraries, whose initialisers have no preconditions. The types are those of
        // nvrtc.h, the pointers outlive no library because `Self` owns them all, and each output has its stated size.
        unsafe {
            let library = Library::new(path)?;
            let version: unsafe extern "C" fn(*mut c_int, *mut c_int) -> Status = *library.get("nvrtcVersion")?;
            let count: unsafe extern "C" fn(*mut c_int) -> Status = *library.get("nvrtcGetNumSupportedArchs")?;
            let list: unsafe extern "C" fn(*mut c_int) -> Status = *library.get("nvrtcGetSupportedArchs")?;
            let (mut major, mut minor, mut supported) = (0, 0, 0);
            version(&mut major, &mut minor);
            count(&mut supported);
            let mut capabilities = vec![0; supported as usize];
            list(capabilities.as_mut_ptr());
            Ok(Self {
                version: (major, minor),
                capabilities,
                create: *library.get("nvrtcCreateProgram")?,
                compile: *library.get("nvrtcCompileProgram")?,
                destroy: *library.get("nvrtcDestroyProgram")?,
                log: (*library.get("nvrtcGetProgramLogSize")?, *library.get("nvrtcGetProgramLog")?),
                cubin: (*library.get("nvrtcGetCUBINSize")?, *library.get("nvrtcGetCUBIN")?),
                ptx: (*library.get("nvrtcGetPTXSize")?, *library.get("nvrtcGetPTX")?),
                _libraries: builtins_beside(path)
                    .filter_map(|path| Library::new(&path).ok())
                    .chain([library])
                    .collect(),
            })
        }
    }

    /// Compiles to a cubin, which any driver of the same major version loads, or to PTX for a GPU newer than NVRTC.
    pub fn compile(&self, label: &str, source: &str, capability: u32) -> Result<Compiled> {
        self.compile_with(label, source, self.architecture(capability), None)
    }

    /// Compiles to PTX, which the driver of any GPU from this capability on can assemble.
    pub fn ptx(&self, label: &str, source: &str, capability: u32) -> Result<String> {
        let image = self.compile_with(label, source, (format!("compute_{capability}"), self.ptx), None)?.image;
        Ok(String::from_utf8_lossy(&image).trim_end_matches('\0').to_owned())
    }

    /// The warnings about `source`. From version 12.9 on it is assembled without being optimised, in half the time.
    pub fn check(&self, label: &str, source: &str, capability: u32) -> Result<String> {
        let haste = (self.version >= (12, 9)).then_some("--Ofast-compile=max");
        Ok(self.compile_with(label, source, self.architecture(capability), haste)?.log)
    }

    fn architecture(&self, capability: u32) -> (String, Output) {
        let known = self.capabilities.iter().map(|&known| known as u32).filter(|&known| known <= capability).max();
        match known {
            Some(known) if known < capability => (format!("compute_{known}"), self.ptx),
            _ if Target::typical(capability).has_warpgroups() => (format!("sm_{capability}a"), self.cubin),
            _ => (format!("sm_{capability}"), self.cubin),
        }
    }

    fn compile_with(
        &self,
        label: &str,
        source: &str,
        (architecture, output): (String, Output),
        option: Option<&str>,
    ) -> Result<Compiled> {
        let target = format!("--gpu-architecture={architecture}");
        let text = |text: &str| CString::new(text).map_err(|error| Error::device(label, error));
        let (source, name) = (text(source)?, text(&format!("{label}.cu"))?);
        let options = OPTIONS.into_iter().chain([&*target]).chain(option).map(text).collect::<Result<Vec<_>>>()?;
        let (status, log, image) = thread::scope(|scope| {
            let work = || self.run(label, &name, &source, &options, output);
            let compiler = thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work);
            compiler.map_err(|error| Error::device(label, error))?.join().unwrap_or_else(|it| panic::resume_unwind(it))
        })?;
        // The assembler's remarks on speed are no warnings.
        let log = log
            .lines()
            .filter(|line| !line.is_empty() && !line.starts_with("ptxas info"))
            .collect::<Vec<_>>()
            .join("\n");
        let (name, source) = (format!("{label}-{architecture}"), source.to_string_lossy());
        dump(&name, &source, "cu", source.as_bytes())?;
        dump(&name, &source, if architecture.starts_with("sm_") { "cubin" } else { "ptx" }, &image)?;
        match status {
            0 => Ok(Compiled { image, log }),
            _ => Err(Error::device(label, format!("NVRTC failed (status {status}): {log}"))),
        }
    }

    /// NVRTC's status, its log and the `output`.
    fn run(
        &self,
        label: &str,
        name: &CStr,
        source: &CStr,
        options: &[CString],
        output: Output,
    ) -> Result<(Status, String, Vec<u8>)> {
        let options: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
        // SAFETY: the strings outlive the calls, the program is used only between its creation and its destruction,
        // and each output buffer has the size that NVRTC asked for.
        unsafe {
            let mut program = ptr::null_mut();
            let status = (self.create)(&mut program, source.as_ptr(), name.as_ptr(), 0, ptr::null(), ptr::null());
            if status != 0 {
                return Err(Error::device(label, format!("NVRTC could not start (status {status})")));
            }
            let status = (self.compile)(program, options.len() as c_int, options.as_ptr());
            let [log, image] = [self.log, output].map(|(measure, fetch)| {
                let mut size = 0;
                measure(program, &mut size);
                let mut bytes = vec![0; size];
                if size > 0 {
                    fetch(program, bytes.as_mut_ptr());
                }
                bytes
            });
            (self.destroy)(&mut program);
            Ok((status, String::from_utf8_lossy(&log).replace('\0', ""), image))
        }
    }
}

/// The first of `found` that suits the `driver`, if there is one. A driver loads machine code of its own major version,
/// whatever the minor one, and of earlier ones.
fn first_usable<T>(
    found: impl Iterator<Item = T>,
    version: impl Fn(&T) -> Version,
    driver: Option<Version>,
) -> Result<T> {
    let mut lack = "NVRTC 12 or 13 was not found".to_owned();
    for nvrtc in found {
        match (version(&nvrtc), driver) {
            ((..12, _), _) => {}
            ((major, _), Some((known, _))) if major > known => {
                lack = format!("NVRTC {major} is too new for the driver, which supports CUDA {known}");
            }
            _ => return Ok(nvrtc),
        }
    }
    Err(unavailable(format!(
        "{lack}; install the CUDA toolkit, or `pip install nvidia-cuda-nvrtc-cu12` and set {FOLDER_VARIABLE} to the \
         folder that holds {}",
        FILE_NAMES[0]
    )))
}

/// Where to look, in order. The empty path leaves the search to the system's loader.
fn folders() -> Vec<PathBuf> {
    if let Some(folder) = env::var_os(FOLDER_VARIABLE) {
        return vec![folder.into()];
    }
    let toolkits = ["CUDA_PATH", "CUDA_HOME", "CONDA_PREFIX"].into_iter().filter_map(env::var_os).map(PathBuf::from);
    let inside = |toolkit: PathBuf| ["lib64", "lib", "bin", "bin/x64"].map(|folder| toolkit.join(folder));
    [PathBuf::new()].into_iter().chain(toolkits.chain(["/usr/local/cuda".into()]).flat_map(inside)).collect()
}

/// NVRTC opens its built-ins by name, which works outside the loader's search path only if they are open already.
fn builtins_beside(nvrtc: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let files = nvrtc.parent().and_then(|folder| fs::read_dir(folder).ok()).into_iter().flatten().flatten();
    files.map(|file| file.path()).filter(|path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        name.contains("nvrtc-builtins") && !name.contains(".alt.") && !name.ends_with(".a")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_compiler_that_is_newer_than_the_driver_is_passed_over() {
        let pick = |found: &[Version], driver| first_usable(found.iter().copied(), |&version| version, driver);
        assert_eq!(pick(&[(11, 8), (13, 0), (12, 9)], Some((12, 4))).unwrap(), (12, 9));
        assert_eq!(pick(&[(13, 1)], Some((13, 0))).unwrap(), (13, 1));
        assert_eq!(pick(&[(13, 1)], None).unwrap(), (13, 1));
        assert!(pick(&[(13, 0)], Some((12, 8))).unwrap_err().to_string().contains("NVRTC 13 is too new"));
        assert!(pick(&[(11, 8)], Some((12, 8))).unwrap_err().to_string().contains("was not found"));
    }
}
