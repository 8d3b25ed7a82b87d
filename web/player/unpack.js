// From a page's text to bytes, and from a compact model's bytes to its tensors.

/** @import { Bytes, Packed, Run } from "./types" */

/** As in src/export/page/text.rs. */
const UNSAFE = [0, 10, 13, 60];

/** The bytes that an element holds in base-122. @type {(holder: HTMLElement) => Bytes} */
export function bytesOf(holder) {
    const [text, bytes] = [holder.textContent ?? "", new Uint8Array(Number(holder.dataset.bytes))];
    let [length, held, bits] = [0, 0, 0];
    for (let index = 0; index < text.length; index++) {
        const code = text.charCodeAt(index);
        held |= (code < 128 ? code : UNSAFE[(code >> 7) - 2] | ((code & 127) << 7)) << bits;
        for (bits += code < 128 ? 7 : 14; bits >= 8; bits -= 8, held >>= 8) bytes[length++] = held;
    }
    if (length < bytes.length) throw new RangeError("it is cut short");
    return bytes;
}

/** @type {(bytes: Bytes) => Promise<ArrayBuffer>} */
export function inflate(bytes) {
    return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate-raw"))).arrayBuffer();
}

/** What gives each tensor of a model's `file`, decoded. @type {(file: Bytes) => (name: string) => Promise<ArrayBuffer>} */
export function tensorsOf(file) {
    const start = 8 + new DataView(file.buffer).getUint32(0, true);
    const index = JSON.parse(new TextDecoder().decode(file.subarray(8, start)));
    /** @type {Record<string, Packed | undefined>} */
    const packed = JSON.parse(index.__metadata__.hashfield).packed ?? {};
    return async (name) => {
        const stored = file.subarray(start).slice(...index[name].data_offsets);
        const { coding = "exact", deflated = false, shape = [] } = packed[name] ?? {};
        const plain = deflated ? await inflate(stored) : stored.buffer;
        if (coding === "exact") return plain;
        if (coding === "half") return Float32Array.from(new Uint16Array(plain), fromHalf).buffer;
        if (coding !== "choices") return decode(coding.runs, new Uint32Array(plain)).buffer;
        const [[count, options], values] = [shape, new Float32Array(shape[0] * shape[1])];
        const choices = decode([{ count, bits: Math.log2(options), low: 0, step: 1 }], new Uint32Array(plain));
        for (let row = 0; row < count; row++) values[row * options + choices[row]] = 1;
        return values.buffer;
    };
}

/** Of a finite f16. @type {(bits: number) => number} */
function fromHalf(bits) {
    const [sign, exponent, fraction] = [bits >> 15 ? -1 : 1, (bits >> 10) & 31, bits & 1023];
    return sign * (exponent ? 1024 + fraction : 2 * fraction) * 2 ** (exponent - 25);
}

/** @type {(runs: Run[], words: Uint32Array) => Float32Array<ArrayBuffer>} */
function decode(runs, words) {
    const values = new Float32Array(runs.reduce((sum, run) => sum + run.count, 0));
    let [at, first] = [0, 0];
    for (const { count, bits, low, step } of runs) {
        for (let bit = 0; bit < count * bits; bit += bits) {
            const word = first + (bit >>> 5);
            const spill = (bit & 31) + bits > 32 ? words[word + 1] << -bit : 0;
            values[at++] = low + Math.fround(step * (((words[word] >>> bit) | spill) & ((1 << bits) - 1)));
        }
        first += Math.ceil((count * bits) / 32);
    }
    return values;
}
