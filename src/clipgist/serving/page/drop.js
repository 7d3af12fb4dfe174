// Takes a video from the file input, or from a drop anywhere on the page.
import { $, showError } from "./dom.js";
import { plural } from "./words.js";

// Calls `take` with the file, and with a sentence about any others that came with it.
export function onVideo(take) {
  $("file").onchange = ({ target }) => {
    if (target.files.length) take(target.files[0]);
    target.value = ""; // So that the same file can be chosen again.
  };
  // One of the page's own pictures would otherwise arrive as a file.
  document.ondragstart = (event) => event.target instanceof HTMLImageElement && event.preventDefault();
  for (const name of ["dragover", "dragleave", "drop"]) {
    document.addEventListener(name, (event) => {
      const isTextForField = event.target.matches?.("input") && !event.dataTransfer.types.includes("Files");
      if (isTextForField) return;
      event.preventDefault();
      document.body.classList.toggle("dragging", name === "dragover");
      if (name === "drop") takeDropped(event.dataTransfer, take);
    });
  }
}

function takeDropped({ files, items }, take) {
  const [file, ...others] = files;
  if (!file) return showError("That is not a file. Drop a video from your disk.");
  if ([...items].find(({ kind }) => kind === "file")?.webkitGetAsEntry()?.isDirectory) {
    return showError(`${file.name} is a folder. Drop one of the videos in it.`);
  }
  const leftOut = others.length === 1 ? others[0].name : plural(others.length, "other file");
  take(file, others.length ? `The page takes one video at a time, so it took ${file.name} and left out ${leftOut}.` : null);
}

// Throws an error that names the file, if it cannot be sent.
export async function checkFile(file, limits) {
  try {
    await file.slice(0, 1).arrayBuffer();
  } catch {
    throw new Error(`${file.name} cannot be read. If it is a folder, drop one of the videos in it.`);
  }
  if (!file.size) throw new Error(`${file.name} is empty.`);
  if (file.size > limits.max_upload_mb * 1e6) {
    throw new Error(`${file.name} is over the limit of ${limits.max_upload_mb.toLocaleString("en")} MB.`);
  }
}
