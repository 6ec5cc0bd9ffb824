// Phones hide scrollbars, so a table that overflows gets a hint, and fades at its clipped edge.
for (const container of document.querySelectorAll(".scroll")) {
  const updateHint = () => {
    const overflow = container.scrollWidth - container.clientWidth;
    container.classList.toggle("overflows", overflow > 1);
    container.classList.toggle("clipped", overflow - container.scrollLeft > 1);
  };
  // The hint changes the container's height, which must not happen inside the observer's callback.
  new ResizeObserver(() => requestAnimationFrame(updateHint)).observe(container);
  container.addEventListener("scroll", updateHint, { passive: true });
}
