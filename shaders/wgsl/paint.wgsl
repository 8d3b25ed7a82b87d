// Stretches a picture over the target with one triangle. Pixel `i` starts at `pixels[$FIRST + i * $STRIDE]`.

@group(0) @binding(0) var<storage, read> pixels: array<f32>;

struct Corner {
    @builtin(position) position: vec4f,
    // From 0 to 1 across the target, from the top left.
    @location(0) place: vec2f,
}

@vertex
fn cover(@builtin(vertex_index) index: u32) -> Corner {
    let place = 2.0 * vec2f(vec2u(index & 1u, index >> 1u));
    return Corner(vec4f(2.0 * place.x - 1.0, 1.0 - 2.0 * place.y, 0.0, 1.0), place);
}

@fragment
fn fill(corner: Corner) -> @location(0) vec4f {
    let size = vec2u($WIDTH, $HEIGHT);
    let pixel = min(vec2u(corner.place * vec2f(size)), size - 1u);
    let at = $FIRST + (pixel.y * size.x + pixel.x) * $STRIDE;
#if COLOR
    let color = vec3f(pixels[at], pixels[at + 1u], pixels[at + 2u]);
#else
    let color = vec3f(pixels[at]);
#endif
#if ALPHA
    return vec4f(color, pixels[at + $LAST]);
#else
    return vec4f(color, 1.0);
#endif
}
