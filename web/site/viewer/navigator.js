// The camera that the pointer moves. Offsets on the screen are in pixels, right and down.

/** @import { Camera, Pair, Pose, Subject, Vector } from "./types" */
import { clamp, cross, dot, plus, scaled, turned, unitOr } from "./vectors.js";

/** How close the line of sight gets to straight up or down, in radians. */
const POLE = 0.02;

/** The distance stays within this factor of the subject's size, either way. */
const ZOOM_RANGE = 1e3;

/** A pinhole camera that turns about a point in front of it. */
export class Navigator {
    /** The view's size. @type {Pair} */
    size = [1, 1];
    /** @type {Pose["axes"]} */
    #axes = [
        [1, 0, 0],
        [0, 1, 0],
        [0, 0, 1],
    ];
    /** @type {Vector} */
    #up = [0, -1, 0];
    /** @type {Vector} */
    #center;
    #side;
    /** @type {Vector} */
    #pivot;
    #distance;
    /** The part of the image plane that the view must hold. @type {Pair} */
    #frame;

    /** Squarely in front of a picture, or at the first camera of an orbit. @param {Subject} subject */
    constructor(subject) {
        if ("samples" in subject) {
            const [width, height] = subject.samples;
            this.#center = this.#pivot = [width / 2, height / 2, 0];
            this.#side = this.#distance = Math.max(width, height);
            this.#frame = [width / this.#side, height / this.#side];
            return;
        }
        this.#center = this.#pivot = subject.center;
        this.#side = this.#distance = subject.side;
        this.#frame = [1, 1];
        const [[right, down], [otherRight]] = subject.orbit.map((camera) => camera.pose.axes);
        const vertical = unitOr(cross(right, otherRight), down);
        this.#up = scaled(vertical, dot(vertical, down) > 0 ? -1 : 1);
        this.lookThrough(subject.orbit[0]);
    }

    /** Takes a camera's place and its field of view, as far as a pinhole can. @param {Camera} camera */
    lookThrough({ size, focal, pose: { axes, position } }) {
        this.#axes = axes;
        this.#frame = [size[0] / focal[0], size[1] / focal[1]];
        this.#distance = Math.max(dot(plus(this.#center, position, -1), axes[2]), 0.05 * this.#side);
        this.#pivot = plus(position, axes[2], this.#distance);
    }

    get #focal() {
        return Math.min(this.size[0] / this.#frame[0], this.size[1] / this.#frame[1]);
    }

    /** Turns the subject with a drag, by half a turn over the view, and never over a pole. @param {Pair} drag */
    orbit([right, down]) {
        const [[x, y, z], turn] = [this.#axes, Math.PI / Math.min(...this.size)];
        const fromUp = Math.acos(clamp(dot(z, this.#up), -1, 1));
        const tilt = clamp(fromUp + turn * down, Math.min(POLE, fromUp), Math.max(Math.PI - POLE, fromUp)) - fromUp;
        // In a mirrored frame, every turn is the other way round.
        const [level, pan] = [unitOr(cross(z, this.#up), x), -turn * right * Math.sign(dot(cross(x, y), z))];
        const moved = (/** @type {Vector} */ axis) => turned(turned(axis, level, -tilt), this.#up, pan);
        this.#axes = [moved(x), moved(y), moved(z)];
    }

    /** Moves what is at the pivot's distance with a drag. @param {Pair} drag */
    pan([right, down]) {
        const [[x, y], pixel] = [this.#axes, this.#distance / this.#focal];
        this.#pivot = plus(plus(this.#pivot, x, -right * pixel), y, -down * pixel);
    }

    /**
     * Magnifies. What is at the pivot's distance, and `fixed` away from the view's middle, stays there.
     * @param {number} factor
     * @param {Pair} fixed
     */
    zoom(factor, fixed) {
        this.pan([-fixed[0], -fixed[1]]);
        this.#distance = clamp(this.#distance / factor, this.#side / ZOOM_RANGE, this.#side * ZOOM_RANGE);
        this.pan(fixed);
    }

    /** The view with so many pixels. @type {(size: Pair) => Camera} */
    camera([width, height]) {
        return {
            size: [width, height],
            focal: [(this.#focal * width) / this.size[0], (this.#focal * height) / this.size[1]],
            principal: [width / 2, height / 2],
            lens: "pinhole",
            pose: { axes: this.#axes, position: plus(this.#pivot, this.#axes[2], -this.#distance) },
        };
    }
}
