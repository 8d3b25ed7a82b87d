// Adds the gradients of a grid's features to those of its vertices.
//
// The kernel has left each row's position in plane `params.plane` of scratch, followed by its columns for each
// derivative, already multiplied by the gradients' factor.
//
// A workgroup owns one level (y) for every so many blocks of rows (x). A team of lanes owns a run of rows, one lane for
// each feature of each of the two corners along x. Those words are neighbours in the table, and atomics cost by the
// memory sector, not by the word. A team sums in registers for as long as its rows stay in one cell, as the samples of
// a ray do. A level that is small enough, and would be fought over, is summed in workgroup memory first.

const LANES = $SIDES * $FEATURES;
const BLOCK = $THREADS / LANES * RUN;

var<workgroup> owned: array<atomic<u32>, $OWNED_WORDS>;

// For each of the lane's corners, what the rows in the current cell have for it.
var<private> held: array<f32, $LANE_CORNERS>;

fn is_owned(level: Level) -> bool {
    return level.entries <= params.owned_entries;
}

fn add_gradient(level: Level, word: u32, value: f32) {
    add_to_sums(params.sums_at + params.offset + level.first * $FEATURES + word, value);
    if !is_finite(value) {
        atomicOr(&fault[params.fault_at], 1u);
    }
}

fn release(level: Level, cell: vec4u, side: u32, feature: u32) {
    #repeat corner $LANE_CORNERS
        if !is_zero(held[corner]) {
            let word = corner_entry(GRID_$ID, level, cell, corner * $SIDES + side) * $FEATURES + feature;
            if is_owned(level) {
                add_to_owned(word, held[corner]);
            } else {
                add_gradient(level, word, held[corner]);
            }
        }
        held[corner] = 0.0;
    #end
}

fn scatter_run(level: Level, first: u32, end: u32, side: u32, column: u32) {
    var cell = vec4u();
    for (var row = first; row < end; row++) {
        let at = feed_row(row);
        let place = locate(GRID_$ID, level, scratch[params.planes_start + scratch_index(params.planes, params.plane, at)]);
        var values: array<f32, $DERIVATIVES>;
        #repeat derivative $DERIVATIVES
            let plane = params.plane + 1u + derivative * (($COLUMNS + 3u) / 4u) + column / 4u;
            values[derivative] = scratch[params.planes_start + scratch_index(params.planes, plane, at)][column % 4u];
        #end
        if any(place.cell != cell) {
            release(level, cell, side, column % $FEATURES);
            cell = place.cell;
        }
        #repeat derivative $DERIVATIVES
            let weights = blend(GRID_$ID, level, place, ORDERS_$ID[derivative]);
            #repeat corner $LANE_CORNERS
                held[corner] += corner_weight(GRID_$ID, weights, corner * $SIDES + side) * values[derivative];
            #end
        #end
    }
    release(level, cell, side, column % $FEATURES);
}

@compute @workgroup_size($THREADS)
fn main(
    @builtin(local_invocation_index) thread: u32,
    @builtin(workgroup_id) group: vec3u,
    @builtin(num_workgroups) groups: vec3u,
) {
    let rows = live_rows();
    let block = group.x / params.together;
    let index = group.y + group.x % params.together * groups.y;
    if block * BLOCK >= rows || index >= $COLUMNS / $FEATURES {
        return;
    }
    let level = level_$ID(index);
    let owned_words = select(0u, level.entries * $FEATURES, is_owned(level));
    for (var word = thread; word < owned_words; word += $THREADS) {
        atomicStore(&owned[word], 0u);
    }
    workgroupBarrier();

    let side = thread / $FEATURES % $SIDES;
    let column = index * $FEATURES + thread % $FEATURES;
    for (var first = block * BLOCK + thread / LANES * RUN; first < rows; first += groups.x / params.together * BLOCK) {
        scatter_run(level, first, min(first + RUN, rows), side, column);
    }

    workgroupBarrier();
    for (var word = thread; word < owned_words; word += $THREADS) {
        let sum = from_bits(atomicLoad(&owned[word]));
        if !is_zero(sum) {
            add_gradient(level, word, sum);
        }
    }
}
