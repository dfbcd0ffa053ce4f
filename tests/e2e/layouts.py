"""PCIe trees for a simulated node's sysfs: drawn in a test, or read from other tools' output."""

from __future__ import annotations

import itertools
import os
import re
import shutil
import struct
from dataclasses import dataclass
from xml.etree import ElementTree

from harness import as_report

BRIDGE, GPU, NIC = 0x060400, 0x030200, 0x020700
GEN4, GEN5 = (16.0, 16), (32.0, 16)
REDIRECTS = 0x1D


@dataclass
class Device:
    pci: str
    kind: int
    above: Device | str  # a bridge, or the directory of a host bridge
    numa: int = 0
    link: tuple = GEN5
    max_link: tuple = GEN5
    acs: int | None = None  # its ACS control register, if it has one
    model: int = 0x1021

    @property
    def path(self):
        return f"{getattr(self.above, 'path', self.above)}/{self.pci}"

    def config(self):
        """Error reporting comes first in the list of extended capabilities, as is usual."""
        space = bytearray(4096)
        struct.pack_into("<I", space, 0x100, 0x10001 | (0 if self.acs is None else 0x2A0 << 20))
        if self.acs is not None:
            struct.pack_into("<IHH", space, 0x2A0, 0x1000D, 0x1F, self.acs)
        return bytes(space)


class Layout:
    """`cpus` has each NUMA node's list, and `distances` rows for those that need one."""

    def __init__(self, cpus=("0-15", "16-31"), distances=None):
        self.devices, self.cpus, self.distances = [], dict(enumerate(cpus)), distances or {}
        self.spare = (f"fff0:{n // 32:02x}:{n % 32:02x}.0" for n in itertools.count())
        self.host_bridges = (f"pcifff1:{n:02x}" for n in itertools.count())

    def add(self, pci, kind, above, **details):
        details.setdefault("numa", getattr(above, "numa", 0))
        self.devices.append(Device(pci or next(self.spare), kind, above, **details))
        return self.devices[-1]

    def port(self, above, **details):
        return self.add(None, BRIDGE, above, **details)

    def root_port(self, numa=0, **details):
        return self.port(next(self.host_bridges), numa=numa, **details)

    def plug(self, pci, kind, switch, **details):
        """Into a new downstream port. A switch is known by its upstream port, a BRIDGE."""
        return self.add(pci, kind, self.port(switch, **details))

    def of_kind(self, kind):
        return sorted((d for d in self.devices if d.kind == kind), key=lambda d: d.pci)

    def boot(self, make_node, scratch, *options):
        """A node whose driver has just these GPUs."""
        capture = scratch / "gpus.xml"
        gpus = "".join(
            f'<gpu id="{gpu.pci}"><product_name>NVIDIA Test</product_name>'
            "<utilization><gpu_util>0 %</gpu_util></utilization></gpu>"
            for gpu in self.of_kind(GPU)
        )
        capture.write_text(f"<nvidia_smi_log>{gpus}</nvidia_smi_log>")
        return self.install(make_node("--capture", capture, *options))

    def install(self, node):
        """In place of the simulator's own tree, which its next command would bring back."""
        sys = node.root / "sys"
        folders = [sys / "bus/pci/devices", sys / "class/infiniband", sys / "devices/system/node"]
        for folder in [*folders, *sys.glob("devices/pci*")]:
            shutil.rmtree(folder, ignore_errors=True)
        for folder in folders:
            folder.mkdir(parents=True)
        for device in self.devices:
            write_device(sys, device)
        for number, nic in enumerate(self.of_kind(NIC)):
            write_nic(sys, nic, f"mlx5_{number}")
        for number, cpus in self.cpus.items():
            put(folders[2] / f"node{number}", cpulist=cpus, distance=self.distances.get(number, 10))
        return node


def put(folder, **files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).write_text(f"{content}\n")


def link(name, target):
    name.symlink_to(os.path.relpath(target, name.parent))


def write_device(sys, device):
    folder = sys / "devices" / device.path
    vendor = "0x10de" if device.kind == GPU else "0x15b3"
    put(folder, vendor=vendor, device=hex(device.model), numa_node=device.numa)
    put(folder, **{"class": f"{device.kind:#08x}"})
    for which, (speed, width) in {"current": device.link, "max": device.max_link}.items():
        put(folder, **{f"{which}_link_speed": f"{speed} GT/s PCIe", f"{which}_link_width": width})
    link(sys / "bus/pci/devices" / device.pci, folder)
    if device.kind == BRIDGE:
        (folder / "config").write_bytes(device.config())
    else:
        link(folder / "iommu_group", sys / "kernel/iommu_groups/0")
    if device.kind == GPU:
        link(folder / "driver", sys / "bus/pci/drivers/nvidia")


def write_nic(sys, nic, name):
    folder = sys / "devices" / nic.path / "infiniband" / name
    put(folder / "ports/1", state="4: ACTIVE", rate="400 Gb/sec (4X NDR)", link_layer="InfiniBand")
    (folder / "device").symlink_to(f"../../../{nic.pci}")
    link(sys / "class/infiniband" / name, folder)


def from_lspci(text):
    """`lspci -vvv`. RDMA devices are taken to be Mellanox's."""
    layout, bridge_to = Layout(), {}

    def find(pattern):
        return (re.search(pattern, entry) or [None, None])[1]

    def link_of(register):
        found = re.search(rf"{register}:.*?Speed ([\d.]+)GT/s.*?Width x(\d+)", entry)
        return (float(found[1]), int(found[2])) if found else (0, 0)

    for entry in text.strip().split("\n\n"):
        address, title = entry.partition("\n")[0].split(" ", 1)
        kinds = {"PCI bridge": BRIDGE, "3D controller": GPU, "Mellanox": NIC}
        if not (kind := next((kinds[word] for word in kinds if word in title), None)):
            continue
        device = layout.add(
            f"0000:{address}",
            kind,
            bridge_to.get(address[:2], f"pci0000:{address[:2]}"),
            numa=int(find(r"NUMA node: (\d+)") or -1),
            link=link_of("LnkSta"),
            max_link=link_of("LnkCap"),
        )
        if flags := find(r"ACSCtl:(.*)"):
            device.acs = sum(flag.endswith("+") << bit for bit, flag in enumerate(flags.split()))
        bridge_to[find(r"secondary=(\w+)")] = device
    return layout


def from_nccl(text):
    """NCCL's topology file, where one element stands for a whole switch."""
    layout = Layout(cpus=())

    def descend(element, port):
        kind = {"0x0604": BRIDGE, "0x0302": GPU}.get(element.get("class")[:6], NIC)
        device = layout.add(None if kind == BRIDGE else element.get("busid"), kind, port)
        for child in element.findall("pci"):
            descend(child, layout.port(device))

    for cpu in ElementTree.fromstring(text):
        numa, mask = int(cpu.get("numaid")), int(cpu.get("affinity").replace(",", ""), 16)
        runs = re.finditer("1+", f"{mask:b}"[::-1])
        layout.cpus[numa] = ",".join(f"{run.start()}-{run.end() - 1}" for run in runs)
        for element in cpu.findall("pci"):
            descend(element, layout.root_port(numa))
    return layout


def from_hwloc(text):
    layout = Layout()

    def descend(element, above, numa):
        if element.get("type") == "Package":
            numa = int(element.get("os_index"))
        elif element.get("bridge_type") == "0-1":
            above = "pci" + element.get("bridge_pci").replace("[", "")[:7]
        elif kind := {"0604": BRIDGE, "0302": GPU}.get(element.get("pci_type", "")[:4]):
            above = layout.add(element.get("pci_busid"), kind, above, numa=numa)
        for child in element.findall("object"):
            descend(child, above, numa)

    descend(ElementTree.fromstring(text), None, 0)
    return layout


def read_matrix(text):
    """The rows of `nvidia-smi topo -m`, or of `gpukeel topo`, up to the NUMA affinity."""
    rows = [line.split() for line in text.splitlines() if re.match(r"(GPU|NIC)\d", line)]
    return {row[0]: row[1 : len(rows) + 3] for row in rows}


def audit(node, *arguments):
    """The audit, with its items by id. The exit status must agree with it."""
    result = as_report(node.cli("audit", "--json", *arguments))
    return result | {item["id"]: item for item in result["items"]}
