// Blends each ray's samples front to back, or finds the gradient of that.
//
// A lane group owns a ray, and takes as many of its samples at a time as it has members.

const WIDTH = $WIDTH;

// The thickness and the channels of a span's sample, or zeros past its end.
fn load_sample(span: vec2u, index: u32) -> array<f32, WIDTH> {
    var sample = array<f32, WIDTH>();
    if index < span.y {
        #if VECTORS
            #repeat part $PARTS
                let four = values[params.values_at + (span.x + index) * $PARTS + part];
                #repeat column 4u
                    sample[4u * part + column] = four[column];
                #end
            #end
        #else
            #repeat column $WIDTH
                sample[column] = values[params.values_at + (span.x + index) * WIDTH + column];
            #end
        #endif
    }
    return sample;
}

#if BACKWARD
#if COMPACTS
    const STRIDE = WIDTH + 1u;
#else
    const STRIDE = WIDTH;
#endif

fn store_gradient(index: u32, row: array<u32, WIDTH>) {
    #if VECTOR_GRADIENTS
        let at = params.d_values_at + index * $PARTS;
        #repeat part $PARTS
            d_values[at + part] = vec4u(row[4u * part], row[4u * part + 1u], row[4u * part + 2u], row[4u * part + 3u]);
        #end
    #else
        #repeat column $WIDTH
            d_values[params.d_values_at + index * STRIDE + column] = row[column];
        #end
    #endif
}

fn composite(ray: u32, is_live: bool, whole: vec2u) {
    #if COMPACTS
        let wanted = kept[params.kept_at + ray];
    #else
        let wanted = vec2u(whole.x, kept[params.kept_at + ray]);
    #endif
    let destination = cut_span(wanted, params.d_values_words / STRIDE);
    let span = vec2u(whole.x, min(whole.y, destination.y));
    var gradient: array<f32, WIDTH>;
    // Σ wⱼ · sⱼ over the samples that are still to come.
    var behind = 0.0;
    #repeat column $WIDTH
        gradient[column] = d_blends[params.d_blends_at + ray * WIDTH + column];
        behind += gradient[column] * blends[params.blends_at + ray * WIDTH + column];
    #end
    var depth = 0.0;
    for (var first = 0u; any_lane_group(first < span.y); first += LANES) {
        let index = first + member;
        var sample = load_sample(span, index);
        let thickness = clamp_thickness(sample[0]);
        let depths = prefix(thickness);
        let weight = exp(-(depth + depths.before)) * opacity(thickness);
        sample[0] = 1.0;
        var shade = 0.0;
        #repeat column $WIDTH
            shade += gradient[column] * sample[column];
        #end
        let shades = prefix(weight * shade);
        if index < span.y {
            let passed = exp(-(depth + depths.before + thickness));
            let own = passed * shade - (behind - shades.before - weight * shade);
            var row: array<u32, WIDTH>;
            #repeat column $WIDTH
                row[column] = to_bits(select(weight * gradient[column], own, column == 0u));
            #end
            store_gradient(destination.x + index, row);
            #if COMPACTS
                d_values[params.d_values_at + (destination.x + index) * STRIDE + WIDTH] = span.x + index;
            #endif
        }
        depth += depths.total;
        behind -= shades.total;
    }
    #if CLEARS
        clear(vec2u(whole.x + span.y, whole.y - span.y));
    #endif
}
#else
fn composite(ray: u32, is_live: bool, span: vec2u) {
    var blend = array<f32, WIDTH>();
    var count = 0u;
    // The bits of the largest value met, which for NaN are above those of infinity.
    var magnitude = 0u;
    var depth = 0.0;
    for (var first = 0u; any_lane_group(first < span.y && exp(-depth) >= params.cutoff); first += LANES) {
        var sample = load_sample(span, first + member);
        let thickness = clamp_thickness(sample[0]);
        let depths = prefix(thickness);
        let transmittance = exp(-(depth + depths.before));
        if first + member < span.y && transmittance >= params.cutoff {
            let weight = transmittance * opacity(thickness);
            #repeat column $WIDTH
                magnitude = max(magnitude, to_bits(sample[column]) & 0x7fffffffu);
            #end
            sample[0] = 1.0;
            #repeat column $WIDTH
                blend[column] += weight * sample[column];
            #end
            count = first + member + 1u;
        }
        depth += depths.total;
    }
    #repeat column $WIDTH
        let total = prefix(blend[column]).total;
        if is_live && member == column % LANES {
            blends[params.blends_at + ray * WIDTH + column] = total;
        }
    #end
    if magnitude > INFINITY_BITS {
        met_nan[params.met_nan_at] = 1u;
    }
    let total = lane_group_max(count);
    if is_live && member == 0u {
        kept[params.kept_at + ray] = total;
    }
}
#endif

#if CLEARS
fn clear(rows: vec2u) {
    let span = cut_span(rows, params.d_values_words / WIDTH);
    for (var first = 0u; any_lane_group(first < span.y); first += LANES) {
        if first + member < span.y {
            store_gradient(span.x + first + member, array<u32, WIDTH>());
        }
    }
}
#endif

// The rays. After them come any rows to clear past the last span, in runs.
fn items() -> u32 {
    var count = live_rows();
    #if CLEARS
        let rest = cut_span(vec2u(last_end[params.last_end_at], 0xffffffffu), params.d_values_words / WIDTH);
        count += (rest.y + $CLEARED_ROWS - 1u) / $CLEARED_ROWS;
    #endif
    return count;
}

fn visit(item: u32, is_live: bool) {
    let is_ray = item < live_rows();
    let ray = select(0u, item, is_ray);
    let span = cut_span(spans[params.spans_at + ray], params.values_words / WIDTH);
    composite(ray, is_live, select(vec2u(), span, is_live && is_ray));
    #if CLEARS
        let run = vec2u(last_end[params.last_end_at] + (item - live_rows()) * $CLEARED_ROWS, $CLEARED_ROWS);
        clear(select(vec2u(), run, is_live && !is_ray));
    #endif
}
