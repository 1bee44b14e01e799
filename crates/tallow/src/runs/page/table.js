// Tables that sort by a click on a header. A column has a name, and for a row a cell and a value to sort by.

// Numbers come before texts. What is absent or NaN comes last in either direction.
function compareValues(first, second, direction) {
  const rankOf = (value) => (value === undefined || Number.isNaN(value) ? 2 : typeof value === "number" ? 0 : 1);
  const rank = rankOf(first);
  if (rank !== rankOf(second) || rank === 2) return rank - rankOf(second);
  if (rank === 1) return direction * first.localeCompare(second, "en", { numeric: true });
  return first === second ? 0 : direction * Math.sign(first - second);
}

// A param as a number where it is one, so that 1e-4 sorts before 0.01.
function sortValueOf(text) {
  if (text === null) return undefined;
  return text.trim() === "" || Number.isNaN(Number(text)) ? text : Number(text);
}

// For each table, the column that it is sorted by, and the direction.
const sortings = new Map();

function fillTable(table, columns, rows) {
  const idOf = (column) => `${column.kind} ${column.name}`;
  const sorting = sortings.get(table);
  const sorted = columns.find((column) => idOf(column) === sorting?.id);
  const ordered = [...rows];
  if (sorted) ordered.sort((first, second) => compareValues(sorted.value(first), sorted.value(second), sorting.direction));

  const header = (column, index) => {
    const onclick = () => {
      sortings.set(table, { id: idOf(column), direction: column === sorted ? -sorting.direction : 1 });
      fillTable(table, columns, rows);
      table.rows[0].cells[index].firstChild.focus();
    };
    const cell = html("th", { className: column.kind }, html("button", { onclick }, column.name));
    if (column === sorted) cell.ariaSort = sorting.direction > 0 ? "ascending" : "descending";
    return cell;
  };
  const line = (row) => html("tr", {}, ...columns.map((column) => html("td", { className: column.kind }, ...[column.cell(row)].flat())));
  table.replaceChildren(html("tr", {}, ...columns.map(header)), ...ordered.map(line));
}
