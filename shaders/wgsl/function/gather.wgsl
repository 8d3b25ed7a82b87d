// Interpolates every level of a grid at one position.

fn gather_$ID(position: vec4f) -> array<f32, $LEVELS * $FEATURES> {
    var features: array<f32, $LEVELS * $FEATURES>;
    for (var index = 0u; index < $LEVELS; index++) {
        let level = level_$ID(index);
        let place = locate(GRID_$ID, level, position);
        let weights = blend(GRID_$ID, level, place, vec4u());
        var sums: array<f32, $FEATURES>;
        #repeat feature $FEATURES
            sums[feature] = 0.0;
        #end
        for (var corner = 0u; corner < $CORNERS; corner++) {
            let weight = corner_weight(GRID_$ID, weights, corner);
            let entry = corner_entry(GRID_$ID, level, place.cell, corner);
#if PACKED
            #repeat feature $FEATURES
                sums[feature] += weight * decode(RUNS_$ID[index], entry * $FEATURES + feature);
            #end
#else
            #repeat feature $FEATURES
                sums[feature] += weight * parameter($OFFSET + (level.first + entry) * $FEATURES + feature);
            #end
#endif
        }
        #repeat feature $FEATURES
            features[index * $FEATURES + feature] = sums[feature];
        #end
    }
    return features;
}
