// The training page: which model is open, and what can be done with it.

/** @import { Choices, Dropped, Failure } from "./types" */
/** @import { Shot } from "./viewer/types" */
/** @import { FieldView } from "./viewer/viewer.js" */
import { nameOf, watchFiles } from "./files.js";
import { Link } from "./link.js";
import { Panel } from "./panel.js";
import { download, element, explain } from "./viewer/browser.js";
import "./viewer/viewer.js";

/** The failures after which a worker is of no more use. */
const FATAL = ["device", "memory"];

const view = /** @type {FieldView} */ (element("view"));
const [pause, saveModel, saveMesh] = ["pause", "model", "mesh"].map(
    (id) => /** @type {HTMLButtonElement} */ (element(id)),
);

/**
 * @typedef {object} Run
 * @property {Link} link
 * @property {string} stem Of the files that are saved.
 * @property {"training" | "paused" | "over"} state
 * @property {boolean} hasSurface
 * @property {number} steps
 * @property {number} savedSteps The demo's training is not worth asking about, so it has infinitely many.
 * @property {{ model: Blob, steps: number }} [copy]
 */

/** What is shown. It stays until another has opened. @type {Run | undefined} */
let current;
/** @type {Link | undefined} */
let opening;

const isUnsaved = () => current !== undefined && current.steps > current.savedSteps;

/** @type {(text: string) => void} */
const setStatus = (text) => element("status").replaceChildren(...(text ? [text] : []));

/** @type {(text: string) => HTMLElement} */
const note = (text) => Object.assign(document.createElement("li"), { textContent: text });

function update() {
    const isAlive = current?.link.isOpen ?? false;
    pause.textContent = current?.state === "paused" ? "Resume" : "Pause";
    pause.disabled = !isAlive || current?.state === "over";
    saveModel.disabled = !isAlive && !current?.copy;
    saveMesh.disabled = !isAlive || !current?.hasSurface;
    view.isTraining = isAlive && current?.state === "training";
}

/** The address can have the command's `steps` or `seconds`, `batch`, `seed`, and `config` as JSON. @returns {Choices} */
function choices() {
    const given = [...new URLSearchParams(location.search)].filter(([key]) =>
        /^(steps|seconds|batch|seed|config)$/.test(key),
    );
    const chosen = Number(/** @type {HTMLSelectElement} */ (element("seconds")).value);
    const {
        steps,
        seconds = chosen,
        ...rest
    } = Object.fromEntries(given.map(([key, text]) => [key, JSON.parse(text)]));
    return { budget: steps === undefined ? { seconds } : { steps }, ...rest };
}

/** Opens these files, or the demo. @param {Promise<Dropped[]>} [chosen] */
async function open(chosen) {
    const [link, notes, interrupted] = [
        new Link(),
        /** @type {HTMLElement[]} */ ([]),
        current?.state === "training" && current,
    ];
    opening?.close();
    opening = link;
    link.on = { status: setStatus, warning: (text) => notes.push(note(text)) };
    element("failure").hidden = true;
    if (interrupted) setState(interrupted, "paused");
    try {
        const files = await chosen;
        const { subject, kind } = await link.call("open", files, choices());
        const name = files ? nameOf(files) : "still life";
        /** @type {Run} */
        const run = {
            link,
            stem: name.replace(/(.)\.\w+$/, "$1"),
            state: "over",
            hasSurface: !("samples" in subject),
            steps: 0,
            savedSteps: files ? 0 : Infinity,
        };
        current?.link.close();
        current = run;
        element("name").textContent = files ? name : "A still life, from photos";
        element("notes").replaceChildren(...notes);
        follow(run, new Panel(kind));
        setStatus("Compiling…");
        let isFirst = true;
        const render = async (/** @type {Shot} */ shot) => {
            const rendered = await link.call("render", shot);
            if (isFirst && !opening) setStatus("");
            isFirst = false;
            return rendered;
        };
        view.show({ subject, render }).catch((error) => fail(run, error));
        if (kind !== "model") setState(run, "training");
    } catch (error) {
        link.close();
        if (opening !== link) return;
        setStatus("");
        explain(/** @type {Failure} */ (error));
        if (interrupted) setState(interrupted, "training");
    }
    opening = undefined;
    update();
}

/** @type {(run: Run, panel: Panel) => void} */
function follow(run, panel) {
    run.link.on = {
        warning: (text) => element("notes").append(note(text)),
        psnr: (psnr) => panel.addPsnr(psnr),
        progress(progress) {
            panel.addProgress(progress);
            run.steps = progress.steps;
            if (progress.finished) run.state = "over";
            update();
        },
        copy(model) {
            run.copy = { model, steps: run.steps };
        },
        stopped(error) {
            run.state = "over";
            fail(run, error);
        },
        crashed: (error) => fail(run, error),
    };
}

/** @type {(run: Run, state: "training" | "paused") => void} */
function setState(run, state) {
    if (!run.link.isOpen) return;
    run.state = state;
    run.link.call("setTraining", state === "training").catch((error) => fail(run, error));
    update();
}

/** @type {(run: Run, error: Failure) => void} */
function fail(run, error) {
    if (run !== current) return;
    if (FATAL.includes(error.name)) run.link.close(error);
    const isRescued = !run.link.isOpen && run.copy;
    if (!opening) setStatus("");
    explain(error, isRescued ? `First save the model, which is kept as it was at step ${run.copy?.steps}.` : "");
    update();
}

/** @type {(button: HTMLButtonElement, status: string, work: (run: Run) => Promise<void>) => void} */
function onPress(button, status, work) {
    button.onclick = async () => {
        const run = current;
        if (!run) return;
        setStatus(status);
        await work(run).catch((error) => fail(run, error));
        if (!opening) setStatus("");
    };
}

onPress(pause, "", async (run) => setState(run, run.state === "paused" ? "training" : "paused"));
onPress(saveMesh, "Finding the surface…", async (run) => download(await run.link.call("mesh"), `${run.stem}.glb`));
onPress(saveModel, "Saving…", async (run) => {
    const model = run.link.isOpen || !run.copy ? await run.link.call("model") : run.copy.model;
    download(model, `${run.stem}.safetensors`);
    run.savedSteps = Math.max(run.savedSteps, run.steps);
});

element("dismiss").onclick = () => element("failure").toggleAttribute("hidden", true);
addEventListener("beforeunload", (event) => {
    if (isUnsaved()) event.preventDefault();
});
watchFiles((files) => {
    if (!isUnsaved() || confirm("The model has not been saved. Replace it?")) open(files);
});
open();
