// What the typed scripts use of dom.js.

declare function h(selector: string, ...rest: unknown[]): HTMLElement;
declare function color(name: string): string;
