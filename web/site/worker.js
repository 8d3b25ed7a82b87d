// Owns the engine and one model. It takes turns between the page's requests and training.

/** @import { Calls, Events, Failure, Progress, Request, Settings } from "./types" */
import load, { Gpu, Input, listen, Session } from "./engine/engine.js";

/** The length of a turn of training, in seconds. */
const TURN = 0.05;

/** @type {Record<"gpu" | "software", Omit<Settings, "budget"> & { meshResolution: number }>} */
const DEFAULTS = {
    gpu: { photoPixels: [2 ** 20, 2 ** 26], heldOut: 3, demo: [128, 48], meshResolution: 256 },
    software: { photoPixels: [2304, 2 ** 20], heldOut: 1, demo: [48, 32], meshResolution: 48, batch: 2 ** 11 },
};

/** The model of an image on a software adapter. Those of the other tasks shrink with their input and their budget. */
const SMALL_IMAGE = {
    encoding: { otype: "HashGrid", n_levels: 6, n_features_per_level: 2, log2_hashmap_size: 12, base_resolution: 8 },
    network: { otype: "FullyFusedMLP", n_neurons: 16, n_hidden_layers: 1 },
};

/** @type {<E extends keyof Events>(event: E, detail: Events[E]) => void} */
const tell = (event, detail) => postMessage({ event, detail });

/** @type {(error: unknown) => Failure} */
const described = (error) =>
    error instanceof Error ? { name: error.name, message: error.message } : { name: "", message: `${error}` };

/** Work that comes round again, and takes no more than a share of the time. */
class Chore {
    #due = 0;

    /**
     * @param {number} share
     * @param {number} least The seconds between two.
     * @param {() => Promise<void>} work
     */
    constructor(share, least, work) {
        this.runIfDue = async (/** @type {boolean} */ isForced) => {
            const start = performance.now();
            if (start < this.#due && !isForced) return;
            await work();
            // The first also compiles.
            const cost = this.#due ? performance.now() - start : 0;
            this.#due = performance.now() + Math.max(cost / share, 1000 * least);
        };
    }
}

/** The session reads the input's files for as long as it lives. @type {{ input: Input, session: Session, meshResolution: number }} */
let opened;
let isTraining = false;
let queue = Promise.resolve();
let isTurnQueued = false;

/** The engine takes one call at a time. @param {() => Promise<void>} work */
function enqueue(work) {
    queue = queue.then(work);
}

const chores = [
    new Chore(0.15, 0.5, async () => {
        const psnr = await opened.session.psnr();
        if (psnr !== undefined) tell("psnr", psnr);
    }),
    new Chore(0.03, 5, async () => tell("copy", await calls.model())),
];

function queueTurn() {
    if (!isTurnQueued) enqueue(train);
    isTurnQueued = true;
}

async function train() {
    try {
        /** @type {Progress} */
        const progress = JSON.parse(await opened.session.train(isTraining ? TURN : 0));
        const isLast = !isTraining || progress.finished;
        tell("progress", { ...progress, finished: false });
        for (const chore of chores) await chore.runIfDue(isLast);
        if (progress.finished) tell("progress", progress);
        isTraining &&= !isLast;
    } catch (error) {
        isTraining = false;
        tell("stopped", described(error));
    }
    isTurnQueued = false;
    if (isTraining) queueTurn();
}

/** @type {Calls} */
const calls = {
    async open(files, choices) {
        tell("status", files ? "Reading…" : "Loading…");
        await load();
        listen(
            (/** @type {string} */ text) => tell("warning", text),
            (/** @type {string} */ message) => tell("crashed", { name: "panic", message }),
        );
        const input = files
            ? Input.read(
                  files.map(([path]) => path),
                  files.map(([, blob]) => blob),
              )
            : Input.demo();
        tell("status", "Checking the graphics device…");
        const gpu = await Gpu.open();
        if (gpu.isSoftware)
            tell("warning", "the browser has no GPU for this page and imitates one, so models are small and slow");
        tell("status", files ? "Preparing the model…" : "Ray-tracing photos of a still life to learn from…");
        const defaults = DEFAULTS[gpu.isSoftware ? "software" : "gpu"];
        const config = gpu.isSoftware && input.kind === "image" ? SMALL_IMAGE : undefined;
        const session = await Session.start(gpu, input, JSON.stringify({ ...defaults, config, ...choices }));
        opened = { input, session, meshResolution: defaults.meshResolution };
        return { subject: JSON.parse(session.subject()), kind: input.kind };
    },

    // A pause gets a last turn too, without steps, for its score and its copy.
    async setTraining(wanted) {
        isTraining = wanted;
        queueTurn();
    },

    async render(shot) {
        const start = performance.now();
        const pixels = await opened.session.render(JSON.stringify(shot));
        return { pixels, seconds: (performance.now() - start) / 1000 };
    },

    model: async () => file(await opened.session.model()),
    mesh: async () => file(await opened.session.mesh(opened.meshResolution)),
};

/** @type {(bytes: Uint8Array) => Blob} */
const file = (bytes) => new Blob([/** @type {Uint8Array<ArrayBuffer>} */ (bytes)]);

addEventListener("message", (/** @type {MessageEvent<Request>} */ { data: { id, call, parameters } }) =>
    enqueue(async () => {
        try {
            postMessage({ id, result: await Reflect.apply(calls[call], calls, parameters) });
        } catch (error) {
            if (error instanceof WebAssembly.RuntimeError) crash(error);
            else postMessage({ id, error: described(error) });
        }
    }),
);

/** A panic has been told of already. The engine's only other trap is for memory that it cannot get. @param {unknown} error */
function crash(error) {
    const isMemory = error instanceof WebAssembly.RuntimeError || error instanceof RangeError;
    tell("crashed", isMemory ? { name: "memory", message: "The page has run out of memory." } : described(error));
}

addEventListener("error", (event) => crash(event.error));
addEventListener("unhandledrejection", (event) => crash(event.reason));
