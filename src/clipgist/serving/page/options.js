// The choice of a model, and of what it looks for.
import { address, request } from "./api.js";
import { $, element, prose } from "./dom.js";
import { meaning, plural } from "./words.js";

export let service = null;

export const cardOf = (name) => service?.models.find((model) => model.name === name);

// Reads the service's models and limits. This is also where a missing or changed API key is first noticed.
export async function connect(signal) {
  service = await request(address("models"), { signal });
  const names = service.models.map(({ name }) => name);
  const chosen = cardOf($("model").value)?.name ?? service.default;
  $("model").replaceChildren(...names.map((name) => new Option(name, name, false, name === chosen)));
  $("choice").hidden = names.length < 2;
  const { max_upload_mb, max_minutes, job_hours } = service.limits;
  $("limits").textContent = `Up to ${max_upload_mb.toLocaleString("en")} MB and ${plural(max_minutes, "minute")}`;
  $("kept").textContent = `The service keeps a video and its results for ${plural(job_hours, "hour")}, unless you delete them.`;
  showModel();
}

export function showWarnings(warnings) {
  $("warnings").replaceChildren(...warnings.map((text) => element("p", {}, ...prose(text))));
}

// Shows the chosen model's fields and meaning, and its warnings unless a result's are there.
export function showModel() {
  const card = cardOf($("model").value);
  $("describe").hidden = card.network?.captions !== "input";
  $("ask").hidden = !card.reads_query;
  $("about").textContent = meaning(card.target);
  if ($("result").hidden) showWarnings(card.warnings);
}

// Returns the parameters of a job, as they are now chosen.
export function chosenOptions() {
  const options = { model: $("model").value };
  if (!$("ask").hidden && $("query").value.trim()) options.query = $("query").value.trim();
  if (!$("describe").hidden && $("caption").value.trim()) options.caption = $("caption").value.trim();
  return options;
}

export function chooseOptionsOf(job) {
  if (cardOf(job.model)) $("model").value = job.model;
  $("query").value = job.query ?? "";
  $("caption").value = job.captions[0] ?? "";
  showModel();
}
