import { $ } from "./dom.js";

let signingIn = null;

function signIn() {
  const dialog = $("#sign-in");
  signingIn ??= new Promise((resolve) => {
    dialog.onclose = () => {
      const input = $("input", dialog);
      if (input.validity.valid) sessionStorage.setItem("token", input.value);
      input.value = "";
      signingIn = null;
      resolve();
    };
    dialog.showModal();
  });
  return signingIn;
}

async function call(path, options = {}) {
  const token = sessionStorage.getItem("token");
  const headers = { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) };
  const response = await fetch(`api/${path}`, { ...options, headers }).catch((error) => {
    throw error.name === "AbortError" ? error : new Error("The server cannot be reached.");
  });
  if (response.status === 401) return signIn().then(() => call(path, options));
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({}));
  throw new Error(problem.detail ?? `The server answered with status ${response.status}.`);
}

export const get = async (path, query = {}) => (await call(`${path}?${new URLSearchParams(query)}`)).json();

export const post = async (path, body) => (await call(path, { method: "POST", body: JSON.stringify(body) })).json();

/** Calls `listeners.evidence` and `listeners.text` while a long answer is written. Returns the answer. */
export async function ask(body, listeners, signal) {
  const response = await call("ask/stream", { method: "POST", body: JSON.stringify(body), signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let pending = "", chunk; !(chunk = await reader.read()).done; ) {
    const events = (pending + chunk.value).split("\n\n");
    pending = events.pop();
    for (const event of events) {
      const name = event.match(/^event: (.*)$/m)[1];
      const data = JSON.parse(event.match(/^data: (.*)$/m)[1]);
      if (name === "error") throw new Error(data.detail);
      if (name === "answer") return data;
      listeners[name](data);
    }
  }
  throw new Error("The answer broke off.");
}
