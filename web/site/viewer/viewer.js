// The element that shows a model, in the training page and in an exported one.

/** @import { Camera, Pair, Shot, Source } from "./types" */
import { Navigator } from "./navigator.js";
import { band, COLUMNS, develop, Resolution } from "./picture.js";

/** The most pixels along a side. */
const MAX_SIDE = 2048;

/** The slices that a picture of a model in training takes, and the rest that follows it, over the picture's time. */
const TRAINING_SLICES = 2;
const TRAINING_RATIO = 3;

/** What an arrow key drags by, in pixels. @type {Record<string, Pair>} */
const ARROWS = { ArrowLeft: [-30, 0], ArrowRight: [30, 0], ArrowUp: [0, -30], ArrowDown: [0, 30] };

const PARTS = `
<canvas tabindex="0" role="img" aria-label="The model. Drag or use the arrow keys to move, and scroll, pinch or use + and - to zoom."></canvas>
<form hidden>
    <fieldset name="layers" aria-label="Layer">
        <label><input type="radio" name="layer" value="color" checked>Colour</label>
        <label><input type="radio" name="layer" value="depth">Depth</label>
        <label><input type="radio" name="layer" value="normals">Normals</label>
    </fieldset>
    <fieldset name="slices"><label>Slice <input type="range" name="slice" max="1" step="any" value="0.5"></label></fieldset>
    <fieldset name="times"><label>Time <input type="range" name="time" max="1" step="any" value="0.5"></label></fieldset>
    <button type="reset">Reset</button>
</form>`;

/**
 * A picture follows the pointer with as many pixels as there is time for, and sharpens once the camera and the model rest.
 * It is `aria-busy` until it is sharp.
 */
export class FieldView extends HTMLElement {
    #parts = document.createRange().createContextualFragment(PARTS);
    #canvas = /** @type {HTMLCanvasElement} */ (this.#parts.querySelector("canvas"));
    #form = /** @type {HTMLFormElement} */ (this.#parts.querySelector("form"));
    /** @type {Source | undefined} */
    #source;
    #navigator = new Navigator({ samples: [1, 1] });
    /** Where each pointer is that is down, from the view's middle. @type {Map<number, Pair>} */
    #pointers = new Map();
    #isTraining = false;
    /** Whether the picture in the making is no longer wanted. */
    #isStale = false;
    #wake = () => {};

    connectedCallback() {
        this.append(this.#parts);
        new ResizeObserver(() => this.#invalidate()).observe(this);
        this.#form.oninput = () => this.#invalidate();
        this.#form.onreset = () => {
            if (this.#source) this.#navigator = new Navigator(this.#source.subject);
            this.#invalidate();
            // The controls get their first values only after this event.
            setTimeout(() => this.#invalidate());
        };
        const canvas = this.#canvas;
        canvas.onpointerdown = (event) => {
            canvas.setPointerCapture(event.pointerId);
            this.#pointers.set(event.pointerId, this.#place(event));
        };
        canvas.onpointerup = canvas.onpointercancel = (event) => this.#pointers.delete(event.pointerId);
        canvas.onpointermove = (event) => this.#follow(event);
        canvas.oncontextmenu = (event) => event.preventDefault();
        canvas.onwheel = (event) => {
            event.preventDefault();
            // A touchpad's pinch comes as small steps with the control key.
            const pixels = event.deltaY * (event.deltaMode ? 30 : 1) * (event.ctrlKey ? 5 : 1);
            this.#navigator.zoom(Math.exp(-0.002 * pixels), this.#place(event));
            this.#invalidate();
        };
        canvas.onkeydown = (event) => {
            const factor = { "+": 1.25, "=": 1.25, "-": 0.8 }[event.key];
            if (event.ctrlKey || event.metaKey || event.altKey || !(factor || event.key in ARROWS)) return;
            event.preventDefault();
            if (factor) this.#navigator.zoom(factor, [0, 0]);
            else this.#drag(ARROWS[event.key], event.shiftKey);
            this.#invalidate();
        };
    }

    /** Whether the model keeps changing. @param {boolean} isTraining */
    set isTraining(isTraining) {
        if (isTraining !== this.#isTraining) this.#invalidate();
        this.#isTraining = isTraining;
    }

    /** @param {Camera} camera */
    lookThrough(camera) {
        this.#navigator.lookThrough(camera);
        this.#invalidate();
    }

    /** Shows a model until it is given another, or rendering fails. @param {Source} source */
    async show(source) {
        const { subject } = source;
        const [axes, spatial] = "samples" in subject ? [subject.samples.length, undefined] : [0, subject];
        const form = this.#form;
        this.#source = source;
        form.reset();
        form.hidden = false;
        form.layers.hidden = !spatial;
        form.slices.hidden = axes < 3;
        form.times.hidden = axes < 4 && !spatial?.moves;
        this.#canvas.getContext("2d")?.reset();

        const resolution = new Resolution();
        for (let slices = 1; source === this.#source; ) {
            if (this.#isStale) slices = 1;
            this.#isStale = false;
            const full = this.#fullSize();
            const size = resolution.size(full, slices);
            const seconds = await this.#paint(source, resolution, size, slices);
            if (this.#isStale || source !== this.#source) continue;
            if (this.#isTraining) {
                slices = TRAINING_SLICES;
                await this.#rest(TRAINING_RATIO * seconds);
            } else if (size[0] < full[0] || size[1] < full[1]) {
                slices *= 4;
            } else {
                this.ariaBusy = "false";
                await this.#rest();
            }
        }
    }

    /**
     * Renders a picture that takes so many `slices`, and says how long it took. A long one comes in bands, and can be given up.
     * @type {(source: Source, resolution: Resolution, size: Pair, slices: number) => Promise<number>}
     */
    async #paint(source, resolution, size, slices) {
        const { layer, time, slice } = this.#form;
        const [isDepth, normals] = [layer.value === "depth", layer.value === "normals"];
        /** @type {Shot} */
        const shot = { camera: this.#navigator.camera(size), normals, time: +time.value, slice: +slice.value };
        const [width, height] = size;
        const rows = slices > TRAINING_SLICES ? resolution.rows(width) : height;
        const pixels = new Float32Array(COLUMNS * width * height);
        let seconds = 0;
        for (let top = 0; top < height; top += rows) {
            if (top > 0 && this.#isStale) return seconds;
            const rendered = await source.render(band(shot, top, rows));
            if (source !== this.#source) return seconds;
            pixels.set(rendered.pixels, COLUMNS * width * top);
            seconds += rendered.seconds;
        }
        resolution.record(pixels, seconds);
        const backdrop = "backdrop" in source.subject && !isDepth && !normals && source.subject.backdrop;
        const canvas = Object.assign(this.#canvas, { width, height });
        canvas.style.background = backdrop ? `rgb(${backdrop})` : "";
        canvas.getContext("2d")?.putImageData(develop(pixels, size, isDepth), 0, 0);
        return seconds;
    }

    /** @returns {Pair} */
    #fullSize() {
        const [width, height] = this.#navigator.size;
        const scale = Math.min(devicePixelRatio, 2, MAX_SIDE / Math.max(width, height));
        return [Math.max(Math.floor(width * scale), 1), Math.max(Math.floor(height * scale), 1)];
    }

    /** Until something changes, or for so many seconds. @type {(seconds?: number) => Promise<void>} */
    #rest(seconds) {
        return new Promise((resolve) => {
            this.#wake = resolve;
            if (seconds !== undefined) setTimeout(resolve, 1000 * seconds);
        });
    }

    #invalidate() {
        this.#navigator.size = [Math.max(this.clientWidth, 1), Math.max(this.clientHeight, 1)];
        this.#isStale = true;
        this.ariaBusy = "true";
        this.#wake();
    }

    /** @type {(event: MouseEvent) => Pair} */
    #place(event) {
        const { x, y, width, height } = this.getBoundingClientRect();
        return [event.clientX - x - width / 2, event.clientY - y - height / 2];
    }

    /** @type {(drag: Pair, pans: boolean) => void} */
    #drag(drag, pans) {
        if (pans || !this.#source || "samples" in this.#source.subject) this.#navigator.pan(drag);
        else this.#navigator.orbit(drag);
    }

    /** One pointer drags. Two pinch, and pan with the point between them. @param {PointerEvent} event */
    #follow(event) {
        const [from, to] = [this.#pointers.get(event.pointerId), this.#place(event)];
        if (!from) return;
        this.#pointers.set(event.pointerId, to);
        const other = [...this.#pointers.values()].find((place) => place !== to);
        if (other) {
            const gap = (/** @type {Pair} */ place) => Math.hypot(place[0] - other[0], place[1] - other[1]) || 1;
            this.#navigator.pan([(to[0] - from[0]) / 2, (to[1] - from[1]) / 2]);
            this.#navigator.zoom(gap(to) / gap(from), [(to[0] + other[0]) / 2, (to[1] + other[1]) / 2]);
        } else {
            this.#drag([to[0] - from[0], to[1] - from[1]], event.shiftKey || event.buttons > 1);
        }
        this.#invalidate();
    }
}

customElements.define("field-view", FieldView);
