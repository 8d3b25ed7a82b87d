// One dense layer, or one element-wise map, for the calling thread's row alone. `finish_$ID` applies its formula to a quad,
// and `store_$ID` stores that.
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
                sums[j] += unpack_pairs($ARRAY[at + j]) * x.xy + unpack_pairs($ARRAY[at + $SPAN + j]) * x.zw;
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
                store_$ID(own_row, first + j, finish_$ID(own_row, first + j, sums[j]));
            }
        #end
    }
#else
    for (var quad = 0u; quad < times($QUADS); quad++) {
        store_$ID(own_row, quad, finish_$ID(own_row, quad, vec4f()));
    }
#endif
}
