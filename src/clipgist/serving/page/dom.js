// Finds and makes elements. Text always goes in as text, never as HTML.
export const $ = (id) => document.getElementById(id);

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function svgElement(tag, attributes, text = "") {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const attribute of Object.entries(attributes)) made.setAttribute(...attribute);
  made.textContent = text;
  return made;
}

// Returns the nodes of a message from the service, with what stands between backticks set as code.
export const prose = (text) => text.split(/`([^`]+)`/).map((part, n) => (n % 2 ? element("code", {}, part) : part));

// Shows a problem above the result, or with no text hides it. `retry` is offered as a button.
export function showError(text, retry) {
  $("error").replaceChildren(...prose(text ?? ""));
  $("problem").hidden = $("error").hidden = !text;
  $("retry").hidden = !retry;
  $("retry").onclick = () => {
    showError(null);
    retry();
  };
}
