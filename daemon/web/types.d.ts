// The replies of the API, as far as the page uses them. schema/openapi.json has them in full.

type Options = Record<string, unknown>;

interface Binary {
  build_id: string | null;
  digest: string;
  name: string;
  size: number;
  kind: string;
  keep: boolean;
  conflict?: boolean;
}

interface Upload {
  owner: string | null;
  uploaded_at: number;
}

interface Build extends Upload {
  labels: Record<string, string>;
  exempt: boolean;
}

interface ListedBuild extends Build {
  owner: string;
  space: string;
  files: number;
  bytes: number;
  can: string[];
}

/** What a row of a list says of any file. */
interface Stored extends Upload {
  keep: boolean;
  space: string;
  builds: Build[];
  build_count: number;
  can: string[];
}

interface Deletion {
  deleted_files: number;
  freed_bytes: number;
  kept_files: number;
}

interface DescribedBinary extends Binary {
  has: string[];
  wants: { role: string; name: string; id: string | null }[];
  warnings: string[];
}

interface TraceModule {
  name: string;
  build_id: string | null;
  digest?: string | null;
  status?: string;
  bound_by?: string | null;
  verification?: string | null;
  wants?: { role: string; name: string; count: number };
  self?: string;
  total?: string;
}

interface Trace {
  trace_id: string;
  name: string;
  title: string;
  kind_title: string;
  space: string;
  shared: boolean;
  shared_by?: string;
  link_id: string | null;
  can: string[];
  views: string[];
  formats: { route: string; format: string }[];
  size: number;
  keep: boolean;
  modules: TraceModule[];
  values: { name: string; unit: string }[];
  profile?: { has_times: boolean; duration: string };
}

interface ListedTrace extends Omit<Trace, 'modules' | 'views' | 'formats' | 'values'>, Stored {}

interface Findings {
  modules: TraceModule[];
  warnings: string[];
  unresolved: number;
  node?: TreeNode;
}

interface Summary extends Findings {
  tree_id: string;
  threads: number;
  stacks: number;
  value: string;
  unit: string;
  first_calls?: boolean;
  sample_weight?: number;
  baseline?: Baseline;
  /** The page's own: the options by which the tree differs from the one that all views have. */
  shape?: Options;
  records?: number;
  ticks_per_second?: number;
  first_ticks?: string;
  last_ticks?: string;
  node: TreeNode;
  tasks?: Task[];
}

interface Baseline extends Findings {
  name: string;
  value: string;
  scale?: number;
  sample_weight: number;
}

interface Task {
  pid: number;
  tid: number;
  process: string;
  name: string;
  total: string;
}

interface TopRow {
  function: string;
  module?: string;
  self: string;
  total: string;
}

interface Frame {
  function?: string;
  file?: string;
  line?: number;
  module?: string;
  role?: 'inlined' | 'thread';
  address?: string;
  reason?: string;
}

interface TreeNode extends Frame {
  id: number;
  parent?: number;
  index: number;
  child_count: number;
  calls: number;
  self: string;
  total: string;
  baseline_total?: string;
}

interface Tally extends Frame {
  node: number;
  calls: number;
  self: string;
  total: string;
}

interface Tallies {
  count: number;
  rows: Tally[];
}

interface FunctionFigures extends Summary {
  function?: Tally;
  callers: Tallies;
  callees: Tallies;
  lines: Tallies;
}

interface Children extends Summary {
  ancestors: TreeNode[];
  children: TreeNode[];
}

interface Matches extends Summary {
  matches: TreeNode[];
  count: number;
  total: string;
  position?: number;
}

interface Flame extends Summary {
  ancestors: TreeNode[];
  nodes: TreeNode[];
  truncated: boolean;
}

type Figure = 'min' | 'median' | 'p90' | 'p99' | 'p999' | 'max' | 'total' | 'self';

interface TimedFunction extends Frame, Record<Figure, string> {
  id: number;
  count: number;
}

interface Latencies extends Summary {
  count: number;
  position?: number;
  functions: TimedFunction[];
}

interface ExplainedCall {
  stack: { id: number }[];
  tid: number;
  entered: string;
  duration: string;
  typical: { duration: string };
  parts: (Frame & { calls: number; self: string; typical_calls: number; typical_self: string })[];
}

interface LatencyChange extends Frame {
  change: string;
  baseline?: TimedFunction;
  current?: TimedFunction;
}

interface LatencyComparison {
  baseline_ticks_per_second: number;
  changes: LatencyChange[];
}

interface Bucket {
  min: string;
  max: string;
  count: number;
}

interface SlowCall {
  duration: string;
  self: string;
  entered: string;
  tid: number;
  argument?: string;
  node: number;
  stack: Frame[];
}

interface FunctionLatency extends Summary {
  function: TimedFunction;
  histogram: Bucket[];
  slowest: SlowCall[];
}

interface PageMap {
  pages: number;
  cells: { cell: number; pages: number; bytes: number; functions: number; largest: string }[];
}

interface PageMaps {
  module: string;
  binary: { build_id: string | null; digest: string };
  warnings: string[];
  page_size: number;
  start: string;
  code_pages: number;
  code_functions: number;
  cell_count: number;
  pages_per_cell: number;
  functions: number;
  bytes: number;
  before: PageMap;
  after: PageMap;
}

interface LogExcerpt extends Findings {
  entries: { text_line: number; text_lines: number; begins_stack: boolean; frames: Frame[]; reason?: string }[];
  lines: string[];
  first_line: number;
  line_count: number;
  stack_count: number;
  frame_count: number;
  named_frame_count: number;
  crash_line?: number;
  previous_stack_line?: number;
  next_stack_line?: number;
}

interface CoreThread {
  tid: number;
  name: string;
  crashed: boolean;
  entries: {
    pc: string;
    module?: string;
    address?: string;
    frames: Frame[];
    reason?: string;
    is_signal_frame?: boolean;
    by_frame_pointer?: boolean;
    omitted_before?: number;
  }[];
  cut?: string;
}

interface Core extends Findings {
  process: { pid: number; name: string };
  signal: { name: string; code?: string; address?: string } | null;
  threads: CoreThread[];
}

interface CrashFiles {
  count: number;
  inputs?: number;
  examples: string[];
  trace_ids: string[];
}

interface CrashGroup extends CrashFiles {
  signature: string;
  builds: number;
  cause: string | null;
  is_named: boolean;
  frames: Frame[];
  runtime_frames: Frame[];
}

interface Crashes {
  inputs: number;
  crashes: number;
  groups: CrashGroup[];
  without_crash: CrashFiles;
  unreadable: { count: number; examples: string[]; errors: string[] };
  missing_modules: TraceModule[];
  warnings: string[];
}

interface Status {
  version: string;
  caller: string;
  space: string;
  uptime_seconds: number;
  binaries: number;
  traces: number;
  admin: boolean;
  can: string[];
  quota: { bytes: number; limit: number };
  cache: { bytes: number; limit: number };
  memory: { bytes: number; limit: number };
  connections: { count: number; limit: number };
  jobs: { count: number; limit: number };
  database?: { up: boolean };
  object_store?: { up: boolean };
}

interface Window {
  trustedTypes?: {
    createPolicy(name: string, rules: { createScriptURL(url: string): string }): {
      createScriptURL(url: string): string;
    };
  };
}
