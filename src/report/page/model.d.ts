// What the Model view and the verdict's pictures use of the plain scripts, beyond plain.d.ts.

declare const COLOR_MAP: number[][];
declare function unpackJson(name: string): Promise<unknown>;
declare function link(target: string, text: unknown): HTMLElement;
declare function facts(pairs: unknown[][]): HTMLElement;
declare function select(label: string, choices: Record<string, string>, onchange: () => void): HTMLSelectElement;
declare function onKeys(element: HTMLElement, actions: Record<string, () => unknown>): void;
declare function clamp(value: number, low: number, high: number): number;
declare function integer(count: number): string;
declare function counted(count: number, noun: string): string;
declare function figure(value: number, digits?: number): string;
declare function duration(ns: number): string;
declare function size(bytes: number): string;
declare function surface(
  selector: string,
  attributes: object,
  draw: (context: CanvasRenderingContext2D, width: number, height: number) => void,
): HTMLCanvasElement;
declare function plot<Point>(
  label: string,
  points: Point[],
  options: { current?: Point; log?: boolean; pick(point: Point): void },
): HTMLElement[];
