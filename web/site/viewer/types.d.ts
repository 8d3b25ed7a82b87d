export type Vector = [number, number, number];
export type Pair = [number, number];

export interface Pose {
    /** Right, down and forward. */
    axes: [Vector, Vector, Vector];
    position: Vector;
}

/** As the library's `Camera`. */
export interface Camera {
    size: Pair;
    focal: Pair;
    principal: Pair;
    lens: "pinhole";
    pose: Pose;
}

/** A model in space, with the cube that holds its subject and four cameras around that. */
export interface Spatial {
    center: Vector;
    side: number;
    orbit: Camera[];
    moves?: boolean;
    backdrop?: Vector | null;
}

/** An image, a volume or a series of volumes, with its samples along each axis. */
export interface Flat {
    samples: number[];
}

export type Subject = Spatial | Flat;

/** All that decides a picture, besides the model. The time and the slice run from 0 to 1. */
export interface Shot {
    camera: Camera;
    normals: boolean;
    time: number;
    slice: number;
}

/** Premultiplied sRGB, alpha and distance for each pixel, and how long the device took. */
export interface Rendered {
    pixels: Float32Array;
    seconds: number;
}

/** What renders a model, one shot at a time. */
export interface Source {
    subject: Subject;
    render(shot: Shot): Promise<Rendered>;
}
