// How the GPUs and NICs reach each other, in the words of `nvidia-smi topo -m`.

import { ask } from "./api.js";
import { aside, card, h, table } from "./dom.js";

/**
 * Nearest first, with the depth of the cell's shade.
 * @type {Record<string, [number, string]>}
 */
const PATHS = {
  "NV#": [3, "so many working NVLinks"],
  PIX: [2, "through at most one PCIe switch"],
  PXB: [2, "through several PCIe switches"],
  PHB: [1, "through one host bridge"],
  NODE: [1, "between host bridges of a NUMA node"],
  SYS: [0, "between NUMA nodes"],
};

/** @param {string | null} name */
function path(name) {
  const [shade, meaning] = PATHS[name?.replace(/^NV\d+$/, "NV#") ?? ""] ?? [0, undefined];
  return h(`span.path.shade${shade}`, { title: meaning }, name === "X" ? "·" : (name ?? "?"));
}

/**
 * @param {Endpoint} endpoint
 * @param {Topology} topology
 */
function deviceRow({ label, name, pci, cpus, numa_node: numa, ports, ...rest }, topology) {
  const device = topology.pcie.find((each) => each.pci === pci);
  const remarks = [
    rest.limited_by && `held to ${rest.limited_to} by ${rest.limited_by}`,
    ...(ports ?? []).map(({ port, active }) => active === false && `port ${port} is down`),
  ].filter(Boolean);

  return [
    h("b", {}, label),
    name,
    pci,
    device?.link,
    device?.max_link,
    numa !== null && String(numa),
    cpus,
    remarks.length > 0 && h("span.alarm", {}, remarks.join("; ")),
  ];
}

/** @type {import("./main.js").View} */
export const topologyView = {
  title: "Topology",
  periodMs: 10000,
  async render() {
    /** @type {Topology} */
    const topology = await ask("topology");
    const { matrix, nvlinks_unknown: silent } = topology;
    const rows = matrix.map(({ label, to }) => [h("b", {}, label), ...to.map(path)]);
    const legend = Object.entries(PATHS).map(([name, [, words]]) => h("li", {}, path(name), words));

    return [
      card(
        "Paths",
        h("div.matrix", {}, table(["", ...matrix.map((row) => row.label)], rows)),
        h("ul.paths.faint", {}, ...legend),
        silent && aside(`The driver does not answer for ${silent}, so there only PCIe is shown.`),
      ),
      card(
        "Devices",
        table(
          ["Device", "Name", "PCI", "Link now", "At most", "NUMA node", "CPUs", "Remarks"],
          matrix.map((endpoint) => deviceRow(endpoint, topology)),
        ),
      ),
    ];
  },
};
