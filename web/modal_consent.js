// Asks once before anything is deployed, uploaded or billed.
import { confirm, route } from "./common.js";

let asking = null; // runs that were queued together share one dialog

export function askConsent(yes = "Agree") {
  asking ??= ask(yes).finally(() => {
    asking = null;
  });
  return asking;
}

async function ask(yes) {
  const { modal } = await route("status");
  if (modal.consent) return true;
  const notes = [
    "Run on Modal rents a GPU from modal.com and bills it to your own Modal account.",
    modal.needs_payment,
    "Your prompts, images, video frames, sound and documents are sent there, and so is any model that exists only on this machine.",
    `Your settings allow GPUs up to the ${modal.max_gpu}. A GPU is billed while it works, and for ${modal.idle_seconds} seconds after.`,
    "From now on, any workflow with Run on Modal switched on will use it. You can withdraw in the LLM sidebar.",
    ...(modal.signed_in ? [] : [`You are not signed in to Modal yet. ${modal.sign_in}`]),
  ];
  if (!(await confirm("Use Modal, at your cost?", notes, yes))) return false;
  await route("modal_consent", { agreed: true });
  return true;
}
