// Copies a subgroup's strip of a tile between the shared tiles and `saved`, where `saved_outer.wgsl` finds it
// row-major.
//
// A lane owns the same vec4s in both directions, so it restores only what it saved itself. It loads them all before it
// stores any, so that the loads are in flight together: compilers do not move them past a store.

fn $NAME() {
    if share >= SHARES || (lanes != STRIP && lane >= STRIP) {
        return;
    }
    var vectors: array<vec4<f16>, $TURNS>;
    #repeat turn $TURNS
        let index = min(turn * SHARES + share, $VECTORS - 1u) * STRIP + lane;
        let row = strip + index / $VECTORS;
#if RESTORE
        vectors[turn] = saved[(batch + row) * $SAVED_VECTORS + $SAVED + index % $VECTORS];
#else
        vectors[turn] = load_tiles(row * PITCH + $SHARED_TILE + index % $VECTORS);
#endif
    #end
    #repeat turn $TURNS
        let index = (turn * SHARES + share) * STRIP + lane;
        let row = strip + index / $VECTORS;
        if $VECTORS % SHARES == 0u || turn * SHARES + share < $VECTORS {
#if RESTORE
            store_tiles(row * PITCH + $SHARED_TILE + index % $VECTORS, vectors[turn]);
#else
            saved[(batch + row) * $SAVED_VECTORS + $SAVED + index % $VECTORS] = vectors[turn];
#endif
        }
    #end
}
