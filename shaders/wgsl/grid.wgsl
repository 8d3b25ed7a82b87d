// Where a position falls in a level of a multiresolution grid, and what each corner of its cell weighs.
//
// Vectors have four axes whatever the grid's. A `Grid` is always a constant, so the unused ones compile to nothing.
// Bit `i` of a corner says whether it is the upper vertex on axis `i`.

struct Grid {
    dimensions: u32,
    // Of the interpolation: 0, 1 or 3.
    degree: u32,
    periodic: bool,
}

struct Level {
    scale: f32,
    resolution: u32,
    entries: u32,
    first: u32,
    hashed: bool,
    factors: vec4u,
}

struct Place {
    cell: vec4u,
    fraction: vec4f,
}

// The weights of the two vertices on each axis.
struct Blend {
    lower: vec4f,
    upper: vec4f,
}

const AXES = vec4u(0u, 1u, 2u, 3u);

fn locate(grid: Grid, level: Level, position: vec4f) -> Place {
    let scaled = fma(vec4f(level.scale), position, vec4f(0.5));
    let whole = floor(scaled);
    let saturated = select(bitcast<vec4u>(vec4i(whole)), vec4u(0x7fffffffu), whole >= vec4f(2147483648.0));
    let number = (bitcast<vec4u>(position) & vec4u(~SIGN_BIT)) <= vec4u(INFINITY_BITS);
    return Place(select(vec4u(), saturated, number & (AXES < vec4u(grid.dimensions))), scaled - whole);
}

// The weights, differentiated `order` times along each axis.
fn blend(grid: Grid, level: Level, place: Place, order: vec4u) -> Blend {
    let f = place.fraction;
    let s = level.scale;
    var upper = vec4f();
    if grid.degree == 1u {
        upper = select(vec4f(s), f, order == vec4u(0u));
    } else if grid.degree == 3u {
        upper = f * f * (3.0 - 2.0 * f);
        upper = select(upper, 6.0 * f * (1.0 - f) * s, order == vec4u(1u));
        upper = select(upper, (6.0 - 12.0 * f) * s * s, order == vec4u(2u));
        upper = select(upper, vec4f(-12.0 * s * s * s), order == vec4u(3u));
    }
    return Blend(select(-upper, 1.0 - upper, order == vec4u(0u)), upper);
}

fn corner_offset(corner: u32) -> vec4u {
    return (vec4u(corner) >> AXES) & vec4u(1u);
}

fn corner_weight(grid: Grid, weights: Blend, corner: u32) -> f32 {
    let sides = select(weights.lower, weights.upper, corner_offset(corner) == vec4u(1u));
    let w = select(vec4f(1.0), sides, AXES < vec4u(grid.dimensions));
    return w.x * (w.y * (w.z * w.w));
}

// The corner's entry within its level.
fn corner_entry(grid: Grid, level: Level, cell: vec4u, corner: u32) -> u32 {
    var vertex = cell + corner_offset(corner);
    if grid.periodic {
        vertex %= vec4u(level.resolution);
    }
    let terms = vertex * level.factors;
    if level.hashed {
        return (terms.x ^ terms.y ^ terms.z ^ terms.w) & (level.entries - 1u);
    }
    return (terms.x + terms.y + terms.z + terms.w) % level.entries;
}
