// What both pages need of the browser, besides the view.

/** What to do about each kind of failure, which is an error's name. @type {Record<string, string>} */
const ADVICE = {
    unavailable:
        "This page needs WebGPU. Use a current Chrome, Edge, Firefox or Safari, with hardware acceleration on, and an " +
        "address that begins with https or is on this computer. On Linux, the browser may have WebGPU turned off.",
    device: "The graphics device has stopped. Close other programs that use it, and reload the page.",
    memory: "There is too little memory. Close other tabs or try something smaller, or use the hashfield command.",
    diverged: "Check the poses and the photos, for instance with the command hashfield inspect.",
    file:
        "The page takes a folder or zip of photos with their poses, an image (PNG, JPEG, WebP, TIFF, EXR), a mesh " +
        "(OBJ, PLY, STL, glTF) or a saved model.",
    invalid: "",
};

const UNEXPECTED = "Reload the page. If this happens again, please report it as a bug.";

/** @type {(name: string, message: string) => Error} */
export const failure = (name, message) => Object.assign(new Error(message), { name });

/** @type {(id: string) => HTMLElement} */
export const element = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** Says what happened and what to do. @type {(error: Error, more?: string) => void} */
export function explain({ name, message }, more = "") {
    element("cause").textContent = message;
    element("advice").textContent = `${ADVICE[name] ?? UNEXPECTED} ${more}`;
    element("failure").hidden = false;
}

/** @type {(contents: Blob, name: string) => void} */
export function download(contents, name) {
    const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(contents), download: name });
    link.click();
    setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
