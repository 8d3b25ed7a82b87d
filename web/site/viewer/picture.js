// How large a picture the device has time for, and how its pixels are shown.

/** @import { Pair, Shot } from "./types" */
import { clamp } from "./vectors.js";

/** Those of a pixel: red, green, blue, alpha and distance. */
export const COLUMNS = 5;

/** The longest that the device should be deaf to the pointer, in seconds. */
const SLICE = 0.05;

/** Fewer pixels show nothing, and cost about as much. */
const MIN_PIXELS = 48 * 36;

/** The most that one picture changes the estimate by, since one that compiled a shader says little about the next. */
const MAX_CHANGE = 4;

/** A running estimate of the pixels that are rendered in a slice of time. */
export class Resolution {
    #pixels = MIN_PIXELS;

    /** The largest size up to `full`, and of its shape, that takes so many slices. @type {(full: Pair, slices: number) => Pair} */
    size([width, height], slices) {
        const scale = Math.sqrt((slices * this.#pixels) / (width * height));
        // Nearly all is not worth the blur, nor a second pass.
        return scale > 0.9 ? [width, height] : [Math.ceil(width * scale), Math.ceil(height * scale)];
    }

    /** How many rows of this width take a slice: whole tiles of the renderer's. @param {number} width */
    rows(width) {
        return 8 * Math.ceil(this.#pixels / width / 8);
    }

    /**
     * Learns from a picture. An empty one is no promise for the next, which may turn back to the subject.
     * @param {Float32Array} pixels
     * @param {number} seconds
     */
    record(pixels, seconds) {
        const area = pixels.length / COLUMNS;
        let covered = 0;
        for (let at = 3; at < pixels.length; at += COLUMNS) covered += Number(pixels[at] > 0);
        const most = 50 * covered < area ? this.#pixels : Math.min(this.#pixels, area) * MAX_CHANGE;
        this.#pixels = Math.max(Math.min((area * SLICE) / seconds, most), this.#pixels / MAX_CHANGE, MIN_PIXELS);
    }
}

/** The part of a shot that is so many `rows` high, from row `top` down. @type {(shot: Shot, top: number, rows: number) => Shot} */
export function band(shot, top, rows) {
    const { size, principal } = shot.camera;
    const height = Math.min(rows, size[1] - top);
    return {
        ...shot,
        camera: { ...shot.camera, size: [size[0], height], principal: [principal[0], principal[1] - top] },
    };
}

/**
 * The image of these `pixels`: of their colours, or of their depth from white to dark over the distances in view.
 * @type {(pixels: Float32Array, size: Pair, isDepth: boolean) => ImageData}
 */
export function develop(pixels, size, isDepth) {
    const [image, [near, far]] = [new ImageData(...size), isDepth ? depthRange(pixels) : [0, 0]];
    const bytes = image.data;
    for (let from = 0, to = 0; from < pixels.length; from += COLUMNS, to += 4) {
        const alpha = pixels[from + 3];
        const grey = 1 - 0.8 * clamp((pixels[from + 4] - near) / (far - near || 1), 0, 1);
        for (let channel = 0; channel < 3; channel++) {
            bytes[to + channel] = 255 * (isDepth ? grey : pixels[from + channel] / alpha);
        }
        bytes[to + 3] = 255 * alpha;
    }
    return image;
}

/** Without the few nearest and farthest, which are strays. @type {(pixels: Float32Array) => Pair} */
function depthRange(pixels) {
    const stride = COLUMNS * Math.ceil(pixels.length / COLUMNS / 20_000);
    const depths = [];
    for (let at = 0; at < pixels.length; at += stride) if (pixels[at + 3] > 0.1) depths.push(pixels[at + 4]);
    const sorted = Float32Array.from(depths).sort();
    return [sorted[Math.floor(0.02 * sorted.length)] ?? 0, sorted[Math.floor(0.98 * sorted.length)] ?? 0];
}
