// Sums outer products of the tiles that a kernel left in scratch, into the slices that `partials.wgsl` describes.
//
// A thread owns a block of 8 × 8 sums in one slice. The blocks of all jobs are numbered through, so that small matrices
// leave no lanes idle. A block at the edge of a matrix repeats a vec4; what it sums from that is padding.

@compute @workgroup_size($THREADS)
fn main(@builtin(global_invocation_id) thread: vec3u) {
    let rows = live_rows();
    let slice = thread.x / params.blocks;
    if slice >= params.slices || slice * params.batch >= rows {
        return;
    }
    var index = 0u;
    var block = thread.x % params.blocks;
    while block >= params.jobs[index].blocks {
        block -= params.jobs[index].blocks;
        index++;
    }
    let job = params.jobs[index];
    let corner = 2u * vec2u(block / (job.pitch / 2u), block % (job.pitch / 2u));
    let left = job.left + min(corner.x + vec2u(0u, 1u), vec2u(job.left_vectors - 1u));
    let right = job.right + min(corner.y + vec2u(0u, 1u), vec2u(job.right_vectors - 1u));
    let at = slice * params.slice_vectors + job.first + 4u * corner.x * job.pitch + corner.y;

    // Later chunks of rows carry on from the earlier ones.
    var sums: array<vec4f, 16>;
    if params.first > 0u {
        #repeat i 16u
            sums[i] = partials[at + i / 2u * job.pitch + i % 2u];
        #end
    }
    for (var first = slice * params.batch; first < rows; first += params.slices * params.batch) {
        for (var row = first; row < min(first + params.batch, rows); row++) {
            let lefts = array(tile_vector(left.x, row), tile_vector(left.y, row));
            let rights = array(tile_vector(right.x, row), tile_vector(right.y, row));
            #repeat i 16u
                sums[i] += lefts[i / 8u][i / 2u % 4u] * rights[i % 2u];
            #end
        }
    }
    #repeat i 16u
        partials[at + i / 2u * job.pitch + i % 2u] = sums[i];
    #end
}

fn tile_vector(scratch_column: u32, row: u32) -> vec4f {
    return scratch[params.scratch_start + scratch_index(params.scratch_columns, scratch_column, row)];
}
