// Scatters a level with atomics on the table.
//
// A task owns one level for every so many blocks of rows, and one of the `params.parts` parts of each run in them. A
// lane group of lanes owns a run, one lane for each feature of each of the two corners along x. Those words are
// neighbours in the table, and atomics cost by the memory sector, not by the word. A lane group sums in registers for
// as long as its rows stay in one cell, as the samples of a ray do.

const LANES = $SIDES * $FEATURES;
const BLOCK = $THREADS / LANES * RUN;

// For each of the lane's corners, what the rows in the current cell have for it.
var<private> held: array<f32, $LANE_CORNERS>;

fn release(level: Level, cell: vec4u, side: u32, feature: u32) {
    #repeat corner $LANE_CORNERS
        if !is_zero(held[corner]) {
            add_gradient(level, corner_entry(GRID_$ID, level, cell, corner * $SIDES + side), feature, held[corner]);
        }
        held[corner] = 0.0;
    #end
}

fn scatter_run(level: Level, first: u32, end: u32, side: u32, column: u32) {
    var cell = vec4u();
    for (var row = first; row < end; row++) {
        let at = feed_row(row);
        let place = locate(GRID_$ID, level, fed_position(at));
        var values: array<f32, $DERIVATIVES>;
        #repeat derivative $DERIVATIVES
            values[derivative] = fed_gradient(at, derivative, column);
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

fn scatter_direct(task: u32, thread: u32) {
    let rows = live_rows();
    var index = params.first_level + task / params.parts / params.shares;
    index += select(0u, params.binned_levels, index >= params.first_binned);
    let level = level_$ID(index);
    if !owns(level, 0u, level.entries) {
        return;
    }
    let side = thread / $FEATURES % $SIDES;
    let column = index * $FEATURES + thread % $FEATURES;
    let length = RUN / params.parts;
    let start = task / params.parts % params.shares * BLOCK + thread / LANES * RUN + task % params.parts * length;
    for (var first = start; first < rows; first += params.shares * BLOCK) {
        scatter_run(level, first, min(first + length, rows), side, column);
    }
}
