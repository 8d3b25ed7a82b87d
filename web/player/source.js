// Renders shots by repeating a recorded view with other cameras.

/** @import { Pose, Shot, Source, Vector } from "../site/viewer/types" */
/** @import { Player } from "./player.js" */
/** @import { Command, Photo, Recording, Replay } from "./types" */
import { band, COLUMNS } from "../site/viewer/picture.js";
import { dot, plus, scaled } from "../site/viewer/vectors.js";

/** How many photos a view's corrections of colour are blended from. */
const NEIGHBOURS = 4;

/** @type {(player: Player, recording: Recording) => Promise<Source>} */
export async function replaying(player, { subject, setup, layers }) {
    await player.run(setup);
    const render = async (/** @type {Shot} */ shot) => {
        const [[small, large], [width, height]] = [layers[Number(shot.normals)], shot.camera.size];
        const replay = COLUMNS * padded(width) * padded(height) <= small.pixels.words ? small : large;
        await player.run(replay.setup.splice(0));
        const [start, pixels] = [performance.now(), new Float32Array(COLUMNS * width * height)];
        const rows = 8 * Math.floor(replay.pixels.words / COLUMNS / padded(width) / 8);
        for (let top = 0; top < height; top += rows) {
            const part = band(shot, top, rows);
            await player.run([...aim(replay, part, inGrid(subject, shot.camera.pose)), ...replay.run]);
            const words = COLUMNS * width * part.camera.size[1];
            pixels.set(await player.read({ ...replay.pixels, words }), COLUMNS * width * top);
        }
        return { pixels, seconds: (performance.now() - start) / 1000 };
    };
    return { subject, render };
}

/** @type {(side: number) => number} */
const padded = (side) => 8 * Math.ceil(side / 8);

/** @type {(subject: Recording["subject"], pose: Pose) => Pose} */
function inGrid(subject, pose) {
    if ("samples" in subject) return pose;
    const [[x, y, z], [right, down, forward]] = [subject.gridAxes, pose.axes];
    /** @type {(vector: Vector) => Vector} */
    const turn = (vector) => [dot(x, vector), dot(y, vector), dot(z, vector)];
    const position = plus([0.5, 0.5, 0.5], turn(scaled(plus(pose.position, subject.center, -1), 1 / subject.side)));
    return { axes: [turn(right), turn(down), turn(forward)], position };
}

/** The writes that set a replay up for a shot. @type {(replay: Replay, shot: Shot, pose: Pose) => Command[]} */
function aim({ words: { buffer, at }, slots: { rays, time, slice, colors } }, shot, pose) {
    const { focal, principal, size } = shot.camera;
    const bits = (/** @type {number[]} */ reals) => [...new Uint32Array(new Float32Array(reals).buffer)];
    /** @type {(slot: number | null, words: number[]) => Command[]} */
    const write = (slot, words) => (slot === null ? [] : [{ buffer, at: at + slot, words }]);
    return [
        ...write(0, bits([...pose.position, ...pose.axes.flat(), ...focal, ...principal, ...size])),
        ...write(rays, [padded(size[0]) * padded(size[1])]),
        ...write(time, bits([shot.time])),
        ...write(slice, bits([shot.slice])),
        ...(colors ? write(colors[0], bits(blended(colors[1], pose))) : []),
    ];
}

/** The corrections of the photos near a pose, as src/tasks/nerf/refine/blend.rs weighs them. @type {(photos: Photo[], pose: Pose) => number[]} */
function blended(photos, { position, axes }) {
    const measure = (/** @type {Photo} */ [other, colors]) => {
        const gap = [...plus(other.position, position, -1), ...plus(other.axes[2], axes[2], -1)];
        return { nearness: 1 / Math.hypot(...gap, 1e-6), colors };
    };
    const ranked = photos.map(measure).sort((a, b) => b.nearness - a.nearness);
    const [nearest, floor] = [ranked.slice(0, NEIGHBOURS), ranked[NEIGHBOURS]?.nearness ?? 0];
    const total = nearest.reduce((sum, { nearness }) => sum + nearness - floor, Number.MIN_VALUE);
    const mean = (/** @type {number} */ index) =>
        nearest.reduce((sum, { nearness, colors }) => sum + ((nearness - floor) / total) * colors[index], 0);
    return nearest[0].colors.map((_, index) => mean(index));
}
