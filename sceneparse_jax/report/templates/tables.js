// A click on a column's name sorts by it, and a second click reverses the order.
for (const heading of document.querySelectorAll(".sortable th")) {
  const button = document.createElement("button");
  button.append(...heading.childNodes);
  heading.append(button);
  button.onclick = () => {
    const table = heading.closest("table");
    const sign = heading.ariaSort === "ascending" ? -1 : 1;
    const { compare } = new Intl.Collator(undefined, { numeric: true });
    const rows = [...table.tBodies[0].rows].sort((first, second) => {
      const [a, b] = [first, second].map((row) => row.cells[heading.cellIndex]);
      return sign * ((a.dataset.value ?? -Infinity) - (b.dataset.value ?? -Infinity) || compare(a.textContent, b.textContent));
    });
    table.tBodies[0].replaceChildren();
    for (const row of rows) table.tBodies[0].append(row);
    for (const other of table.querySelectorAll("th")) other.ariaSort = null;
    heading.ariaSort = sign > 0 ? "ascending" : "descending";
  };
}
