// Choosing a video and sending it. result.js shows the answer.
import { $, clock, hideResult, showResult } from "./result.js";

const UNREACHABLE = "The service cannot be reached. Check that it is still running, and try again.";
let service = null, request = null, chosen = null;

const authorization = () => ($("key").value ? { Authorization: `Bearer ${$("key").value.trim()}` } : {});

function showError(text) {
  $("error").textContent = text ?? "";
  $("error").hidden = !text;
}

function showWarnings(warnings) {
  const paragraphs = warnings.map((text) => Object.assign(document.createElement("p"), { textContent: text }));
  $("warnings").replaceChildren(...paragraphs);
}

function showModel() {
  const model = service.models.find(({ name }) => name === $("model").value);
  $("describe").hidden = model.network?.captions !== "input";
  $("ask").hidden = !model.reads_query;
  showWarnings(model.warnings);
}

async function connect() {
  let response, body;
  try {
    response = await fetch("v1/models", { headers: authorization() });
    body = await response.json();
  } catch {
    return showError(UNREACHABLE);
  }
  $("unlock").hidden = response.status !== 401;
  $("drop").hidden = response.status === 401;
  if (response.status === 401) return showError($("key").value && "That API key is not right.");
  if (!response.ok) return showError(body.detail);
  service = body;
  $("model").replaceChildren(...service.models.map((model) => new Option(model.name, model.name)));
  $("choice").hidden = service.models.length < 2;
  const { max_upload_mb, max_minutes } = service.limits;
  $("limits").textContent = `Up to ${max_upload_mb.toLocaleString()} MB and ${max_minutes} minutes`;
  showError(null);
  showModel();
}

async function send(file) {
  if (!service) await connect();
  if (!file || !service) return;
  request?.abort();
  chosen = file;
  hideResult();
  showModel();
  const limit = service.limits.max_upload_mb;
  if (file.size > limit * 1e6) return showError(`${file.name} is over the limit of ${limit.toLocaleString()} MB.`);
  showError(null);

  const xhr = (request = new XMLHttpRequest());
  const form = new FormData();
  let timer;
  const uploading = (share) => {
    $("stage").textContent = `Uploading ${file.name}: ${Math.round(100 * share)}%`;
    $("progress").value = share;
  };
  xhr.upload.onprogress = (event) => uploading(event.loaded / event.total);
  xhr.upload.onload = () => {
    const began = Date.now();
    const tick = () => ($("stage").textContent = `Scoring ${file.name}: ${clock((Date.now() - began) / 1000)} so far`);
    $("progress").removeAttribute("value");
    tick();
    timer = setInterval(tick, 1000);
  };
  xhr.onload = () => {
    if (xhr.status !== 200) return showError(xhr.response?.detail ?? `The service answered with status ${xhr.status}.`);
    showWarnings(xhr.response.warnings);
    showResult(xhr.response, file);
  };
  xhr.onerror = () => showError(UNREACHABLE);
  xhr.onloadend = () => {
    clearInterval(timer);
    $("working").hidden = true;
  };
  const query = new URLSearchParams({ model: $("model").value, pictures: true });
  if (!$("describe").hidden) query.set("caption", $("caption").value);
  if (!$("ask").hidden) query.set("query", $("query").value);
  xhr.open("POST", `v1/attention?${query}`);
  xhr.responseType = "json";
  for (const header of Object.entries(authorization())) xhr.setRequestHeader(...header);
  form.append("file", file);
  uploading(0);
  $("working").hidden = false;
  xhr.send(form);
}

$("file").onchange = ({ target }) => {
  send(target.files[0]);
  target.value = ""; // So that the same file can be chosen again.
};
$("model").onchange = $("caption").onchange = $("query").onchange = () => (chosen ? send(chosen) : showModel());
$("cancel").onclick = () => request.abort();
$("unlock").onsubmit = (event) => {
  event.preventDefault();
  connect();
};
for (const name of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(name, (event) => {
    event.preventDefault();
    document.body.classList.toggle("dragging", name === "dragover");
    if (name === "drop") send(event.dataTransfer.files[0]);
  });
}
connect();
