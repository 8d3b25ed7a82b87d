// An exported page.

/** @import { FieldView } from "../site/viewer/viewer.js" */
/** @import { Recording } from "./types" */
import { download, element, explain, failure } from "../site/viewer/browser.js";
import { Player } from "./player.js";
import { replaying } from "./source.js";
import { bytesOf, inflate, tensorsOf } from "./unpack.js";

async function contents() {
    try {
        const [recording, model] = ["recording", "model"].map((id) => bytesOf(element(id)));
        const text = new TextDecoder().decode(await inflate(recording));
        return { recording: /** @type {Recording} */ (JSON.parse(text)), model, tensors: tensorsOf(model) };
    } catch {
        throw failure("invalid", "This file is damaged or incomplete. Get it again, or export the model again.");
    }
}

try {
    const { recording, model, tensors } = await contents();
    element("save").hidden = false;
    element("save").onclick = () => download(new Blob([model]), `${document.title}.safetensors`);
    const { subject, render } = await replaying(await Player.open(recording.resources, tensors), recording);
    const view = /** @type {FieldView} */ (element("view"));
    await view.show({ subject, render: (shot) => render(shot).finally(() => element("status").replaceChildren()) });
} catch (error) {
    element("status").replaceChildren();
    explain(/** @type {Error} */ (error));
}
