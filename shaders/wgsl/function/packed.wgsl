// `parameters.wgsl` for a compact model: networks in f16, and grids as runs of codes. hashfield's docs/export.md has
// their format. The calling thread works alone, and decodes only what it reads.

@group(0) @binding(0) var<storage, read> parameters: array<u32, $WORDS>;

struct Run {
    first_word: u32,
    bits: u32,
    low: f32,
    increment: f32,
}

fn parameter(index: u32) -> f32 {
    let pair = unpack2x16float(parameters[index / 2u]);
    return select(pair.x, pair.y, index % 2u == 1u);
}

// 32 codes fill `bits` words exactly, so no product overflows. The second word is shifted twice, as by 32 it cannot be.
fn decode(run: Run, index: u32) -> f32 {
    let bit = index % 32u * run.bits;
    let word = run.first_word + index / 32u * run.bits + bit / 32u;
    let code = (parameters[word] >> (bit % 32u)) | ((parameters[word + 1u] << 1u) << (31u - bit % 32u));
    return run.low + run.increment * f32(code & ((1u << run.bits) - 1u));
}
