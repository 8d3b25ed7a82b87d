// One dense layer, or one element-wise map, for a batch. `finish_$ID` applies its formula to a vec4, and `store_$ID`
// stores that. All threads must call.
//
// A subgroup holds its strip of the input in registers, so the output may take the input's place. So may a saved
// argument of the formula, on its way to being replaced by the output. It owns every `SHARES`th column of output tiles.

fn dense_$ID() {
#if PRODUCT
    var operands: array<Left, $STRIP_TILES * $DEPTH>;
    #repeat r $STRIP_TILES
        #repeat k $DEPTH
            let at = ((strip + r * TILE) * PITCH + $INPUT + k * TILE_VECTORS) * VECTOR;
            operands[r * $DEPTH + k] = coopLoadT<Left>(&tiles[at], PITCH * VECTOR);
        #end
    #end
#endif
#if OVERWRITES
    sync();
#endif
#if RESTORES
    restore_$ID();
    sync();
#endif
    const TILES = $VECTORS / TILE_VECTORS;
    // A subgroup without a tile still passes each barrier: lavapipe counts a subgroup's barriers as its workgroup's.
    for (var turn = 0u; turn < times(TILES); turn += SHARES) {
        let n = turn + share;
        let has_tile = share < SHARES && (TILES % SHARES == 0u || n < TILES);
#if PRODUCT
        var sums: array<Sums, $STRIP_TILES>;
        #repeat r $STRIP_TILES
            sums[r] = Sums();
        #end
        if has_tile {
            #repeat k $DEPTH
                let at = ($WEIGHTS + (n * $DEPTH + k) * TILE * TILE_VECTORS) * VECTOR;
                let factors = coopLoad<Right>(&weights[at], TILE_VECTORS * VECTOR);
                #repeat r $STRIP_TILES
                    sums[r] = coopMultiplyAdd(operands[r * $DEPTH + k], factors, sums[r]);
                #end
            #end
        }
        let stage = subgroup * TILE * STAGING_PITCH;
        let stage_at = stage * VECTOR;
#endif
        #repeat r $STRIP_TILES
#if PRODUCT
            if has_tile {
                coopStoreT(sums[r], &staging[stage_at], STAGING_PITCH * VECTOR);
            }
            subgroupBarrier();
#endif
            for (var first = 0u; first < times(TILE * TILE_VECTORS); first += lanes) {
                if has_tile && (lanes <= TILE * TILE_VECTORS || lane < TILE * TILE_VECTORS) {
                    let element = tile_element(first + lane);
                    let vector = n * TILE_VECTORS + element.y;
                    var product = vec4f();
#if PRODUCT
                    product = load_staging(stage + element.x * STAGING_PITCH + element.y);
#endif
#if BIASED
                    product += vec4f(load_weights($BIAS + vector));
#endif
                    let row = strip + r * TILE + element.x;
                    store_$ID(row, vector, finish_$ID(row, vector, product));
                }
            }
#if PRODUCT
            subgroupBarrier();
#endif
        #end
    }
}
