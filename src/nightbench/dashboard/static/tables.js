// A table, and its data as CSV.
"use strict";

const PAGE_ROWS = 100, MOST_ON_A_PHONE = 3;
const SERIES_FIELDS = ["device", "variant", "benchmark", "provider", "params", "metric", "method", "unit"];
const seriesFields = each => Object.fromEntries(SERIES_FIELDS.map(field => [field, each[field]]));

// A column is a title, what a row shows in it, and a class. One with nothing to show is left out.
function table(name, columns, rows, toRecord, isChosen = () => false) {
  if (!rows.length) return note("Nothing matches.");
  const used = columns.filter(each => each && rows.some(row => each[1](row)));
  const line = row => el("tr", {className: isChosen(row) ? "chosen" : ""},
    used.map(([title, cell, className = ""]) => el("td", {className, abbr: title}, cell(row))));
  const body = el("tbody", {}), count = el("span", {className: "faint"}), more = el("button", {}, "Show more");
  more.onclick = () => {
    body.append(...rows.slice(body.rows.length, 3 * body.rows.length || PAGE_ROWS).map(line));
    more.hidden = body.rows.length === rows.length;
    count.textContent = (more.hidden ? "" : `${body.rows.length.toLocaleString("en")} of `) + counted(rows.length, "row");
  };
  more.onclick();
  const head = el("thead", {}, el("tr", {}, used.map(([title, , className = ""]) => el("th", {className}, title))));
  return el("div", {id: name},
    el("div", {className: "scroll"}, el("table", {className: used.length > MOST_ON_A_PHONE ? "broad" : ""}, head, body)),
    el("p", {className: "actions"}, count, more, toRecord && csvButton(name, () => rows.map(toRecord))));
}

// For a field that tells the rows apart, and is otherwise only clutter.
function ifVarying(rows, title, field) {
  return rows.some(row => row[field] !== rows[0][field]) && [title, row => row[field]];
}

function csvButton(name, records) {
  const button = el("button", {}, "Download CSV");
  button.onclick = () => {
    const url = URL.createObjectURL(new Blob([toCsv(records())], {type: "text/csv"}));
    el("a", {href: url, download: `${name}.csv`}).click();
    setTimeout(() => URL.revokeObjectURL(url), 60_000);
  };
  return button;
}

function toCsv(records) {
  const names = [...new Set(records.flatMap(Object.keys))];
  // A leading apostrophe stops a spreadsheet from running the cell as a formula.
  const cell = value => typeof value === "string" ? `"${value.replace(/^[=+\-@\t\r]/, "'$&").replaceAll('"', '""')}"` : value ?? "";
  return [names, ...records.map(record => names.map(name => record[name]))].map(row => `${row.map(cell).join(",")}\r\n`).join("");
}
