// One dense layer, or one element-wise map, for the calling thread's row. `emit_$ID` finishes and stores a quad.
//
// `$SPAN` quads of outputs stay in registers while the inputs stream past. All threads read the same weights at the
// same time, in the order in which they are stored.

fn dense_$ID() {
#if PRODUCT
    for (var first = 0u; first < times($QUADS); first += $SPAN) {
        var sums: array<vec4f, $SPAN>;
        #repeat j $SPAN
            sums[j] = vec4f();
        #end
        for (var quad = 0u; quad < times($DEPTH); quad++) {
            let x = operand_$ID(quad);
#if HALF
            let at = $WEIGHTS + (first * $DEPTH + quad * $SPAN) * 2u;
            #repeat j $SPAN
                sums[j] = add_pairs(sums[j], $ARRAY[at + j], x.xy);
                sums[j] = add_pairs(sums[j], $ARRAY[at + $SPAN + j], x.zw);
            #end
#else
            let at = $WEIGHTS + (first * $DEPTH + quad * $SPAN) * 4u;
            #repeat j $SPAN
                #repeat input 4u
                    sums[j] += bitcast<vec4f>($ARRAY[at + input * $SPAN + j]) * x[input];
                #end
            #end
#endif
        }
        #repeat j $SPAN
            if first + j < $QUADS {
#if BIASED
                sums[j] += bitcast<vec4f>($ARRAY[$BIAS + first + j]);
#endif
                emit_$ID(own_row, first + j, sums[j]);
            }
        #end
    }
#else
    for (var quad = 0u; quad < times($QUADS); quad++) {
        emit_$ID(own_row, quad, vec4f());
    }
#endif
}
