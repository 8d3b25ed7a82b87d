// Register-tiled matrix products, for a GPU without cooperative matrices.
//
// A thread that multiplied only its own row would load a weight for each multiplication. So each tile of a batch is
// dealt out to the whole workgroup, as `tile.wgsl` says, and a thread sums a few outputs for a few rows: one weight
// then serves all those rows, and one input all those outputs. Threads see each other's inputs through `exchange`,
// which holds one *panel* of a tile at a time: up to `$PANEL_VECTORS` neighbouring vec4s of every row.
//
// The first `ROWS` threads also own a row each, whose scalars they compute.

const THREADS = $THREADS;
const ROWS = $ROWS;

// Vector by vec4. The padding puts the vec4s of a row in different banks.
const PITCH = ROWS + 1u;
var<workgroup> exchange: array<vec4f, $PANEL_VECTORS * PITCH>;

struct Invocation {
    @builtin(local_invocation_index) thread: u32,
}

// The batch's first row, counted from the launch's, and the thread's row in the batch.
var<private> batch: u32;
var<private> own_row: u32;
var<private> owns_row: bool;

var<private> own_thread: u32;

fn enter(invocation: Invocation) {
    own_thread = invocation.thread;
    own_row = own_thread % ROWS;
    owns_row = own_thread < ROWS;
}

// Unlike `sum + weights * x`, this is nothing but fused multiply-adds.
fn add_product(sum: vec4f, weights: mat4x4f, x: vec4f) -> vec4f {
    return sum + weights[0] * x.x + weights[1] * x.y + weights[2] * x.z + weights[3] * x.w;
}

// A vec4 as f16, or as NaNs if it is out of range. `pack2x16float` may truncate, and may turn an overflow into the
// largest number, from which the loss scale would never learn. So it only gets what is rounded already.
fn narrow(vector: vec4f) -> vec2u {
    let bits = bitcast<vec4u>(vector);
    let rounded = bitcast<vec4f>((bits + 0x1000u) & vec4u(~0x1fffu));
    let doubled = bits << vec4u(1u);
    let fits = max(max(doubled.x, doubled.y), max(doubled.z, doubled.w)) < 2u * to_bits(65520.0);
    return select(vec2u(0x7e007e00u), vec2u(pack2x16float(rounded.xy), pack2x16float(rounded.zw)), fits);
}
