// What every kind of scatter reads.
//
// The kernel has left each row's position in scratch column `params.scratch_column` of scratch, followed by its columns
// for each derivative, already multiplied by the gradients' factor. `at` is a `feed_row`.

fn fed_position(at: u32) -> vec4f {
    return scratch[params.scratch_start + scratch_index(params.scratch_columns, params.scratch_column, at)];
}

fn fed_gradient(at: u32, derivative: u32, column: u32) -> f32 {
    let scratch_column = params.scratch_column + 1u + derivative * (($COLUMNS + 3u) / 4u) + column / 4u;
    return scratch[params.scratch_start + scratch_index(params.scratch_columns, scratch_column, at)][column % 4u];
}
