// What every shader starts with: its range of rows, and scalar maths that means the same on every GPU.
//
// The generated header declares `params`, `live` and the storage buffers. Buffer `b` is bound from an aligned address,
// so its view starts at element `params.b_at` and is `params.b_words` words long.

const PI = 3.14159265358979;
const SIGN_BIT = 0x80000000u;
const INFINITY_BITS = 0x7f800000u;

// How many live rows the launch has. The first is row `params.first` of its op.
fn live_rows() -> u32 {
    let end = min(live[params.live_at / 4u][params.live_at % 4u], params.end);
    return max(end, params.first) - params.first;
}

// The part of a span that is within the first `rows` rows.
fn cut_span(span: vec2u, rows: u32) -> vec2u {
    return vec2u(span.x, min(span.y, rows - min(span.x, rows)));
}

// The bound of a loop that no compiler is to unroll. The quotient is zero, which it cannot know.
fn rolled(count: u32) -> u32 {
    return count + params.live_at / 64u;
}

// The bound of a loop that a software device is not to unroll: its compile time is quadratic in a block's loads.
fn times(count: u32) -> u32 {
#if UNROLL
    return count;
#else
    return rolled(count);
#endif
}

// Scratch holds `scratch_columns` vec4s for each row. A scratch column of 128 neighbouring rows is contiguous.
fn scratch_index(scratch_columns: u32, scratch_column: u32, row: u32) -> u32 {
    return (row / 128u * scratch_columns + scratch_column) * 128u + row % 128u;
}

// A tile of `vectors` vec4s fills its scratch columns row by row instead, `packing` rows to an element.
fn tile_index(scratch_columns: u32, scratch_column: u32, vectors: u32, packing: u32, row: u32, vector: u32) -> u32 {
    return scratch_index(scratch_columns, scratch_column, row / 128u * 128u) + row % 128u / packing * vectors + vector;
}

// Features that are looked up ahead fill theirs word by word. This index counts words.
fn word_index(scratch_columns: u32, scratch_column: u32, word: u32, row: u32) -> u32 {
    return 4u * scratch_index(scratch_columns, scratch_column, row / 128u * 128u) + word * 128u + row % 128u;
}

// Scatter walks runs of this many rows, neighbouring lanes on neighbouring runs.
const RUN = 16u;

// Where a row stands in the scratch columns that feed a scatter, so that those lanes read neighbouring vec4s.
fn feed_row(row: u32) -> u32 {
    return row / 128u * 128u + row % RUN * (128u / RUN) + row % 128u / RUN;
}

// The row that stands there.
fn fed_row(at: u32) -> u32 {
    return at / 128u * 128u + at % (128u / RUN) * RUN + at % 128u / (128u / RUN);
}

fn to_bits(x: f32) -> u32 { return bitcast<u32>(x); }
fn from_bits(bits: u32) -> f32 { return bitcast<f32>(bits); }
fn to_real(n: u32) -> f32 { return f32(n); }
fn int_div(a: u32, b: u32) -> u32 { return a / max(b, 1u); }

// Compilers assume that there is no NaN and fold comparisons accordingly, so these look at bits.
fn is_finite(x: f32) -> bool { return (to_bits(x) & ~SIGN_BIT) < INFINITY_BITS; }
fn is_nan(x: f32) -> bool { return (to_bits(x) & ~SIGN_BIT) > INFINITY_BITS; }
fn is_zero(x: f32) -> bool { return (to_bits(x) & ~SIGN_BIT) == 0u; }

fn with_sign_of(magnitude: f32, x: f32) -> f32 {
    return from_bits(to_bits(magnitude) | (to_bits(x) & SIGN_BIT));
}

fn to_int(x: f32) -> u32 {
    // The bits of negative reals and of NaN are above those of infinity.
    return select(select(u32(x), 0xffffffffu, x >= 4294967296.0), 0u, to_bits(x) > INFINITY_BITS);
}

fn from_half(bits: u32) -> f32 { return unpack2x16float(bits).x; }

fn widen(halves: vec2u) -> vec4f { return vec4f(unpack2x16float(halves.x), unpack2x16float(halves.y)); }

// Each word holds one output's f16 weights for two inputs. Column `i` is what input `i` adds to the four outputs.
fn unpack_pairs(words: vec4u) -> mat2x4f {
    let low = widen(words.xy);
    let high = widen(words.zw);
    return mat2x4f(vec4f(low.xz, high.xz), vec4f(low.yw, high.yw));
}

// Rounds to nearest, ties to even. `pack2x16float` may truncate, and leaves overflow undefined.
fn to_half(x: f32) -> u32 {
    let magnitude = to_bits(x) & ~SIGN_BIT;
    let normal = (magnitude - 0x38000000u + 0xfffu + ((magnitude >> 13u) & 1u)) >> 13u;
    // Adding a half leaves the subnormal's digits at the end of the sum.
    let subnormal = to_bits(from_bits(magnitude) + 0.5) - to_bits(0.5);
    let rounded = select(min(normal, 0x7c00u), subnormal, magnitude < 0x38800000u);
    return select(rounded, 0x7e00u, is_nan(x)) | ((to_bits(x) & SIGN_BIT) >> 16u);
}

fn pack_halves(low: f32, high: f32) -> u32 { return to_half(low) | (to_half(high) << 16u); }

fn real_abs(x: f32) -> f32 { return abs(x); }
fn real_floor(x: f32) -> f32 { return floor(x); }
fn real_sqrt(x: f32) -> f32 { return sqrt(x); }
fn real_exp(x: f32) -> f32 { return exp(x); }
fn real_ln(x: f32) -> f32 { return log(x); }
fn real_min(a: f32, b: f32) -> f32 { return min(a, b); }
fn real_max(a: f32, b: f32) -> f32 { return max(a, b); }

// WGSL promises an accurate sine only within ±π. 2π is split so that the first product is exact (Cody and Waite).
fn principal_angle(x: f32) -> f32 {
    let turns = round(x * (0.5 / PI));
    return fma(turns, -1.9353071795864769e-3, fma(turns, -6.28125, x));
}

fn real_sin(x: f32) -> f32 { return sin(principal_angle(x)); }
fn real_cos(x: f32) -> f32 { return cos(principal_angle(x)); }

// The built-in is a quotient of exponentials on some drivers: NaN for large arguments, and noise for small ones.
fn real_tanh(x: f32) -> f32 {
    let s = x * x;
    let series = x + x * s * (-1.0 / 3.0 + s * (2.0 / 15.0 + s * (-17.0 / 315.0 + s * (62.0 / 2835.0))));
    return select(with_sign_of(1.0 - 2.0 / (exp(2.0 * abs(x)) + 1.0), x), series, s < 0.0625);
}

// The built-in may be 4096 ulps off, and is undefined on the axes.
fn real_atan2(y: f32, x: f32) -> f32 {
    let low = min(abs(x), abs(y));
    let high = max(abs(x), abs(y));
    let slope = select(select(low / high, 1.0, low == high), 0.0, is_zero(high));
    // Turning by π/4 keeps the series' argument below tan(π/8).
    let turned = slope > 0.41421356;
    let t = select(slope, (slope - 1.0) / (slope + 1.0), turned);
    let s = t * t;
    let tail = 1.0 / 9.0 + s * (-1.0 / 11.0 + s * (1.0 / 13.0 + s * (-1.0 / 15.0)));
    var angle = t + t * s * (-1.0 / 3.0 + s * (1.0 / 5.0 + s * (-1.0 / 7.0 + s * tail)));
    angle += select(0.0, PI / 4.0, turned);
    angle = select(angle, PI / 2.0 - angle, abs(y) > abs(x));
    angle = select(angle, PI - angle, to_bits(x) >= SIGN_BIT);
    return select(with_sign_of(angle, y), x + y, is_nan(x) || is_nan(y));
}
