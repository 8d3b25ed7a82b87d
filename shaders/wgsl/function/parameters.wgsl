// The parameters of an exported field, in f32. The files beside this one work on the calling thread's values alone.

@group($GROUP) @binding($BINDING) var<storage, read> parameters: array<vec4u>;

fn parameter_bits(index: u32) -> u32 {
    return parameters[index / 4u][index % 4u];
}

fn parameter(index: u32) -> f32 {
    return from_bits(parameter_bits(index));
}
