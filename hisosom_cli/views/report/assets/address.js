// The address names what is shown, as in #node=12&view=tree&colour=hits, so that it can be linked
// to and survives a reload. Each step down the tree is an entry in the browser's history.

function addressed() {
  const given = new URLSearchParams(location.hash.slice(1));
  const column = columns.names.indexOf(given.get("column"));
  const colour = Object.hasOwn(COLOURINGS, given.get("colour")) ? given.get("colour") : undefined;
  return { node: given.get("node"), tree: given.get("view") === "tree", mode: column < 0 ? colour : column };
}

function addressOf({ node, tree, mode }) {
  const parts = new URLSearchParams(node < 0 ? {} : { node });
  if (tree) parts.set("view", "tree");
  if (typeof mode === "number") parts.set("column", columns.names[mode]);
  else if (mode !== Object.keys(COLOURINGS)[0]) parts.set("colour", mode);
  return `#${String(parts) || "root"}`;
}

// An entry's state lists the maps, by their parents' ids, of the entries that led down to it.
const journey = {
  returning: false, // the browser is on its way to an earlier entry, at our request

  // Going up returns to that map's entry if there is one, and only a `step` elsewhere adds one.
  record(map, address, step) {
    if (this.returning) return;
    const route = history.state?.route ?? [];
    const [at, last] = [route.indexOf(map.parent), maps.get(route.at(-1))];
    if (at >= 0 && at < route.length - 1) {
      this.returning = true;
      history.go(at + 1 - route.length);
      return;
    }
    const adds = step && last !== undefined && !isWithin(last, map);
    const earlier = adds ? route : route.slice(0, -1);
    const leadsHere = earlier.every((parent) => maps.has(parent) && isWithin(map, maps.get(parent)));
    const state = { route: [...(leadsHere ? earlier : []), map.parent] };
    if (adds) history.pushState(state, "", address);
    else if (address !== location.hash || String(route) !== String(state.route)) history.replaceState(state, "", address);
  },
};
