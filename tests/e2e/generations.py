"""What nvidia-smi prints for a card of each generation, in the dialect of a driver of its time.

The cards' figures are invented. The names of the fields, and the drivers at which they change, are
checked against public captures wherever those are at hand.
"""

from dataclasses import dataclass
from xml.etree import ElementTree

GPUS = 2
MIB = 1 << 20


@dataclass
class Card:
    model: str
    architecture: str
    driver: str
    mebibytes: int
    watts: int
    memory: str  # how it deals with errors: "none", or it "retires" pages, or "remaps" rows
    guest: bool = False

    @property
    def release(self):
        return int(self.driver.split(".")[0])


CARDS = {
    "kepler-352": Card("Tesla K40m", "Kepler", "352.99", 11519, 235, "retires"),
    "maxwell-384": Card("Tesla M40", "Maxwell", "384.111", 11443, 250, "retires"),
    "pascal-418": Card("GeForce GTX 1080 Ti", "Pascal", "418.43", 11178, 250, "none"),
    "volta-470": Card("Tesla V100-SXM2-32GB", "Volta", "470.256.02", 32510, 300, "retires"),
    "volta-580": Card("Tesla V100-PCIE-16GB", "Volta", "580.126.20", 16384, 250, "retires"),
    "turing-590": Card("Tesla T4", "Turing", "590.48.01", 15360, 70, "retires"),
    "ampere-535": Card("NVIDIA A100-SXM4-80GB", "Ampere", "535.183.01", 81920, 400, "remaps"),
    "ampere-guest-550": Card("NVIDIA A40-8Q", "Ampere", "550.90.07", 8192, 0, "none", guest=True),
    "ada-570": Card("NVIDIA L40S", "Ada Lovelace", "570.148.08", 46068, 350, "remaps"),
    "hopper-595": Card("NVIDIA H200", "Hopper", "595.71.05", 143771, 700, "remaps"),
    "blackwell-580": Card("NVIDIA B200", "Blackwell", "580.105.08", 183359, 1000, "remaps"),
    "blackwell-610": Card("NVIDIA GeForce RTX 5090", "Blackwell", "610.57.04", 32607, 575, "none"),
}


def address(card, gpu):
    return f"{0:0{4 if card.release < 384 else 8}}:{0x1A + gpu:02X}:00.0"


def uuid(gpu):
    return f"GPU-5e6f7a8b-000{gpu}-4000-8000-00000000bb0{gpu}"


def figures(card, gpu):
    """Degrees, watts, MiB used and percent busy. A guest is not told the first two."""
    physical = (None, None) if card.guest else (51 + gpu, card.watts // 2 + gpu)
    return *physical, 2000 + gpu, 70 + gpu


def show(value, unit):
    return "N/A" if value is None else f"{value:.2f} W" if unit == "W" else f"{value} {unit}"


# A field is (name in -q, name in -q -x, its text or its fields). None in its place is left out.


def since(card, release, *field):
    return field if card.release >= release else None


def clock_reasons(card, slowed):
    word = "Event" if card.release >= 535 else "Throttle"
    tag = f"clocks_{word.lower()}_reason"
    state = "Active" if slowed else "Not Active"
    return f"Clocks {word} Reasons", f"{tag}s", [
        ("Idle", f"{tag}_gpu_idle", "Not Active"),
        ("SW Power Cap", f"{tag}_sw_power_cap", "Not Active"),
        ("HW Slowdown", f"{tag}_hw_slowdown", state),
        since(card, 396, "    HW Power Brake Slowdown", f"{tag}_hw_power_brake_slowdown", state),
    ]  # fmt: skip


def power(card, watts):
    limit = show(card.watts or None, "W")
    draw = ("Power Draw", "power_draw", show(watts, "W"))
    if card.release < 535:
        enforced = ("Enforced Power Limit", "enforced_power_limit", limit)
        return "Power Readings", "power_readings", [draw, enforced]
    if card.release >= 570:
        draw = ("Average Power Draw", "average_power_draw", show(watts, "W"))
    limits = ("Current Power Limit", "current_power_limit", limit)
    if card.release >= 610:
        limits = ("GPU Ceiling Power Limit", None, [limits])
    return "GPU Power Readings", "gpu_power_readings", [draw, limits]


def temperature(card, degrees):
    limit = ("GPU Slowdown Temp", "gpu_temp_slow_threshold", show(degrees and 92, "C"))
    if card.architecture in ("Ada Lovelace", "Hopper", "Blackwell"):
        name = "GPU Current T.Limit Temp" if card.release >= 610 else "GPU T.Limit Temp"
        limit = (name, "gpu_temp_tlimit", show(87 - degrees, "C"))
    now = ("GPU Current Temp", "gpu_temp", show(degrees, "C"))
    return "Temperature", "temperature", [now, limit]


def error_counts(card, corrected):
    if card.architecture in ("Kepler", "Maxwell", "Pascal", "Volta"):
        return [
            (name, tag, [("Device Memory", "device_memory", count), ("Total", "total", count)])
            for name, tag, count in [
                ("Single Bit", "single_bit", corrected),
                ("Double Bit", "double_bit", "0"),
            ]
        ]
    return [
        ("SRAM Correctable", "sram_correctable", "0"),
        ("SRAM Uncorrectable Parity", "sram_uncorrectable_parity", "0"),
        ("DRAM Correctable", "dram_correctable", corrected),
        ("DRAM Uncorrectable", "dram_uncorrectable", "0"),
    ]


def repairs(card, pending):
    answer = "Yes" if pending else "No"
    if card.memory == "remaps":
        return "Remapped Rows", "remapped_rows", [
            ("Correctable Error", "remapped_row_corr", "1"),
            ("Uncorrectable Error", "remapped_row_unc", "0"),
            ("Pending", "remapped_row_pending", answer),
            ("Remapping Failure Occurred", "remapped_row_failure", "No"),
        ]  # fmt: skip
    awaited = ("Pending", "pending_retirement")
    if card.release >= 430:
        awaited = ("Pending Page Blacklist", "pending_blacklist")
    return "Retired Pages", "retired_pages", [
        ("Single Bit ECC", "multiple_single_bit_retirement", [(None, "retired_count", "1")]),
        ("Double Bit ECC", "double_bit_retirement", [(None, "retired_count", "0")]),
        (*awaited, answer),
    ]  # fmt: skip


def memory_health(card, pending):
    if card.memory == "none":
        return [("ECC Mode", "ecc_mode", [("Current", "current_ecc", "N/A")])]
    periods = [
        ("Volatile", "volatile", error_counts(card, "0")),
        ("Aggregate", "aggregate", error_counts(card, "7")),
    ]
    return [
        ("ECC Mode", "ecc_mode", [("Current", "current_ecc", "Enabled")]),
        ("ECC Errors", "ecc_errors", periods),
        repairs(card, pending),
    ]


def fields(card, gpu, fault):
    degrees, watts, used, busy = figures(card, gpu)
    mode = ("Virtualization Mode", "virtualization_mode", "VGPU" if card.guest else "None")
    return [
        ("Product Name", "product_name", card.model),
        since(card, 510, "Product Architecture", "product_architecture", card.architecture),
        ("Persistence Mode", "persistence_mode", "Enabled"),
        ("GPU UUID", "uuid", uuid(gpu)),
        ("Minor Number", "minor_number", str(gpu)),
        since(card, 384, "GPU Virtualization Mode", "gpu_virtualization_mode", [mode]),
        since(card, 570, "GPU Recovery Action", "gpu_recovery_action", "None"),
        ("PCI", "pci", [("Bus Id", "pci_bus_id", address(card, gpu))]),
        clock_reasons(card, fault == "brake"),
        ("FB Memory Usage", "fb_memory_usage", [
            ("Total", "total", show(card.mebibytes, "MiB")),
            ("Used", "used", show(used, "MiB")),
            ("Free", "free", show(card.mebibytes - used, "MiB")),
        ]),
        ("Utilization", "utilization", [
            ("GPU" if card.release >= 570 else "Gpu", "gpu_util", show(busy, "%")),
            ("Memory", "memory_util", "9 %"),
        ]),
        *memory_health(card, fault == "repair"),
        temperature(card, degrees),
        power(card, watts),
        ("Processes", "processes", [(None, "process_info", [
            ("Process ID", "pid", str(4300000 + gpu)),
            ("    Type", "type", "C"),
            ("    Name", "process_name", "python"),
            ("    Used GPU Memory", "used_memory", show(used, "MiB")),
        ])]),
    ]  # fmt: skip


def each_gpu(card, fault):
    """The fault is the last GPU's."""
    return [(address(card, n), fields(card, n, n == GPUS - 1 and fault)) for n in range(GPUS)]


def query_xml(card, fault=None):
    def add(parent, children):
        for _, tag, content in filter(None, children):
            element = ElementTree.SubElement(parent, tag) if tag else parent
            if isinstance(content, str):
                element.text = content
            else:
                add(element, content)

    log = ElementTree.Element("nvidia_smi_log")
    add(log, [("", "driver_version", card.driver), ("", "attached_gpus", str(GPUS))])
    for pci, children in each_gpu(card, fault):
        add(ElementTree.SubElement(log, "gpu", id=pci), children)
    ElementTree.indent(log, "\t")
    return '<?xml version="1.0" ?>\n' + ElementTree.tostring(log, "unicode") + "\n"


def query_text(card, fault=None):
    width = 55 if card.release >= 590 else 42 if card.release >= 450 else 36

    def lines(children, indent):
        for name, _, content in filter(None, children):
            if content[0][0] is None:  # a level that only the XML has
                content = content[0][2]
            if isinstance(content, str):
                yield f"{indent + name:{width}}: {content}"
            else:
                yield indent + name
                yield from lines(content, indent + "    ")

    version = "KMD Version" if card.release >= 610 else "Driver Version"
    text = ["", "==============NVSMI LOG==============", ""]
    text += lines([(version, "", card.driver), ("Attached GPUs", "", str(GPUS))], "")
    for pci, children in each_gpu(card, fault):
        text += [f"GPU {pci}", *lines(children, "    "), ""]
    return "\n".join(text) + "\n"


def table(card):
    left, middle, right = (41, 24, 22) if card.release >= 550 else (31, 22, 22)

    def row(*cells):
        widths = zip(cells, (left, middle, right))
        return "|" + "|".join(f" {a}{b:>{n - len(a) - 2}} " for (a, b), n in widths) + "|"

    def rule(line, end="+"):
        return end + "+".join(line * n for n in (left, middle, right)) + end

    inside = left + middle + right + 2
    text = [
        "+" + "-" * inside + "+",
        "|" + f" NVIDIA-SMI {card.driver}    Driver Version: {card.driver}".ljust(inside) + "|",
        rule("-", "|"),
        row(("GPU  Name", "Persistence-M"), ("Bus-Id", "Disp.A"), ("Volatile", "Uncorr. ECC")),
        row(("Fan  Temp  Perf", "Pwr:Usage/Cap"), ("", "Memory-Usage"), ("GPU-Util", "Compute M.")),
        rule("=", "|"),
    ]
    for gpu in range(GPUS):
        degrees, watts, used, busy = figures(card, gpu)
        name = card.model if len(card.model) <= left - 12 else card.model[: left - 15] + "..."
        heat, draw = ("N/A", "N/A /  N/A") if card.guest else (f"{degrees}C", f"{watts}W / {card.watts}W")  # fmt: skip
        memory = f"{used}MiB / {card.mebibytes}MiB"
        text += [
            row((f"  {gpu}  {name}", "On "), (address(card, gpu), "Off"), ("", "N/A")),
            row((f"N/A   {heat}    P0", draw), ("", memory), (f"    {busy}%", "Default")),
            rule("-"),
        ]
    return "\n".join(text) + "\n"


def csv(card, units=True):
    text = "index, uuid, temperature.gpu, power.draw [W], memory.used [MiB], utilization.gpu [%]\n"
    for gpu in range(GPUS):
        cells = [
            "[N/A]" if value is None else show(value, unit).strip() if units else str(value)
            for value, unit in zip(figures(card, gpu), ("", "W", "MiB", "%"))
        ]
        text += ", ".join([str(gpu), uuid(gpu), *cells]) + "\n"
    return text


def dmon_rows(card):
    for gpu in range(GPUS):
        degrees, watts, used, busy = figures(card, gpu)
        yield gpu, watts or "-", degrees or "-", "-", busy, 9, 0, 0, used


def dmon(card):
    heat = "gtemp" if card.release >= 410 else "temp"
    names = ("# gpu", "pwr", heat, "mtemp", "sm", "mem", "enc", "dec", "fb")
    units = ("# Idx", "W", "C", "C", "%", "%", "%", "%", "MB")
    rows = (names, units, *dmon_rows(card))
    return "".join("  ".join(f"{cell:>5}" for cell in row) + "\n" for row in rows)


def dmon_csv_without_header(card):
    """As `dmon -o DT --format csv,noheader` prints it, which leaves out the memory used."""
    rows = (("20250304", "10:15:00", *row[:-1], 0, 0, 2619, 1980) for row in dmon_rows(card))
    return "".join(" " + ", ".join(map(str, row)) + "\n" for row in rows)
