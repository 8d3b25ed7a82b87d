// Sums outer products of the tiles that a kernel saved, into the slices that `partials.wgsl` describes.
//
// A workgroup owns a job (x), which is a patch of up to 8 × 8 tiles of a matrix, in one slice (y). Eight subgroups own
// 2 × 4 tiles each, interleaved so that a smaller patch still occupies them all. A batch's operands pass through
// workgroup memory, from where transposed loads are cheap, while the next batch's are on their way to registers.

const THREADS = $THREADS;
const ROWS = $ROWS;
const PATCH_VECTORS = 8u * TILE_VECTORS;
const PITCH = 2u * PATCH_VECTORS + 2u;

// Each row has its left vec4s, then its right ones.
var<workgroup> tiles: array<HalfElement, ROWS * PITCH * VECTOR>;
var<private> fetched: array<vec4<f16>, $FETCHES>;

// The row and vec4 of the shared tiles that a thread's `turn`th fetch is for.
fn shared_element(thread: u32, turn: u32) -> vec2u {
    let index = turn * THREADS + thread;
    return vec2u(index / (2u * PATCH_VECTORS), index % (2u * PATCH_VECTORS));
}

fn fetch(job: Job, thread: u32, first: u32, rows: u32) {
    #repeat turn $FETCHES
        let element = shared_element(thread, turn);
        let is_left = element.y < PATCH_VECTORS;
        let vector = element.y % PATCH_VECTORS;
        fetched[turn] = vec4<f16>();
        if first + element.x < rows && vector < select(job.right_vectors, job.left_vectors, is_left) {
            let start = select(job.right, job.left, is_left);
            fetched[turn] = saved[(first + element.x) * params.saved_vectors + start + vector];
        }
    #end
}

@compute @workgroup_size(THREADS)
fn main(invocation: Invocation, @builtin(workgroup_id) group: vec3u) {
    let rows = live_rows();
    if group.y * ROWS >= rows {
        return;
    }
    let job = params.jobs[group.x];
    // In vec4s. Subgroups past the eighth find no tile inside the patch.
    let corner = vec2u(invocation.subgroup / 2u, invocation.subgroup % 2u) * TILE_VECTORS
        + select(0u, PATCH_VECTORS, invocation.subgroup >= 8u);
    const STEP = vec2u(4u, 2u) * TILE_VECTORS;
    let size = vec2u(job.left_vectors, job.right_vectors);
    let start = group.y * params.slice_vectors + job.first;

    // Later chunks of rows carry on from the earlier ones.
    var sums: array<Sums, 8>;
    #repeat t 8u
        let tile = corner + vec2u(t / 4u, t % 4u) * STEP;
        if params.first > 0u && all(tile < size) {
            sums[t] = coopLoadT<Sums>(&partials[(start + 4u * tile.x * job.pitch + tile.y) * VECTOR], job.pitch * VECTOR);
        }
    #end

    fetch(job, invocation.thread, group.y * ROWS, rows);
    for (var first = group.y * ROWS; first < rows; first += params.slices * ROWS) {
        #repeat turn $FETCHES
            let element = shared_element(invocation.thread, turn);
            store_tiles(element.x * PITCH + element.y, fetched[turn]);
        #end
        workgroupBarrier();
        fetch(job, invocation.thread, first + params.slices * ROWS, rows);
        for (var row = 0u; row < ROWS && all(corner < size); row += TILE) {
            var lefts: array<Left, 2>;
            #repeat i 2u
                lefts[i] = coopLoad<Left>(&tiles[(row * PITCH + corner.x + i * STEP.x) * VECTOR], PITCH * VECTOR);
            #end
            #repeat j 4u
                if corner.y + j * STEP.y < size.y {
                    let at = (row * PITCH + PATCH_VECTORS + corner.y + j * STEP.y) * VECTOR;
                    let right = coopLoadT<Right>(&tiles[at], PITCH * VECTOR);
                    #repeat i 2u
                        sums[4u * i + j] = coopMultiplyAdd(lefts[i], right, sums[4u * i + j]);
                    #end
                }
            #end
        }
        workgroupBarrier();
    }

    #repeat t 8u
        let tile = corner + vec2u(t / 4u, t % 4u) * STEP;
        if all(tile < size) {
            // naga 30 emits a store before its arguments, unless they are already computed or end in a constant.
            let pitch = job.pitch * VECTOR;
            let at = (start + 4u * tile.x * job.pitch + tile.y) * VECTOR;
            coopStoreT(sums[t], &partials[at], pitch);
        }
    #end
}
