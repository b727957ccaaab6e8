// What the modules use of the plain scripts, beyond dom.d.ts.

type Column<Row> = [heading: string, cell: (row: Row) => unknown, className?: string];
type Surface = HTMLCanvasElement & { redraw(): void };
type Gestures = {
  zoom(by: number, x: number, y: number): void;
  pan(x: number, y: number): void;
  point(x: number, y: number): void;
  click(): void;
};

declare function fill(element: HTMLElement, ...children: unknown[]): HTMLElement;
declare function card(title: string | null, ...content: unknown[]): HTMLElement;
declare function note(text: string): HTMLElement;
declare function link(target: string, text: string): HTMLElement;
declare function facts(pairs: unknown[][]): HTMLElement;
declare function table<Row>(rows: Row[], columns: Column<Row>[]): HTMLElement;
declare function select(label: string, choices: Record<string, string>, onchange: () => void): HTMLSelectElement;
declare function onKeys(element: HTMLElement, actions: Record<string, (event: KeyboardEvent) => void>): void;
declare function onGestures(canvas: Surface, gestures: Gestures): void;
declare function surface(
  selector: string,
  attributes: object,
  draw: (context: CanvasRenderingContext2D, width: number, height: number) => void,
): Surface;
declare function clamp(value: number, low: number, high: number): number;
declare function integer(count: number): string;
declare function size(bytes: number): string;
declare function counted(count: number, noun: string): string;
declare function figure(value: number | null | undefined, digits?: number): string | null;
declare function duration(ns: number, digits?: number): string;

// data.js

type Events = Record<"kind" | "process" | "launch" | "start" | "duration" | "thread" | "enqueued", Float64Array> &
  Record<"track" | "name" | "result" | "detail", Uint32Array> & {
    count: number;
    texts: string[];
    twin: Int32Array;
    text(column: string, row: number): string;
  };
type Finding = {
  kind: string;
  message: string;
  count: number;
  at_ns: number;
  process: number | null;
  launch?: number;
  other_launch?: number;
  reasons?: string[];
  function?: string;
  result?: string;
};
type Answer = { dump: number | null; words: { headline: Line; blocks: import("./words.js").Block[] } };
type Line = import("./words.js").Line;
type Grid = { columns: number; factor: number; width: number; height: number };
type Content = {
  width: number;
  height: number;
  used_lanes: number;
  complex: boolean;
  color_lanes: number[] | null;
  layout?: { shape: number[]; strides: number[] };
  sides: { statistics: { min: number | null; max: number | null; nan: number; inf: number } }[];
  picture: Grid | null;
};
type DumpEntry = {
  number: number;
  process: number;
  launch: number;
  kernel: string;
  arg: string;
  name: string | null;
  when: string;
  skipped: string | null;
  content?: Content;
};
type Samples = { places: Uint32Array | null };

interface Summary {
  launches: { process: number; first: number; last: number }[];
  figures: Summary["launches"];
  causes: import("./causes.js").Causes;
  nan: Answer | null;
  against: Answer | null;
  left_out: Record<string, string>;
}

declare const summary: Summary;
declare const run: { findings: Finding[]; expected: Finding[] };
declare const KINDS: string[];
declare const KIND: Record<string, number>;
declare function once<Made>(make: () => Made): () => Made;
declare function cannotShow(error: unknown): HTMLElement;
declare function unpackJson<Data>(name: string): Promise<Data>;
declare function loadEvents(): Promise<Events>;
declare function loadDumps(): Promise<DumpEntry[]>;
declare function loadSamples(content: Content): Promise<Samples>;

// paint.js

type Layer = {
  title: string | null;
  color(cell: number): number[] | null;
  text(cell: number): string;
  isMarked(cell: number): boolean;
};

declare const COLOR_MAP: number[][];
declare function layers(content: Content, samples: Samples, channel: string): Layer[];
declare function paint(
  layer: Layer,
  cells: number,
  width: number,
): Layer & { bitmap: OffscreenCanvas; marked: number[] };
declare function legend(layer: Layer): unknown;
declare function cssColor(rgb: number[]): string;

// plots.js

declare function plot<Point>(
  label: string,
  points: Point[],
  options: { current?: Point; log?: boolean; pick(point: Point): void; tickText?(value: number): unknown },
): HTMLElement[];

// list.js

type LongList<Item> = {
  element: HTMLElement;
  show(items: ArrayLike<Item>): boolean;
  select(item: Item): boolean;
  forget(): void;
  returnTo(first: number): void;
};

declare function longList<Item>(
  name: string,
  parts: {
    label: string;
    cells(item: Item): unknown;
    choose(item: Item): void;
    state: import("./address.js").ViewState;
  },
): LongList<Item>;
declare function searchField<Item>(placeholder: string, list: LongList<Item>, oninput: () => void): HTMLInputElement;

// The views

type Track = { name: string };

declare function tracksOf(events: Events): Track[];
declare function timeline(
  events: Events,
  tracks: Track[],
  state: import("./address.js").ViewState,
): { content: unknown; show(row: number): void };
declare function findingCard(finding: Finding, hasLinks: boolean, shownIn?: string): HTMLElement;
declare function verdictCard(style: string, tag: string, headline: unknown, ...content: unknown[]): HTMLElement;
declare function processTitle(process: number): string;
declare function inProcess(process: number): string;
declare function argumentTitle(entry: { arg: string; name: string | null }): string;
declare function flags(entry: DumpEntry): string[][];
declare function badge(flag: string[]): unknown;
