import { execFileSync } from "node:child_process";

const port = Number(process.env.PORT ?? 8123);

export default {
    testDir: "tests",
    workers: 1,
    timeout: 180_000,
    expect: { timeout: 120_000 },
    reporter: "list",
    use: {
        actionTimeout: 120_000,
        baseURL: `http://127.0.0.1:${port}`,
        launchOptions: {
            executablePath: execFileSync("which", [process.env.CHROMIUM ?? "chromium"], { encoding: "utf8" }).trim(),
            args: ["--enable-unsafe-webgpu", "--use-webgpu-adapter=swiftshader"],
        },
    },
    webServer: { command: `python3 -m http.server --bind 127.0.0.1 --directory site ${port}`, port, stderr: "ignore" },
};
