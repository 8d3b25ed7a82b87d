// Sums outer products of the tiles that a kernel saved, into the slices that `partials.wgsl` describes.
//
// A workgroup owns a job (x), which is a patch of up to 64 × 64 weights, in one slice (y). A thread owns two vec4s of
// the left operand and one of the right. A batch's operands pass through workgroup memory, where they are f32, while
// the next batch's are on their way to registers.

const THREADS = $THREADS;
const ROWS = $ROWS;
const PATCH_VECTORS = 16u;

// Each row has its left vec4s, then its right ones.
const PITCH = 2u * PATCH_VECTORS;
var<workgroup> operands: array<vec4f, ROWS * PITCH>;
var<private> fetched: array<vec4u, $FETCHES>;

// The first row of a batch that a thread's `turn`th fetch is for.
fn fetched_row(thread: u32, turn: u32) -> u32 {
    return (turn * THREADS + thread) / PITCH * $PACKING;
}

fn fetch(job: Job, thread: u32, first: u32, rows: u32) {
    let is_left = thread % PITCH < PATCH_VECTORS;
    let scratch_column = select(job.right, job.left, is_left);
    let vectors = select(job.right_vectors, job.left_vectors, is_left);
    let vector = select(job.right_edge, job.left_edge, is_left) + thread % PATCH_VECTORS;
    if first < rows && vector < vectors {
        #repeat turn $FETCHES
            let row = first + fetched_row(thread, turn);
            let at = tile_index(params.scratch_columns, scratch_column, vectors, $PACKING, row, vector);
            fetched[turn] = scratch[params.scratch_start + at];
        #end
    }
}

fn stage(thread: u32) {
    #repeat turn $FETCHES
        let at = fetched_row(thread, turn) * PITCH + thread % PITCH;
#if HALF
        operands[at] = widen(fetched[turn].xy);
        operands[at + PITCH] = widen(fetched[turn].zw);
#else
        operands[at] = bitcast<vec4f>(fetched[turn]);
#endif
    #end
}

@compute @workgroup_size(THREADS)
fn main(@builtin(local_invocation_index) thread: u32, @builtin(workgroup_id) group: vec3u) {
    let rows = live_rows();
    if group.y * ROWS >= rows {
        return;
    }
    let job = params.jobs[group.x];
    let size = min(vec2u(job.left_vectors - job.left_edge, job.right_vectors - job.right_edge), vec2u(PATCH_VECTORS));
    // A small patch goes to the first threads, so that whole subgroups rest. Each vec4 is read by two of any four
    // neighbouring threads, which on NVIDIA's GPUs halves the cost of loading it.
    let threads = vec2u((size.x + 1u) / 2u, size.y);
    let corner = vec2u(thread % 2u + thread / 2u / threads.y * 2u, thread / 2u % threads.y);
    let start = group.y * params.slice_vectors + job.first + 4u * job.left_edge * job.pitch + job.right_edge;

    var sums: array<mat4x4f, 2>;
    fetch(job, thread, group.y * ROWS, rows);
    for (var first = group.y * ROWS; first < rows; first += params.slices * ROWS) {
        stage(thread);
        workgroupBarrier();
        fetch(job, thread, first + params.slices * ROWS, rows);
        if corner.x < threads.x {
            for (var rows_done = 0u; rows_done < rolled(ROWS); rows_done += 4u) {
                #repeat row 4u
                    #repeat block 2u
                        let at = (rows_done + row) * PITCH + corner + vec2u(block * threads.x, 0u);
                        let left = operands[at.x];
                        let right = operands[at.y + PATCH_VECTORS];
                        #repeat i 4u
                            sums[block][i] += left[i] * right;
                        #end
                    #end
                #end
            }
        }
        workgroupBarrier();
    }

    #repeat block 2u
        let vectors = corner + vec2u(block * threads.x, 0u);
        if corner.x < threads.x && all(vectors < size) {
            #repeat i 4u
                let at = start + (4u * vectors.x + i) * job.pitch + vectors.y;
                // Later chunks of rows carry on from the earlier ones.
                if params.first > 0u {
                    sums[block][i] += partials[at];
                }
                partials[at] = sums[block][i];
            #end
        }
    #end
}
