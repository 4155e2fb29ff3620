"use strict";

function wordOf(button) {
  if (!button.dataset.runs) return button.dataset.word;
  const [runs, symbols, joint] = JSON.parse(button.dataset.runs);
  const motif = (numbers) => numbers.map((k) => symbols[k] + joint).join("");
  return runs.map(([numbers, repeats]) => motif(numbers).repeat(repeats)).join("").trimEnd();
}

// Unlike `navigator.clipboard`, this also works in a notebook's frame.
function copy(text) {
  const give = (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", give, { once: true });
  return document.execCommand("copy");
}

for (const button of document.querySelectorAll("button[data-word], button[data-runs]")) {
  const label = button.textContent;
  button.addEventListener("click", () => {
    let outcome;
    try {
      outcome = copy(wordOf(button)) ? "Copied" : "The browser refused";
    } catch {
      outcome = "Too long to copy: use --json";
    }
    button.textContent = document.getElementById("copied").textContent = outcome;
  });
  button.addEventListener("blur", () => (button.textContent = label));
}
