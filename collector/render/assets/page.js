// The switch between light and dark. A page starts as the system prefers.
"use strict";
{
  const root = document.documentElement;
  const button = document.createElement("button");
  const show = (dark) => {
    root.dataset.theme = dark ? "dark" : "light";
    button.textContent = dark ? "Light" : "Dark";
  };
  const system = matchMedia("(prefers-color-scheme: dark)");
  system.addEventListener("change", () => show(system.matches));
  button.id = "theme";
  button.addEventListener("click", () => show(root.dataset.theme !== "dark"));
  document.querySelector("main").prepend(button);
  show(system.matches);
}
