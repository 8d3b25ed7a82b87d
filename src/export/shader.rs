//! A model as a function in a shading language, in its input's units.

use hashfield_core::field::PackedFunction;
use serde_json::Value;

use super::{Compact, translate};
use crate::fit::{self, Coding};
use crate::{Real, Result, sdf};

/// What a [`Shader`] is written in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Language {
    /// WebGPU's.
    Wgsl,
    /// DirectX's, from Shader Model 5.1.
    Hlsl,
    /// OpenGL's and Vulkan's, from version 4.50.
    Glsl,
    /// Apple's, from version 2.0.
    Metal,
    /// CUDA C++17.
    Cuda,
}

impl Language {
    /// Each, with its files' extension.
    pub const ALL: [(&str, Self); 5] =
        [("wgsl", Self::Wgsl), ("hlsl", Self::Hlsl), ("glsl", Self::Glsl), ("metal", Self::Metal), ("cu", Self::Cuda)];
}

/// A function that any thread can call for any position, and the one buffer that it reads.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Shader {
    /// To paste into a shader of your own. Its first lines say what it takes and gives.
    pub source: String,
    /// The buffer's contents, which stay packed on the GPU.
    pub weights: Vec<u8>,
}

impl Compact {
    /// The model of an image, a volume, a material, a signed distance or a bare field as a function called `name`.
    ///
    /// # Errors
    /// If the model is a radiance field, or `name` is no identifier or is reserved.
    pub fn shader(&self, language: Language, name: &str) -> Result<Shader> {
        let (function, about) = match self.0.kind() {
            "image" | "series" => self.signal(name, None)?,
            "volume" => {
                self.signal(name, serde_json::from_value(self.0.get::<Value>("domain")?["label"].take()).ok())?
            }
            "material" => self.material(name)?,
            "sdf" => self.distance(name)?,
            "field" => {
                (PackedFunction::new(&self.0, &self.0.get("field")?, name, |field, row| field(row))?, "a field".into())
            }
            kind => {
                return Err(self.0.error(format!("a {kind} needs ray marching, and has no shader; `mesh` bakes it")));
            }
        };
        let code = match language {
            Language::Cuda => hashfield_cuda_kernels::packed_function(&function)?,
            _ => translate::from_wgsl(hashfield_shaders::packed_function(&function)?, &function, language)?,
        };
        let (inputs, outputs, bytes) = (function.inputs, function.kernel.results.len(), 4 * function.words.len());
        let source = format!(
            "// `{name}` takes {inputs} floats and gives {outputs}: {about}.\n\
             // It reads a buffer of {bytes} bytes, the weights that hashfield wrote with it.\n\n{code}"
        );
        Ok(Shader { source, weights: function.words.iter().flat_map(|word| word.to_le_bytes()).collect() })
    }

    /// An image, or a volume within its `bounds`.
    fn signal(&self, name: &str, bounds: Option<[[f32; 3]; 2]>) -> Result<(PackedFunction, String)> {
        let summary = fit::Summary::of(&self.0)?;
        if summary.fill_values > 0 {
            log::warn!("the shader passes smoothly under the model's {} fill values", summary.fill_values);
        }
        let bounds = bounds.filter(|[low, high]| (0..3).all(|axis| low[axis] != high[axis]));
        let function = PackedFunction::new(&self.0, &self.0.get("field")?, name, |field, position| {
            let share = |(axis, &x): (usize, _)| bounds.map_or(x, |[low, high]| share(x, low[axis], high[axis]));
            channels(&summary, field(&position.iter().enumerate().map(share).collect::<Vec<_>>()))
        })?;
        let about = match bounds {
            Some([low, high]) => format!("a volume's channels at a point between {low:?} and {high:?}"),
            None => "the channels at a position from 0, which is an image's top left corner, to 1".into(),
        };
        Ok((function, about))
    }

    fn material(&self, name: &str) -> Result<(PackedFunction, String)> {
        let summary = fit::Summary::of(&self.0)?;
        let levels = summary.size[2] as f32;
        let function = PackedFunction::new(&self.0, &self.0.get("field")?, name, |field, at| {
            channels(&summary, field(&[at[0], at[1], (at[2].clamp(0.0, levels - 1.0) + 0.5) / levels]))
        })?;
        Ok((
            function,
            "the channels of a material's maps at u and v, from its top left corner, and at a mip level".into(),
        ))
    }

    /// Beyond the field's cube, the way to the cube is added as if at a right angle, which never overestimates.
    fn distance(&self, name: &str) -> Result<(PackedFunction, String)> {
        let (spec, bounds, is_room) = sdf::Sdf::describe(&self.0)?;
        let (center, scale) = (bounds.center().map(|x| x as f32), bounds.scale() as f32);
        let function = PackedFunction::new(&self.0, &spec, name, |field, point| {
            let point = [0, 1, 2].map(|axis| (point[axis] - center[axis]) * scale + 0.5);
            let within = point.map(|x| x.clamp(0.0, 1.0));
            let [x, y, z] = [0, 1, 2].map(|axis| point[axis] - within[axis]);
            let (distance, beyond) = (field(&within)[0], x * x + y * y + z * z);
            let distance = beyond.gt(0.0).select((distance * distance + beyond).sqrt(), distance);
            vec![distance * (if is_room { -1.0 } else { 1.0 } / scale)]
        })?;
        Ok((function, "the signed distance at a point, both in the units of what was fitted".into()))
    }
}

/// How far `x` is from `low` towards `high`.
fn share(x: Real<'_>, low: f32, high: f32) -> Real<'_> {
    ((x - low) / (high - low)).clamp(0.0, 1.0)
}

fn channels<'t>(summary: &fit::Summary, outputs: Vec<Real<'t>>) -> Vec<Real<'t>> {
    let channels = summary.codings.iter().zip(&summary.ranges);
    outputs.into_iter().zip(channels).map(|(output, (coding, &range))| decode(output, coding, range)).collect()
}

/// A channel's value in its own units, within the `range` that it had.
fn decode<'t>(output: Real<'t>, coding: &Coding, [least, greatest]: [f32; 2]) -> Real<'t> {
    let value = (output * coding.span as f32 + coding.offset as f32).clamp(least, greatest);
    match coding.is_light {
        true => value.gt(0.04045).select(((value.max(0.0) + 0.055) / 1.055).powf(2.4), value / 12.92),
        false => value,
    }
}
