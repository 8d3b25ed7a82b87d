// The intervals of a ray, and the search for those whose middle is in an occupied cell. core/src/device/op defines both.
// The calling thread works alone.

struct Ray {
    origin: vec3f,
    direction: vec3f,
    near: f32,
    far: f32,
    // How many intervals have the shortest length.
    even_steps: u32,
    // An upper bound on the number of intervals.
    steps: u32,
}

struct Interval {
    middle: f32,
    length: f32,
    exists: bool,
}

fn make_ray(front: vec4u, back: vec4u) -> Ray {
    let a = bitcast<vec4f>(front);
    let b = bitcast<vec4f>(back);
    let exponents = max(front & vec4u(INFINITY_BITS), back & vec4u(INFINITY_BITS));
    var even_steps = params.max_steps;
    if params.cone > 0.0 {
        even_steps = min(to_int(ceil((params.step_over_cone - b.z) / params.step)), even_steps);
    }
    let steps = select(0u, params.max_steps, all(exponents != vec4u(INFINITY_BITS)));
    return Ray(a.xyz, vec3f(a.w, b.xy), b.z, b.w, even_steps, steps);
}

// Where the intervals of the shortest length end. A renderer has no register to keep it in.
fn knee(ray: Ray) -> f32 {
    return fma(f32(ray.even_steps), params.step, ray.near);
}

fn interval(ray: Ray, index: u32) -> Interval {
    if index < ray.even_steps {
        let end = fma(f32(index + 1u), params.step, ray.near);
        return Interval(fma(f32(index) + 0.5, params.step, ray.near), params.step, end <= ray.far);
    }
    let start = knee(ray) * exp2(f32(index - ray.even_steps) * params.log2_growth);
    let length = start * params.cone;
    return Interval(start + 0.5 * length, length, start + length <= ray.far);
}

fn point_on(ray: Ray, distance: f32) -> vec3f {
    return fma(ray.direction, vec3f(distance), ray.origin);
}

#if OCCUPANCY
// An index such that all intervals before it have their middle before `distance`.
fn intervals_before(ray: Ray, distance: f32) -> u32 {
    var edges = (distance - ray.near) / params.step;
    if distance > knee(ray) && ray.even_steps < params.max_steps {
        edges = f32(ray.even_steps) + log2(distance / knee(ray)) / params.log2_growth;
    }
    // A middle is at most 0.585 of the way through its interval on this scale. The rest allows for rounding.
    return to_int(edges + 0.375);
}

fn largest(v: vec3f) -> f32 {
    return max(v.x, max(v.y, v.z));
}

// Looks at one interval. Returns its index if it is a sample, else that of the next interval that may be one.
//
// It skips what is left of an empty cell or brick, or the way to the outermost cascade, less a margin for rounding, so
// skipping never changes which intervals are samples.
fn probe(ray: Ray, index: u32) -> u32 {
    let here = interval(ray, index);
    if !here.exists {
        return ray.steps;
    }
    let offset = point_on(ray, here.middle) - 0.5;
    let speed = max(abs(ray.direction), vec3f(1e-20));
    let margin = 2e-6 * (1.0 + largest(abs(ray.origin)) + largest(speed) * (abs(here.middle) + abs(ray.near)));
    // The exponent of the largest coordinate gives the cascade.
    let magnitudes = bitcast<vec3u>(offset) & vec3u(~SIGN_BIT);
    let cascade = max(max(magnitudes.x, max(magnitudes.y, magnitudes.z)) >> 23u, 125u) - 125u;

    var clear: f32;
    if cascade < params.cascades {
        let side = f32(1u << cascade);
        let resolution = f32(params.resolution);
        let scaled = (offset * from_bits((127u - cascade) << 23u) + 0.5) * resolution;
        let cell = min(vec3u(scaled), vec3u(params.resolution - 1u));
        let bricks = params.resolution / 4u;
        let at = cell / 4u;
        let brick = bits[params.bits_at + at.x + bricks * (at.y + bricks * (at.z + bricks * cascade))];
        let bit = cell.x % 4u + 4u * (cell.y % 4u) + 16u * (cell.z % 4u);
        if ((select(brick.x, brick.y, bit >= 32u) >> (bit % 32u)) & 1u) != 0u {
            return index;
        }
        // Unless the resolution is a multiple of 16, a brick may reach into the next finer cascade.
        let whole = (brick.x | brick.y) == 0u && (cascade == 0u || params.resolution % 16u == 0u);
        let inside = scaled - vec3f(select(cell, 4u * at, whole));
        let ahead = select(inside, select(1.0, 4.0, whole) - inside, ray.direction > vec3f());
        clear = -largest((margin - ahead * (side / resolution)) / speed);
    } else {
        let beyond = abs(offset) - 0.5 * f32(1u << (params.cascades - 1u)) - margin;
        if any((beyond > vec3f()) & (offset * ray.direction >= vec3f())) {
            return ray.steps;
        }
        clear = largest(beyond / speed);
    }
    return clamp(intervals_before(ray, here.middle + clear), index + 1u, ray.steps);
}
#endif
