// Scatters a small level, whose entries many rows hit.
//
// A level is cut into slices of `$ROOM` entries. A task owns one feature of one slice, for a share of the rows. A thread
// takes a row at a time, and passes over the corners in other slices. The workgroup sums in its own memory, and adds to
// the table once.
//
// That memory has only integer atomics, so the sums are fixed point, and nothing is lost to that. The unit is 2⁻²⁸ of the
// largest term in the workgroup's first rows. A row too large or too small to keep 14 bits goes to the table directly,
// and so does the carry of a sum that wraps.

// Doubles a real, when added to its bits.
const DOUBLE = 1u << 23u;

var<workgroup> owned: array<atomic<u32>, $ROOM>;

// What the thread's row adds to each corner of its cell, and where.
var<private> terms: array<f32, $CORNERS>;
var<private> entries: array<u32, $CORNERS>;

struct Row {
    position: vec4f,
    gradients: array<f32, $DERIVATIVES>,
}

// Past the live rows, it is one of no meaning.
fn fetch(at: u32, rows: u32, column: u32) -> Row {
    let within = min(at, (rows - 1u) | 127u);
    var row: Row;
    row.position = fed_position(within);
    #repeat derivative $DERIVATIVES
        row.gradients[derivative] = fed_gradient(within, derivative, column);
    #end
    return row;
}

fn find_entries(of_any_kind: Level, hashed: bool, cell: vec4u) {
    var level = of_any_kind;
    level.hashed = hashed;
    #repeat corner $CORNERS
        entries[corner] = corner_entry(GRID_$ID, level, cell, corner);
    #end
}

// Fills `terms` and `entries`, and returns the bits of the largest magnitude.
fn find_terms(level: Level, row: Row) -> u32 {
    let place = locate(GRID_$ID, level, row.position);
    #repeat derivative $DERIVATIVES
        let weights = blend(GRID_$ID, level, place, ORDERS_$ID[derivative]);
        #repeat corner $CORNERS
            let term = corner_weight(GRID_$ID, weights, corner) * row.gradients[derivative];
            terms[corner] = select(terms[corner] + term, term, derivative == 0u);
        #end
    #end
    // One branch, in place of one for each corner.
    if level.hashed {
        find_entries(level, true, place.cell);
    } else {
        find_entries(level, false, place.cell);
    }
    var largest = 0u;
    #repeat corner $CORNERS
        largest = max(largest, to_bits(terms[corner]) & ~SIGN_BIT);
    #end
    return largest;
}

fn owners(level: Level) -> u32 {
    return (level.entries + $ROOM - 1u) / $ROOM * $FEATURES;
}

// All threads must call.
fn scatter_owned(task: u32, thread: u32) {
    let rows = live_rows();
    let share = task / params.owners;
    let stride = params.owner_shares * $THREADS;
    if share * $THREADS >= rows {
        return;
    }
    var index = 0u;
    var owner = task % params.owners;
    for (; owner >= owners(level_$ID(index)); index++) {
        owner -= owners(level_$ID(index));
    }
    let level = level_$ID(index);
    let feature = owner % $FEATURES;
    let column = index * $FEATURES + feature;
    let start = owner / $FEATURES * $ROOM;
    let length = min(level.entries - start, $ROOM);
    let first = share * $THREADS + thread;
    // A core holds one such workgroup, too few threads to hide a load. So each row is fetched a turn ahead.
    var next = fetch(first, rows, column);

    for (var i = thread; i < length; i += $THREADS) {
        atomicStore(&owned[i], 0u);
    }
    workgroupBarrier();
    if fed_row(first) < rows {
        atomicMax(&owned[0], find_terms(level, next));
    }
    workgroupBarrier();
    let exponent = clamp(atomicLoad(&owned[0]) / DOUBLE, 32u, 224u);
    let unit = from_bits((exponent - 27u) * DOUBLE);
    let per_unit = from_bits((254u + 27u - exponent) * DOUBLE);
    workgroupBarrier();
    atomicStore(&owned[0], 0u);
    workgroupBarrier();

    for (var at = first; at / 128u * 128u < rows; at += stride) {
        let row = next;
        next = fetch(at + stride, rows, column);
        if fed_row(at) >= rows {
            continue;
        }
        // From 2¹⁴ units to just under 2³¹.
        if find_terms(level, row) - (exponent - 13u) * DOUBLE < 17u * DOUBLE {
            var wrapped = 0u;
            #repeat corner $CORNERS
                if entries[corner] - start < length {
                    let term = bitcast<u32>(i32(fma(terms[corner], per_unit, with_sign_of(0.5, terms[corner]))));
                    let before = atomicAdd(&owned[entries[corner] - start], term);
                    wrapped |= ((before ^ (before + term)) & (term ^ (before + term)) & SIGN_BIT) >> corner;
                }
            #end
            if wrapped == 0u {
                continue;
            }
            #repeat corner $CORNERS
                let carry = with_sign_of(4294967296.0 * unit, terms[corner]);
                terms[corner] = select(0.0, carry, (wrapped << corner) >= SIGN_BIT);
            #end
        }
        #repeat corner $CORNERS
            if entries[corner] - start < length && !is_zero(terms[corner]) {
                add_gradient(level, entries[corner], feature, terms[corner]);
            }
        #end
    }

    workgroupBarrier();
    for (var i = thread; i < length; i += $THREADS) {
        let sum = bitcast<i32>(atomicLoad(&owned[i]));
        if sum != 0 {
            add_gradient(level, start + i, feature, f32(sum) * unit);
        }
    }
}
