// What passes between the page, its worker and the engine.

import type { Rendered, Shot, Subject } from "./viewer/types";

/** A file, and its path within what was dropped. */
export type Dropped = [string, Blob];

/** What the visitor has chosen, as the command's options of these names. */
export interface Choices {
    budget: { seconds: number } | { steps: number };
    batch?: number;
    seed?: number;
    config?: object;
}

/** As the engine's. */
export interface Settings extends Choices {
    photoPixels: [number, number];
    heldOut: number;
    demo: [number, number];
}

/** As the library's. */
export interface Progress {
    steps: number;
    fraction: number;
    finished: boolean;
    loss: number;
}

export interface Opened {
    subject: Subject;
    kind: string;
}

/** What the page can ask of the worker. Without files, it opens the demo. */
export interface Calls {
    open(files: Dropped[] | undefined, choices: Choices): Promise<Opened>;
    setTraining(isTraining: boolean): Promise<void>;
    render(shot: Shot): Promise<Rendered>;
    model(): Promise<Blob>;
    mesh(): Promise<Blob>;
}

/** An error, whose name would not survive being posted. */
export interface Failure {
    name: string;
    message: string;
}

/** What the worker says unasked. */
export interface Events {
    status: string;
    warning: string;
    progress: Progress;
    psnr: number;
    /** The model as it is now, in case the device or the worker fails. */
    copy: Blob;
    /** Why training has ended early. */
    stopped: Failure;
    /** Why nothing works any more. */
    crashed: Failure;
}

export interface Request {
    id: number;
    call: keyof Calls;
    parameters: unknown[];
}

export type Message = { id: number; result?: unknown; error?: Failure } | { event: keyof Events; detail: unknown };
