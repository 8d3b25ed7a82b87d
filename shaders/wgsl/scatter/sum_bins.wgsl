// The second half of a binned scatter: sums the records that `bin.wgsl` left, and adds the sums to the table.
//
// A workgroup owns one slice (x) of one level (y). `$LANES` neighbouring threads read the slice's run in one bin,
// `$AT_ONCE` records each at a time, so that enough loads are in flight.

const THREADS = $THREADS;

// Feature by feature, so that the adds for one of them reach all banks.
var<workgroup> slice_sums: array<atomic<u32>, $FEATURES * $SLICE_ENTRIES>;

fn slice_entry(slice: u32, place: u32) -> u32 {
    return (place / $STRIPE * $SLICES + slice) * $STRIPE + place % $STRIPE;
}

fn add_record(level: Level, slice: u32, exponent: u32, words: array<u32, $RECORD_WORDS>) {
    var record = words;
    let lower = record[0] & 0x1fffu;
    let places = vec2u(lower, lower ^ ((1u << ((record[0] >> 13u) & 15u)) - 1u));
    let w = f32(record[0] >> 17u) * 2.0;
    var values: array<f32, 2u * $FEATURES>;
    #repeat word $VALUE_WORDS
        let pair = unpack2x16float(record[1u + word]);
        values[2u * word] = pair.x;
        values[2u * word + 1u] = pair.y;
    #end

    var terms: array<vec2f, $FEATURES>;
    var wrapped = 0u;
    #repeat feature $FEATURES
        terms[feature] = values[feature] * vec2f(65536.0 - w, w);
#if SLOPED
        terms[feature] += values[$FEATURES + feature] * vec2f(-65536.0, 65536.0);
#endif
        #repeat end 2u
            let term = to_fixed(terms[feature][end]);
            let before = atomicAdd(&slice_sums[feature * $SLICE_ENTRIES + places[end]], term);
            wrapped |= wraps(before, term) >> (2u * feature + end);
        #end
    #end
    if wrapped == 0u {
        return;
    }
    var negative = 0u;
    #repeat feature $FEATURES
        #repeat end 2u
            negative |= (to_bits(terms[feature][end]) & SIGN_BIT) >> (2u * feature + end);
        #end
    #end
    for (var i = 0u; i < rolled(2u * $FEATURES); i++) {
        if (wrapped << i) >= SIGN_BIT {
            let entry = slice_entry(slice, select(places.x, places.y, i % 2u == 1u));
            add_gradient(level, entry, i / 2u, carry(exponent, from_bits(negative << i)));
        }
    }
}

// The slice's `i`th parameter. Nothing was added to places past the level's end.
fn slice_sum(i: u32) -> i32 {
    return bitcast<i32>(atomicLoad(&slice_sums[i % $FEATURES * $SLICE_ENTRIES + i / $FEATURES]));
}

#if EXACT
fn flush(level: Level, slice: u32, thread: u32, unit: f32) {
    for (var i = thread; i < $FEATURES * $SLICE_ENTRIES; i += THREADS) {
        if slice_sum(i) != 0 {
            add_gradient(level, slice_entry(slice, i / $FEATURES), i % $FEATURES, f32(slice_sum(i)) * unit);
        }
    }
}
#else
// No other workgroup adds to these parameters. So a load and a store do, where `add_gradient` would wait for two
// exchanges in a row.
fn flush(level: Level, slice: u32, thread: u32, unit: f32) {
    for (var first = thread; first < $FEATURES * $SLICE_ENTRIES; first += $AT_ONCE * THREADS) {
        var own: array<i32, $AT_ONCE>;
        var places: array<u32, $AT_ONCE>;
        var before: array<u32, $AT_ONCE>;
        #repeat turn $AT_ONCE
            let i = first + turn * THREADS;
            places[turn] = gradient_index(level, slice_entry(slice, i / $FEATURES), i % $FEATURES);
            own[turn] = select(0, slice_sum(i % ($FEATURES * $SLICE_ENTRIES)), i < $FEATURES * $SLICE_ENTRIES);
            if own[turn] != 0 {
                before[turn] = atomicLoad(&sums[places[turn]]);
            }
        #end
        #repeat turn $AT_ONCE
            if own[turn] != 0 {
                atomicStore(&sums[places[turn]], to_bits(from_bits(before[turn]) + f32(own[turn]) * unit));
            }
        #end
    }
}
#endif

@compute @workgroup_size(THREADS)
fn main(@builtin(local_invocation_index) thread: u32, @builtin(workgroup_id) group: vec3u) {
    const STRIDE = THREADS / $LANES;
    let slice = group.x;
    let level = level_$ID(params.first_level + group.y);
    let blocks = (live_rows() + $BLOCK_ROWS - 1u) / $BLOCK_ROWS;
    if blocks == 0u || slice * $STRIPE >= level.entries {
        return;
    }
    let first_bin = group.y * params.blocks * $BIN_WORDS;
    let exponent = bins[first_bin + $SLICES];
    var next_run = bins[first_bin + min(thread / $LANES, blocks - 1u) * $BIN_WORDS + slice];
    for (var i = thread; i < $FEATURES * $SLICE_ENTRIES; i += THREADS) {
        atomicStore(&slice_sums[i], 0u);
    }
    workgroupBarrier();

    for (var block = thread / $LANES; block < blocks; block += STRIDE) {
        let run = vec2u(next_run & 0xffffu, next_run >> 16u);
        next_run = bins[first_bin + min(block + STRIDE, blocks - 1u) * $BIN_WORDS + slice];
        let start = first_bin + block * $BIN_WORDS + $HEADER_WORDS;
        for (var first = run.x + thread % $LANES; first < run.y; first += $AT_ONCE * $LANES) {
            var records: array<array<u32, $RECORD_WORDS>, $AT_ONCE>;
            #repeat i $AT_ONCE
                #repeat word $RECORD_WORDS
                    records[i][word] = bins[start + word * $BLOCK_ROWS * $EDGES + min(first + i * $LANES, run.y - 1u)];
                #end
            #end
            #repeat i $AT_ONCE
                if first + i * $LANES < run.y {
                    add_record(level, slice, exponent, records[i]);
                }
            #end
        }
    }
    workgroupBarrier();
    storageBarrier();
    flush(level, slice, thread, fixed_unit(exponent));
}
