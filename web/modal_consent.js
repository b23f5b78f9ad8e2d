// Asks once before anything is deployed, uploaded or billed, and has the user sign in. Also Modal's rows in the sidebar.

import { button, confirm, route, row } from "./common.js";
import { t, translated } from "./language.js";
import { signIn } from "./modal_sign_in.js";

let asking = null; // runs that were queued together share one dialog

// Resolves to whether a run can now go to Modal.
export function prepareModal({ yes = t`Agree`, wasRefused = false } = {}) {
  asking ??= ask(yes, wasRefused).finally(() => {
    asking = null;
  });
  return asking;
}

async function ask(yes, wasRefused) {
  const { modal } = await route("status");
  if (!modal.consent && !(await agree(modal, yes))) return false;
  return (modal.signed_in && !wasRefused) || signIn();
}

async function agree(modal, yes) {
  const notes = [
    t`Run on Modal rents a GPU from modal.com and bills it to your own Modal account.`,
    translated(modal.needs_payment),
    t`Your prompts, images, video frames, sound and documents are sent there, and Modal keeps them for up to 7 days.`,
    t`Models are stored there until you delete them, also any that exists only on this machine. Modal may bill for that.`,
    t`Your settings allow GPUs up to the ${modal.max_gpu}. A GPU is billed while it works, and for ${modal.idle_seconds} seconds after.`,
    t`From now on, any workflow with Run on Modal switched on will use it. You can withdraw in the LLM sidebar.`,
  ];
  if (!(await confirm(t`Use Modal, at your cost?`, notes, yes))) return false;
  await route("modal_consent", { agreed: true });
  return true;
}

export function modalRows({ consent, signed_in, max_gpu }, act) {
  const withdraw = button(
    t`Withdraw`,
    act(() => route("modal_consent", { agreed: false })),
  );
  const terms = consent
    ? row(t`Agreed to costs`, t`GPUs up to the ${max_gpu}.`, withdraw)
    : row(
        t`Off: nothing is sent`,
        t`You need it only for models that are too large here.`,
        button(t`Agree…`, act(prepareModal)),
      );
  if (signed_in) return [terms, row(t`Signed in`, "", button(t`Sign out…`, act(signOut)))];
  return consent ? [terms, row(t`Not signed in`, "", button(t`Sign in…`, act(signIn)))] : [terms];
}

async function signOut() {
  const notice = t`The token is removed from this machine, so Modal's own programs here are signed out too.`;
  if (await confirm(t`Sign out of Modal?`, [notice], t`Sign out`)) await route("modal_sign_out", {});
}
