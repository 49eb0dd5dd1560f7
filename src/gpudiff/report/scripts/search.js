// Find a name, a pair of names or a pasted list, and say why a name has no row.

const CONNECTIVES = new Set(["and", "with", "vs", "x", "×", "&", "+", "-", "/", "|"]);
const NAMES_IN_MESSAGE = 30;
const fold = (text) => text.trim().toLowerCase();

// A repeated feature, "TP53 [2]", also answers to "TP53".
const keysOf = (name) => new Set([fold(name), fold(name).replace(/ \[\d+\]'*$/, "")]);

class Search {
  constructor({ columns, absent }) {
    const named = columns.filter(({ role }) => role === "names" || role === "list");
    this.columns = named.length ? named : columns.filter(({ levels }) => levels);
    this.isOfPairs = columns.some(({ name }) => name === "feature_b");
    this.places = new Map();
    this.columns.forEach(({ levels, role }, column) =>
      levels.forEach((text, level) => {
        for (const key of role === "list" ? fold(text).split("; ") : keysOf(text)) {
          if (!this.places.has(key)) this.places.set(key, []);
          this.places.get(key).push([column, level]);
        }
      }),
    );
    this.reasons = new Map();
    for (const { name, levels } of columns.filter(({ name }) => ["group", "subset"].includes(name))) {
      for (const level of levels) this.reasons.set(fold(level), `a ${name}, to choose in the ${name} filter`);
    }
    for (const [reason, names] of absent) {
      for (const name of names) for (const key of keysOf(name)) this.reasons.set(key, reason);
    }
  }

  knows(term) {
    return this.places.has(fold(term)) || this.reasons.has(fold(term));
  }

  containing(term) {
    const part = fold(term);
    return [...this.places].flatMap(([key, places]) => (key.includes(part) ? places : []));
  }

  // Names may hold commas and spaces, so split only where the whole is no name.
  terms(query) {
    if (this.knows(query)) return [query];
    const pieces = query.split(/[,;\t\n]/).filter((piece) => piece.trim());
    if (pieces.length === 1 && this.containing(pieces[0]).length) return pieces;
    const terms = pieces.flatMap((piece) => {
      const words = piece.trim().split(/\s+/);
      const isName = this.knows(piece) || (pieces.length > 1 && !words.some((x) => this.knows(x)));
      return isName ? [piece.trim()] : words;
    });
    const names = terms.filter((term) => this.knows(term) || !CONNECTIVES.has(fold(term)));
    return [...new Map(names.map((name) => [fold(name), name])).values()];
  }

  // Return the rows that match, and sentences about the names that match none.
  find(query, rows, otherPairs) {
    const terms = this.terms(query);
    const marks = this.columns.map(({ levels }) => new Uint8Array(levels.length));
    const unmatched = new Map();
    terms.forEach((term, place) => {
      const partial = terms.length === 1 && !this.knows(term);
      const places = partial ? this.containing(term) : (this.places.get(fold(term)) ?? []);
      for (const [column, level] of places) marks[column][level] |= place ? 2 : 1;
      if (places.length) return;
      const reason = this.reasons.get(fold(term)) ?? "no such name is on this page";
      unmatched.set(reason, [...(unmatched.get(reason) ?? []), term]);
    });
    const messages = [...unmatched].map(([why, names]) => `${firstNames(names, NAMES_IN_MESSAGE)}: ${why}.`);
    const marksOf = (row) => this.columns.map(({ codes }, column) => marks[column][codes[row]]);
    const found = rows.filter((row) => marksOf(row).some(Boolean));
    if (!this.isOfPairs || terms.length !== 2 || !found.length) return { found, messages };
    const pair = found.filter((row) => marksOf(row).every(Boolean) && sum(marksOf(row)) === 3);
    if (pair.length) return { found: pair, messages };
    const missing = `The pair of ${terms.join(" and ")} is not on this page. ${otherPairs}`;
    return { found, messages: [...messages, `${missing} Their other pairs are below.`] };
  }
}
