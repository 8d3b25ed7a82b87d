// The page's end of a worker. Each model has its own, so closing it frees all memory, and a crash spoils no other.

/** @import { Calls, Events, Failure, Message } from "./types" */

export class Link {
    /** @type {{ [E in keyof Events]?: (detail: Events[E]) => void }} */
    on = {};
    #worker = new Worker(new URL("worker.js", import.meta.url), { type: "module" });
    /** @type {Map<number, { resolve: (result: never) => void, reject: (error: Failure) => void }>} */
    #waiting = new Map();
    #calls = 0;
    /** @type {Failure | undefined} */
    #end;

    constructor() {
        this.#worker.onerror = (event) => {
            // The worker tells of its own errors, unless it has not loaded.
            if (!event.message) this.#crash({ name: "load", message: "The page could not load all of its files." });
        };
        this.#worker.onmessage = (/** @type {MessageEvent<Message>} */ { data }) => {
            if (this.#end) return;
            if ("event" in data) {
                if (data.event === "crashed") this.#crash(/** @type {Failure} */ (data.detail));
                else this.on[data.event]?.(/** @type {never} */ (data.detail));
                return;
            }
            const caller = this.#waiting.get(data.id);
            this.#waiting.delete(data.id);
            if (data.error) caller?.reject(data.error);
            else caller?.resolve(/** @type {never} */ (data.result));
        };
    }

    get isOpen() {
        return !this.#end;
    }

    /** @type {<C extends keyof Calls>(call: C, ...parameters: Parameters<Calls[C]>) => Promise<Awaited<ReturnType<Calls[C]>>>} */
    call(call, ...parameters) {
        return new Promise((resolve, reject) => {
            if (this.#end) return reject(this.#end);
            this.#waiting.set(++this.#calls, { resolve, reject });
            this.#worker.postMessage({ id: this.#calls, call, parameters });
        });
    }

    /** Ends the worker, and fails every call. @param {Failure} cause */
    close(cause = { name: "closed", message: "The model has been closed." }) {
        this.#end ??= cause;
        this.#worker.terminate();
        for (const { reject } of this.#waiting.values()) reject(this.#end);
    }

    /** @param {Failure} cause */
    #crash(cause) {
        this.close(cause);
        this.on.crashed?.(cause);
    }
}
