// Carries y = factor · y + term along each ray.
//
// A lane group owns one channel of one ray, and takes as many of its samples at a time as it has members. A step is a
// factor and a term.

const NO_STEP = vec2f(1.0, 0.0);

fn chain(earlier: vec2f, later: vec2f) -> vec2f {
    return vec2f(later.x * earlier.x, later.x * earlier.y + later.y);
}

fn items() -> u32 {
    return live_rows() * params.channels;
}

fn visit(item: u32, is_live: bool) {
    let span = select(vec2u(), cut_span(spans[params.spans_at + item / params.channels], params.samples), is_live);
    let channel = item % params.channels;
    var y = params.start;
    for (var first = 0u; any_lane_group(first < span.y); first += LANES) {
        let index = first + member;
        let sample = span.x + select(index, span.y - 1u - index, params.reversed != 0u);
        // The steps of the earlier members, and of all.
        var before = NO_STEP;
        var whole = NO_STEP;
        if index < span.y {
            let at = params.values_at + sample * params.stride + channel;
            whole.y = values[at];
#if AFFINE
            whole.x = values[at + params.channels];
#endif
        }
        for (var bit = 1u; bit < LANES; bit *= 2u) {
            let other = vec2f(from_bits(partner(to_bits(whole.x), bit)), from_bits(partner(to_bits(whole.y), bit)));
            let is_later = (member & bit) != 0u;
            before = select(before, chain(other, before), is_later);
            whole = chain(select(whole, other, is_later), select(other, whole, is_later));
        }
#if PARTIALS
        if index < span.y {
            partials[params.partials_at + sample * params.channels + channel] = before.x * y + before.y;
        }
#endif
        y = whole.x * y + whole.y;
    }
    if is_live && member == 0u {
        totals[params.totals_at + item] = y;
    }
}
