/** @import { Vector } from "./types" */

/** @type {(a: Vector, b: Vector) => number} */
export const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];

/** @type {(a: Vector, b: Vector) => Vector} */
export const cross = (a, b) => [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]];

/** @type {(a: Vector, factor: number) => Vector} */
export const scaled = (a, factor) => [factor * a[0], factor * a[1], factor * a[2]];

/** `a` plus a multiple of `b`. @type {(a: Vector, b: Vector, factor?: number) => Vector} */
export const plus = (a, b, factor = 1) => [a[0] + factor * b[0], a[1] + factor * b[1], a[2] + factor * b[2]];

/** @type {(a: Vector, otherwise: Vector) => Vector} */
export const unitOr = (a, otherwise) => (Math.hypot(...a) > 1e-3 ? scaled(a, 1 / Math.hypot(...a)) : otherwise);

/** About a unit axis. @type {(a: Vector, axis: Vector, angle: number) => Vector} */
export function turned(a, axis, angle) {
    const [cos, sin] = [Math.cos(angle), Math.sin(angle)];
    return plus(plus(scaled(a, cos), cross(axis, a), sin), axis, dot(axis, a) * (1 - cos));
}

/** @type {(value: number, least: number, most: number) => number} */
export const clamp = (value, least, most) => Math.min(Math.max(value, least), most);
