// The parts of the agent's replies that the page reads.

type Dygraph = import("dygraphs").default;
declare const Dygraph: typeof import("dygraphs").default;

type Verdict = "ok" | "warn" | "fail" | "unknown";
type Figure = number | null;

interface Overview {
  node: string;
  time: string;
  verdict: Verdict;
  advice?: string;
  model?: string;
  driver?: string;
  gpus: OverviewGpu[];
  report: {
    gpus: { index: number; pci: string | null; uuid: string | null; model: string | null }[];
    findings: Finding[];
    unchecked: { what: string; why: string }[];
  };
}

interface OverviewGpu {
  verdict: Verdict;
  figures: Figure[];
  processes: [pid: number, uid: Figure, mib: Figure, name: string | null, owner: string | null][];
  state?: string;
  held_by?: string;
  drift?: string;
}

interface Finding {
  rule: string;
  severity: "info" | "warn" | "fail";
  blame: string;
  gpus: number[];
  summary: string;
  since: string | null;
  incident: number | null;
  evidence: string[];
  next: string | null;
  clears: string | null;
  followed: string | null;
  affected: string | null;
  before: string | null;
  history: string | null;
  silenced: string | null;
}

interface Series {
  signal: string;
  gpu?: number;
  uuid?: string;
  mean: Figure[];
  min: Figure[];
  max: Figure[];
}

interface HistoryReply {
  step_seconds: number;
  times: number[];
  series: Series[];
}

interface Mark {
  kind: "xid" | "incident" | "closed" | "setting" | "driver";
  time: string;
  last?: string;
  gpu: number | null;
  text: string;
}

interface Timeline {
  marks: Mark[];
  total: number;
}

interface Setting {
  current: string | null;
  pending: string | null;
  unsupported: boolean;
  target: string | null;
  state: string | null;
  detail?: string | null;
  origin?: string | null;
}

interface SettingsReply {
  gpus: { index: number; state: string; settings: Record<string, Setting> }[];
}

interface Usage {
  kind: string;
  uid: Figure;
  job: string | null;
  pod: string | null;
  container: string | null;
  program: string | null;
  gpus: number[];
  running: boolean;
  gpu_hours: number;
  busy_gpu_hours: Figure;
  throttled_gpu_hours: Figure;
  energy_kwh: Figure;
  peak_memory_bytes: Figure;
  xids: number;
}

interface Endpoint {
  label: string;
  name: string | null;
  pci: string | null;
  cpus: string | null;
  numa_node: Figure;
  limited_by: string | null;
  limited_to: string | null;
  ports?: { port: number; active: boolean | null }[];
  to: (string | null)[];
}

interface Topology {
  matrix: Endpoint[];
  pcie: { pci: string; link: string | null; max_link: string | null }[];
  nvlinks_unknown: string | null;
}

interface AuditItem {
  section: string;
  title: string;
  state: "pass" | "advice" | "not checked" | "not applicable";
  severity: Finding["severity"] | null;
  detail: string;
  not_checked: string | null;
  fix: string | null;
}
