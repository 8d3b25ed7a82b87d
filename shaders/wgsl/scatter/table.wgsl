// How every kind of scatter adds to a grid's gradients. Any thread may add to any entry, so all additions are atomic.

fn gradient_index(level: Level, entry: u32, feature: u32) -> u32 {
    return params.sums_at + params.offset + (level.first + entry) * $FEATURES + feature;
}

fn add_gradient(level: Level, entry: u32, feature: u32, value: f32) {
    add_to_sums(gradient_index(level, entry, feature), value);
    if !is_finite(value) {
        atomicOr(&fault[params.fault_at], 1u);
    }
}
