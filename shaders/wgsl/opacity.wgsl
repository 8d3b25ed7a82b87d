// What a sample hides, for compositing and rendering. The calling thread works alone.

// Between zero and the largest that is told apart. NaN and negative reals have bits above those of infinity.
fn clamp_thickness(thickness: f32) -> f32 {
    return select(min(thickness, $MAX_THICKNESS), 0.0, to_bits(thickness) > INFINITY_BITS);
}

// 1 − exp(−τ), which cancels for thin samples unless it is expanded.
fn opacity(thickness: f32) -> f32 {
    let t = thickness;
    let series = t * (1.0 - t * (1.0 / 2.0 - t * (1.0 / 6.0 - t * (1.0 / 24.0 - t * (1.0 / 120.0)))));
    return select(1.0 - exp(-t), series, t < 0.125);
}
