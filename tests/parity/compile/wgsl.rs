//! WGSL, through naga into the languages of Vulkan, Metal and DX12.

use hashfield_shaders::{Capabilities, Source, Subgroups, sources};
use naga::back::{hlsl, msl, spv};
use naga::valid::{self, ModuleInfo};

use super::{Compiled, Work, add_compiler};
use crate::support::{Outcome, Suite, ensure};

#[derive(Clone, Copy, Debug)]
enum Language {
    SpirV,
    Msl,
    Hlsl,
}

use Language::{Hlsl, Msl, SpirV};

/// The native tier as DX12 offers it, on a GPU that picks a subgroup size for each shader.
const SUBGROUPS_ALONE: Capabilities = Capabilities {
    subgroups: Some(Subgroups { min: 8, max: 64 }),
    float_atomics: false,
    workgroup_bytes: 32 << 10,
    ..Capabilities::NATIVE
};

/// Each kind of device, in every language that it can be offered in. naga has neither float atomics nor cooperative
/// matrices in HLSL, and Metal's matrices are 8 by 8.
const DEVICES: [(&str, Capabilities, &[Language]); 5] = [
    ("baseline", Capabilities::BASELINE, &[SpirV, Msl, Hlsl]),
    ("subgroups", SUBGROUPS_ALONE, &[SpirV, Msl, Hlsl]),
    ("native", Capabilities::NATIVE, &[SpirV, Msl]),
    ("matrix-8", Capabilities::matrix(8), &[SpirV, Msl]),
    ("matrix-16", Capabilities::matrix(16), &[SpirV]),
];

pub fn add(work: &[Work], suite: &mut Suite) {
    suite.add("naga/what-hlsl-lacks", || {
        let lacking = valid::Capabilities::SHADER_FLOAT32_ATOMIC | valid::Capabilities::COOPERATIVE_MATRIX;
        let gained = hlsl::supported_capabilities() & lacking;
        ensure(gained.is_empty(), || format!("naga now has {gained:?} in HLSL, so translate those tiers too"))
    });
    for (name, capabilities, languages) in DEVICES {
        let compiled = Compiled::new();
        add_compiler(work, suite, &format!("naga-{name}"), move |op| {
            sources(op, &capabilities)?
                .iter()
                .try_for_each(|source| compiled.once(source.wgsl.clone(), || compile(source, &capabilities, languages)))
        });
    }
}

/// Compiles a shader that needs no feature for every system.
#[cfg(feature = "wgpu")]
pub fn portable(source: &Source) -> Outcome {
    compile(source, &Capabilities::BASELINE, &[SpirV, Msl, Hlsl])
}

fn compile(source: &Source, capabilities: &Capabilities, languages: &[Language]) -> Outcome {
    let (module, info) = source.validate(capabilities)?;
    languages.iter().try_for_each(|&language| {
        translate(&module, &info, language)
            .map_err(|stop| stop.during(format_args!("{} in {language:?}", source.label)))
    })
}

fn translate(module: &naga::Module, info: &ModuleInfo, language: Language) -> Outcome {
    match language {
        SpirV => {
            let options = spv::Options { lang_version: (1, 3), ..Default::default() };
            spv::write_vec(module, info, &options, None)?;
        }
        Msl => {
            let options = msl::Options { lang_version: (3, 0), ..Default::default() };
            let (_, translation) = msl::write_string(module, info, &options, &Default::default())?;
            translation.entry_point_names.into_iter().try_for_each(|name| name.map(drop))?;
        }
        Hlsl => {
            let options = hlsl::Options { shader_model: hlsl::ShaderModel::V6_0, ..Default::default() };
            let reflection =
                hlsl::Writer::new(String::new(), &options, &Default::default()).write(module, info, None)?;
            reflection.entry_point_names.into_iter().try_for_each(|name| name.map(drop))?;
        }
    }
    Ok(())
}
