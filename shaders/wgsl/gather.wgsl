// Interpolates every level of a grid at one position. The calling thread does it all, and needs no other.
//
// Column `c` of derivative `d` is left in `gathered_$ID[d * $COLUMNS + c]`.

var<private> gathered_$ID: array<f32, $DERIVATIVES * $COLUMNS>;

// Up to four features, from this parameter of the table's slot on.
fn features_$ID(parameter: u32) -> vec4f {
#if HALF
    let words = table_words_$ID(parameter / 2u);
    let first = words.x >> select(0u, parameter % 2u * 16u, $FEATURES == 1u);
    return vec4f(unpack2x16float(first), unpack2x16float(words.y));
#else
    return bitcast<vec4f>(table_words_$ID(parameter));
#endif
}

// Each derivative of a part, which is a level, or half of one that has eight features.
fn interpolate_$ID(position: vec4f, part: u32) -> array<vec4f, $DERIVATIVES> {
    const PARTS = $FEATURES / $PART_FEATURES;
    let level = level_$ID(part / PARTS);
    let place = locate(GRID_$ID, level, position);
    var corners: array<vec4f, $CORNERS>;
    #repeat corner $CORNERS
        let entry = level.first + corner_entry(GRID_$ID, level, place.cell, corner);
        corners[corner] = features_$ID($OFFSET + entry * $FEATURES + part % PARTS * 4u);
    #end
    var sums: array<vec4f, $DERIVATIVES>;
    #repeat derivative $DERIVATIVES
        let weights = blend(GRID_$ID, level, place, ORDERS_$ID[derivative]);
        #repeat corner $CORNERS
            sums[derivative] += corner_weight(GRID_$ID, weights, corner) * corners[corner];
        #end
    #end
    return sums;
}

fn gather_part_$ID(position: vec4f, part: u32) {
    var sums = interpolate_$ID(position, part);
    #repeat derivative $DERIVATIVES
        #repeat feature $PART_FEATURES
            gathered_$ID[derivative * $COLUMNS + part * $PART_FEATURES + feature] = sums[derivative][feature];
        #end
    #end
}

fn gather_$ID(position: vec4f, is_live: bool) {
    // Or a dead row would keep the last batch's features, and so they would hold their registers throughout.
    gathered_$ID = array<f32, $DERIVATIVES * $COLUMNS>();
    if is_live {
        #repeat part $PARTS
            gather_part_$ID(position, part);
        #end
    }
}
