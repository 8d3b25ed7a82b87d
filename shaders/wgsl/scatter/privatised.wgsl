// Scatters a small level, whose entries many rows hit. It is privatised: a workgroup sums a copy of its own.
//
// A level is cut into slices of `$ROOM` entries. A task owns one feature of one slice, for a share of the rows. A
// thread takes a row at a time, and passes over the corners in other slices. The workgroup sums in its own memory, and
// adds to the table once. A row keeps 14 bits in the sums of `fixed.wgsl`, or else goes to the table directly.

var<workgroup> privatised: array<atomic<u32>, $ROOM>;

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
    var gradients: array<f32, $DERIVATIVES>;
    #repeat derivative $DERIVATIVES
        gradients[derivative] = fed_gradient(within, derivative, column);
    #end
    return Row(fed_position(within), gradients);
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
fn scatter_privatised(task: u32, thread: u32) {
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
        atomicStore(&privatised[i], 0u);
    }
    workgroupBarrier();
    if fed_row(first) < rows {
        atomicMax(&privatised[0], find_terms(level, next));
    }
    workgroupBarrier();
    let exponent = fixed_exponent(atomicLoad(&privatised[0]));
    workgroupBarrier();
    atomicStore(&privatised[0], 0u);
    workgroupBarrier();

    for (var at = first; at / 128u * 128u < rows; at += stride) {
        let row = next;
        next = fetch(at + stride, rows, column);
        if fed_row(at) >= rows {
            continue;
        }
        if is_within(find_terms(level, row), exponent, 14u, 31u) {
            var wrapped = 0u;
            #repeat corner $CORNERS
                if entries[corner] - start < length {
                    let term = to_fixed(terms[corner] * per_fixed_unit(exponent));
                    let before = atomicAdd(&privatised[entries[corner] - start], term);
                    wrapped |= wraps(before, term) >> corner;
                }
            #end
            if wrapped == 0u {
                continue;
            }
            #repeat corner $CORNERS
                terms[corner] = select(0.0, carry(exponent, terms[corner]), (wrapped << corner) >= SIGN_BIT);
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
        let sum = bitcast<i32>(atomicLoad(&privatised[i]));
        if sum != 0 {
            add_gradient(level, start + i, feature, f32(sum) * fixed_unit(exponent));
        }
    }
}
