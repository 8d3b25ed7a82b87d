// Tiles for cooperative matrices: f16 columns of one row-major array in workgroup memory.
//
// A batch is cut into strips of `STRIP` rows. `SHARES` subgroups work on each strip, taking turns at a product's output
// tiles; the lanes of the first own its rows. With one share and no outer products, a subgroup touches only its own
// strip and never waits for another. Workgroups are sized for the widest subgroups; narrower ones leave some idle.

const THREADS = $THREADS;
const ROWS = $ROWS;
const STRIP = $STRIP;
const SHARES = $SHARES;
const SUBGROUPS = ROWS / STRIP * SHARES;

// Rows are an odd multiple of 16 bytes apart, so the rows of a tile start in different banks.
const PITCH = $PITCH;
var<workgroup> tiles: array<HalfElement, ROWS * PITCH * VECTOR>;

// A matrix has no elements to read, so each subgroup passes its f32 sums through here, a tile at a time.
const STAGING_PITCH = $STAGING_PITCH;
var<workgroup> staging: array<RealElement, SUBGROUPS * TILE * STAGING_PITCH * VECTOR>;

// The batch's first row, counted from the launch's, and the thread's row in the batch.
var<private> batch: u32;
var<private> own_row: u32;
var<private> owns_row: bool;

var<private> subgroup: u32;
var<private> lane: u32;
var<private> lanes: u32;
var<private> strip: u32;
var<private> share: u32;

fn enter(invocation: Invocation) {
    subgroup = invocation.subgroup;
    lane = invocation.lane;
    strip = subgroup % (ROWS / STRIP) * STRIP;
    share = subgroup / (ROWS / STRIP) % SHARES;
#if FIXED_LANES
    lanes = THREADS / SUBGROUPS;
#else
    lanes = invocation.lanes;
    share = select(share, SHARES, subgroup >= SUBGROUPS);
#endif
    own_row = strip + lane % STRIP;
    owns_row = share == 0u && (lanes == STRIP || lane < STRIP);
}

// Orders the shared tile accesses of all threads that share a row.
fn sync() {
#if SHARED
    workgroupBarrier();
#else
    subgroupBarrier();
#endif
}

// The row and vec4 of a tile's `index`th vec4. Even rows come first: neither staging nor shared tiles then has bank
// conflicts.
fn tile_element(index: u32) -> vec2u {
    let twice = index / TILE_VECTORS * 2u;
    return vec2u(twice % TILE + twice / TILE, index % TILE_VECTORS);
}

fn shared_load(row: u32, vector: u32) -> vec4f {
    return vec4f(load_tiles(row * PITCH + vector));
}

fn shared_store(row: u32, vector: u32, value: vec4f) {
    store_tiles(row * PITCH + vector, vec4<f16>(value));
}
