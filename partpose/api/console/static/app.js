// Shows the page that the address names, or asks for a key.

import { forgetKey, hasKey, setKey } from "./api.js";
import { card, field, form, h, hint, problem } from "./dom.js";
import { jobPage } from "./job.js";
import { jobsPage } from "./jobs.js";
import { partPage, partsPage } from "./parts.js";
import { recognisePage } from "./recognise.js";

const main = document.querySelector("main");
const forget = document.querySelector("#forget-key");
let visits = 0;

function page(section, names) {
  if (section === "recognise") return recognisePage();
  if (section === "jobs") return names.length ? jobPage(...names) : jobsPage();
  return names.length === 2 ? partPage(...names) : partsPage();
}

function keyPage(error) {
  const input = h("input", {
    type: "password",
    name: "key",
    required: true,
    autocomplete: "off",
    pattern: " *[!-~]+ *",
  });
  const useKey = () => {
    setKey(input.value.trim());
    return show();
  };
  const refusal = error.status === 401 ? { message: "The server does not know that key." } : error;
  const why = hasKey() ? problem(refusal) : hint("It is kept in this tab until you close it.");
  return h(
    "div",
    { class: "narrow" },
    card("This server needs an API key", why, form("Continue", useKey, field("API key", input))),
  );
}

async function show() {
  const visit = ++visits;
  const [section = "parts", ...names] = location.hash.split("/").slice(1);
  let content;
  try {
    content = await page(section, names.map(decodeURIComponent));
  } catch (error) {
    content = [401, 403].includes(error.status) ? keyPage(error) : problem(error);
  }
  if (visit !== visits) return; // the user has moved on meanwhile
  for (const tab of document.querySelectorAll("nav a")) tab.classList.toggle("current", tab.hash === `#/${section}`);
  forget.hidden = !hasKey();
  main.replaceChildren(content);
}

forget.addEventListener("click", () => {
  forgetKey();
  show();
});
addEventListener("hashchange", show);
show();
