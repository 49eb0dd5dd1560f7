// Bring the page to life. Its words, first rows and fixed figures are there without scripts.

const data = await unpackData();
const tables = {};
for (const box of document.querySelectorAll("[data-table]")) {
  tables[box.dataset.table] = new Table(box, data.tables[box.dataset.table], data.otherPairs);
}
await unpackPlotly();
document.body.classList.add("live");
document.querySelectorAll("figure").forEach(offerSaving);
if (document.getElementById("volcano")) linkVolcano(tables.main, data);
explore(tables, data);
fitChartsAfterResizing();

const { comparisons, main } = tables;
if (comparisons && main) {
  comparisons.box.classList.add("choosable");
  comparisons.addEventListener("choose", ({ detail: { row, byReader } }) => {
    if (!byReader || comparisons.value("note", row)) return;
    main.filterBy({ subset: comparisons.value("subset", row), group: comparisons.value("group", row) });
    document.getElementById("results").scrollIntoView();
  });
}
document.body.dataset.ready = "";
