// A choice of rows in the panel: their count, their list, and the way to those that the page lacks.

const LIST_STEP = 30; // rows that are listed at first, and then at each request
const LISTED_TEXT = 280; // letters of a text that show before its row is opened
const LISTED_COLUMNS = 4; // of a row without a text

// The text, with the words of a search marked.
function marked(text, words = []) {
  const match = words.map(({ pattern }) => pattern.exec(text)).filter(Boolean).sort((a, b) => a.index - b.index)[0];
  if (!match) return [text];
  const rest = text.slice(match.index + match[0].length);
  return [text.slice(0, match.index), element("mark", "", match[0]), ...marked(rest, words)];
}

// Columns that hardly vary say little about a row.
const varies = ({ cells }) => new Set(cells.slice(0, 200)).size > Math.min(FEW_NUMBERS, cells.length / 2);
const listedColumns = rows?.kept.filter((column) => column !== rows.label).sort((a, b) => varies(b) - varies(a)).slice(0, LISTED_COLUMNS);

function rowText(index) {
  if (rows.text) return cut(rows.text.cells[index] || "(no text)", LISTED_TEXT);
  const some = listedColumns.map(({ name, cells }) => `${name}: ${cut(cells[index] ?? "", 40)}`);
  return some.join(" · ") || `Row ${rows.number[index]}`;
}

const rowRemark = (index) => [`row ${rows.number[index]}`, cut(rows.label?.cells[index] ?? "", 40)].filter(Boolean).join(" · ");

function rowItem(index, words) {
  const summary = element("summary", "", element("bdi", "", ...marked(rowText(index), words)), element("span", "quiet", rowRemark(index)));
  const details = element("details", "", summary);
  summary.onpointerenter = summary.onfocus = () => point({ row: index });
  summary.onpointerleave = summary.onblur = () => point({});
  summary.onclick = () => details.open || goToRow(index);
  details.ontoggle = () => {
    const others = rows.kept.filter((column) => column !== rows.text || column.cells[index]?.length > LISTED_TEXT);
    const path = rows.path.map((ids) => ids[index] - 1).filter((id) => id >= 0);
    const entries = [...others.map(({ name, cells }) => entry(name, cells[index] ?? "")), entry("Nodes", path.join(" › "))];
    details.append(element("dl", "", ...entries));
    details.ontoggle = null;
  };
  return element("li", "", details);
}

// The command that writes every row with its nodes, and how to find the chosen ones in its table.
function commandNote(opening, filter) {
  const byExport = data.source?.endsWith("/") && data.ownRows;
  const [level, id] = filter ?? [];
  const column = level ? `${byExport ? "node" : "path"}_${level}` : "cluster";
  const command = byExport
    ? commandOf("export", "--rows -o rows.csv")
    : commandOf("query", "-i ROWS --beam 1 --details --keep all -o rows.csv", "model.query(rows, beam=1).to_pandas()");
  return note(opening, filter ? ` You can list them: they are the lines whose ${column} is ${id}, in the table that this writes:` : " To list all rows:", element("code", "", command));
}

function rowList(choice) {
  const { indices, total, words, filter, order = "The most typical come first." } = choice;
  if (!rows) return [commandNote("The page holds no rows, since it was made without --keep or --text.", filter)];
  const [list, more] = [element("ol", "rows"), button("", null, "Show more")];
  more.onclick = () => {
    const from = list.children.length;
    list.append(...indices.slice(from, from + LIST_STEP).map((index) => rowItem(index, words)));
    if (from) list.children[from].querySelector("summary").focus();
    more.hidden = list.children.length === indices.length;
  };
  more.onclick();
  const save = button("", () => download(choice), "Download CSV");
  save.disabled = !indices.length;
  const count = counted(total ?? indices.length, "row") + (isSample && total === undefined ? " of the sample" : "");
  const head = element("div", "count", element("strong", "", count), save);
  const lacks = isSample && total !== indices.length;
  const sample = lacks ? [commandNote(`The page holds ${whole(indices.length)} of them, in its fair sample.`, filter)] : [];
  return [head, ...sample, ...(indices.length > 1 ? [element("p", "quiet", order)] : []), list, more];
}
