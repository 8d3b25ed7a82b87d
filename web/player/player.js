// Carries a recording's commands out on WebGPU.

/** @import { Command, Contents, Resources, Span } from "./types" */
import { failure } from "../site/viewer/browser.js";

/** The length of a uniform binding that stands in for a live count. */
const WINDOW_BYTES = 256;

export class Player {
    #device;
    #resources;
    #tensor;
    /** Each is made when it is first needed. @type {GPUBuffer[]} */
    #buffers = [];
    /** @type {Promise<GPUComputePipeline>[]} */
    #pipelines = [];
    /** @type {GPUBindGroup[]} */
    #bindings = [];

    /** @type {(resources: Resources, tensor: (name: string) => Promise<ArrayBuffer>) => Promise<Player>} */
    static async open(resources, tensor) {
        const adapter = await navigator.gpu?.requestAdapter({ powerPreference: "high-performance" });
        if (!adapter) throw failure("unavailable", "The browser offers no WebGPU adapter.");
        const { maxBufferSize } = adapter.limits;
        const needed = 4 * resources.buffers.reduce((most, words) => Math.max(most, words), 0);
        if (needed > maxBufferSize) {
            throw failure(
                "memory",
                `The model needs a buffer of ${needed >> 20} MiB, which this device does not allow.`,
            );
        }
        const device = await adapter.requestDevice({ requiredLimits: { maxBufferSize } });
        return new Player(device, resources, tensor);
    }

    /**
     * @param {GPUDevice} device
     * @param {Resources} resources
     * @param {(name: string) => Promise<ArrayBuffer>} tensor
     */
    constructor(device, resources, tensor) {
        this.#device = device;
        this.#resources = resources;
        this.#tensor = tensor;
    }

    /** @param {Command[]} commands */
    async run(commands) {
        const { dispatches } = this.#resources;
        const compile = (/** @type {Command} */ it) => typeof it === "number" && this.#pipeline(dispatches[it].module);
        const pipelines = await Promise.all(commands.map(compile));
        await this.#checked(async (device) => {
            for (let next = 0; next < commands.length; ) {
                const command = commands[next];
                if (typeof command !== "number") {
                    device.queue.writeBuffer(this.#buffer(command.buffer), 4 * command.at, await this.#data(command));
                    next++;
                    continue;
                }
                const encoder = device.createCommandEncoder();
                const pass = encoder.beginComputePass();
                for (let pipeline = pipelines[next]; pipeline; pipeline = pipelines[++next]) {
                    const index = Number(commands[next]);
                    pass.setPipeline(pipeline);
                    pass.setBindGroup(0, this.#bind(index, pipeline));
                    pass.dispatchWorkgroups(...dispatches[index].groups);
                }
                pass.end();
                device.queue.submit([encoder.finish()]);
            }
        });
    }

    /** @type {(span: Span) => Promise<Float32Array>} */
    read({ buffer, at, words }) {
        return this.#checked(async (device) => {
            const usage = GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST;
            const [staging, encoder] = [device.createBuffer({ size: 4 * words, usage }), device.createCommandEncoder()];
            encoder.copyBufferToBuffer(this.#buffer(buffer), 4 * at, staging, 0, 4 * words);
            device.queue.submit([encoder.finish()]);
            await staging.mapAsync(GPUMapMode.READ).catch((error) => Promise.reject(failure("device", error.message)));
            const values = new Float32Array(staging.getMappedRange().slice(0));
            staging.destroy();
            return values;
        });
    }

    /** @param {Contents} contents */
    #data(contents) {
        if ("words" in contents) return new Uint32Array(contents.words);
        if ("tensor" in contents) return this.#tensor(contents.tensor);
        const numbers = new Int32Array(contents.differences);
        for (let index = 8; index < numbers.length; index++) numbers[index] += numbers[index - 8];
        return new Float32Array(numbers);
    }

    /** Fails with what the device makes of these `calls`. @type {<T>(calls: (device: GPUDevice) => Promise<T>) => Promise<T>} */
    async #checked(calls) {
        const device = this.#device;
        device.pushErrorScope("validation");
        device.pushErrorScope("out-of-memory");
        const result = calls(device);
        await Promise.allSettled([result]);
        // Running out of memory causes validation errors, so it is the one to report.
        const [memory, invalid] = await Promise.all([device.popErrorScope(), device.popErrorScope()]);
        if (memory) throw failure("memory", memory.message);
        if (invalid) throw failure("device", invalid.message);
        return result;
    }

    /** @param {number} index */
    #buffer(index) {
        const { STORAGE, UNIFORM, COPY_SRC, COPY_DST } = GPUBufferUsage;
        const size = 4 * this.#resources.buffers[index];
        this.#buffers[index] ??= this.#device.createBuffer({ size, usage: STORAGE | UNIFORM | COPY_SRC | COPY_DST });
        return this.#buffers[index];
    }

    /** @param {number} index */
    #pipeline(index) {
        this.#pipelines[index] ??= this.#compile(this.#resources.modules[index]);
        return this.#pipelines[index];
    }

    /** @param {Resources["modules"][number]} module */
    #compile({ label, wgsl, writes }) {
        const device = this.#device;
        /** @type {GPUBufferBindingType[]} */
        const types = ["uniform", "uniform", ...writes.map((written) => (written ? "storage" : "read-only-storage"))];
        const entries = types.map((type, binding) => ({
            binding,
            visibility: GPUShaderStage.COMPUTE,
            buffer: { type },
        }));
        const layout = device.createPipelineLayout({ bindGroupLayouts: [device.createBindGroupLayout({ entries })] });
        const compute = { module: device.createShaderModule({ label, code: wgsl }), entryPoint: "main" };
        return device.createComputePipelineAsync({ label, layout, compute });
    }

    /** @type {(index: number, pipeline: GPUComputePipeline) => GPUBindGroup} */
    #bind(index, pipeline) {
        if (this.#bindings[index]) return this.#bindings[index];
        const [device, { parameters, live, storage }] = [this.#device, this.#resources.dispatches[index]];
        const usage = GPUBufferUsage.UNIFORM | GPUBufferUsage.COPY_DST;
        const own = device.createBuffer({ size: 4 * parameters.length, usage });
        device.queue.writeBuffer(own, 0, new Uint32Array(parameters));
        /** @type {(span: Span) => GPUBufferBinding} */
        const bound = ({ buffer, at, words }) => ({ buffer: this.#buffer(buffer), offset: 4 * at, size: 4 * words });
        const all = [{ buffer: own }, live ? bound(live) : { buffer: own, size: WINDOW_BYTES }, ...storage.map(bound)];
        const entries = all.map((resource, binding) => ({ binding, resource }));
        this.#bindings[index] = device.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries });
        return this.#bindings[index];
    }
}
