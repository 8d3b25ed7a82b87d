// One dense layer, or one element-wise map, for the calling thread's row alone. `finish_$ID` applies its formula to a
// vec4, and `store_$ID` stores that.
//
// `$SPAN` vec4s of outputs stay in registers while the inputs stream past. All threads read the same weights at the
// same time, in the order in which they are stored.

fn dense_$ID() {
#if PRODUCT
    for (var first = 0u; first < times($VECTORS); first += $SPAN) {
        var sums: array<vec4f, $SPAN>;
        #repeat j $SPAN
            sums[j] = vec4f();
        #end
        for (var vector = 0u; vector < times($DEPTH); vector++) {
            let x = operand_$ID(vector);
#if HALF
            let at = $WEIGHTS + (first * $DEPTH + vector * $SPAN) * 2u;
            #repeat j $SPAN
                sums[j] += unpack_pairs($ARRAY[at + j]) * x.xy + unpack_pairs($ARRAY[at + $SPAN + j]) * x.zw;
            #end
#else
            let at = $WEIGHTS + (first * $DEPTH + vector * $SPAN) * 4u;
            #repeat j $SPAN
                #repeat input 4u
                    sums[j] += bitcast<vec4f>($ARRAY[at + input * $SPAN + j]) * x[input];
                #end
            #end
#endif
        }
        #repeat j $SPAN
            if first + j < $VECTORS {
#if BIASED
                sums[j] += bitcast<vec4f>($ARRAY[$BIAS + first + j]);
#endif
                store_$ID(own_row, first + j, finish_$ID(own_row, first + j, sums[j]));
            }
        #end
    }
#else
    for (var vector = 0u; vector < times($VECTORS); vector++) {
        store_$ID(own_row, vector, finish_$ID(own_row, vector, vec4f()));
    }
#endif
}
