// The reel's length and aspect, the list of its cuts, and the links to all of a job's files.
import { address, jobPath, request } from "./api.js";
import { showCuts } from "./curve.js";
import { $, element, prose, showError } from "./dom.js";
import { playSpans } from "./player.js";
import { inAndOut, plural } from "./words.js";

const TYPING_MS = 300;
const FIELDS = ["seconds", "aspect"];

let job = null;
let planning = null;
// The names of the files that the service is making or sending, by their addresses.
const awaited = new Map();

export function showDownloads(shown) {
  job = shown;
  showSegments([]);
  plan(0);
}

export function closeDownloads() {
  planning?.abort();
}

function reelOptions() {
  return Object.fromEntries(FIELDS.map((id) => [id, $(id).value]).filter(([, value]) => value));
}

function point(link, file, options) {
  link.href = address(jobPath(job.id, file), options);
  link.download = `${job.video.replace(/\.[^.]*$/, "")}-${file.replace("clips/", "clip-")}`;
  link.onclick = download;
  return link;
}

// Points the links at the reel as it is now chosen, and after `delay` asks the service for its cuts.
async function plan(delay) {
  planning?.abort();
  planning = new AbortController();
  const { signal } = planning;
  const isValid = $("reel-options").checkValidity();
  const options = isValid ? reelOptions() : {};
  for (const link of document.querySelectorAll("[data-file]")) {
    point(link, link.dataset.file, "whole" in link.dataset ? {} : options);
  }
  $("result").classList.toggle("no-reel", !isValid);
  if (!isValid) return showSegments([], `Length: ${$("seconds").validationMessage}`);
  sessionStorage.setItem("reel", JSON.stringify(options));
  $("reel-note").textContent = "Choosing the cuts…";
  $("cuts").ariaBusy = $("play-cuts").disabled = true;
  await new Promise((resolve) => setTimeout(resolve, delay));
  try {
    const { segments, reel_s, note } = await request(address(jobPath(job.id, "highlights.json"), options), { signal });
    const summary = segments.length ? `${plural(segments.length, "cut")}, ${reel_s.toFixed(1)} seconds in all.` : "There is no reel.";
    $("result").classList.toggle("no-reel", !segments.length);
    // The note may name the command's option, which is a field here.
    showSegments(segments, `${summary} ${note?.replace("--seconds", "seconds") ?? ""}`, options);
  } catch (error) {
    if (signal.aborted) return;
    $("result").classList.toggle("no-reel", !error.isPassing);
    showSegments([], error.message);
    if (error.isPassing) $("reel-note").append(" ", element("button", { onclick: () => plan(0) }, "List the cuts"));
  }
}

function showSegments(segments, note = "", options = {}) {
  const row = (segment, n) =>
    element(
      "li",
      {},
      element("button", { title: "Play this cut", onclick: () => playSpans([segment]) }, inAndOut(segment, 2)),
      point(element("a", {}, `Clip ${n + 1}`), segment.clip, options),
    );
  $("reel-note").replaceChildren(...prose(note));
  $("cuts").replaceChildren(...segments.map(row));
  $("cuts").ariaBusy = false;
  $("play-cuts").disabled = !segments.length;
  $("play-cuts").onclick = () => playSpans(segments);
  showCuts(segments);
}

function showAwaited() {
  $("making").textContent = awaited.size ? `Making ${[...awaited.values()].join(", ")}…` : "";
  for (const link of document.querySelectorAll("a[download]")) link.ariaBusy = awaited.has(link.href);
}

// A bare link could not send the key, say that the file is being made, or show why it could not be.
async function download(event) {
  event.preventDefault();
  const { href, download: name } = event.currentTarget;
  const save = async () => {
    if (awaited.has(href)) return;
    awaited.set(href, name);
    showAwaited();
    try {
      const url = URL.createObjectURL(await request(href, { type: "blob" }));
      element("a", { href: url, download: name }).click();
      setTimeout(() => URL.revokeObjectURL(url), 60_000);
    } catch (error) {
      showError(`${name} could not be downloaded. ${error.message}`, error.isPassing ? save : null);
    }
    awaited.delete(href);
    showAwaited();
  };
  await save();
}

for (const [id, value] of Object.entries(JSON.parse(sessionStorage.getItem("reel")) ?? {})) $(id).value = value;
$("seconds").oninput = () => plan(TYPING_MS);
$("aspect").onchange = () => plan(0);
$("reel-options").onsubmit = (event) => event.preventDefault();
