// One dense layer, or one element-wise map, for a batch. `emit_$ID` finishes and stores a quad. All threads must call.
//
// A subgroup holds its strip of the input in registers, so the output may take the input's place. It owns every
// `SHARES`th column of output tiles, and a lane owns the same quads in all tiles of one width.

fn dense_$ID() {
#if PRODUCT
    var operands: array<Left, $STRIP_TILES * $DEPTH>;
    #repeat r $STRIP_TILES
        #repeat k $DEPTH
            let at = (strip + r * TILE) * PITCH + $INPUT + k * TILE_QUADS;
            operands[r * $DEPTH + k] = coopLoadT<Left>(&slabs[at], PITCH);
        #end
    #end
#endif
#if OVERWRITES
    sync();
#endif
    for (var n = share; n < $QUADS / TILE_QUADS; n += SHARES) {
#if PRODUCT
        var sums: array<Sums, $STRIP_TILES>;
        #repeat r $STRIP_TILES
            sums[r] = Sums();
        #end
        #repeat k $DEPTH
            let factors = coopLoad<Right>(&weights[$WEIGHTS + (n * $DEPTH + k) * TILE * TILE_QUADS], TILE_QUADS);
            #repeat r $STRIP_TILES
                sums[r] = coopMultiplyAdd(operands[r * $DEPTH + k], factors, sums[r]);
            #end
        #end
        let stage = subgroup * TILE * STAGING_PITCH;
#endif
        #repeat r $STRIP_TILES
#if PRODUCT
            coopStoreT(sums[r], &staging[stage], STAGING_PITCH);
            subgroupBarrier();
#endif
            for (var first = 0u; first < TILE * TILE_QUADS; first += lanes) {
                let element = tile_element(first + lane);
                let quad = n * TILE_QUADS + element.y;
                var product = vec4f();
#if PRODUCT
                product = staging[stage + element.x * STAGING_PITCH + element.y];
#endif
#if BIASED
                product += vec4f(weights[$BIAS + quad]);
#endif
                if lanes <= TILE * TILE_QUADS || lane < TILE * TILE_QUADS {
                    emit_$ID(strip + r * TILE + element.x, quad, product);
                }
            }
#if PRODUCT
            subgroupBarrier();
#endif
        #end
    }
}
