//! From WGSL to the other shading languages, by naga.

use std::error::Error as StdError;

use hashfield_core::field::PackedFunction;
use naga::back::{glsl, hlsl, msl};
use naga::valid::{Capabilities, ValidationFlags, Validator};

use super::Language;
use crate::{Error, Result};

/// `wgsl`, which declares `function`, in a `language` that naga writes. It has no entry point.
pub(super) fn from_wgsl(wgsl: String, function: &PackedFunction, language: Language) -> Result<String> {
    let name = &function.name;
    let code = translate(wgsl, function, language).map_err(|cause| Error::invalid(format!("{name}: {cause}")))?;
    // naga renames what the language reserves, and what ends in a digit.
    match code.contains(&format!(" {name}(")) && !code.contains(&format!(" {name}_(")) {
        true => Ok(code),
        false => {
            Err(Error::invalid(format!("a function cannot be called {name} in {language:?}: choose another name")))
        }
    }
}

fn translate(mut wgsl: String, function: &PackedFunction, language: Language) -> Result<String, Box<dyn StdError>> {
    let PackedFunction { name, inputs, .. } = function;
    if language == Language::Glsl {
        // Its writer starts from an entry point, which is cut off again below.
        wgsl += &format!("@fragment\nfn {name}_main() {{ _ = {name}(array<f32, {inputs}>()); }}\n");
    }
    let module = naga::front::wgsl::parse_str(&wgsl)?;
    let info = Validator::new(ValidationFlags::all(), Capabilities::SHADER_FLOAT16_IN_FLOAT32).validate(&module)?;
    let mut code = String::new();
    match language {
        Language::Hlsl => {
            let options = hlsl::Options { force_loop_bounding: false, restrict_indexing: false, ..Default::default() };
            hlsl::Writer::new(&mut code, &options, &Default::default()).write(&module, &info, None)?;
        }
        Language::Metal => {
            let options = msl::Options { lang_version: (2, 0), force_loop_bounding: false, ..Default::default() };
            code = msl::write_string(&module, &info, &options, &Default::default())?.0;
        }
        Language::Glsl => {
            let binding_map = [(naga::ResourceBinding { group: 0, binding: 0 }, 0)].into();
            let options = glsl::Options { version: glsl::Version::Desktop(450), binding_map, ..Default::default() };
            let (shader_stage, entry_point) = (naga::ShaderStage::Fragment, format!("{name}_main"));
            let stage = glsl::PipelineOptions { shader_stage, entry_point, multiview: None };
            glsl::Writer::new(&mut code, &module, &info, &options, &stage, Default::default())?.write()?;
            let declarations = code.lines().take_while(|line| !line.starts_with("void main("));
            code = declarations.filter(|line| !line.starts_with("#version")).flat_map(|line| [line, "\n"]).collect();
        }
        Language::Wgsl | Language::Cuda => code = wgsl,
    }
    Ok(code)
}
