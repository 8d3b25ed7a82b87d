// Pages that `hashfield export` writes, opened from the disk.

import { pathToFileURL } from "node:url";
import { expect } from "@playwright/test";
import { colorsOf, psnr, SIDE, save, shown, TETRAHEDRON, test } from "./sandbox.js";

/** Two renderings of one view differ by rounding to f16 and to 8 bits. Another view or layer scores under 30 dB. */
const SAME = 45;

test.use({ viewport: { width: SIDE, height: SIDE } });

async function open(page, sandbox, name = "page.html") {
    sandbox.run("export model -o", name);
    await page.goto(pathToFileURL(sandbox.path(name)).href);
}

/** The view from a held-out frame of the scene's. */
async function heldOut(page, sandbox, index) {
    const { frames, camera_angle_x: angle } = JSON.parse(sandbox.read("scene/transforms_test.json"));
    const column = (at, sign = 1) => frames[index].transform_matrix.slice(0, 3).map((row) => sign * row[at]);
    const [focal, pose] = [
        SIDE / 2 / Math.tan(angle / 2),
        { axes: [column(0), column(1, -1), column(2, -1)], position: column(3) },
    ];
    await shown(page);
    await page
        .locator("#view")
        .evaluate((view, camera) => view.lookThrough(camera), { size: [SIDE, SIDE], focal: [focal, focal], pose });
    return shown(page);
}

async function choose(page, layer) {
    await page.locator(`[value=${layer}]`).dispatchEvent("click");
    return shown(page);
}

test("a radiance field scores within 0.1 dB of the CPU, and the page holds its compact file", async ({
    page,
    sandbox,
}) => {
    const cpu = sandbox.run("train scene -o model --steps 150 --batch 4096 --eval");
    await open(page, sandbox);
    let mean = 0;
    for (let index = 0; index < cpu.views; index++) {
        const truth = await colorsOf(page, sandbox.read(`scene/test/r_${index}.png`));
        mean += psnr(await heldOut(page, sandbox, index), truth) / cpu.views;
    }
    console.log(`the page scores ${mean.toFixed(3)} dB, and the CPU ${cpu.psnr.toFixed(3)}`);
    expect(cpu.psnr).toBeGreaterThan(22);
    expect(Math.abs(mean - cpu.psnr)).toBeLessThanOrEqual(0.1);

    const { bytes } = sandbox.run("export model -o small.safetensors");
    expect(sandbox.read("page.html").length).toBeLessThan((8 / 7) * bytes + 100_000);
    expect(await save(page, "#save", sandbox.path("saved"))).toBe("page.safetensors");
    expect(sandbox.read("saved").equals(sandbox.read("small.safetensors"))).toBe(true);
});

test("a scene that moves, with photos of different exposures, is shown as the CPU renders it", async ({
    page,
    sandbox,
}) => {
    // Photos from one side are darker. Those from above are later.
    const poses = JSON.parse(sandbox.read("scene/transforms_train.json"));
    for (const frame of poses.frames) {
        const [name, [x, , z]] = [
            `scene/${frame.file_path.replace(/(\.png)?$/, ".png")}`,
            frame.transform_matrix.map((row) => row[3]),
        ];
        frame.time = z;
        const darkened = await page.evaluate(
            async ([bytes, brightness]) => {
                const image = await createImageBitmap(new Blob([new Uint8Array(bytes)]));
                const context = new OffscreenCanvas(image.width, image.height).getContext("2d");
                context.filter = `brightness(${brightness})`;
                context.drawImage(image, 0, 0);
                return [...new Uint8Array(await (await context.canvas.convertToBlob()).arrayBuffer())];
            },
            [[...sandbox.read(name)], 0.7 + x / 14],
        );
        sandbox.write(name, Buffer.from(darkened));
    }
    sandbox.write("scene/moving.json", JSON.stringify(poses));
    sandbox.run("train scene/moving.json -o full --steps 200 --batch 2048 --refine exposure --set refine.blend=true");
    sandbox.run("export full -o small.safetensors");
    sandbox.write("model", sandbox.read("small.safetensors"));
    const first = Math.min(...poses.frames.map((frame) => frame.time));
    sandbox.run(`render model --orbit 1 --time ${first} -o views`);
    await open(page, sandbox);
    await page.locator("[name=time]").fill("0");
    expect(psnr(await shown(page), await colorsOf(page, sandbox.read("views/color_0000.png")))).toBeGreaterThan(SAME);
});

test("a codebook's layers are the CPU's, and it turns with a drag", async ({ page, sandbox }) => {
    sandbox.write("body.obj", TETRAHEDRON);
    sandbox.run(
        "train body.obj -o full --steps 60 --batch 1024 --set encoding.otype=Codebook --set encoding.max_depth=4 --set encoding.n_levels=2",
    );
    sandbox.run("export full -o small.safetensors");
    sandbox.write("model", sandbox.read("small.safetensors"));
    sandbox.run(`render model --orbit 1 --size ${SIDE}x${SIDE} -o views`);
    await open(page, sandbox);
    const color = await shown(page);
    expect(psnr(color, await colorsOf(page, sandbox.read("views/color_0000.png")))).toBeGreaterThan(SAME);
    expect(psnr(await choose(page, "normals"), color)).toBeLessThan(SAME);
    const depth = await choose(page, "depth");
    expect(depth.every((value, index) => value === depth[index - (index % 3)])).toBe(true);
    expect(new Set(depth).size).toBeGreaterThan(20);

    await page.addStyleTag({ content: "form, button { display: none !important }" });
    await page.mouse.move(8, 8);
    await page.mouse.down();
    await page.mouse.move(20, 8);
    expect(psnr(await shown(page), depth)).toBeLessThan(30);
});

test("an image is shown pixel for pixel, and its name stays text", async ({ page, sandbox }) => {
    const name = "<img src=x onerror=alert(1)><script>&amp; <!-- data --> é";
    sandbox.run("train photo.png -o model --steps 200");
    sandbox.run("render model -o view.png");
    await open(page, sandbox, `${name}.html`);
    expect(psnr(await shown(page), await colorsOf(page, sandbox.read("view.png")))).toBeGreaterThan(SAME);
    expect(await page.title()).toBe(name);
    await expect(page.locator("img")).toHaveCount(0);
});

test("two fingers zoom about the point between them", async ({ page, sandbox }) => {
    sandbox.run("train photo.png -o model --steps 100");
    sandbox.run(`render model --size ${2 * SIDE}x${2 * SIDE} -o view.png`);
    await open(page, sandbox);
    await shown(page);
    await page.addStyleTag({ content: "form, button { display: none !important }" });
    const [session, middle] = [await page.context().newCDPSession(page), SIDE / 2];
    for (const [type, reach] of [
        ["touchStart", 7],
        ["touchMove", 14],
    ]) {
        const touchPoints = [-reach, reach].map((offset, id) => ({ x: middle + offset, y: middle, id }));
        await session.send("Input.dispatchTouchEvent", { type, touchPoints });
    }
    const isMiddle = (at) => at >= middle && at < SIDE + middle;
    const whole = await colorsOf(page, sandbox.read("view.png"));
    const part = whole.filter((_, index) => isMiddle((index / 3) % (2 * SIDE)) && isMiddle(index / 6 / SIDE));
    await expect.poll(async () => psnr(await shown(page), part), { timeout: 20_000 }).toBeGreaterThan(SAME);
});

test("a volume is shown a slice at a time", async ({ page, sandbox }) => {
    sandbox.write(
        "ramp_8x8x8_u8.raw",
        Uint8Array.from({ length: 512 }, (_, index) => 36 * (index >> 6)),
    );
    sandbox.run("train ramp_8x8x8_u8.raw -o model --steps 300");
    await open(page, sandbox);
    for (const slice of [1, 6]) {
        await page.locator("[name=slice]").fill(`${(slice + 0.5) / 8}`);
        expect(psnr(await shown(page), Array(3 * SIDE * SIDE).fill((255 * slice) / 7))).toBeGreaterThan(35);
    }
});

test("it says when WebGPU is missing or the file is cut short", async ({ page, sandbox }) => {
    sandbox.run("train photo.png -o model --steps 1");
    await page.addInitScript(() => delete Navigator.prototype.gpu);
    await open(page, sandbox);
    await expect(page.locator("#advice")).toContainText("needs WebGPU");
    await save(page, "#save", sandbox.path("saved"));
    expect(sandbox.run("inspect saved").task).toBe("image");

    const whole = sandbox.read("page.html");
    sandbox.write("page.html", whole.subarray(0, whole.length - 1000));
    await page.reload();
    await expect(page.locator("#cause")).toContainText("incomplete");
});
