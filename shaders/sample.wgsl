// Generated, for reading only: the forward pass, L2 loss and backward pass of a 2D hash grid of two levels with an MLP of
// 16 neurons. tests/parity/compile/samples.rs keeps it current.

struct Params { end: u32, first: u32, live_at: u32, slot_array_at: u32, slot_array_words: u32, slot_array1_at: u32, slot_array1_words: u32, slot_tables_at: u32, slot_tables_words: u32, slot_state_at: u32, slot_state_words: u32, weights_at: u32, weights_words: u32, scratch_at: u32, scratch_words: u32 }
@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<uniform> live: array<vec4u, 16>;
@group(0) @binding(2) var<storage, read> slot_array: array<vec2u>;
@group(0) @binding(3) var<storage, read> slot_array1: array<u32>;
@group(0) @binding(4) var<storage, read> slot_tables: array<u32>;
@group(0) @binding(5) var<storage, read_write> slot_state: array<atomic<u32>>;
@group(0) @binding(6) var<storage, read> weights: array<vec4u>;
@group(0) @binding(7) var<storage, read_write> scratch: array<vec4u>;

const PI = 3.14159265358979;
const SIGN_BIT = 0x80000000u;
const INFINITY_BITS = 0x7f800000u;

fn live_rows() -> u32 {
    let end = min(live[params.live_at / 4u][params.live_at % 4u], params.end);
    return max(end, params.first) - params.first;
}

fn cut_span(span: vec2u, rows: u32) -> vec2u {
    return vec2u(span.x, min(span.y, rows - min(span.x, rows)));
}

fn rolled(count: u32) -> u32 {
    return count + params.live_at / 64u;
}

fn times(count: u32) -> u32 {
    return count;
}

fn scratch_index(scratch_columns: u32, scratch_column: u32, row: u32) -> u32 {
    return (row / 128u * scratch_columns + scratch_column) * 128u + row % 128u;
}

fn tile_index(scratch_columns: u32, scratch_column: u32, vectors: u32, packing: u32, row: u32, vector: u32) -> u32 {
    return scratch_index(scratch_columns, scratch_column, row / 128u * 128u) + row % 128u / packing * vectors + vector;
}

fn word_index(scratch_columns: u32, scratch_column: u32, word: u32, row: u32) -> u32 {
    return 4u * scratch_index(scratch_columns, scratch_column, row / 128u * 128u) + word * 128u + row % 128u;
}

const RUN = 16u;

fn feed_row(row: u32) -> u32 {
    return row / 128u * 128u + row % RUN * (128u / RUN) + row % 128u / RUN;
}

fn fed_row(at: u32) -> u32 {
    return at / 128u * 128u + at % (128u / RUN) * RUN + at % 128u / (128u / RUN);
}

fn to_bits(x: f32) -> u32 { return bitcast<u32>(x); }
fn from_bits(bits: u32) -> f32 { return bitcast<f32>(bits); }
fn to_real(n: u32) -> f32 { return f32(n); }
fn int_div(a: u32, b: u32) -> u32 { return a / max(b, 1u); }

fn is_finite(x: f32) -> bool { return (to_bits(x) & ~SIGN_BIT) < INFINITY_BITS; }
fn is_nan(x: f32) -> bool { return (to_bits(x) & ~SIGN_BIT) > INFINITY_BITS; }
fn is_zero(x: f32) -> bool { return (to_bits(x) & ~SIGN_BIT) == 0u; }

fn with_sign_of(magnitude: f32, x: f32) -> f32 {
    return from_bits(to_bits(magnitude) | (to_bits(x) & SIGN_BIT));
}

fn to_int(x: f32) -> u32 {
    return select(select(u32(x), 0xffffffffu, x >= 4294967296.0), 0u, to_bits(x) > INFINITY_BITS);
}

fn from_half(bits: u32) -> f32 { return unpack2x16float(bits).x; }

fn widen(halves: vec2u) -> vec4f { return vec4f(unpack2x16float(halves.x), unpack2x16float(halves.y)); }

fn unpack_pairs(words: vec4u) -> mat2x4f {
    let low = widen(words.xy);
    let high = widen(words.zw);
    return mat2x4f(vec4f(low.xz, high.xz), vec4f(low.yw, high.yw));
}

fn to_half(x: f32) -> u32 {
    let magnitude = to_bits(x) & ~SIGN_BIT;
    let normal = (magnitude - 0x38000000u + 0xfffu + ((magnitude >> 13u) & 1u)) >> 13u;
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

fn principal_angle(x: f32) -> f32 {
    let turns = round(x * (0.5 / PI));
    return fma(turns, -1.9353071795864769e-3, fma(turns, -6.28125, x));
}

fn real_sin(x: f32) -> f32 { return sin(principal_angle(x)); }
fn real_cos(x: f32) -> f32 { return cos(principal_angle(x)); }

fn real_tanh(x: f32) -> f32 {
    let s = x * x;
    let series = x + x * s * (-1.0 / 3.0 + s * (2.0 / 15.0 + s * (-17.0 / 315.0 + s * (62.0 / 2835.0))));
    return select(with_sign_of(1.0 - 2.0 / (exp(2.0 * abs(x)) + 1.0), x), series, s < 0.0625);
}

fn real_atan2(y: f32, x: f32) -> f32 {
    let low = min(abs(x), abs(y));
    let high = max(abs(x), abs(y));
    let slope = select(select(low / high, 1.0, low == high), 0.0, is_zero(high));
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

const THREADS = 128u;
const ROWS = 128u;

const PITCH = ROWS + 1u;
var<workgroup> exchange: array<vec4f, 4u * PITCH>;

struct Invocation {
    @builtin(local_invocation_index) thread: u32,
}

var<private> batch: u32;
var<private> own_row: u32;
var<private> owns_row: bool;

var<private> own_thread: u32;

fn enter(invocation: Invocation) {
    own_thread = invocation.thread;
    own_row = own_thread % ROWS;
    owns_row = own_thread < ROWS;
}

fn add_product(sum: vec4f, weights: mat4x4f, x: vec4f) -> vec4f {
    return sum + weights[0] * x.x + weights[1] * x.y + weights[2] * x.z + weights[3] * x.w;
}

fn narrow(vector: vec4f) -> vec2u {
    let bits = bitcast<vec4u>(vector);
    let rounded = bitcast<vec4f>((bits + 0x1000u) & vec4u(~0x1fffu));
    let doubled = bits << vec4u(1u);
    let fits = max(max(doubled.x, doubled.y), max(doubled.z, doubled.w)) < 2u * to_bits(65520.0);
    return select(vec2u(0x7e007e00u), vec2u(pack2x16float(rounded.xy), pack2x16float(rounded.zw)), fits);
}

var<private> strip_0: array<vec4f, 4u>;

var<private> kept_0: array<array<vec4f, 4u>, 1u>;

fn lane_0() -> u32 { return own_thread % 4u; }
fn top_0() -> u32 { return own_thread / 4u * 4u; }

fn has_strips_0() -> bool { return THREADS / 4u * 4u == ROWS || top_0() < ROWS; }

fn saved_at_0(panel: u32) -> u32 {
    let row = batch + top_0() % ROWS;
    let vector = min(panel * 4u + lane_0(), 4u - 1u);
    return tile_index(SCRATCH_COLUMNS, 2u, 4u, 2u, row, vector) + SCRATCH_START;
}

fn restore_strip_0(panel: u32) {
{ const i = 0u;
        let words = scratch[saved_at_0(panel) + i * 4u];
        strip_0[2u * i] = widen(words.xy);
        strip_0[2u * i + 1u] = widen(words.zw);
}
{ const i = 1u;
        let words = scratch[saved_at_0(panel) + i * 4u];
        strip_0[2u * i] = widen(words.xy);
        strip_0[2u * i + 1u] = widen(words.zw);
}
}

fn store_strip_0(panel: u32) {
    kept_0[panel] = strip_0;
    if has_strips_0() && panel * 4u + lane_0() < 4u {
{ const i = 0u;
            let words = vec4u(narrow(strip_0[2u * i]), narrow(strip_0[2u * i + 1u]));
            scratch[saved_at_0(panel) + i * 4u] = words;
}
{ const i = 1u;
            let words = vec4u(narrow(strip_0[2u * i]), narrow(strip_0[2u * i + 1u]));
            scratch[saved_at_0(panel) + i * 4u] = words;
}
    }
}

fn share_strip_0() {
    workgroupBarrier();
    if has_strips_0() {
{ const i = 0u;
            exchange[lane_0() * PITCH + top_0() + i] = strip_0[i];
}
{ const i = 1u;
            exchange[lane_0() * PITCH + top_0() + i] = strip_0[i];
}
{ const i = 2u;
            exchange[lane_0() * PITCH + top_0() + i] = strip_0[i];
}
{ const i = 3u;
            exchange[lane_0() * PITCH + top_0() + i] = strip_0[i];
}
    }
    workgroupBarrier();
}

fn take_strip_0() {
    workgroupBarrier();
{ const i = 0u;
        strip_0[i] = exchange[lane_0() * PITCH + top_0() % ROWS + i];
}
{ const i = 1u;
        strip_0[i] = exchange[lane_0() * PITCH + top_0() % ROWS + i];
}
{ const i = 2u;
        strip_0[i] = exchange[lane_0() * PITCH + top_0() % ROWS + i];
}
{ const i = 3u;
        strip_0[i] = exchange[lane_0() * PITCH + top_0() % ROWS + i];
}
}

var<private> strip_1: array<vec4f, 4u>;

var<private> kept_1: array<array<vec4f, 4u>, 1u>;

fn lane_1() -> u32 { return own_thread % 4u; }
fn top_1() -> u32 { return own_thread / 4u * 4u; }

fn has_strips_1() -> bool { return THREADS / 4u * 4u == ROWS || top_1() < ROWS; }

fn saved_at_1(panel: u32) -> u32 {
    let row = batch + top_1() % ROWS;
    let vector = min(panel * 4u + lane_1(), 4u - 1u);
    return tile_index(SCRATCH_COLUMNS, 4u, 4u, 2u, row, vector) + SCRATCH_START;
}

fn restore_strip_1(panel: u32) {
{ const i = 0u;
        let words = scratch[saved_at_1(panel) + i * 4u];
        strip_1[2u * i] = widen(words.xy);
        strip_1[2u * i + 1u] = widen(words.zw);
}
{ const i = 1u;
        let words = scratch[saved_at_1(panel) + i * 4u];
        strip_1[2u * i] = widen(words.xy);
        strip_1[2u * i + 1u] = widen(words.zw);
}
}

fn store_strip_1(panel: u32) {
    kept_1[panel] = strip_1;
    if has_strips_1() && panel * 4u + lane_1() < 4u {
{ const i = 0u;
            let words = vec4u(narrow(strip_1[2u * i]), narrow(strip_1[2u * i + 1u]));
            scratch[saved_at_1(panel) + i * 4u] = words;
}
{ const i = 1u;
            let words = vec4u(narrow(strip_1[2u * i]), narrow(strip_1[2u * i + 1u]));
            scratch[saved_at_1(panel) + i * 4u] = words;
}
    }
}

fn share_strip_1() {
    workgroupBarrier();
    if has_strips_1() {
{ const i = 0u;
            exchange[lane_1() * PITCH + top_1() + i] = strip_1[i];
}
{ const i = 1u;
            exchange[lane_1() * PITCH + top_1() + i] = strip_1[i];
}
{ const i = 2u;
            exchange[lane_1() * PITCH + top_1() + i] = strip_1[i];
}
{ const i = 3u;
            exchange[lane_1() * PITCH + top_1() + i] = strip_1[i];
}
    }
    workgroupBarrier();
}

fn take_strip_1() {
    workgroupBarrier();
{ const i = 0u;
        strip_1[i] = exchange[lane_1() * PITCH + top_1() % ROWS + i];
}
{ const i = 1u;
        strip_1[i] = exchange[lane_1() * PITCH + top_1() % ROWS + i];
}
{ const i = 2u;
        strip_1[i] = exchange[lane_1() * PITCH + top_1() % ROWS + i];
}
{ const i = 3u;
        strip_1[i] = exchange[lane_1() * PITCH + top_1() % ROWS + i];
}
}

var<private> strip_2: array<vec4f, 2u>;

var<private> kept_2: array<array<vec4f, 2u>, 1u>;

fn lane_2() -> u32 { return own_thread % 1u; }
fn top_2() -> u32 { return own_thread / 1u * 2u; }

fn has_strips_2() -> bool { return THREADS / 1u * 2u == ROWS || top_2() < ROWS; }


fn store_strip_2(panel: u32) {
    kept_2[panel] = strip_2;
}

fn share_strip_2() {
    workgroupBarrier();
    if has_strips_2() {
{ const i = 0u;
            exchange[lane_2() * PITCH + top_2() + i] = strip_2[i];
}
{ const i = 1u;
            exchange[lane_2() * PITCH + top_2() + i] = strip_2[i];
}
    }
    workgroupBarrier();
}

fn take_strip_2() {
    workgroupBarrier();
{ const i = 0u;
        strip_2[i] = exchange[lane_2() * PITCH + top_2() % ROWS + i];
}
{ const i = 1u;
        strip_2[i] = exchange[lane_2() * PITCH + top_2() % ROWS + i];
}
}

var<private> strip_3: array<vec4f, 2u>;

var<private> kept_3: array<array<vec4f, 2u>, 1u>;

fn lane_3() -> u32 { return own_thread % 1u; }
fn top_3() -> u32 { return own_thread / 1u * 2u; }

fn has_strips_3() -> bool { return THREADS / 1u * 2u == ROWS || top_3() < ROWS; }

fn saved_at_3(panel: u32) -> u32 {
    let row = batch + top_3() % ROWS;
    let vector = min(panel * 1u + lane_3(), 1u - 1u);
    return tile_index(SCRATCH_COLUMNS, 6u, 1u, 2u, row, vector) + SCRATCH_START;
}

fn restore_strip_3(panel: u32) {
{ const i = 0u;
        let words = scratch[saved_at_3(panel) + i * 1u];
        strip_3[2u * i] = widen(words.xy);
        strip_3[2u * i + 1u] = widen(words.zw);
}
}

fn store_strip_3(panel: u32) {
    kept_3[panel] = strip_3;
    if has_strips_3() && panel * 1u + lane_3() < 1u {
{ const i = 0u;
            let words = vec4u(narrow(strip_3[2u * i]), narrow(strip_3[2u * i + 1u]));
            scratch[saved_at_3(panel) + i * 1u] = words;
}
    }
}

fn share_strip_3() {
    workgroupBarrier();
    if has_strips_3() {
{ const i = 0u;
            exchange[lane_3() * PITCH + top_3() + i] = strip_3[i];
}
{ const i = 1u;
            exchange[lane_3() * PITCH + top_3() + i] = strip_3[i];
}
    }
    workgroupBarrier();
}

fn take_strip_3() {
    workgroupBarrier();
{ const i = 0u;
        strip_3[i] = exchange[lane_3() * PITCH + top_3() % ROWS + i];
}
{ const i = 1u;
        strip_3[i] = exchange[lane_3() * PITCH + top_3() % ROWS + i];
}
}

var<private> strip_4: array<vec4f, 4u>;

var<private> kept_4: array<array<vec4f, 4u>, 1u>;

fn lane_4() -> u32 { return own_thread % 4u; }
fn top_4() -> u32 { return own_thread / 4u * 4u; }

fn has_strips_4() -> bool { return THREADS / 4u * 4u == ROWS || top_4() < ROWS; }

fn saved_at_4(panel: u32) -> u32 {
    let row = batch + top_4() % ROWS;
    let vector = min(panel * 4u + lane_4(), 4u - 1u);
    return tile_index(SCRATCH_COLUMNS, 7u, 4u, 2u, row, vector) + SCRATCH_START;
}

fn restore_strip_4(panel: u32) {
{ const i = 0u;
        let words = scratch[saved_at_4(panel) + i * 4u];
        strip_4[2u * i] = widen(words.xy);
        strip_4[2u * i + 1u] = widen(words.zw);
}
{ const i = 1u;
        let words = scratch[saved_at_4(panel) + i * 4u];
        strip_4[2u * i] = widen(words.xy);
        strip_4[2u * i + 1u] = widen(words.zw);
}
}

fn store_strip_4(panel: u32) {
    kept_4[panel] = strip_4;
    if has_strips_4() && panel * 4u + lane_4() < 4u {
{ const i = 0u;
            let words = vec4u(narrow(strip_4[2u * i]), narrow(strip_4[2u * i + 1u]));
            scratch[saved_at_4(panel) + i * 4u] = words;
}
{ const i = 1u;
            let words = vec4u(narrow(strip_4[2u * i]), narrow(strip_4[2u * i + 1u]));
            scratch[saved_at_4(panel) + i * 4u] = words;
}
    }
}

fn share_strip_4() {
    workgroupBarrier();
    if has_strips_4() {
{ const i = 0u;
            exchange[lane_4() * PITCH + top_4() + i] = strip_4[i];
}
{ const i = 1u;
            exchange[lane_4() * PITCH + top_4() + i] = strip_4[i];
}
{ const i = 2u;
            exchange[lane_4() * PITCH + top_4() + i] = strip_4[i];
}
{ const i = 3u;
            exchange[lane_4() * PITCH + top_4() + i] = strip_4[i];
}
    }
    workgroupBarrier();
}

fn take_strip_4() {
    workgroupBarrier();
{ const i = 0u;
        strip_4[i] = exchange[lane_4() * PITCH + top_4() % ROWS + i];
}
{ const i = 1u;
        strip_4[i] = exchange[lane_4() * PITCH + top_4() % ROWS + i];
}
{ const i = 2u;
        strip_4[i] = exchange[lane_4() * PITCH + top_4() % ROWS + i];
}
{ const i = 3u;
        strip_4[i] = exchange[lane_4() * PITCH + top_4() % ROWS + i];
}
}

var<private> strip_5: array<vec4f, 4u>;

var<private> kept_5: array<array<vec4f, 4u>, 1u>;

fn lane_5() -> u32 { return own_thread % 4u; }
fn top_5() -> u32 { return own_thread / 4u * 4u; }

fn has_strips_5() -> bool { return THREADS / 4u * 4u == ROWS || top_5() < ROWS; }


fn store_strip_5(panel: u32) {
    kept_5[panel] = strip_5;
}

fn share_strip_5() {
    workgroupBarrier();
    if has_strips_5() {
{ const i = 0u;
            exchange[lane_5() * PITCH + top_5() + i] = strip_5[i];
}
{ const i = 1u;
            exchange[lane_5() * PITCH + top_5() + i] = strip_5[i];
}
{ const i = 2u;
            exchange[lane_5() * PITCH + top_5() + i] = strip_5[i];
}
{ const i = 3u;
            exchange[lane_5() * PITCH + top_5() + i] = strip_5[i];
}
    }
    workgroupBarrier();
}

fn take_strip_5() {
    workgroupBarrier();
{ const i = 0u;
        strip_5[i] = exchange[lane_5() * PITCH + top_5() % ROWS + i];
}
{ const i = 1u;
        strip_5[i] = exchange[lane_5() * PITCH + top_5() % ROWS + i];
}
{ const i = 2u;
        strip_5[i] = exchange[lane_5() * PITCH + top_5() % ROWS + i];
}
{ const i = 3u;
        strip_5[i] = exchange[lane_5() * PITCH + top_5() % ROWS + i];
}
}

const SCRATCH_START = 0u;
const SCRATCH_COLUMNS = 9u;

fn scratch_load(column: u32) -> vec4f {
    return bitcast<vec4f>(scratch[SCRATCH_START + scratch_index(SCRATCH_COLUMNS, column, batch + own_row)]);
}

fn scratch_store(column: u32, vector: vec4f) {
    scratch[SCRATCH_START + scratch_index(SCRATCH_COLUMNS, column, batch + own_row)] = bitcast<vec4u>(vector);
}

fn feed(column: u32, vector: vec4f) {
    scratch[SCRATCH_START + scratch_index(SCRATCH_COLUMNS, column, feed_row(batch + own_row))] = bitcast<vec4u>(vector);
}

struct Grid {
    dimensions: u32,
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

const SUM = 0u;
const INT_SUM = 1u;
const INT_MAX = 2u;
const INT_OR = 3u;

var<workgroup> reduction: array<u32, THREADS>;

fn combine(how: u32, a: u32, b: u32) -> u32 {
    switch how {
        case SUM: { return to_bits(from_bits(a) + from_bits(b)); }
        case INT_SUM: { return a + b; }
        case INT_MAX: { return max(a, b); }
        default: { return a | b; }
    }
}

fn reduce(how: u32, thread: u32, word: u32) -> u32 {
    var result = word;
    for (var half = THREADS / 2u; half > 0u; half /= 2u) {
        if thread >= half && thread < 2u * half {
            reduction[thread] = result;
        }
        workgroupBarrier();
        if thread < half {
            result = combine(how, result, reduction[thread + half]);
        }
    }
    workgroupBarrier();
    return select(0u, result, thread == 0u);
}

fn add_to_slot_state(index: u32, value: f32) {
    var pending = to_bits(value);
    while pending != 0u {
        let sum = from_bits(pending) + from_bits(atomicExchange(&slot_state[index], 0u));
        pending = atomicExchange(&slot_state[index], to_bits(sum));
    }
}
fn table_words_4(word: u32) -> vec4u { return vec4u(slot_tables[params.slot_tables_at + word / 1u + 0u], 0u, 0u, 0u); }
const GRID_4 = Grid(2u, 1u, false);
const ORDERS_4 = array(vec4u(0u, 0u, 0u, 0u));
fn level_4(index: u32) -> Level {
    var level: Level;
    switch index {
        default: { level = Level(1.5e1f, 16u, 256u, 0u, false, vec4u(1u, 16u, 0u, 0u)); }
        case 1u: { level = Level(3.1e1f, 32u, 1024u, 256u, false, vec4u(1u, 32u, 0u, 0u)); }
    }
    return level;
}


var<private> gathered_4: array<f32, 1u * 4u>;

fn features_4(parameter: u32) -> vec4f {
    let words = table_words_4(parameter / 2u);
    let first = words.x >> select(0u, parameter % 2u * 16u, 2u == 1u);
    return vec4f(unpack2x16float(first), unpack2x16float(words.y));
}

fn interpolate_4(position: vec4f, part: u32) -> array<vec4f, 1u> {
    const PARTS = 2u / 2u;
    let level = level_4(part / PARTS);
    let place = locate(GRID_4, level, position);
    var corners: array<vec4f, 4u>;
{ const corner = 0u;
        let entry = level.first + corner_entry(GRID_4, level, place.cell, corner);
        corners[corner] = features_4(0u + entry * 2u + part % PARTS * 4u);
}
{ const corner = 1u;
        let entry = level.first + corner_entry(GRID_4, level, place.cell, corner);
        corners[corner] = features_4(0u + entry * 2u + part % PARTS * 4u);
}
{ const corner = 2u;
        let entry = level.first + corner_entry(GRID_4, level, place.cell, corner);
        corners[corner] = features_4(0u + entry * 2u + part % PARTS * 4u);
}
{ const corner = 3u;
        let entry = level.first + corner_entry(GRID_4, level, place.cell, corner);
        corners[corner] = features_4(0u + entry * 2u + part % PARTS * 4u);
}
    var sums: array<vec4f, 1u>;
{ const derivative = 0u;
        let weights = blend(GRID_4, level, place, ORDERS_4[derivative]);
{ const corner = 0u;
            sums[derivative] += corner_weight(GRID_4, weights, corner) * corners[corner];
}
{ const corner = 1u;
            sums[derivative] += corner_weight(GRID_4, weights, corner) * corners[corner];
}
{ const corner = 2u;
            sums[derivative] += corner_weight(GRID_4, weights, corner) * corners[corner];
}
{ const corner = 3u;
            sums[derivative] += corner_weight(GRID_4, weights, corner) * corners[corner];
}
}
    return sums;
}

fn gather_part_4(position: vec4f, part: u32) {
    var sums = interpolate_4(position, part);
{ const derivative = 0u;
{ const feature = 0u;
            gathered_4[derivative * 4u + part * 2u + feature] = sums[derivative][feature];
}
{ const feature = 1u;
            gathered_4[derivative * 4u + part * 2u + feature] = sums[derivative][feature];
}
}
}

fn gather_4(position: vec4f, is_live: bool) {
    gathered_4 = array<f32, 1u * 4u>();
    if is_live {
{ const part = 0u;
            gather_part_4(position, part);
}
{ const part = 1u;
            gather_part_4(position, part);
}
    }
}
fn load_input_8(panel: u32) { strip_0 = kept_0[panel]; }
fn load_arguments_8(panel: u32) {  }
fn formula_8(a0: f32) -> f32 { let v14 = a0; let v11 = 0e0f; let v15 = real_max(v14, v11); return v15; }
fn finish_8(row: u32, vector: u32, product: vec4f) -> vec4f {
    let a0 = product;
    return vec4f(formula_8(a0.x), formula_8(a0.y), formula_8(a0.z), formula_8(a0.w));
}

var<private> sums_8: array<array<vec4f, 4u>, 1u>;

fn fetch_8(at: u32) -> array<vec4u, 2u> {
    var parts: array<vec4u, 2u>;
{ const part = 0u;
        parts[part] = weights[at + part * 1u * 4u];
}
{ const part = 1u;
        parts[part] = weights[at + part * 1u * 4u];
}
    return parts;
}

fn unpack_8(parts: array<vec4u, 2u>) -> mat4x4f {
    let low = unpack_pairs(parts[0]);
    let high = unpack_pairs(parts[1]);
    return mat4x4f(low[0], low[1], high[0], high[1]);
}

fn multiply_8(sweep: u32, panel: u32) {
    const STEP = 2u * 1u * 4u;
    let start = 0u + (sweep * 4u + panel * 4u) * STEP + lane_1();
    let vectors = min(4u, 4u - panel * 4u);
    var next: array<array<vec4u, 2u>, 1u>;
{ const j = 0u;
        next[j] = fetch_8(start + j * 4u);
}
    load_input_8(panel);
    share_strip_0();
    if !has_strips_1() {
        return;
    }
    for (var vector = 0u; vector < rolled(vectors); vector++) {
{ const j = 0u;
            let block = unpack_8(next[j]);
            next[j] = fetch_8(start + min(vector + 1u, vectors - 1u) * STEP + j * 4u);
{ const i = 0u;
                sums_8[j][i] = add_product(sums_8[j][i], block, exchange[vector * PITCH + top_1() + i]);
}
{ const i = 1u;
                sums_8[j][i] = add_product(sums_8[j][i], block, exchange[vector * PITCH + top_1() + i]);
}
{ const i = 2u;
                sums_8[j][i] = add_product(sums_8[j][i], block, exchange[vector * PITCH + top_1() + i]);
}
{ const i = 3u;
                sums_8[j][i] = add_product(sums_8[j][i], block, exchange[vector * PITCH + top_1() + i]);
}
}
    }
}

fn dense_8() {
{ const sweep = 0u;
        sums_8 = array<array<vec4f, 4u>, 1u>();
{ const panel = 0u;
            multiply_8(sweep, panel);
}
{ const j = 0u;
            let panel = sweep * 1u + j;
            let vector = panel * 4u + lane_1();
            load_arguments_8(panel);
{ const i = 0u;
                var product = vec4f();
                product = sums_8[j][i];
                strip_1[i] = finish_8(i, vector, product);
}
{ const i = 1u;
                var product = vec4f();
                product = sums_8[j][i];
                strip_1[i] = finish_8(i, vector, product);
}
{ const i = 2u;
                var product = vec4f();
                product = sums_8[j][i];
                strip_1[i] = finish_8(i, vector, product);
}
{ const i = 3u;
                var product = vec4f();
                product = sums_8[j][i];
                strip_1[i] = finish_8(i, vector, product);
}
            store_strip_1(panel);
}
}
}
fn load_input_9(panel: u32) { strip_1 = kept_1[panel]; }
fn load_arguments_9(panel: u32) {  }
fn finish_9(row: u32, vector: u32, product: vec4f) -> vec4f {
    return select(vec4f(), product, 4u * vector + vec4u(0u, 1u, 2u, 3u) < vec4u(1u));
}

var<private> sums_9: array<array<vec4f, 2u>, 1u>;

fn fetch_9(at: u32) -> array<vec4u, 2u> {
    var parts: array<vec4u, 2u>;
{ const part = 0u;
        parts[part] = weights[at + part * 1u * 1u];
}
{ const part = 1u;
        parts[part] = weights[at + part * 1u * 1u];
}
    return parts;
}

fn unpack_9(parts: array<vec4u, 2u>) -> mat4x4f {
    let low = unpack_pairs(parts[0]);
    let high = unpack_pairs(parts[1]);
    return mat4x4f(low[0], low[1], high[0], high[1]);
}

fn multiply_9(sweep: u32, panel: u32) {
    const STEP = 2u * 1u * 1u;
    let start = 32u + (sweep * 4u + panel * 4u) * STEP + lane_2();
    let vectors = min(4u, 4u - panel * 4u);
    var next: array<array<vec4u, 2u>, 1u>;
{ const j = 0u;
        next[j] = fetch_9(start + j * 1u);
}
    load_input_9(panel);
    share_strip_1();
    if !has_strips_2() {
        return;
    }
    for (var vector = 0u; vector < rolled(vectors); vector++) {
{ const j = 0u;
            let block = unpack_9(next[j]);
            next[j] = fetch_9(start + min(vector + 1u, vectors - 1u) * STEP + j * 1u);
{ const i = 0u;
                sums_9[j][i] = add_product(sums_9[j][i], block, exchange[vector * PITCH + top_2() + i]);
}
{ const i = 1u;
                sums_9[j][i] = add_product(sums_9[j][i], block, exchange[vector * PITCH + top_2() + i]);
}
}
    }
}

fn dense_9() {
{ const sweep = 0u;
        sums_9 = array<array<vec4f, 2u>, 1u>();
{ const panel = 0u;
            multiply_9(sweep, panel);
}
{ const j = 0u;
            let panel = sweep * 1u + j;
            let vector = panel * 1u + lane_2();
            load_arguments_9(panel);
{ const i = 0u;
                var product = vec4f();
                product = sums_9[j][i];
                strip_2[i] = finish_9(i, vector, product);
}
{ const i = 1u;
                var product = vec4f();
                product = sums_9[j][i];
                strip_2[i] = finish_9(i, vector, product);
}
            store_strip_2(panel);
}
}
}
var<private> own_0: u32;
var<private> loaded_2: u32;
var<private> own_1: u32;
var<private> loaded_3: u32;
fn load_input_51(panel: u32) { strip_3 = kept_3[panel]; }
fn load_arguments_51(panel: u32) { restore_strip_1(panel); }
fn formula_51(a0: f32, a1: f32) -> f32 { let v58 = a0; let v15 = a1; let v11 = 0e0f; let v12 = 1e0f; let v59 = v11 < v15; let v60 = select(v11, v12, v59); let v61 = v58 * v60; return v61; }
fn finish_51(row: u32, vector: u32, product: vec4f) -> vec4f {
    let a0 = product;
    let a1 = strip_1[row];
    return vec4f(formula_51(a0.x, a1.x), formula_51(a0.y, a1.y), formula_51(a0.z, a1.z), formula_51(a0.w, a1.w));
}

var<private> sums_51: array<array<vec4f, 4u>, 1u>;

fn fetch_51(at: u32) -> array<vec4u, 2u> {
    var parts: array<vec4u, 2u>;
{ const part = 0u;
        parts[part] = weights[at + part * 1u * 4u];
}
{ const part = 1u;
        parts[part] = weights[at + part * 1u * 4u];
}
    return parts;
}

fn unpack_51(parts: array<vec4u, 2u>) -> mat4x4f {
    let low = unpack_pairs(parts[0]);
    let high = unpack_pairs(parts[1]);
    return mat4x4f(low[0], low[1], high[0], high[1]);
}

fn multiply_51(sweep: u32, panel: u32) {
    const STEP = 2u * 1u * 4u;
    let start = 40u + (sweep * 1u + panel * 1u) * STEP + lane_4();
    let vectors = min(1u, 1u - panel * 1u);
    var next: array<array<vec4u, 2u>, 1u>;
{ const j = 0u;
        next[j] = fetch_51(start + j * 4u);
}
    load_input_51(panel);
    share_strip_3();
    if !has_strips_4() {
        return;
    }
    for (var vector = 0u; vector < rolled(vectors); vector++) {
{ const j = 0u;
            let block = unpack_51(next[j]);
            next[j] = fetch_51(start + min(vector + 1u, vectors - 1u) * STEP + j * 4u);
{ const i = 0u;
                sums_51[j][i] = add_product(sums_51[j][i], block, exchange[vector * PITCH + top_4() + i]);
}
{ const i = 1u;
                sums_51[j][i] = add_product(sums_51[j][i], block, exchange[vector * PITCH + top_4() + i]);
}
{ const i = 2u;
                sums_51[j][i] = add_product(sums_51[j][i], block, exchange[vector * PITCH + top_4() + i]);
}
{ const i = 3u;
                sums_51[j][i] = add_product(sums_51[j][i], block, exchange[vector * PITCH + top_4() + i]);
}
}
    }
}

fn dense_51() {
{ const sweep = 0u;
        sums_51 = array<array<vec4f, 4u>, 1u>();
{ const panel = 0u;
            multiply_51(sweep, panel);
}
{ const j = 0u;
            let panel = sweep * 1u + j;
            let vector = panel * 4u + lane_4();
            load_arguments_51(panel);
{ const i = 0u;
                var product = vec4f();
                product = sums_51[j][i];
                strip_4[i] = finish_51(i, vector, product);
}
{ const i = 1u;
                var product = vec4f();
                product = sums_51[j][i];
                strip_4[i] = finish_51(i, vector, product);
}
{ const i = 2u;
                var product = vec4f();
                product = sums_51[j][i];
                strip_4[i] = finish_51(i, vector, product);
}
{ const i = 3u;
                var product = vec4f();
                product = sums_51[j][i];
                strip_4[i] = finish_51(i, vector, product);
}
            store_strip_4(panel);
}
}
}
fn load_input_53(panel: u32) { strip_4 = kept_4[panel]; }
fn load_arguments_53(panel: u32) {  }
fn finish_53(row: u32, vector: u32, product: vec4f) -> vec4f {
    return product;
}

var<private> sums_53: array<array<vec4f, 4u>, 1u>;

fn fetch_53(at: u32) -> array<vec4u, 2u> {
    var parts: array<vec4u, 2u>;
{ const part = 0u;
        parts[part] = weights[at + part * 1u * 4u];
}
{ const part = 1u;
        parts[part] = weights[at + part * 1u * 4u];
}
    return parts;
}

fn unpack_53(parts: array<vec4u, 2u>) -> mat4x4f {
    let low = unpack_pairs(parts[0]);
    let high = unpack_pairs(parts[1]);
    return mat4x4f(low[0], low[1], high[0], high[1]);
}

fn multiply_53(sweep: u32, panel: u32) {
    const STEP = 2u * 1u * 4u;
    let start = 48u + (sweep * 4u + panel * 4u) * STEP + lane_5();
    let vectors = min(4u, 4u - panel * 4u);
    var next: array<array<vec4u, 2u>, 1u>;
{ const j = 0u;
        next[j] = fetch_53(start + j * 4u);
}
    load_input_53(panel);
    share_strip_4();
    if !has_strips_5() {
        return;
    }
    for (var vector = 0u; vector < rolled(vectors); vector++) {
{ const j = 0u;
            let block = unpack_53(next[j]);
            next[j] = fetch_53(start + min(vector + 1u, vectors - 1u) * STEP + j * 4u);
{ const i = 0u;
                sums_53[j][i] = add_product(sums_53[j][i], block, exchange[vector * PITCH + top_5() + i]);
}
{ const i = 1u;
                sums_53[j][i] = add_product(sums_53[j][i], block, exchange[vector * PITCH + top_5() + i]);
}
{ const i = 2u;
                sums_53[j][i] = add_product(sums_53[j][i], block, exchange[vector * PITCH + top_5() + i]);
}
{ const i = 3u;
                sums_53[j][i] = add_product(sums_53[j][i], block, exchange[vector * PITCH + top_5() + i]);
}
}
    }
}

fn dense_53() {
{ const sweep = 0u;
        sums_53 = array<array<vec4f, 4u>, 1u>();
{ const panel = 0u;
            multiply_53(sweep, panel);
}
{ const j = 0u;
            let panel = sweep * 1u + j;
            let vector = panel * 4u + lane_5();
            load_arguments_53(panel);
{ const i = 0u;
                var product = vec4f();
                product = sums_53[j][i];
                strip_5[i] = finish_53(i, vector, product);
}
{ const i = 1u;
                var product = vec4f();
                product = sums_53[j][i];
                strip_5[i] = finish_53(i, vector, product);
}
{ const i = 2u;
                var product = vec4f();
                product = sums_53[j][i];
                strip_5[i] = finish_53(i, vector, product);
}
{ const i = 3u;
                var product = vec4f();
                product = sums_53[j][i];
                strip_5[i] = finish_53(i, vector, product);
}
            store_strip_5(panel);
}
}
}
var<private> loaded_4: u32;
fn before_rows() {
    loaded_2 = atomicLoad(&slot_state[params.slot_state_at + 3u]);
    loaded_3 = atomicLoad(&slot_state[params.slot_state_at + 13u]);
    loaded_4 = atomicLoad(&slot_state[params.slot_state_at + 18u]);
}
fn steps(row: u32, is_live: bool) {
    let loaded_0 = slot_array[params.slot_array_at + row * 1u + 0u];
    let v1 = from_bits(loaded_0.x);
    let v2 = from_bits(loaded_0.y);
    let loaded_1 = slot_array1[params.slot_array1_at + row * 1u + 0u];
    let v3 = from_bits(loaded_1);
    let v4 = true;
    gather_4(vec4f(v1, v2, 0.0, 0.0), is_live);
    let v7 = gathered_4[0];
    let v8 = gathered_4[1];
    let v9 = gathered_4[2];
    let v10 = gathered_4[3];
    let v11 = 0e0f;
    let v12 = 1e0f;
    workgroupBarrier();
    if owns_row {
        exchange[0u * PITCH + own_row] = select(vec4f(), vec4f(v7, v8, v9, v10), is_live);
        exchange[1u * PITCH + own_row] = select(vec4f(), vec4f(v11, v11, v11, v11), is_live);
        exchange[2u * PITCH + own_row] = select(vec4f(), vec4f(v11, v11, v11, v11), is_live);
        exchange[3u * PITCH + own_row] = select(vec4f(), vec4f(v11, v11, v11, v11), is_live);
    }
    take_strip_0(); store_strip_0(0u);
    dense_8();
    dense_9();
    strip_2 = kept_2[0u]; share_strip_2();
    let vector_v18 = exchange[0u * PITCH + own_row];
    let v18 = vector_v18.x;
    let v19 = is_finite(v1);
    let v20 = v4 & v19;
    let v21 = is_finite(v2);
    let v22 = v20 & v21;
    let v23 = 0u;
    let v24 = 2143289344u;
    let v25 = select(v24, v23, v22);
    let v26 = v18 - v3;
    let v27 = v26 * v26;
    let v28 = to_bits(v27);
    let v29 = v28 | v25;
    let v30 = from_bits(v29);
    let v32 = 16u;
    let v33 = select(v32, v23, v22);
    let v34 = v23 | v33;
    let v35 = is_finite(v3);
    let v36 = v4 & v35;
    let v37 = 8u;
    let v38 = select(v37, v23, v36);
    let v39 = v34 | v38;
    let v40 = is_finite(v18);
    let v41 = v4 & v40;
    let v42 = 4u;
    let v43 = select(v42, v23, v41);
    let v44 = v39 | v43;
    let v45 = is_finite(v30);
    let v46 = v4 & v45;
    let v47 = 2u;
    let v48 = select(v47, v23, v46);
    let v49 = v44 | v48;
    let v50 = select(v49, v23, v46);
    if is_live { own_0 = combine(INT_OR, own_0, v50); }
    let v51 = from_bits(loaded_2);
    let v52 = v30 * v51;
    if is_live { own_1 = combine(SUM, own_1, to_bits(v52)); }
    let v53 = from_bits(loaded_3);
    let v54 = v53 * v26;
    let v55 = v54 + v54;
    workgroupBarrier();
    if owns_row {
        exchange[0u * PITCH + own_row] = select(vec4f(), vec4f(v55, 0.0, 0.0, 0.0), is_live);
    }
    take_strip_3(); store_strip_3(0u);
    dense_51();
    dense_53();
    strip_5 = kept_5[0u]; share_strip_5();
    let vector_v63 = exchange[0u * PITCH + own_row];
    let v63 = vector_v63.x;
    let v64 = vector_v63.y;
    let v65 = vector_v63.z;
    let v66 = vector_v63.w;
    if is_live {
        feed(0u, vec4f(v1, v2, 0.0, 0.0));
        feed(1u, vec4f(v63, v64, v65, v66) * from_bits(loaded_4));
    }
}
fn after_rows(group: u32, thread: u32) {
    let all_0 = reduce(INT_OR, thread, own_0);
    if all_0 != 0u { atomicOr(&slot_state[params.slot_state_at + 0u], all_0); }
    let all_1 = reduce(SUM, thread, own_1);
    if all_1 != 0u { add_to_slot_state(params.slot_state_at + 2u, from_bits(all_1)); }
}

@compute @workgroup_size(THREADS)
fn main(invocation: Invocation, @builtin(workgroup_id) group: vec3u, @builtin(num_workgroups) groups: vec3u) {
    let rows = live_rows();
    if group.x * ROWS >= rows {
        return;
    }
    enter(invocation);
    before_rows();
    for (var first = group.x * ROWS; first < rows; first += groups.x * ROWS) {
        batch = first;
        let row = batch + own_row;
        steps(params.first + min(row, rows - 1u), owns_row && row < rows);
    }
    after_rows(group.x, invocation.thread);
}
