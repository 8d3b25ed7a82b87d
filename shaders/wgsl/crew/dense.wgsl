// One dense layer for a batch, by the crews of `exchange.wgsl`. `finish_$ID` applies its formula to a quad, and `store_$ID`
// stores that. All threads must call.
//
// A pass makes `$SPAN` quads of outputs, from `first` on. A crew has `$MEMBERS` rows, `CREWS_$ID` apart, and as many members,
// each of which sums `$SHARE` of those quads.

const CREWS_$ID = ROWS / $MEMBERS;

// The thread's crew, and the first quad of its share.
fn crew_$ID() -> u32 { return own_row % CREWS_$ID; }
fn share_$ID() -> u32 { return own_row / CREWS_$ID * $SHARE; }

fn fetch_$ID(first: u32, input: u32) {
    let at = $WEIGHTS + (first * $DEPTH + input * $SPAN) * BLOCK_PARTS + share_$ID();
    #repeat j $SHARE
        #repeat part $BLOCK_PARTS
            next_blocks[j][part] = $ARRAY[at + part * $SPAN + j];
        #end
    #end
}

// Adds a turn's inputs to the sums.
fn multiply_$ID(first: u32, turn: u32) {
    let start = turn * TURN_QUADS;
    let quads = min(TURN_QUADS, $DEPTH - start);
    workgroupBarrier();
    #repeat quad $TURN_QUADS
        if quad < quads {
            exchange[quad * PITCH + own_row] = operand_$ID(start + quad);
        }
    #end
    workgroupBarrier();
    for (var quad = 0u; quad < times(quads); quad++) {
        var blocks = next_blocks;
        fetch_$ID(first, min(start + quad + 1u, $DEPTH - 1u));
        #repeat j $SHARE
            let w = unpack_block(blocks[j]);
            #repeat row $MEMBERS
                let x = exchange[quad * PITCH + row * CREWS_$ID + crew_$ID()];
                crew_sums[row * $SHARE + j] = add_product(crew_sums[row * $SHARE + j], w, x);
            #end
        #end
    }
}

// Hands a turn's sums to the owners of their rows, which finish and store them.
fn deliver_$ID(first: u32, turn: u32) {
    workgroupBarrier();
    if share_$ID() / TURN_QUADS == turn {
        #repeat i $SPAN
            let quad = share_$ID() % TURN_QUADS + i % $SHARE;
            exchange[quad * PITCH + i / $SHARE * CREWS_$ID + crew_$ID()] = crew_sums[i];
        #end
    }
    workgroupBarrier();

    // A formula may load from scratch, and a load cannot start before an earlier store there. So the stores come last.
    let start = first + turn * TURN_QUADS;
    var values: array<vec4f, TURN_QUADS>;
    #repeat quad $TURN_QUADS
        if start + quad < $QUADS {
            var sum = exchange[quad * PITCH + own_row];
#if BIASED
            sum += bitcast<vec4f>($ARRAY[$BIAS + start + quad]);
#endif
            values[quad] = finish_$ID(own_row, start + quad, sum);
        }
    #end
    #repeat quad $TURN_QUADS
        if start + quad < $QUADS {
            store_$ID(own_row, start + quad, values[quad]);
        }
    #end
}

fn dense_$ID() {
    for (var first = 0u; first < times($QUADS); first += $SPAN) {
        fetch_$ID(first, 0u);
        #repeat i $SPAN
            crew_sums[i] = vec4f();
        #end
#if FEW_INPUTS
        #repeat turn $INPUT_TURNS
            multiply_$ID(first, turn);
        #end
#else
        for (var turn = 0u; turn < times($INPUT_TURNS); turn++) {
            multiply_$ID(first, turn);
        }
#endif
        #repeat turn $OUTPUT_TURNS
            deliver_$ID(first, turn);
        #end
    }
}
