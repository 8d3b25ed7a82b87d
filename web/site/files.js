// The files that a visitor drops or chooses.

/** @import { Dropped } from "./types" */
import { element } from "./viewer/browser.js";

/** Calls `open` with each lot. @param {(files: Promise<Dropped[]>) => void} open */
export function watchFiles(open) {
    for (const id of ["files", "folder"]) {
        const input = /** @type {HTMLInputElement} */ (element(id));
        element(`choose-${id}`).onclick = () => input.click();
        input.onchange = () => {
            const files = [...(input.files ?? [])];
            input.value = "";
            if (files.length) open(Promise.resolve(files.map((file) => [file.webkitRelativePath || file.name, file])));
        };
    }
    const highlight = (/** @type {boolean} */ isOn) => document.body.classList.toggle("dragging", isOn);
    addEventListener("dragover", (event) => {
        event.preventDefault();
        highlight(true);
    });
    addEventListener("dragleave", () => highlight(false));
    addEventListener("drop", (event) => {
        event.preventDefault();
        highlight(false);
        const items = [...(event.dataTransfer?.items ?? [])].filter((item) => item.kind === "file");
        if (items.length) open(Promise.all(items.map(filesOfItem)).then((lots) => lots.flat()));
    });
}

/** A picture that is dragged from another page has no entry. @type {(item: DataTransferItem) => Promise<Dropped[]>} */
async function filesOfItem(item) {
    const [entry, file] = [item.webkitGetAsEntry(), item.getAsFile()];
    if (entry?.isDirectory) return filesOf(entry);
    return file ? [[file.name, file]] : [];
}

/** @type {(entry: FileSystemEntry) => Promise<Dropped[]>} */
async function filesOf(entry) {
    if (entry.isFile) {
        const file = await new Promise((...settle) => /** @type {FileSystemFileEntry} */ (entry).file(...settle));
        return [[entry.fullPath.slice(1), file]];
    }
    const reader = /** @type {FileSystemDirectoryEntry} */ (entry).createReader();
    const lots = [];
    for (;;) {
        /** @type {FileSystemEntry[]} */
        const some = await new Promise((...settle) => reader.readEntries(...settle));
        if (!some.length) return lots.flat();
        lots.push(...(await Promise.all(some.map(filesOf))));
    }
}

/** What to call a lot: its one file or folder, or else its first. @param {Dropped[]} files */
export function nameOf(files) {
    return files[0]?.[0].split("/")[0] ?? "";
}
