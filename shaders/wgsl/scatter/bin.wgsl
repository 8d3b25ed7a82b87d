// The first half of a binned scatter: sorts the terms of large levels by slice. core/src/kernel/bins.rs has the format.
//
// A workgroup owns a block of `ROWS` rows (x) on one level (y), and a thread `$THREAD_ROWS` of them. Records wait in
// registers while they are counted. Then they pass through workgroup memory a word at a time, so that they leave in
// order.
//
// An edge that no record can hold is a *stray*: its ends lie in two stripes, or its row is out of `fixed.wgsl`'s range.
// Strays are sorted like one more slice, and the whole workgroup adds them to the table.

const THREADS = $THREADS;
const ROWS = THREADS * $THREAD_ROWS;
const CAPACITY = ROWS * $EDGES;

// How many rows choose the unit. Every workgroup of a level takes the same ones, in short runs from all over the batch.
const SAMPLE = 128u;

// After a count for each slice. In time each count becomes its run's start.
const STRAYS = $SLICES;
const TOTAL = $SLICES + 1u;
const LARGEST = $SLICES + 2u;
var<workgroup> counts: array<atomic<u32>, $SLICES + 3u>;
var<workgroup> sorted: array<u32, CAPACITY>;

// The thread's records, and where each belongs: first its slice and its rank in that, 16 bits each, then its place in
// the bin.
const NOWHERE = 0xffffffffu;
var<private> records: array<array<u32, $RECORD_WORDS>, $THREAD_RECORDS>;
var<private> places: array<u32, $THREAD_RECORDS>;

// A row's cell and its `w`.
struct Edges {
    cell: vec4u,
    w: f32,
}

// Each of its edges' `a` and `b`, and for each feature the bits of the largest magnitude among those.
var<private> edge_values: array<array<f32, 2u * $FEATURES>, $EDGES>;
var<private> magnitudes: array<u32, $FEATURES>;

fn find_edges(index: u32, level: Level, at: u32) -> Edges {
    let place = locate(GRID_$ID, level, fed_position(at));
    edge_values = array<array<f32, 2u * $FEATURES>, $EDGES>();
    magnitudes = array<u32, $FEATURES>();
    #repeat derivative $DERIVATIVES
        let is_slope = ORDERS_$ID[derivative].x > 0u;
        var weights = blend(GRID_$ID, level, place, ORDERS_$ID[derivative]);
        weights.upper.x = select(1.0, weights.upper.x, is_slope);
        #repeat feature $FEATURES
            let gradient = fed_gradient(at, derivative, index * $FEATURES + feature);
            #repeat edge $EDGES
                let term = corner_weight(GRID_$ID, weights, 2u * edge + 1u) * gradient;
                edge_values[edge][select(0u, $FEATURES, is_slope) + feature] += term;
            #end
        #end
    #end
    #repeat edge $EDGES
        #repeat i $VALUES
            let magnitude = to_bits(edge_values[edge][i]) & ~SIGN_BIT;
            magnitudes[i % $FEATURES] = max(magnitudes[i % $FEATURES], magnitude);
        #end
    #end
    return Edges(place.cell, blend(GRID_$ID, level, place, vec4u()).upper.x);
}

fn sample_largest(index: u32, level: Level, rows: u32, thread: u32) {
    let row = min(thread / 8u * (rows / (SAMPLE / 8u)) + thread % 8u, rows - 1u);
    find_edges(index, level, feed_row(row));
    var largest = 0u;
    #repeat feature $FEATURES
        largest = max(largest, magnitudes[feature]);
    #end
    atomicMax(&counts[LARGEST], largest);
}

// Makes and counts the records of the thread's `turn`th row, which is the block's `own`th.
fn make_records(index: u32, level: Level, exponent: u32, turn: u32, own: u32, first: u32, rows: u32) {
    let at = min(first + own, (rows - 1u) | 127u);
    let edges = find_edges(index, level, at);
    // Each feature keeps the 11 bits of an f16, and `a·w + b` fits an integer.
    var fits = is_finite(edges.w);
    var any_bits = 0u;
    #repeat feature $FEATURES
        fits &= magnitudes[feature] == 0u || is_within(magnitudes[feature], exponent, 11u, 30u);
        any_bits |= magnitudes[feature];
    #end
    let has_terms = fed_row(first + own) < rows && (any_bits != 0u || !fits);
    let w = min(u32(edges.w * 32768.0 + 0.5), 32767u);

    #repeat edge $EDGES
        let record = turn * $EDGES + edge;
        let lower = corner_entry(GRID_$ID, level, edges.cell, 2u * edge);
        let flips = lower ^ corner_entry(GRID_$ID, level, edges.cell, 2u * edge + 1u);
        let strays = !fits || flips >= $STRIPE || (flips & (flips + 1u)) != 0u;
        let place = lower / ($STRIPE * $SLICES) * $STRIPE + lower % $STRIPE;
        records[record][0] = select(place | (countOneBits(flips) << 13u) | (w << 17u), own * $EDGES + edge, strays);
        #repeat word $VALUE_WORDS
            let pair = vec2f(edge_values[edge][2u * word], edge_values[edge][2u * word + 1u]);
            records[record][1u + word] = pack2x16float(pair * (per_fixed_unit(exponent) / 65536.0));
        #end
        places[record] = NOWHERE;
        if has_terms {
            let slice = select(lower / $STRIPE % $SLICES, STRAYS, strays);
            places[record] = (slice << 16u) | atomicAdd(&counts[slice], 1u);
        }
    #end
}

// Adds one feature of one corner to the table.
fn add_stray(index: u32, level: Level, at: u32, corner: u32, feature: u32) {
    let place = locate(GRID_$ID, level, fed_position(at));
    var term = 0.0;
    #repeat derivative $DERIVATIVES
        let weight = corner_weight(GRID_$ID, blend(GRID_$ID, level, place, ORDERS_$ID[derivative]), corner);
        term += weight * fed_gradient(at, derivative, index * $FEATURES + feature);
    #end
    if !is_zero(term) {
        add_gradient(level, corner_entry(GRID_$ID, level, place.cell, corner), feature, term);
    }
}

@compute @workgroup_size(THREADS)
fn main(@builtin(local_invocation_index) thread: u32, @builtin(workgroup_id) group: vec3u) {
    let rows = live_rows();
    let first = group.x * ROWS;
    if first >= rows {
        return;
    }
    let index = params.first_level + group.y;
    let level = level_$ID(index);
    let bin = (group.y * params.blocks + group.x) * $BIN_WORDS;

    for (var i = thread; i <= LARGEST; i += THREADS) {
        atomicStore(&counts[i], 0u);
    }
    workgroupBarrier();
    if thread < SAMPLE {
        sample_largest(index, level, rows, thread);
    }
    workgroupBarrier();
    let exponent = fixed_exponent(atomicLoad(&counts[LARGEST]));
    #repeat turn $THREAD_ROWS
        make_records(index, level, exponent, turn, turn * THREADS + thread, first, rows);
    #end
    workgroupBarrier();

    // Runs may lie in any order, so they need no prefix sum. The strays' comes first.
    let strays = atomicLoad(&counts[STRAYS]);
    for (var slice = thread; slice < $SLICES; slice += THREADS) {
        let count = atomicLoad(&counts[slice]);
        let start = strays + atomicAdd(&counts[TOTAL], count);
        atomicStore(&counts[slice], start);
        bins[bin + slice] = start | ((start + count) << 16u);
    }
    if thread == 0u {
        bins[bin + $SLICES] = exponent;
    }
    workgroupBarrier();
    #repeat record $THREAD_RECORDS
        let slice = places[record] >> 16u;
        if places[record] != NOWHERE {
            places[record] = (places[record] & 0xffffu) + select(atomicLoad(&counts[slice]), 0u, slice == STRAYS);
        }
    #end

    // Word 0 goes last, and so is still there for the strays.
    #repeat turn $RECORD_WORDS
        let word = $RECORD_WORDS - 1u - turn;
        #repeat record $THREAD_RECORDS
            if places[record] != NOWHERE {
                sorted[places[record]] = records[record][word];
            }
        #end
        workgroupBarrier();
        #repeat i $THREAD_RECORDS
            bins[bin + $HEADER_WORDS + word * CAPACITY + i * THREADS + thread] = sorted[i * THREADS + thread];
        #end
        if word > 0u {
            workgroupBarrier();
        }
    #end
    for (var i = thread; i < strays * 2u * $FEATURES; i += THREADS) {
        let stray = sorted[i / (2u * $FEATURES)];
        add_stray(index, level, first + stray / $EDGES, stray % $EDGES * 2u + i / $FEATURES % 2u, i % $FEATURES);
    }
}
