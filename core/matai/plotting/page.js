addEventListener("beforeprint", () => {
  for (const details of document.querySelectorAll("details")) details.open = true;
});
for (const table of document.querySelectorAll("table")) {
  const container = document.createElement("div");
  container.className = "scroll";
  table.replaceWith(container);
  container.append(table);
}
