// Values that a row spills to global memory, for a later step or launch. A scratch column holds one vec4 of each row.
//
// Each column is contiguous across 128 rows, so accesses coalesce. A thread touches only its own row, so no barrier is
// needed.

const SCRATCH_START = $START;
const SCRATCH_COLUMNS = $SCRATCH_COLUMNS;

fn scratch_load(column: u32) -> vec4f {
    return bitcast<vec4f>(scratch[SCRATCH_START + scratch_index(SCRATCH_COLUMNS, column, batch + own_row)]);
}

fn scratch_store(column: u32, vector: vec4f) {
    scratch[SCRATCH_START + scratch_index(SCRATCH_COLUMNS, column, batch + own_row)] = bitcast<vec4u>(vector);
}

// Leaves a vec4 for `scatter/feed.wgsl`.
fn feed(column: u32, vector: vec4f) {
    scratch[SCRATCH_START + scratch_index(SCRATCH_COLUMNS, column, feed_row(batch + own_row))] = bitcast<vec4u>(vector);
}
