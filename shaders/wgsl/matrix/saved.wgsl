// Copies a subgroup's strip of a tile between the slabs and `saved`, where `saved_outer.wgsl` finds it row-major.
//
// A lane owns the same quads in both directions, so it restores only what it saved itself. Copies are whole passes, and
// not part of a product, so that all their memory accesses are in flight together.

fn $NAME() {
    #repeat turn $QUADS
        let index = turn * STRIP + lane;
        if share == turn * SHARES / $QUADS && (lanes == STRIP || lane < STRIP) {
            let row = strip + index / $QUADS;
            let quad = index % $QUADS;
#if RESTORE
            slabs[row * PITCH + $SLAB + quad] = saved[(batch + row) * $SAVED_QUADS + $SAVED + quad];
#else
            saved[(batch + row) * $SAVED_QUADS + $SAVED + quad] = slabs[row * PITCH + $SLAB + quad];
#endif
        }
    #end
}
