// The address names what is shown, as in #node=12&view=tree&colour=hits, so that it can be linked
// to and survives a reload. Each step down the tree, or to the other view, is an entry in the history.

const USUAL = { tree: Boolean(rows) || (regions.names.length > 0 && !image), mode: Object.keys(COLOURINGS)[0] };

function addressed() {
  const given = new URLSearchParams(location.hash.slice(1));
  const column = columns.names.indexOf(given.get("column"));
  const colour = Object.hasOwn(COLOURINGS, given.get("colour")) ? given.get("colour") : undefined;
  const tree = given.has("view") ? given.get("view") === "tree" : USUAL.tree;
  return { node: given.get("node"), tree, mode: column < 0 ? colour : column, query: given.get("search") ?? "" };
}

function addressOf({ node, tree, mode, query }) {
  const parts = new URLSearchParams(node < 0 ? {} : { node });
  if (tree !== USUAL.tree) parts.set("view", tree ? "tree" : "map");
  if (typeof mode === "number") parts.set("column", columns.names[mode]);
  else if (mode !== USUAL.mode) parts.set("colour", mode);
  if (query) parts.set("search", query);
  return `#${String(parts) || "root"}`;
}

// An entry's state lists the stops that led to it. A stop is a view and an open map.
const journey = {
  returning: false, // the browser is on its way to an earlier entry, at our request

  // Coming back to an earlier stop returns to its entry, and a `step` down or to the other view adds one.
  record(stop, address, step) {
    if (this.returning || location.protocol === "about:") return; // a notebook's frame has no address
    const route = history.state?.stops ?? [];
    const [at, last] = [route.findIndex(({ tree, node }) => tree === stop.tree && node === stop.node), route.at(-1)];
    if (at >= 0 && at < route.length - 1) {
      this.returning = true;
      history.go(at + 1 - route.length);
    } else if (step && last && (last.tree !== stop.tree || last.level < stop.level)) {
      history.pushState({ stops: [...route, stop] }, "", address);
    } else if (address !== location.hash || at < 0) {
      history.replaceState({ stops: [...route.slice(0, -1), stop] }, "", address);
    }
  },
};
