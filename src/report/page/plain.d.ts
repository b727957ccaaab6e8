// What the modules use of the plain scripts, beyond dom.d.ts.

declare function fill(element: HTMLElement, ...children: unknown[]): HTMLElement;
declare function card(title: string | null, ...content: unknown[]): HTMLElement;
declare function note(text: string): HTMLElement;
declare function loadEvents(): Promise<{ launch: Float64Array; process: Float64Array }>;
declare function eventDetails(events: unknown, row: number): Promise<unknown>;
