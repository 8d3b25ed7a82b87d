// The page that trains.

import { execFileSync } from "node:child_process";
import { mkdirSync, readdirSync, readFileSync, statSync } from "node:fs";
import { gzipSync } from "node:zlib";
import { expect } from "@playwright/test";
import { save, TETRAHEDRON, test } from "./sandbox.js";

const figure = async (page, id) => Number.parseFloat((await page.locator(id).textContent()).replaceAll(",", ""));

/** Waits for the run to end, and fails as soon as the page does. */
async function finish(page, name, steps) {
    const failure = page.locator("#failure:not([hidden])");
    const end = page.locator("aside", { hasText: name, has: page.locator("#pause:disabled") });
    await expect(failure.or(end.locator("#steps").getByText(`${steps}`, { exact: true }))).toBeAttached();
    expect(await page.locator("#cause").textContent()).toBe("");
}

async function drop(page, name, bytes) {
    await page.evaluate(
        ([name, bytes]) => {
            const dataTransfer = new DataTransfer();
            dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
            document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
        },
        [name, [...bytes]],
    );
}

/** Has each worker run `code` first. */
function patchWorkers(page, code) {
    const body = `(${code})();\n${readFileSync("site/worker.js")}`;
    return page.route("**/worker.js", (route) => route.fulfill({ contentType: "text/javascript", body }));
}

test.use({ viewport: { width: 200, height: 240 } });

test("its download is at most 3 MB", () => {
    const files = readdirSync("site", { recursive: true }).map((name) => `site/${name}`);
    const served = files.filter((path) => statSync(path).isFile() && !path.endsWith(".d.ts"));
    const bytes = served.reduce((sum, path) => sum + gzipSync(readFileSync(path)).length, 0);
    console.log(`the page takes ${bytes} bytes with gzip`);
    expect(served).toContain("site/engine/engine_bg.wasm");
    expect(bytes).toBeLessThanOrEqual(3_000_000);
});

test.describe("on a phone", () => {
    test.use({ viewport: { width: 360, height: 640 }, isMobile: true, hasTouch: true });

    test("it opens with the demo learning, fits the screen, and pauses", async ({ page }) => {
        await page.goto("/");
        await expect(page.locator("#psnr")).toContainText("dB");
        const first = await figure(page, "#psnr");
        await expect.poll(() => figure(page, "#psnr")).toBeGreaterThan(first + 0.5);
        expect(
            await page.evaluate(() => [document.documentElement.scrollWidth, document.documentElement.scrollHeight]),
        ).toEqual([360, 640]);
        await page.getByRole("button", { name: "Pause" }).tap();
        await expect(page.getByRole("button", { name: "Resume" })).toBeInViewport();
    });
});

test("a dropped image trains, and the command gives the saved model the same score", async ({ page, sandbox }) => {
    await page.goto("/?steps=40");
    await drop(page, "<i>photo.png", sandbox.read("photo.png"));
    await expect(page.locator("#name")).toHaveText("<i>photo.png");
    await expect(page.locator("#psnr")).toContainText("dB");
    const first = await figure(page, "#psnr");
    await finish(page, "photo.png", 40);
    const last = await figure(page, "#psnr");
    expect(last).toBeGreaterThan(first + 5);

    // A file that it cannot read leaves the model, which it asks about while that is unsaved.
    const dialogs = [];
    page.on(
        "dialog",
        (dialog) => dialogs.push(dialog.type()) && dialog[dialog.type() === "confirm" ? "accept" : "dismiss"](),
    );
    await drop(page, "broken.png", sandbox.read("photo.png").subarray(0, 99));
    await expect(page.locator("#cause")).toHaveText(/^broken\.png: /);
    await page.locator("#dismiss").click();
    await page.evaluate(() => location.reload());
    await expect.poll(() => dialogs).toEqual(["confirm", "beforeunload"]);

    expect(await save(page, "#model", sandbox.path("saved"))).toMatch(/photo\.safetensors$/);
    expect(Math.abs(sandbox.run("eval saved photo.png").psnr - last)).toBeLessThanOrEqual(0.1);
    await drop(page, "saved", sandbox.read("saved"));
    await expect(page.locator("#name")).toHaveText("saved");
    await expect(page.locator("#view")).toHaveAttribute("aria-busy", "false");
    expect(dialogs).toHaveLength(2);
});

test("a capture in a zip trains to the CPU's loss", async ({ page, sandbox }) => {
    const config = JSON.stringify({ precision: "f32", nerf: { rate_warmup: 1, rate: 2 } });
    sandbox.write("config.json", config);
    // Just past the first update of the occupancy grid. Soon after, rounding changes the number of rays, and so the pixels.
    const cpu = sandbox.run("train scene -o cpu --steps 18 --batch 1024 --seed 1 --config config.json").progress;
    execFileSync("python3", ["-m", "zipfile", "--create", "scene.zip", "scene"], { cwd: sandbox.folder });
    await page.goto(`/?steps=18&batch=1024&seed=1&config=${config}`);
    await page.locator("#files").setInputFiles(sandbox.path("scene.zip"));
    await finish(page, "scene.zip", 18);
    const loss = await figure(page, "#loss");
    console.log(`the page's loss is ${loss}, and the CPU's ${cpu.loss}`);
    expect(loss).toBe(Number(cpu.loss.toPrecision(3)));
    await save(page, "#model", sandbox.path("saved"));
    const [own, cpus, untrained] = ["saved", "cpu", "model.safetensors"].map(
        (model) => sandbox.run(`eval ${model} scene`).psnr,
    );
    console.log(`its model scores ${own} dB, the CPU's ${cpus}, and one of a single step ${untrained}`);
    expect(own).toBeGreaterThan(untrained + 2);
    expect(Math.abs(own - cpus)).toBeLessThanOrEqual(0.01);
});

test("a dropped folder with a mesh trains, and its surface can be saved", async ({ page, sandbox }) => {
    mkdirSync(sandbox.path("body"));
    for (const name of ["body.obj", "body.mtl", ".DS_Store"]) sandbox.write(`body/${name}`, TETRAHEDRON);
    await page.goto("/?steps=30&batch=512");
    const [session, data] = [
        await page.context().newCDPSession(page),
        { items: [], files: [sandbox.path("body")], dragOperationsMask: 1 },
    ];
    for (const type of ["dragEnter", "dragOver", "drop"])
        await session.send("Input.dispatchDragEvent", { type, x: 50, y: 50, data });
    await finish(page, "body", 30);
    expect(await save(page, "#mesh", sandbox.path("saved.glb"))).toBe("body.glb");
    expect(sandbox.run("inspect saved.glb").triangles).toBeGreaterThan(100);
});

test("a lost device leaves the last model to save", async ({ page, sandbox }) => {
    await patchWorkers(page, () => {
        const { createCommandEncoder } = GPUDevice.prototype;
        GPUDevice.prototype.createCommandEncoder = function (...descriptor) {
            globalThis.device = this;
            return createCommandEncoder.apply(this, descriptor);
        };
    });
    await page.goto("/");
    await drop(page, "photo.png", sandbox.read("photo.png"));
    await expect(page.locator("#name")).toHaveText("photo.png");
    await expect.poll(() => figure(page, "#steps")).toBeGreaterThan(5);
    await page
        .workers()
        .at(-1)
        .evaluate(() => device.destroy());
    await expect(page.locator("#advice")).toHaveText(/has stopped.*kept as it was at step/);
    await save(page, "#model", sandbox.path("saved"));
    expect(sandbox.run("inspect saved").steps).toBeGreaterThan(0);
});

test("it says when memory runs out", async ({ page }) => {
    // Leaves the engine half a MiB of the 4 GiB that WebAssembly can address.
    await patchWorkers(page, () => {
        const { instantiateStreaming } = WebAssembly;
        WebAssembly.instantiateStreaming = async (...parameters) => {
            const made = await instantiateStreaming(...parameters);
            const { memory } = made.instance.exports;
            memory.grow(65_536 - 8 - memory.buffer.byteLength / 65_536);
            return made;
        };
    });
    await page.goto("/");
    await expect(page.locator("#advice")).toContainText("too little memory");
});

test("it says when WebGPU is missing", async ({ page }) => {
    await patchWorkers(page, () => delete WorkerNavigator.prototype.gpu);
    await page.goto("/");
    await expect(page.locator("#advice")).toContainText("needs WebGPU");
});
