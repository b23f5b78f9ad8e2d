// Asks once before anything is deployed, uploaded or billed, and has the user sign in. Also Modal's rows in the sidebar.
import { button, confirm, route, row } from "./common.js";
import { signIn } from "./modal_sign_in.js";

let asking = null; // runs that were queued together share one dialog

// Resolves to whether a run can now go to Modal.
export function prepareModal({ yes = "Agree", wasRefused = false } = {}) {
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
    "Run on Modal rents a GPU from modal.com and bills it to your own Modal account.",
    modal.needs_payment,
    "Your prompts, images, video frames, sound and documents are sent there, and Modal keeps them for up to 7 days.",
    "Models are stored there until you delete them, also any that exists only on this machine. Modal may bill for that.",
    `Your settings allow GPUs up to the ${modal.max_gpu}. A GPU is billed while it works, and for ${modal.idle_seconds} seconds after.`,
    "From now on, any workflow with Run on Modal switched on will use it. You can withdraw in the LLM sidebar.",
  ];
  if (!(await confirm("Use Modal, at your cost?", notes, yes))) return false;
  await route("modal_consent", { agreed: true });
  return true;
}

export function modalRows({ consent, signed_in, max_gpu }, act) {
  const withdraw = button(
    "Withdraw",
    act(() => route("modal_consent", { agreed: false })),
  );
  const terms = consent
    ? row("Agreed to costs", `GPUs up to the ${max_gpu}.`, withdraw)
    : row(
        "Off: nothing is sent",
        "You need it only for models that are too large here.",
        button("Agree…", act(prepareModal)),
      );
  if (signed_in) return [terms, row("Signed in", "", button("Sign out…", act(signOut)))];
  return consent ? [terms, row("Not signed in", "", button("Sign in…", act(signIn)))] : [terms];
}

async function signOut() {
  const notice = "The token is removed from this machine, so Modal's own programs here are signed out too.";
  if (await confirm("Sign out of Modal?", [notice], "Sign out")) await route("modal_sign_out", {});
}
