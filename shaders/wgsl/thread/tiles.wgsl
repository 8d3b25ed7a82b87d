// Tiles on a software device, or without products: a thread owns a row and all its tiles.
//
// A tile is a run of f32 vec4s, either in a private array or in scratch columns.

const THREADS = $THREADS;
const ROWS = THREADS;

struct Invocation {
    @builtin(local_invocation_index) thread: u32,
}

// The batch's first row, counted from the launch's, and the thread's row in the batch.
var<private> batch: u32;
var<private> own_row: u32;
const owns_row = true;

fn enter(invocation: Invocation) {
    own_row = invocation.thread;
}
