// The dialog that adds or changes an endpoint. What is typed is tried before it is saved.

import { button, buttonRow, element, field, openDialog, route, say } from "./common.js";
import { t } from "./language.js";

async function fieldsFor(endpoint) {
  const address = { name: "url", placeholder: "https://api.openai.com/v1", required: true };
  const key = { name: "key", type: "password" };
  const firstKey = field(t`Key, if it needs one. It is never shown again.`, key);
  if (!endpoint) return [field(t`Name`, { name: "name", placeholder: "openai" }), field(t`Address`, address), firstKey];
  const { url } = await route("endpoint_address", { name: endpoint.name });
  const knownAddress = field(t`Address`, { ...address, value: url });
  if (!endpoint.has_key) return [knownAddress, firstKey];
  const forget = field(t`Forget the saved one`, { name: "forget_key", type: "checkbox" });
  return [knownAddress, field(t`Key. Leave it empty to keep the saved one.`, key), forget];
}

// With no `endpoint`, it adds one. Gives the name and the finding of what was saved, or nothing.
export async function editEndpoint(endpoint) {
  const fields = await fieldsFor(endpoint);
  const note = element("p");
  const submit = element("button", { className: "rllm-button" }, t`Save`);
  const anyway = button(t`Save anyway`, () => reportingHere(save), t`For a server that is switched off now`);
  anyway.hidden = true;
  const cancel = button(t`Cancel`, () => dialog.close());
  const actions = buttonRow(cancel, anyway, submit);
  const form = element("form", { className: "rllm-form" }, ...fields, note, actions);
  const dialog = openDialog(endpoint ? t`The server ${endpoint.name}` : t`Add a server`, form);
  let tried; // the draft, with its finding
  let saved;

  // The dialog stays open while something fails, so that nothing has to be typed again.
  async function reportingHere(action) {
    submit.disabled = true;
    await action().catch((error) => say(note, error.message, true));
    submit.disabled = false;
  }

  async function save() {
    const { draft, finding, works } = tried;
    await route(endpoint ? "endpoint_key" : "endpoint_add", draft);
    saved = { name: draft.name, finding, works };
    dialog.close();
  }

  async function tryAndSave() {
    const typed = Object.fromEntries([...new FormData(form)].map(([field, value]) => [field, String(value)]));
    const name = endpoint?.name ?? typed.name.trim();
    const key = typed.key.trim() || (typed.forget_key ? "" : undefined); // with none, the saved one stays
    const draft = { name, url: typed.url, key, is_new: !endpoint };
    say(note, t`Trying it…`);
    tried = { draft, ...(await route("endpoint_test", draft)) };
    if (tried.works) return dialog.open && save();
    say(note, tried.finding, true);
    anyway.hidden = false;
  }

  form.oninput = () => (anyway.hidden = true);
  form.onsubmit = (event) => {
    event.preventDefault();
    reportingHere(tryAndSave);
  };
  await new Promise((resolve) => dialog.addEventListener("close", resolve));
  return saved;
}
