// Calls an exported `field` in every second column of the target.

@group(0) @binding(0) var<storage, read> parameters: array<array<f32, 4>>;

// Like `parameters`, a name that the library's own shaders use.
const PI = 3.0;

@vertex
fn cover(@builtin(vertex_index) index: u32) -> @builtin(position) vec4f {
    return vec4f(4.0 * vec2f(vec2u(index & 1u, index >> 1u)) - 1.0, 0.0, 1.0);
}

@fragment
fn call(@builtin(position) position: vec4f) -> @location(0) vec4f {
    let row = u32(position.x);
    if row % 2u == 1u {
        return vec4f();
    }
    let y = field(parameters[row]);
    return vec4f(y[0], y[1], y[2], y[3]);
}
