// Calls the service. A call that is refused for its API key asks for the key, and is then made again.
import { $, showError } from "./dom.js";

const UNREACHABLE = "The service cannot be reached. Check that it is still running, and try again.";
// The service words these for programs.
const PLAIN_DETAILS = {
  busy: "The service is busy with other videos. Try again in a moment.",
  unavailable: "The service cannot take this just now. Try again in a moment.",
  unknown_job: "That result is no longer there: it has expired or been deleted. Drop the video again to score it.",
};

let key = sessionStorage.getItem("key") ?? "";
let nextKey = null;

export class ServiceError extends Error {
  // The status is 0 if no answer came.
  constructor(status, problem) {
    const fallback = status ? `The service answered with status ${status}.` : UNREACHABLE;
    super(PLAIN_DETAILS[problem?.error] ?? problem?.detail ?? fallback);
    this.status = status;
    this.isPassing = [0, 408, 429, 502, 503, 504].includes(status);
  }
}

export const hasKey = () => Boolean(key);

// Addresses are relative, so that the page works under any path.
export function address(path, parameters = {}) {
  const query = String(new URLSearchParams(parameters));
  return `v1/${path}${query && "?"}${query}`;
}

export const jobPath = (id, file) => `jobs/${encodeURIComponent(id)}${file ? `/${file}` : ""}`;

// A header holds bytes, so the key goes as its UTF-8.
const headers = () => (key ? { Authorization: `Bearer ${String.fromCharCode(...new TextEncoder().encode(key))}` } : {});

function whyRefused(wasTyped) {
  if (!wasTyped) return "The service no longer takes your API key. Enter the current one to go on.";
  const odd = key.match(/[^ -~]/u);
  return `That API key is not right.${odd ? ` It has the character “${odd}”, which may have crept in when it was copied.` : ""}`;
}

function askForKey() {
  nextKey ??= new Promise((resolve) => {
    showError(key && whyRefused(Boolean($("key").value)));
    $("unlock").hidden = false;
    $("key").focus();
    $("key").select();
    $("unlock").onsubmit = (event) => {
      event.preventDefault();
      key = $("key").value.trim();
      sessionStorage.setItem("key", key);
      nextKey = null;
      $("unlock").hidden = true;
      showError(null);
      resolve();
    };
  });
  return nextKey;
}

// Sends one request, and gives its XMLHttpRequest once that has ended. Unlike fetch, it reports an upload's progress.
function send(url, { method = "GET", body, type = "json", signal, onUpload }) {
  return new Promise((resolve) => {
    const xhr = new XMLHttpRequest();
    const abort = () => xhr.abort();
    xhr.open(method, url);
    xhr.responseType = type;
    for (const header of Object.entries(headers())) xhr.setRequestHeader(...header);
    if (onUpload) xhr.upload.onprogress = ({ loaded, total }) => onUpload(loaded / total);
    signal?.addEventListener("abort", abort);
    xhr.onloadend = () => {
      signal?.removeEventListener("abort", abort);
      resolve(xhr);
    };
    xhr.send(body);
  });
}

// Returns the body of the answer, as JSON or with `type: "blob"` as a Blob. Throws a ServiceError for a refusal.
export async function request(url, options = {}) {
  for (;;) {
    options.signal?.throwIfAborted();
    const sentKey = key;
    const { status, response } = await send(url, options);
    options.signal?.throwIfAborted();
    if (status >= 200 && status < 300) {
      if (!nextKey) $("key").value = "";
      return response;
    }
    if (status !== 401) {
      const problem = response instanceof Blob ? await new Response(response).json().catch(() => null) : response;
      throw new ServiceError(status, problem);
    }
    if (sentKey === key) await askForKey();
  }
}
