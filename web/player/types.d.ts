// What src/export/page records. Places and lengths are in 32-bit words.

import type { Flat, Pose, Spatial } from "../site/viewer/types";

export interface Span {
    buffer: number;
    at: number;
    words: number;
}

/** What is written: words, one of the model's tensors, or reals that each differ by so much from the eighth before. */
export type Contents = { words: number[] } | { tensor: string } | { differences: number[] };

/** A dispatch's index, or a write. */
export type Command = number | ({ buffer: number; at: number } & Contents);

export interface Resources {
    buffers: number[];
    modules: { label: string; wgsl: string; writes: boolean[] }[];
    dispatches: {
        module: number;
        groups: [number, number];
        parameters: number[];
        live: Span | null;
        storage: Span[];
    }[];
}

/** The library's `Replay`, whose `setup` comes before its first `run`. */
export interface Replay {
    setup: Command[];
    words: Span;
    slots: { rays: number | null; time: number | null; slice: number | null; colors: [number, Photo[]] | null };
    run: Command[];
    pixels: Span;
}

/** A training photo's pose, and its corrections of colour. */
export type Photo = [Pose, number[]];

export interface Recording {
    subject: Flat | (Spatial & { gridAxes: Pose["axes"] });
    resources: Resources;
    setup: Command[];
    /** Colour, and normals if the subject has any, each for few pixels and for many. */
    layers: [Replay, Replay][];
}

export type Bytes = Uint8Array<ArrayBuffer>;

/** Codes in a compact file, and the rest of how it stores a tensor: see docs/export.md. */
export interface Run {
    count: number;
    bits: number;
    low: number;
    step: number;
}

export interface Packed {
    shape: number[];
    deflated: boolean;
    coding: "exact" | "half" | "choices" | { runs: Run[] };
}
