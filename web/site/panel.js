// The figures and the curves of a training run.

/** @import { Progress } from "./types" */
/** @import { Pair } from "./viewer/types" */
import { element } from "./viewer/browser.js";

/** About how many points a curve keeps. */
const MAX_POINTS = 400;

export class Panel {
    /** Each point is a step and a value. @type {Record<"losses" | "psnrs", Pair[]>} */
    #curves = { losses: [], psnrs: [] };
    #steps = 0;

    /** For an input of this kind. @param {string} kind */
    constructor(kind) {
        element("training").hidden = kind === "model";
        element("score").hidden = kind === "mesh";
        element("scored").textContent = kind === "photos" ? "Held-out PSNR" : "PSNR";
        element("fraction").setAttribute("value", "0");
        for (const id of ["steps", "loss", "psnr"]) element(id).textContent = "–";
        this.#draw();
    }

    /** @param {Progress} progress */
    addProgress({ steps, fraction, loss }) {
        this.#steps = steps;
        element("fraction").setAttribute("value", `${fraction}`);
        element("steps").textContent = steps.toLocaleString("en");
        if (!(loss > 0)) return;
        element("loss").textContent = loss.toPrecision(3);
        this.#add("losses", Math.log(loss));
    }

    /** @param {number} psnr */
    addPsnr(psnr) {
        element("psnr").textContent = `${psnr.toFixed(2)} dB`;
        if (Number.isFinite(psnr)) this.#add("psnrs", psnr);
    }

    /** @type {(curve: "losses" | "psnrs", value: number) => void} */
    #add(curve, value) {
        const points = this.#curves[curve];
        if (this.#steps - (points.at(-1)?.[0] ?? -Infinity) > this.#steps / MAX_POINTS)
            points.push([this.#steps, value]);
        if (points.length > 2 * MAX_POINTS) this.#curves[curve] = points.filter((_, index) => index % 2 === 0);
        this.#draw();
    }

    #draw() {
        for (const [id, points] of Object.entries(this.#curves)) {
            const values = points.map(([, value]) => value);
            const [least, most] = [Math.min(...values), Math.max(...values)];
            const place = (/** @type {Pair} */ [step, value]) => [
                step / (this.#steps || 1),
                (most - value) / (most - least || 1),
            ];
            element(id).setAttribute(
                "points",
                points
                    .flatMap(place)
                    .map((share) => 100 * share)
                    .join(" "),
            );
        }
    }
}
