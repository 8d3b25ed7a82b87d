// One outer product whose sums stay in registers from batch to batch. All threads must call.
//
// A subgroup owns a block of `$HEIGHT` × `$WIDTH` tiles of the matrix, over all rows of the batch. In the end, the
// workgroup writes one of the slices that `partials.wgsl` describes.

var<private> sums_$ID: array<Sums, $HEIGHT * $WIDTH>;

// The subgroup's first tile.
fn corner_$ID() -> vec2u {
    return vec2u(subgroup / $ACROSS * $HEIGHT, subgroup % $ACROSS * $WIDTH);
}

fn outer_$ID() {
    if subgroup >= $BLOCKS {
        return;
    }
    let corner = corner_$ID() * TILE_VECTORS;
    for (var row = 0u; row < times(ROWS); row += TILE) {
        var rights: array<Right, $WIDTH>;
        #repeat j $WIDTH
            rights[j] = coopLoadT<Right>(&tiles[(row * PITCH + $RIGHT + corner.y + j * TILE_VECTORS) * VECTOR], PITCH * VECTOR);
        #end
        #repeat i $HEIGHT
            let left = coopLoad<Left>(&tiles[(row * PITCH + $LEFT + corner.x + i * TILE_VECTORS) * VECTOR], PITCH * VECTOR);
            #repeat j $WIDTH
                sums_$ID[i * $WIDTH + j] = coopMultiplyAdd(left, rights[j], sums_$ID[i * $WIDTH + j]);
            #end
        #end
    }
}

fn flush_$ID(slice: u32) {
    if subgroup >= $BLOCKS {
        return;
    }
    #repeat i $HEIGHT
        #repeat j $WIDTH
            let tile = corner_$ID() + vec2u(i, j);
            let at = (slice * $SLICE_VECTORS + $FIRST + tile.x * TILE * $SUMS_PITCH + tile.y * TILE_VECTORS) * VECTOR;
            coopStoreT(sums_$ID[i * $WIDTH + j], &partials[at], $SUMS_PITCH * VECTOR);
        #end
    #end
}
