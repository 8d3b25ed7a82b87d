// How every kind of scatter adds to a grid's gradients. Any thread may add to any entry, so all additions are atomic.

fn gradient_index(level: Level, entry: u32, feature: u32) -> u32 {
    return params.sums_at + params.offset + (level.first + entry) * $FEATURES + feature;
}

// Whether the launch has any of so many entries' gradients, from a level's `entry` on.
fn owns(level: Level, entry: u32, entries: u32) -> bool {
#if WHOLE
    return true;
#else
    let first = (level.first + entry) * $FEATURES;
    return first < params.end_owned && first + entries * $FEATURES > params.first_owned;
#endif
}

fn add_gradient(level: Level, entry: u32, feature: u32, value: f32) {
    if !owns(level, entry, 1u) {
        return;
    }
    add_to_sums(gradient_index(level, entry, feature), value);
    if !is_finite(value) {
        atomicOr(&fault[params.fault_at], 1u);
    }
}
