// One dense layer, or one element-wise map, for a batch. `finish_$ID` applies its formula to a vec4 of the product and
// of the strips that `load_arguments_$ID` has fetched. All threads must call.
//
// A pass makes `$SPAN` panels of the output. Each thread sums its strips of them in registers, while the panels of the
// input go through `exchange` one by one.

#if PRODUCT
var<private> sums_$ID: array<array<vec4f, $HEIGHT>, $SPAN>;

// The weights from a vec4 of inputs to a vec4 of outputs, as they are stored.
fn fetch_$ID(at: u32) -> array<vec4u, $PARTS> {
    var parts: array<vec4u, $PARTS>;
    #repeat part $PARTS
        parts[part] = $ARRAY[at + part * $SPAN * $LANES];
    #end
    return parts;
}

// Column `i` is what input `i` adds to the outputs.
fn unpack_$ID(parts: array<vec4u, $PARTS>) -> mat4x4f {
#if HALF
    let low = unpack_pairs(parts[0]);
    let high = unpack_pairs(parts[1]);
    return mat4x4f(low[0], low[1], high[0], high[1]);
#else
    return mat4x4f(bitcast<vec4f>(parts[0]), bitcast<vec4f>(parts[1]), bitcast<vec4f>(parts[2]), bitcast<vec4f>(parts[3]));
#endif
}

// Adds a panel of the input to the sums. Few threads fit a core beside their sums, so weights are fetched a vec4 ahead.
fn multiply_$ID(sweep: u32, panel: u32) {
    const STEP = $PARTS * $SPAN * $LANES;
    let start = $WEIGHTS + (sweep * $DEPTH + panel * $INPUT_LANES) * STEP + lane_$OUTPUT();
    let vectors = min($INPUT_LANES, $DEPTH - panel * $INPUT_LANES);
    var next: array<array<vec4u, $PARTS>, $SPAN>;
    #repeat j $SPAN
        next[j] = fetch_$ID(start + j * $LANES);
    #end
    load_input_$ID(panel);
    share_strip_$INPUT();
    if !has_strips_$OUTPUT() {
        return;
    }
    for (var vector = 0u; vector < rolled(vectors); vector++) {
        #repeat j $SPAN
            let block = unpack_$ID(next[j]);
            next[j] = fetch_$ID(start + min(vector + 1u, vectors - 1u) * STEP + j * $LANES);
            #repeat i $HEIGHT
                sums_$ID[j][i] = add_product(sums_$ID[j][i], block, exchange[vector * PITCH + top_$OUTPUT() + i]);
            #end
        #end
    }
}
#endif

fn dense_$ID() {
    #loop sweep $SWEEPS
#if PRODUCT
        sums_$ID = array<array<vec4f, $HEIGHT>, $SPAN>();
#if INPUT_KEPT
        #repeat panel $INPUT_PANELS
            multiply_$ID(sweep, panel);
        #end
#else
        #loop panel $INPUT_PANELS
            multiply_$ID(sweep, panel);
        #end
#endif
#endif
        #repeat j $SPAN
            let panel = sweep * $SPAN + j;
            let vector = panel * $LANES + lane_$OUTPUT();
            load_arguments_$ID(panel);
            #repeat i $HEIGHT
                var product = vec4f();
#if PRODUCT
                product = sums_$ID[j][i];
#endif
#if BIASED
                product += bitcast<vec4f>($ARRAY[$BIAS + vector]);
#endif
                strip_$OUTPUT[i] = finish_$ID(i, vector, product);
            #end
            store_strip_$OUTPUT(panel);
        #end
    #end
}
