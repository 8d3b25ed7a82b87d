// Tiles without cooperative matrices: a thread owns a row and all its tiles.
//
// A tile is a run of f32 quads, either in a private array or in planes of scratch.

const THREADS = $THREADS;
const ROWS = THREADS;

struct Invocation {
    @builtin(local_invocation_index) thread: u32,
#if SUBGROUPS
    @builtin(subgroup_invocation_id) lane: u32,
#endif
}

// The batch's first row, counted from the launch's, and the thread's row in the batch.
var<private> batch: u32;
var<private> own_row: u32;
const owns_row = true;

fn enter(invocation: Invocation) {
    own_row = invocation.thread;
}

// Each word holds one output's f16 weights for two inputs. Column `i` is what input `i` adds to the four outputs.
fn unpack_pairs(words: vec4u) -> mat2x4f {
    let a = unpack2x16float(words.x);
    let b = unpack2x16float(words.y);
    let c = unpack2x16float(words.z);
    let d = unpack2x16float(words.w);
    return mat2x4f(a.x, b.x, c.x, d.x, a.y, b.y, c.y, d.y);
}
