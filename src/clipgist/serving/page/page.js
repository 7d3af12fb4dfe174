// Starts and follows jobs, and keeps the page's link. Only a newly finished job replaces the result on screen.
import { address, jobPath, request } from "./api.js";
import { $, showError } from "./dom.js";
import { checkFile, onVideo } from "./drop.js";
import { cardOf, chooseOptionsOf, chosenOptions, connect, service, showModel, showWarnings } from "./options.js";
import { hideResult, showResult } from "./result.js";
import { timeLeft } from "./words.js";

const LEAST_POLL_MS = 150;
const MOST_POLL_MS = 1000;

// The finished job that is on screen.
let shown = null;
// The work under way: its AbortController and, as they become known, its `file`, its job's `id` and that job's `status`.
// `isRescoring` says that the result on screen has the same video, and `isOutdated` that the options have changed since.
let task = null;
// The user's own files, by the id of the job that uploaded each. They play without a download.
const files = new Map();

// Jobs that score one upload again are a family, which is deleted together.
const uploadOf = (id) => sessionStorage.getItem(`upload:${id}`) ?? id;
const linkedId = () => new URLSearchParams(location.hash.slice(1)).get("job");
const isUnfinished = (status) => status === "queued" || status === "running";
const isUploading = () => Boolean(task?.file && !task.id);
const readJob = (id, signal) => request(address(jobPath(id), { pictures: true }), { signal });

// The id goes after the #, which is sent to no server. The history keeps the result on screen for a reload, and for Back.
function setLink(id) {
  const previous = shown && shown.id !== id ? shown.id : null;
  const url = id ? `#job=${encodeURIComponent(id)}` : location.pathname + location.search;
  history[previous && previous === linkedId() ? "pushState" : "replaceState"]({ previous }, "", url);
}

function showProgress(text, share = null, secondsLeft = null) {
  const percent = share === null ? "" : `${Math.floor(100 * share)}%`;
  const sentence = `${text}${percent && ": "}${percent}${secondsLeft === null ? "" : `, ${timeLeft(secondsLeft)}`}`;
  if ($("stage").textContent !== sentence) $("stage").textContent = sentence;
  if (share === null) $("progress").removeAttribute("value");
  else $("progress").value = share;
  document.title = `${percent} clipgist`;
  $("working").hidden = false;
}

function endTask() {
  task?.controller.abort();
  task = null;
  $("working").hidden = true;
  document.title = shown ? `${shown.video} - clipgist` : "clipgist";
}

function show(job) {
  shown = job;
  document.body.classList.add("has-result");
  $("again").hidden = false;
  showWarnings(job.result.warnings);
  showResult(job, cardOf(job.result.model), files.get(uploadOf(job.id)));
}

function bringIntoView() {
  document.body.style.setProperty("--status-height", `${$("status").offsetHeight + 12}px`);
  if (!document.activeElement.matches("#options *")) $("result").focus({ preventScroll: true });
  const { top, bottom } = $("viewer").getBoundingClientRect();
  if (top >= 0 && bottom <= innerHeight) return;
  $("warnings").scrollIntoView();
  $("chart").scrollIntoView({ block: "nearest" });
}

// Runs a task in place of any other. `start` gives it a job, which is then followed to its end.
async function run(fields, start) {
  endTask();
  const mine = { controller: new AbortController(), ...fields };
  const { signal } = mine.controller;
  task = mine;
  try {
    await start(mine, signal);
    show(await follow(mine, signal));
    endTask();
    setLink(shown.id);
    bringIntoView();
  } catch (error) {
    if (signal.aborted) return;
    endTask();
    if (shown) setLink(shown.id);
    const retry = mine.id ? () => open(mine.id) : () => run(fields, start);
    showError(error.message, error.isPassing || error.status >= 500 ? retry : null);
  }
}

async function submit(mine, parameters, options) {
  mine.isOutdated = false;
  const { id } = await request(address("jobs", { ...chosenOptions(), ...parameters }), { method: "POST", ...options });
  if (parameters.video_of) sessionStorage.setItem(`upload:${id}`, uploadOf(parameters.video_of));
  mine.id = id;
  mine.status = "queued";
  setLink(id);
}

// Returns the task's job once that is done. It waits through a restart of the service, which the job outlasts.
async function follow(mine, signal) {
  for (let wait = LEAST_POLL_MS; ; wait = Math.min(1.15 * wait, MOST_POLL_MS)) {
    try {
      const job = await readJob(mine.id, signal);
      if (job.status === "failed") throw new Error(job.error);
      if (job.status === "cancelled") throw new Error("The scoring of that video was cancelled.");
      if (!mine.status && !mine.isOutdated) chooseOptionsOf(job);
      mine.status = job.status;
      if (mine.isOutdated) await replaceJob(mine, job, signal);
      else if (job.status === "done") return job;
      else if (job.status === "queued") showProgress(`Waiting to score ${job.video}`);
      else showProgress(`Scoring ${job.video}`, job.progress, job.seconds_left);
    } catch (error) {
      if (!error.isPassing) throw error;
      showProgress("The service is not answering. Trying again");
    }
    await new Promise((resolve) => setTimeout(resolve, wait));
  }
}

// Scores a job's video with the options as they are now. If that is refused, the job goes on as it was.
async function replaceJob(mine, job, signal) {
  try {
    await submit(mine, { video_of: job.id }, { signal });
    if (isUnfinished(job.status)) await remove(job.id);
  } catch (error) {
    if (!signal.aborted) showError(error.message);
  }
}

async function remove(id) {
  try {
    await request(address(jobPath(id)), { method: "DELETE" });
  } catch (error) {
    if (error.status !== 404) throw error;
  }
}

function upload(file, remark) {
  if (task?.isRescoring) cancel();
  if (task?.file || isUnfinished(task?.status)) {
    return showError(`${file.name} was not taken, as another video is under way. Cancel that one, or use a new tab.`);
  }
  showError(remark);
  run({ file }, async (mine, signal) => {
    showProgress(`Uploading ${file.name}`, 0);
    await connect(signal);
    await checkFile(file, service.limits);
    const body = new FormData();
    body.append("file", file);
    const began = performance.now();
    const onUpload = (share) => {
      const seconds = (performance.now() - began) / 1000;
      if (share === 1) showProgress(`Saving ${file.name}`);
      else showProgress(`Uploading ${file.name}`, share, seconds > 1 && share ? (seconds * (1 - share)) / share : null);
    };
    await submit(mine, {}, { body, signal, onUpload });
    files.set(mine.id, file);
  });
}

function scoreAgain() {
  if (task) task.isOutdated = true;
  if (task || !shown) return;
  showError(null);
  run({ isRescoring: true }, (mine, signal) => {
    showProgress(`Waiting to score ${shown.video}`);
    return submit(mine, { video_of: shown.id }, { signal });
  });
}

function open(id) {
  const previous = history.state?.previous;
  run({ id }, async (_, signal) => {
    showProgress("Opening the result");
    await connect(signal);
    if (!previous || shown) return;
    const job = await readJob(previous, signal).catch(() => null);
    if (job?.result) show(job);
  });
}

// A job that is only being opened is left alone, since deleting a finished one would lose it.
function cancel() {
  const { id, status } = task;
  endTask();
  setLink(shown?.id);
  const stop = () => remove(id).catch((error) => showError(`The scoring could not be stopped. ${error.message}`, stop));
  if (isUnfinished(status)) stop();
}

async function deleteShown() {
  if (!confirm(`Delete ${shown.video} and its results from the service? Their links will stop working.`)) return;
  if (task?.isRescoring) cancel();
  const deleted = shown;
  const first = uploadOf(deleted.id);
  const ids = Object.keys(sessionStorage).map((name) => name.replace("upload:", ""));
  try {
    await Promise.all([first, ...ids.filter((id) => uploadOf(id) === first)].map(remove));
  } catch (error) {
    return showError(`${deleted.video} could not be deleted. ${error.message}`);
  }
  if (shown !== deleted) return;
  shown = null;
  hideResult();
  document.body.classList.remove("has-result");
  document.title = "clipgist";
  $("again").hidden = true;
  $("file").focus();
  showModel();
  setLink(task?.id);
}

function openLink() {
  if (isUploading()) return;
  showError(null);
  if (linkedId()) open(linkedId());
  else if (task || shown) setLink(task?.id ?? shown.id);
  else connect().catch((error) => showError(error.message, openLink));
}

onVideo(upload);
$("model").onchange = () => {
  showModel();
  scoreAgain();
};
$("options").onsubmit = (event) => {
  event.preventDefault();
  scoreAgain();
};
$("cancel").onclick = cancel;
$("delete").onclick = deleteShown;
$("dismiss").onclick = () => showError(null);
window.onhashchange = openLink;
window.addEventListener("beforeunload", (event) => isUploading() && event.preventDefault());
openLink();
