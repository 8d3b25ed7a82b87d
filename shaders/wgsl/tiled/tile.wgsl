// How tile `$ID` of a batch is dealt out to the threads.
//
// Its panels are `$LANES` vec4s wide. Of each, a thread has a *strip*: one vec4 of `$HEIGHT` neighbouring rows. A
// narrow tile leaves the last threads without any. Strips wait for their readers in registers, or in scratch. There a
// thread reads only what it wrote itself, so no barrier is needed.

// The strip that is being read or made.
var<private> strip_$ID: array<vec4f, $HEIGHT>;

#if KEPT
var<private> kept_$ID: array<array<vec4f, $HEIGHT>, $PANELS>;
#endif

// The strips' vec4 within a panel, and their first row.
fn lane_$ID() -> u32 { return own_thread % $LANES; }
fn top_$ID() -> u32 { return own_thread / $LANES * $HEIGHT; }

fn has_strips_$ID() -> bool { return THREADS / $LANES * $HEIGHT == ROWS || top_$ID() < ROWS; }

#if SAVED
// Where the strip starts in scratch. The tile is row-major there, and an element is a vec4 of `$PACKING` rows.
fn saved_at_$ID(panel: u32) -> u32 {
    let row = batch + top_$ID() % ROWS;
    let vector = min(panel * $LANES + lane_$ID(), $VECTORS - 1u);
    return tile_index(SCRATCH_COLUMNS, $SCRATCH_COLUMN, $VECTORS, $PACKING, row, vector) + SCRATCH_START;
}

fn restore_strip_$ID(panel: u32) {
    #repeat i $ELEMENTS
        let words = scratch[saved_at_$ID(panel) + i * $VECTORS];
#if HALF
        strip_$ID[2u * i] = widen(words.xy);
        strip_$ID[2u * i + 1u] = widen(words.zw);
#else
        strip_$ID[i] = bitcast<vec4f>(words);
#endif
    #end
}
#endif

fn store_strip_$ID(panel: u32) {
#if KEPT
    kept_$ID[panel] = strip_$ID;
#endif
#if SAVED
    if has_strips_$ID() && panel * $LANES + lane_$ID() < $VECTORS {
        #repeat i $ELEMENTS
#if HALF
            let words = vec4u(narrow(strip_$ID[2u * i]), narrow(strip_$ID[2u * i + 1u]));
#else
            let words = bitcast<vec4u>(strip_$ID[i]);
#endif
            scratch[saved_at_$ID(panel) + i * $VECTORS] = words;
        #end
    }
#endif
}

// Makes a panel in `exchange` of the threads' strips. All threads must call.
fn share_strip_$ID() {
    workgroupBarrier();
    if has_strips_$ID() {
        #repeat i $HEIGHT
            exchange[lane_$ID() * PITCH + top_$ID() + i] = strip_$ID[i];
        #end
    }
    workgroupBarrier();
}

// The reverse, for a panel that the rows' owners have written. All threads must call.
fn take_strip_$ID() {
    workgroupBarrier();
    #repeat i $HEIGHT
        strip_$ID[i] = exchange[lane_$ID() * PITCH + top_$ID() % ROWS + i];
    #end
}
