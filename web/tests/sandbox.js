// A folder to run the real command in, and what the tests ask of a page.

import { execFileSync } from "node:child_process";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { resolve } from "node:path";
import { test as base, expect } from "@playwright/test";

const COMMAND = resolve(process.env.HASHFIELD ?? "../target/debug/hashfield");

export const TETRAHEDRON = "v 0 0 0\nv 1 0 0\nv 0 1 0\nv 0 0 1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n";

/** The side of the scene's photos. */
export const SIDE = 32;

class Sandbox {
    /** It starts with the demo's `scene`, and one of its pictures as `photo.png`. */
    constructor(folder) {
        this.folder = folder;
        mkdirSync(folder, { recursive: true });
        this.run(`demo -o . --size ${SIDE} --steps 1`);
        this.write("photo.png", this.read("scene/test/r_0.png"));
    }

    path(name) {
        return resolve(this.folder, name);
    }

    read(name) {
        return readFileSync(this.path(name));
    }

    write(name, contents) {
        writeFileSync(this.path(name), contents);
    }

    /** The report of a `line` of words and any `more`, on the CPU. */
    run(line, ...more) {
        const words = [...line.split(" "), ...more, "--backend", "cpu", "--json", "--quiet"];
        return JSON.parse(execFileSync(COMMAND, words, { cwd: this.folder }));
    }
}

export const test = base.extend({
    // biome-ignore lint/correctness/noEmptyPattern: Playwright reads a fixture's needs from the pattern.
    sandbox: ({}, use, info) => use(new Sandbox(info.outputPath())),

    /** No page may throw, or ask for anything from elsewhere. */
    async page({ page, baseURL }, use) {
        const faults = [];
        page.on("pageerror", (error) => faults.push(error.message));
        page.on("request", (request) => {
            const isOwn = request.isNavigationRequest() || request.url().startsWith(baseURL);
            if (!isOwn || request.method() !== "GET") faults.push(request.url());
        });
        await use(page);
        expect(faults).toEqual([]);
    },
});

/** The view's red, green and blue on black, once it is sharp. */
export async function shown(page) {
    await page.locator("field-view[aria-busy=false], #failure:not([hidden])").first().waitFor({ state: "attached" });
    expect(await page.locator("#cause").textContent()).toBe("");
    return colorsOf(
        page,
        Buffer.from((await page.locator("canvas").evaluate((it) => it.toDataURL())).split(",")[1], "base64"),
    );
}

/** The same of a PNG file. */
export function colorsOf(page, png) {
    return page.evaluate(
        async (bytes) => {
            const image = await createImageBitmap(new Blob([new Uint8Array(bytes)]));
            const context = new OffscreenCanvas(image.width, image.height).getContext("2d");
            context.fillRect(0, 0, image.width, image.height);
            context.drawImage(image, 0, 0);
            return [...context.getImageData(0, 0, image.width, image.height).data].filter((_, index) => index % 4 < 3);
        },
        [...png],
    );
}

export function psnr(colors, truths) {
    expect(colors.length).toBe(truths.length);
    const error = colors.reduce((sum, color, index) => sum + ((color - truths[index]) / 255) ** 2, 0);
    return -10 * Math.log10(error / colors.length);
}

/** Saves what a button downloads, and gives the name that the page chose. */
export async function save(page, button, path) {
    const [download] = await Promise.all([page.waitForEvent("download"), page.locator(button).dispatchEvent("click")]);
    await download.saveAs(path);
    return download.suggestedFilename();
}
