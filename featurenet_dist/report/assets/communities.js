// Each community's members, and the two CSV files. It follows map.js, whose data it reads.

const MOST_MEMBERS_LISTED = 2000;
const communities = colourings.find(({ title, fromSheet }) => title === "community" && !fromSheet);

// A spreadsheet would run text that begins like a formula, so that gets an apostrophe.
function csvCell(value) {
  let text = String(value);
  if (/^\s*[=+\-@]|^[\t\r]/.test(text) && Number.isNaN(Number(text))) text = `'${text}`;
  return /[",\n\r]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

function download(fileName, rows) {
  const lines = rows.map((row) => `${row.map(csvCell).join(",")}\n`);
  const address = URL.createObjectURL(new Blob(["\ufeff", ...lines], { type: "text/csv" })); // Excel needs the mark
  Object.assign(document.createElement("a"), { href: address, download: fileName }).click();
  URL.revokeObjectURL(address);
}

byId("members-csv").onclick = () => {
  const others = colourings.filter((each) => each !== communities && !each.fromSheet);
  const valueOf = ({ names, codes }, row) => (codes[row] === names.length - 1 ? "" : names[codes[row]]);
  const line = (row) => [
    data.names ? data.names[row] : row + 1,
    valueOf(communities, row),
    data.stability[communities.codes[row]] ?? "",
    ...others.map((each) => valueOf(each, row)),
  ];
  const header = ["name", "community", "stability", ...others.map(({ title }) => title)];
  download("members.csv", [header, ...[...xs.keys()].map(line)]);
};
byId("markers-csv")?.addEventListener("click", () => download("markers.csv", data.markers));

for (const details of document.querySelectorAll("#members details")) {
  details.ontoggle = () => {
    const rows = [...xs.keys()].filter((row) => communities.codes[row] === Number(details.dataset.community));
    const names = rows.slice(0, MOST_MEMBERS_LISTED).map((row) => element("li", nameOf(row)));
    if (rows.length > names.length) names.push(element("li", `and ${counted(rows.length - names.length)} more, in the CSV`));
    details.querySelector("ul").replaceChildren(...names);
  };
}
