import type { ComponentChildren, VNode } from 'preact';
import { useState } from 'preact/hooks';
import { count } from './format.ts';

const PAGE_ROWS = 50;
const BROKER_COLOURS = 6;

export function brokerColour(id: number): string {
  return `broker-${(id - 1) % BROKER_COLOURS}`;
}

export function Panel(props: {
  title: string;
  aside?: ComponentChildren;
  children?: ComponentChildren;
}): VNode {
  return (
    <section class="panel" aria-label={props.title}>
      <header>
        <h2>{props.title}</h2>
        {props.aside}
      </header>
      {props.children}
    </section>
  );
}

export function Problem({ error }: { error: Error | undefined }): VNode | null {
  if (!error) return null;
  return (
    <p class="problem" role="alert">
      {error.message}
    </p>
  );
}

export interface Column<Row> {
  readonly title: string;
  readonly numeric?: boolean;
  cell(row: Row): ComponentChildren;
}

/** Shows a page at a time, so that ten thousand rows cost no more than fifty. */
export function Table<Row>(props: {
  rows: readonly Row[] | undefined;
  columns: readonly Column<Row>[];
  empty: string;
}): VNode {
  const { rows, columns } = props;
  const [wanted, setWanted] = useState(0);
  if (!rows?.length) return <p class="quiet">{rows ? props.empty : 'Loading…'}</p>;
  const first = Math.min(wanted, Math.floor((rows.length - 1) / PAGE_ROWS) * PAGE_ROWS);
  const shown = rows.slice(first, first + PAGE_ROWS);
  const align = ({ numeric }: Column<Row>): string | undefined => (numeric ? 'numeric' : undefined);
  return (
    <>
      <div class="scrolls">
        <table>
          <thead>
            <tr>
              {columns.map((column) => (
                <th key={column.title} class={align(column)}>
                  {column.title}
                </th>
              ))}
            </tr>
          </thead>
          <tbody>
            {shown.map((row, position) => (
              <tr key={position}>
                {columns.map((column) => (
                  <td key={column.title} class={align(column)}>
                    {column.cell(row)}
                  </td>
                ))}
              </tr>
            ))}
          </tbody>
        </table>
      </div>
      {rows.length > PAGE_ROWS && (
        <p class="pager">
          {count(first + 1)} to {count(first + shown.length)} of {count(rows.length)}
          <button type="button" disabled={first === 0} onClick={() => setWanted(first - PAGE_ROWS)}>
            Previous
          </button>
          <button
            type="button"
            disabled={first + PAGE_ROWS >= rows.length}
            onClick={() => setWanted(first + PAGE_ROWS)}
          >
            Next
          </button>
        </p>
      )}
    </>
  );
}

export type Field = (name: string) => string;

/** A form that shows what came of it: the text that `submit` resolves to, or its error. */
export function Form(props: {
  action: string;
  submit(field: Field): Promise<string | undefined>;
  children: ComponentChildren;
}): VNode {
  const [state, setState] = useState<{ busy?: boolean; done?: string; error?: Error }>({});
  const onSubmit = (event: SubmitEvent): void => {
    event.preventDefault();
    const data = new FormData(event.currentTarget as HTMLFormElement);
    setState({ busy: true });
    props
      .submit((name) => String(data.get(name) ?? ''))
      .then(
        (done) => setState({ done }),
        (error) => setState({ error }),
      );
  };
  return (
    <>
      <form class="fields" onSubmit={onSubmit}>
        {props.children}
        <button type="submit" class="primary" disabled={state.busy}>
          {props.action}
        </button>
      </form>
      <Problem error={state.error} />
      {state.done && (
        <p class="done" role="status">
          {state.done}
        </p>
      )}
    </>
  );
}

export function optionalNumber(text: string): number | undefined {
  return text === '' ? undefined : Number(text);
}
